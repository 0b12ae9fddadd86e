"""TLS for the listeners: certificates that can be reloaded, and what a client's says about it."""

import asyncio
import contextlib
import logging
import re
import ssl
import time
from collections.abc import Iterable

from leveret.connections.endpoints import Tls
from leveret.server.settings import Settings, SettingsError

logger = logging.getLogger(__name__)

_ABBREVIATIONS = {
    "commonName": "CN",
    "countryName": "C",
    "domainComponent": "DC",
    "emailAddress": "EMAILADDRESS",
    "localityName": "L",
    "organizationalUnitName": "OU",
    "organizationName": "O",
    "stateOrProvinceName": "ST",
    "streetAddress": "STREET",
    "userId": "UID",
}

_Name = Iterable[Iterable[tuple[str, str]]]


class Certificates:
    """A listener keeps its context for life. That hands each handshake over to the latest one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._latest = self._load_both()
        self._inspect()
        self.for_amqp, self.for_http = self._latest
        self.for_amqp.sni_callback = lambda client, *_: self._hand_over(client, 0)
        self.for_http.sni_callback = lambda client, *_: self._hand_over(client, 1)

    def reload(self) -> None:
        try:
            self._latest = self._load_both()
        except SettingsError as error:
            logger.error("Keeping the earlier certificates: %s", error)
        else:
            self._inspect()
            logger.info("Reloaded the TLS certificates")

    def _hand_over(self, client: ssl.SSLObject | ssl.SSLSocket, which: int) -> None:
        client.context = self._latest[which]

    def _load_both(self) -> tuple[ssl.SSLContext, ssl.SSLContext]:
        settings, for_amqp = self._settings, self._load()
        if settings.tls_client_ca is not None:
            try:
                for_amqp.load_verify_locations(settings.tls_client_ca)
            except OSError as error:
                raise _unusable(f"tls_client_ca {settings.tls_client_ca}", error) from None
            required = settings.tls_require_client_certificate
            for_amqp.verify_mode = ssl.CERT_REQUIRED if required else ssl.CERT_OPTIONAL
        return for_amqp, self._load()

    def _load(self) -> ssl.SSLContext:
        certificate, key = self._settings.tls_certificate, self._settings.tls_key
        files = f"tls_certificate {certificate}" + (f" with tls_key {key}" if key else "")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        # A resumed session would outlive a change of the authorities that sign clients.
        context.options |= ssl.OP_NO_TICKET
        context.num_tickets = 0
        context.options |= ssl.OP_NO_RENEGOTIATION

        def refuse_passphrase() -> str:
            raise SettingsError(f"cannot use {files}: the key needs a passphrase. Decrypt it")

        try:
            context.load_cert_chain(str(certificate), key, refuse_passphrase)
        except OSError as error:
            raise _unusable(files, error) from None
        return context

    def expiry(self) -> float:
        """Of the certificate being served, whatever has become of its file."""
        return self._expiry

    def _inspect(self) -> None:
        anyone = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        anyone.check_hostname, anyone.verify_mode = False, ssl.CERT_NONE
        self.served = self._shake_hands(anyone).getpeercert(binary_form=True) or b""
        # `ssl` decodes a certificate only for a client that trusts it.
        anyone.verify_mode = ssl.CERT_REQUIRED
        anyone.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            anyone.load_verify_locations(cadata=self.served)
            fields = self._shake_hands(anyone).getpeercert() or {}
            self._expiry = float(ssl.cert_time_to_seconds(str(fields["notAfter"])))
        except OSError as error:
            logger.warning("Clients are likely to refuse the TLS certificate: %s", error)
            self._expiry = time.time()

    def _shake_hands(self, context: ssl.SSLContext) -> ssl.SSLObject:
        there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
        client = context.wrap_bio(back, there)
        for side in (client, self._latest[1].wrap_bio(there, back, server_side=True)) * 3:
            with contextlib.suppress(ssl.SSLWantReadError):
                side.do_handshake()
        return client

    def describe(self, transport: asyncio.Transport) -> Tls:
        session = transport.get_extra_info("ssl_object")
        cipher, protocol = session.cipher()[0], session.version()
        certificate = session.getpeercert()
        if not certificate:
            return Tls(protocol, cipher, None, None, None)
        subject = user = _distinguished_name(certificate["subject"])
        if self._settings.tls_login_from == "common_name":
            parts = [part for group in certificate["subject"] for part in group]
            user = ",".join(value for kind, value in parts if kind == "commonName")
        return Tls(protocol, cipher, subject, _distinguished_name(certificate["issuer"]), user)


def _unusable(files: str, error: OSError) -> SettingsError:
    reason = error.strerror
    if isinstance(error, ssl.SSLError):
        mismatch = error.reason == "KEY_VALUES_MISMATCH"
        reason = "the key is not the certificate's" if mismatch else "a PEM part is missing or bad"
    return SettingsError(f"cannot use {files}: {reason}")


def _distinguished_name(name: _Name) -> str:
    """As RFC 4514 writes it: the most specific part first."""

    def escaped(value: str) -> str:
        return re.sub(r'[,+"\\<>;]|^[ #]| $', r"\\\g<0>", value)

    groups = [
        "+".join(f"{_ABBREVIATIONS.get(kind, kind)}={escaped(value)}" for kind, value in group)
        for group in name
    ]
    return ",".join(reversed(groups))
