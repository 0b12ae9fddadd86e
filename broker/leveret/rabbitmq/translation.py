"""Turns RabbitMQ's options into Leveret's settings, and accounts for all the others."""

import ipaddress
import re
from collections.abc import Callable
from decimal import Decimal

from leveret.access.access import GUEST
from leveret.rabbitmq.errors import BAD_SETTINGS, CommandError
from leveret.rabbitmq.options import STRUCTURE, Option
from leveret.rabbitmq.restrictions import check_unused, refusal
from leveret.server.memory import available_memory
from leveret.server.setting_sources import Given

_ANYWHERE = "0.0.0.0/0"
_EVERY_ADDRESS = ("", "0.0.0.0", "::")
_YEAR_MS = 365 * 86400 * 1000
_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]{1,20})?")
_LOG_LEVELS = {"notice": "info", "critical": "error", "none": "error"}


def _milliseconds(value: str) -> str:
    return f"{value}ms" if _NUMBER.fullmatch(value) else value


def _consumer_timeout(value: str) -> str:
    """People who want none often write a number of years."""
    endless = Decimal(value) > _YEAR_MS if _NUMBER.fullmatch(value) else False
    return "0" if endless or value in ("undefined", "infinity", "false") else _milliseconds(value)


def _size(value: str) -> str:
    return re.sub(r"(?<=\d)[kKmMgGtT]$", r"\g<0>iB", value)


def _share_of_memory(value: str) -> str:
    return str(int(Decimal(value) * available_memory())) if _NUMBER.fullmatch(value) else value


def _zero_means(most: str) -> Callable[[str], str]:
    return lambda value: most if value == "0" else value


# Where two keys give one setting, the later wins.
_PLAIN: tuple[tuple[str, str, Callable[[str], str]], ...] = (
    ("default_vhost", "default_vhost", str),
    ("management.load_definitions", "definitions", str),
    ("definitions.local.path", "definitions", str),
    ("load_definitions", "definitions", str),
    ("management.listener.port", "http_port", str),
    ("management.tcp.port", "http_port", str),
    ("management.ssl.port", "https_port", str),
    ("prometheus.tcp.port", "metrics_port", str),
    ("heartbeat", "heartbeat", str),
    ("frame_max", "frame_max", _zero_means("16MiB")),
    ("channel_max", "channel_max", _zero_means("65535")),
    ("max_message_size", "max_message_size", str),
    ("handshake_timeout", "handshake_timeout", _milliseconds),
    ("consumer_timeout", "consumer_timeout", _consumer_timeout),
    ("vm_memory_high_watermark", "memory_limit", _share_of_memory),
    ("vm_memory_high_watermark.relative", "memory_limit", _share_of_memory),
    ("vm_memory_high_watermark.absolute", "memory_limit", _size),
    ("disk_free_limit", "disk_reserve", _size),
    ("disk_free_limit.relative", "disk_reserve", _share_of_memory),
    ("disk_free_limit.absolute", "disk_reserve", _size),
    ("log.default.level", "log_level", lambda level: _LOG_LEVELS.get(level, level)),
    ("log.console.level", "log_level", lambda level: _LOG_LEVELS.get(level, level)),
    ("log.console.formatter", "log_format", lambda name: name.replace("plaintext", "text")),
)
# What Leveret does anyway.
_ALREADY_SO = re.compile(
    r"log\.console=true|log\.file=false|RABBITMQ_LOGS=-|loopback_users\..+=false"
    r"|definitions\.import_backend=local_filesystem|auth_backends\..+=internal"
    r"|auth_mechanisms\..+=(PLAIN|AMQPLAIN|EXTERNAL)"
)


