"""Each of RabbitMQ's settings is applied, or named in the log, or stops the start."""

from ipaddress import ip_network
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leveret.rabbitmq.erlang import read_terms
from leveret.rabbitmq.errors import CommandError
from leveret.rabbitmq.installation import Installation
from leveret.rabbitmq.options import gather
from leveret.rabbitmq.plugins import enabled_plugins
from leveret.rabbitmq.translation import Translation
from leveret.server.memory import available_memory
from leveret.server.setting_sources import Given, load_settings
from leveret.server.settings import SettingsError

NEIGHBOURS = (ip_network("172.17.0.0/16"),)
ANYWHERE = (ip_network("0.0.0.0/0"),)
TLS = "listeners.ssl.default = 5671\nssl_options.certfile = /c.pem\n"
VERIFIED = TLS + "ssl_options.cacertfile = /ca.pem\nssl_options.verify = verify_peer\n"


@pytest.fixture
def translate(machine):
    def translate(conf="", **variables):
        if conf:
            machine.write("rabbitmq.conf", conf)
        environment = {"SYS_PREFIX": str(machine.root), **variables}
        installation = Installation(environment)
        translation = Translation(gather(installation) | enabled_plugins(installation))
        image = Given("guest_networks", list(NEIGHBOURS), "", "")
        return load_settings(
            {}, environment, None, [image, *translation.settings]
        ), translation.notes

    return translate