class Translation:
    """Raises CommandError if the broker would be more open than RabbitMQ with these options."""

    def __init__(self, options: dict[str, Option]) -> None:
        self.settings: list[Given] = []
        self.notes: list[str] = []
        self.guest_needs_password = False  # whether only its new password lets it in from afar
        self._all = options
        self._unused = dict(options)
        # That port would show every queue's name and counts to anyone, without a login.
        self.serves_metrics = self._take("without.rabbitmq_prometheus") is None
        if not self.serves_metrics:
            self._all = {key: each for key, each in options.items() if key != "prometheus.tcp.port"}
        self._plain()
        self._first_user()
        self._first_users_tags()
        self._loopback_users()
        self._listeners()
        self._tls()
        self._mechanisms()
        for option in self._unused.values():
            check_unused(option)
            if not _ALREADY_SO.fullmatch(f"{option.key}={option.value}"):
                self.notes.append(f"{option} has no effect in Leveret")

    def _take(self, key: str) -> Option | None:
        self._unused.pop(key, None)
        option = self._all.get(key)
        if option and option.value.startswith("encrypted:"):
            raise CommandError(f"{option} is encrypted. Give it in plain text", BAD_SETTINGS)
        return option

    def _switch(self, key: str, on: str = "true", off: str = "false") -> bool | None:
        """A mistyped restriction must not pass for none."""
        option = self._take(key)
        if option and option.value.lower() not in (on, off):
            raise CommandError(f"{option} must be {on} or {off}", BAD_SETTINGS)
        return option.value.lower() == on if option else None

    def _under(self, prefix: str) -> list[Option]:
        return [option for key, option in self._all.items() if key.startswith(prefix)]

    def _set(self, name: str, value: str, option: Option) -> None:
        self.settings.append(Given(name, value, option.spelling, option.source))

    def _copy(self, key: str, name: str, convert: Callable[[str], str] = str) -> None:
        if option := self._take(key):
            self._set(name, convert(option.value), option)

    def _plain(self) -> None:
        chosen: dict[str, Option] = {}
        for key, name, convert in _PLAIN:
            if (option := self._all.get(key)) and option.value != STRUCTURE:
                if name in chosen and chosen[name].value != option.value:
                    self.notes.append(f"{chosen[name]} gives way to {option}")
                chosen[name] = option
                self._copy(key, name, convert)

    def _first_user(self) -> None:
        user, password = self._take("default_user"), self._take("default_pass")
        if not (either := user or password):
            return
        for option in (user, password):
            if option and option.value == STRUCTURE:  # as {encrypted, <<"...">>}
                raise CommandError(f"{option} must be plain text", BAD_SETTINGS)
        name, secret = user.value if user else GUEST, password.value if password else GUEST
        self._set("default_user", name, user or either)
        self._set("default_password", secret, password or either)
        if name == GUEST and secret != GUEST:
            self._set("guest_networks", _ANYWHERE, either)
            self.guest_needs_password = True
        elif name != GUEST and not password:
            self.notes.append(f"{user} comes without a password, so as in RabbitMQ it is guest")

    def _first_users_tags(self) -> None:
        """Any tag that is given takes the place of RabbitMQ's default, which is administrator."""
        tags = self._under("default_user_tags.")
        if tags and not self._switch("default_user_tags.administrator"):
            raise refusal(tags[0], "Give the user in definitions instead")

    def _loopback_users(self) -> None:
        if (kept_local := self._switch("loopback_users.guest")) is not None:
            option = self._all["loopback_users.guest"]
            self._set("guest_networks", "" if kept_local else _ANYWHERE, option)
            self.guest_needs_password = False
        if self._is_none("loopback_users"):
            self._set("guest_networks", _ANYWHERE, self._all["loopback_users"])
            self.guest_needs_password = False
            for option in self._under("loopback_users."):
                self._take(option.key)

    def _listeners(self) -> None:
        """Leveret has one address for all its ports, and one port for each protocol."""
        closed = self._is_none("listeners.tcp")
        plain = [] if closed else self._listen("listeners.tcp.", "port")
        self._copy("node.port", "port")
        if address := self._take("node.ip"):
            plain = [address]
        secure = (
            [] if self._is_none("listeners.ssl") else self._listen("listeners.ssl.", "tls_port")
        )
        if closed:
            option = self._all["listeners.tcp"]
            self._set("tls_only", "true", option)
            self.notes.append(f"{option} closes the plain HTTP port too")
        elif "management.ssl.port" in self._all and "management.tcp.port" not in self._all:
            advice = "Close both plain ports with listeners.tcp = none, or set management.tcp.port"
            raise refusal(self._all["management.ssl.port"], advice)
        keys = ("management.tcp", "management.listener", "management.ssl", "prometheus.tcp")
        others = filter(None, (self._take(f"{key}.ip") for key in keys))
        self._choose_host(plain or (secure if closed else []), [*plain, *secure, *others])

    def _is_none(self, key: str) -> bool:
        option = self._take(key)
        if option and option.value not in ("none", STRUCTURE):
            raise CommandError(f"{option} can only be none. Did you mean {key}.NAME?", BAD_SETTINGS)
        return option is not None and option.value == "none"

    def _listen(self, prefix: str, name: str) -> list[Option]:
        """Sets the first listener's port. Returns the addresses of those that have that port."""
        addresses, first = [], None
        for option in self._under(prefix):
            address, _, port = option.value.rpartition(":")
            if first in (None, port):
                first = port
                self._take(option.key)
                self._set(name, port, option)
                addresses.append(option._replace(value=address.strip("[]")))
        return addresses

    def _choose_host(self, for_amqp: list[Option], all_addresses: list[Option]) -> None:
        host = ""
        if for_amqp and not any(each.value in _EVERY_ADDRESS for each in for_amqp):
            host = for_amqp[0].value
            self._set("host", host, for_amqp[0])
            self.notes.append(f"{for_amqp[0]} gives its address, {host}, to every port")
        for option in all_addresses:
            if option.value in (host, *_EVERY_ADDRESS):
                continue
            if not (option in for_amqp or _is_loopback(host)):
                raise refusal(option, "All its ports have one address. Publish fewer instead")
            self.notes.append(f"The address of {option} has no effect in Leveret")

    def _tls(self) -> None:
        given = {each.name for each in self.settings}
        if "tls_port" in given:
            files = "ssl_options"
        elif "https_port" in given:
            files = "management.ssl"
        else:
            return
        if f"{files}.certfile" not in self._all:
            raise CommandError(f"a TLS listener needs {files}.certfile", BAD_SETTINGS)
        self._copy(f"{files}.certfile", "tls_certificate")
        self._copy(f"{files}.keyfile", "tls_key")
        for group in (files, "management.ssl"):
            versions = self._under(f"{group}.versions.")
            if versions and all(each.value == "tlsv1.3" for each in versions):
                raise refusal(versions[0], "Leveret accepts TLS 1.2 too. Remove it to start")
        self._refuse_certificates_for_https()
        if files == "ssl_options":
            self._client_certificates()

    def _refuse_certificates_for_https(self) -> None:
        """Once Erlang verifies, it requires a certificate unless it is told not to."""
        verify = self._all.get("management.ssl.verify")
        required = self._all.get("management.ssl.fail_if_no_peer_cert")
        if verify and verify.value != "verify_none" and not required:
            raise refusal(verify, "Set management.ssl.fail_if_no_peer_cert = false to start")

    def _client_certificates(self) -> None:
        verifies = self._switch("ssl_options.verify", "verify_peer", "verify_none")
        required = self._switch("ssl_options.fail_if_no_peer_cert")
        if verifies is False or not (verifies or required):
            return
        self._copy("ssl_options.cacertfile", "tls_client_ca")
        if required is not False:  # Erlang's default, once it verifies
            cause = (
                self._all.get("ssl_options.verify") or self._all["ssl_options.fail_if_no_peer_cert"]
            )
            self._set("tls_require_client_certificate", "true", cause)
        external = [each for each in self._under("auth_mechanisms.") if each.value == "EXTERNAL"]
        login_from = self._all.get("ssl_cert_login_from")
        if external and login_from and login_from.value in ("common_name", "distinguished_name"):
            self._copy("ssl_cert_login_from", "tls_login_from")

    def _mechanisms(self) -> None:
        allowed = self._under("auth_mechanisms.")
        if allowed and not any(each.value in ("PLAIN", "AMQPLAIN") for each in allowed):
            raise refusal(allowed[0], "Add PLAIN, and clear the passwords of users who need none")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