@pytest.mark.parametrize(
    ("conf", "expected"),
    [
        ("default_user = a\ndefault_pass = b", {"default_user": "a", "default_password": "b"}),
        ("default_user_tags.administrator = true", {"default_user": None}),
        ("default_vhost = shop", {"default_vhost": "shop"}),
        ("default_user = guest\ndefault_pass = guest", {"guest_networks": NEIGHBOURS}),
        ("default_pass = b", {"default_user": "guest", "guest_networks": ANYWHERE}),
        ("default_pass = b\nloopback_users.guest = true", {"guest_networks": ()}),
        ("loopback_users.guest = false", {"guest_networks": ANYWHERE}),
        ("loopback_users.guest = True", {"guest_networks": ()}),
        ("loopback_users = none", {"guest_networks": ANYWHERE}),
        ("loopback_users.bob = false", {"guest_networks": NEIGHBOURS}),
        ("listeners.tcp.default = 5673", {"port": 5673, "host": None}),
        ("listeners.tcp.1 = 0.0.0.0:5673\nlisteners.tcp.2 = :::5673", {"port": 5673, "host": None}),
        ("management.tcp.port = 80\nmanagement.tcp.ip = 0.0.0.0", {"http_port": 80}),
        ("prometheus.tcp.port = 9419", {"metrics_port": 9419}),
        ("load_definitions = /d.json", {"definitions": Path("/d.json")}),
        ("management.load_definitions = /d.json", {"definitions": Path("/d.json")}),
        (
            "definitions.import_backend = local_filesystem\ndefinitions.local.path = /d",
            {"definitions": Path("/d")},
        ),
        ("consumer_timeout = 90000", {"consumer_timeout": 90}),
        ("consumer_timeout = 31622400000", {"consumer_timeout": 0}),
        ("handshake_timeout = 20000", {"handshake_timeout": 20}),
        ("heartbeat = 0\nchannel_max = 0", {"heartbeat": 0, "channel_max": 65535}),
        ("frame_max = 8192\nmax_message_size = 9", {"frame_max": 8192, "max_message_size": 9}),
        ("vm_memory_high_watermark.absolute = 2GB", {"memory_limit": 2 * 10**9}),
        ("vm_memory_high_watermark.absolute = 512M", {"memory_limit": 512 << 20}),
        ("vm_memory_high_watermark.relative = 0.5", {"memory_limit": available_memory() // 2}),
        ("disk_free_limit.absolute = 1GiB", {"disk_reserve": 1 << 30}),
        ("disk_free_limit.relative = 2.0", {"disk_reserve": 2 * available_memory()}),
        ("log.console = true\nlog.console.level = critical", {"log_level": "error"}),
        ("log.console.formatter = json", {"log_format": "json"}),
        (TLS + "ssl_options.keyfile = /k", {"tls_key": Path("/k"), "tls_client_ca": None}),
        (VERIFIED, {"tls_client_ca": Path("/ca.pem"), "tls_require_client_certificate": True}),
        (
            VERIFIED + "ssl_options.fail_if_no_peer_cert = false",
            {"tls_client_ca": Path("/ca.pem"), "tls_require_client_certificate": False},
        ),
        (
            VERIFIED + "auth_mechanisms.1 = PLAIN\nauth_mechanisms.2 = EXTERNAL\n"
            "ssl_cert_login_from = common_name",
            {"tls_login_from": "common_name"},
        ),
    ],
)
def test_a_key_with_a_setting_applies(translate, conf, expected):
    settings, notes = translate(conf)
    assert {name: getattr(settings, name) for name in expected} == expected
    assert notes == []


@pytest.mark.parametrize(
    ("conf", "expected", "note"),
    [
        ("default_user = a", {"default_password": "guest"}, "without a password"),
        (
            "management.load_definitions = /a\nload_definitions = /b",
            {"definitions": Path("/b")},
            "gives way to load_definitions",
        ),
        ("listeners.tcp.1 = 127.0.0.1:5672", {"host": "127.0.0.1"}, "to every port"),
        ("listeners.tcp.1 = 5672\nlisteners.tcp.2 = 5673", {"port": 5672}, "listeners.tcp.2"),
        (TLS + "listeners.tcp = none", {"tls_only": True}, "plain HTTP port too"),
        ("ssl_options.certfile = /c.pem", {"tls_certificate": None}, "ssl_options.certfile"),
        (
            VERIFIED + "ssl_cert_login_from = common_name",
            {"tls_login_from": "distinguished_name"},
            "ssl_cert_login_from",
        ),
    ],
)
def test_a_key_that_applies_differently_says_so(translate, conf, expected, note):
    settings, (only_note,) = translate(conf)
    assert {name: getattr(settings, name) for name in expected} == expected
    assert note in only_note


def test_the_rest_is_named_without_its_value(translate, machine):
    machine.write("enabled_plugins", "[rabbitmq_management,\n rabbitmq_mqtt].\n")
    _, notes = translate(
        "\nauth_ldap.dn_lookup_bind.password = hunter2",
        RABBITMQ_ERLANG_COOKIE="hunter2",
        RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="-setcookie hunter2 -rabbit log [{level,hunter2}]",
    )
    assert [note.removesuffix(" has no effect in Leveret") for note in notes] == [
        f"auth_ldap.dn_lookup_bind.password on line 2 of {machine.etc}/rabbitmq.conf",
        "-setcookie in RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
        "log in RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
        "RABBITMQ_ERLANG_COOKIE in the environment",
        f"The plugin rabbitmq_mqtt in {machine.etc}/enabled_plugins",
    ]


@pytest.mark.parametrize(
    "conf",
    [
        "loopback_users.admin = true",
        "auth_backends.1 = ldap",
        "auth_backends.1.authz = rabbit_auth_backend_http",
        "auth_mechanisms.1 = EXTERNAL",
        "default_permissions.write = ^amq",
        "default_user_tags.administrator = false",
        "default_user_tags.monitoring = true",
        "definitions.import_backend = https",
        "credential_validator.min_length = 30",
        "management.tcp.ip = 127.0.0.1",
        "prometheus.tcp.ip = 127.0.0.1",
        "prometheus.authentication.enabled = true",
        "management.disable_basic_auth = true",
        "management.ssl.fail_if_no_peer_cert = true",
        "management.ssl.port = 15671",
        "proxy_protocol = true",
        TLS + "listeners.ssl.default = 10.0.0.1:5671",
        TLS + "management.ssl.verify = verify_peer",
        TLS + "management.ssl.versions.1 = tlsv1.3",
        VERIFIED + "ssl_options.crl_check = peer",
        VERIFIED + "ssl_options.versions.1 = tlsv1.3",
    ],
)
def test_a_restriction_that_cannot_apply_stops_the_start(translate, conf):
    key = conf.split("\n")[-1].partition(" ")[0]
    with pytest.raises(CommandError, match=f"^{key} on line .* would have restricted access"):
        translate(conf)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("advanced.config", "[{rabbit, [{auth_backends, [rabbit_auth_backend_ldap]}]}]."),
        ("advanced.config", '[{rabbit, [{tcp_listeners, [{"127.0.0.1", 5672}]}]}].'),
        ("advanced.config", '[{rabbit, [{loopback_users, [<<"admin">>]}]}].'),
        ("rabbitmq.config", "[{rabbitmq_management, [{listener, [{ip, {127,0,0,1}}]}]}]."),
        ("enabled_plugins", "[rabbitmq_trust_store]."),
        ("rabbitmq-env.conf", "DEFAULT_PASS_FILE=/run/secrets/password"),
        ("rabbitmq-env.conf", "ENABLED_PLUGINS=rabbitmq_management,rabbitmq_trust_store"),
        ("rabbitmq-env.conf", "SSL_VERIFY=verify_peer"),
    ],
)
def test_so_does_one_in_another_file(translate, machine, file, text):
    machine.write(file, text)
    with pytest.raises(CommandError, match="would have restricted access"):
        translate()


@pytest.mark.parametrize(
    ("conf", "cause"),
    [
        ("\nheartbeat 5", "expected key = value on line 2"),
        ("heartbeat = often", "heartbeat on line 1 .* must be a whole number"),
        ("loopback_users.guest = yes", "must be true or false"),
        ("listeners.tcp = 5672", "can only be none"),
        (TLS + "ssl_options.verify = verify_pear", "must be verify_peer or verify_none"),
        (TLS + "ssl_options.fail_if_no_peer_cert = true", "needs tls_client_ca"),
        ("listeners.ssl.default = 5671", "needs ssl_options.certfile"),
        ("default_pass = $(NOT_SET)", "needs the variable NOT_SET"),
        ("default_pass = encrypted:abc", "is encrypted"),
        ("include missing.conf", "cannot read .*missing.conf"),
    ],
)
def test_a_mistake_is_named(translate, conf, cause):
    with pytest.raises((CommandError, SettingsError), match=cause):
        translate(conf)


@pytest.mark.parametrize(
    ("line", "password"),
    [
        ("default_pass=a b", "a b"),
        ("\ufeff\t default_pass\t=\tab  \r\n\r\n", "ab"),
        ("default_pass = a#b", "a"),
        ("default_pass = 'a#b ' # quoted", "a#b "),
        ("default_pass = it's=", "it's="),
        ('default_pass = "ab"', '"ab"'),
        ("default_pass = $(SEED)!", "x#y!"),
    ],
)
def test_a_value_is_read_as_rabbitmq_reads_it(translate, line, password):
    assert translate(line, SEED="x#y")[0].default_password == password


@pytest.mark.parametrize("key", ["default_user", "default_pass"])
def test_a_login_that_cannot_be_read_is_not_replaced_by_anything(translate, machine, key):
    machine.write("advanced.config", f'[{{rabbit, [{{{key}, {{encrypted, <<"abc">>}}}}]}}].')
    with pytest.raises(CommandError, match=f"{key} in .* must be plain text"):
        translate()


def test_a_file_that_the_older_format_hides_is_noted(translate, machine):
    machine.write("rabbitmq.config", "[].")
    (note,) = translate("heartbeat = 7")[1]
    assert note.startswith(f"{machine.etc}/rabbitmq.conf is hidden by")


def test_leaving_out_the_management_plugin_is_noted(translate, machine):
    machine.write("enabled_plugins", "[rabbitmq_prometheus].")
    (note,) = translate()[1]
    assert note.startswith("Leaving out rabbitmq_management")


def test_a_later_source_wins(translate, machine):
    def timeout(**variables):
        return translate(**variables)[0].consumer_timeout

    machine.write("rabbitmq.conf", "consumer_timeout = 1000")
    assert timeout() == 1
    machine.write("conf.d/20-b.conf", "consumer_timeout = 2000")
    machine.write("conf.d/10-a.conf", "consumer_timeout = 9000")
    machine.write("conf.d/30-c.conf.bak", "consumer_timeout = 9000")
    assert timeout() == 2
    machine.write("advanced.config", "% for ever\n[{rabbit, [{consumer_timeout, undefined}]}].")
    assert timeout() == 0
    arguments = {"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-rabbit consumer_timeout 4000"}
    assert timeout(**arguments) == 4
    assert timeout(**arguments, LEVERET_CONSUMER_TIMEOUT="5") == 5


@pytest.mark.parametrize(
    "arguments",
    [
        '"-rabbit consumer_timeout 7000"',
        "+S 2:2 -rabbit log_levels [{connection,error}] consumer_timeout 7000 -kernel a 1",
    ],
)
def test_erlang_arguments_as_people_write_them(translate, arguments):
    assert translate(RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=arguments)[0].consumer_timeout == 7


@pytest.mark.parametrize("name", ["custom", "custom.conf"])
def test_the_file_may_be_named_without_its_suffix(translate, machine, name):
    machine.write("custom.conf", "include more/*.conf")
    machine.write("more/a.conf", "heartbeat = 7\ninclude ../custom.conf")
    assert translate(RABBITMQ_CONFIG_FILE=str(machine.etc / name))[0].heartbeat == 7


def test_a_named_file_that_is_missing_is_noted(translate, machine):
    (note,) = translate(RABBITMQ_CONFIG_FILE=str(machine.etc / "none"))[1]
    assert "there is no file" in note


def test_variables_win_over_both_files(translate, machine):
    machine.write("rabbitmq-env.conf", '# ports\nNODE_PORT=2\nexport DEFAULT_VHOST="a b" # c\n')
    settings, _ = translate("listeners.tcp.default = 1")
    assert (settings.port, settings.default_vhost) == (2, "a b")
    assert translate(RABBITMQ_NODE_PORT="3")[0].port == 3


def test_the_older_format_is_read(translate, machine):
    machine.write(
        "rabbitmq.config",
        """[{rabbit, [{loopback_users, []}, {tcp_listeners, [5673]}, {default_vhost, <<"a%b">>}]},
            {rabbitmq_management, [{listener, [{port, 80}]}, {load_definitions, "/d.json"}]}].""",
    )
    settings, notes = translate()
    assert (settings.port, settings.http_port, settings.default_vhost) == (5673, 80, "a%b")
    assert (settings.guest_networks, settings.definitions, notes) == (ANYWHERE, Path("/d.json"), [])


@given(st.text("[]{}<>\"',.%#=\\\n a1-"))
def test_any_text_is_erlang_or_is_refused(text):
    try:
        assert isinstance(read_terms(text), list)
    except ValueError as error:
        assert "not valid Erlang" in str(error) or "missing" in str(error)  # noqa: PT017
