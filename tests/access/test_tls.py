import json
import signal
import socket
import ssl
from datetime import UTC, datetime, timedelta
from http.client import HTTPSConnection

import pika
import pytest
import trustme
from pika.credentials import ExternalCredentials

from conformance.support.api import Api, part
from conformance.support.vhost import EVERYTHING, getting, message
from leveret.server.settings import Settings, SettingsError
from leveret.server.tls import Certificates
from tests.support.process import BrokerProcess, wait_until

REFUSED = (pika.exceptions.AMQPConnectionError, OSError)


class Authority:
    """It signs both the server and its clients."""

    def __init__(self, folder, days=100):
        self.ca = trustme.CA()
        expiry = datetime.now(UTC) + timedelta(days)
        server = self.ca.issue_cert("127.0.0.1", not_after=expiry)
        self.certificate, self.key, self.clients = (
            folder / f"{n}.pem" for n in ("crt", "key", "ca")
        )
        server.cert_chain_pems[0].write_to_path(self.certificate)
        server.private_key_pem.write_to_path(self.key)
        self.ca.cert_pem.write_to_path(self.clients)
        self.options = ["--tls-port", 0, "--https-port", 0, "--tls-client-ca", self.clients]
        self.options += ["--tls-certificate", self.certificate, "--tls-key", self.key]

    def context(self, user=None, signer=None):
        context = ssl.create_default_context()
        self.ca.configure_trust(context)
        if user:
            names = {"organization_name": "Shop, Inc", "organization_unit_name": "Web"}
            issued = (signer or self).ca.issue_cert("client.example", common_name=user, **names)
            issued.configure_cert(context)
        return context


def connect(broker, context, external=False):
    login = ExternalCredentials() if external else pika.PlainCredentials("guest", "guest")
    tls = pika.SSLOptions(context, "127.0.0.1")
    where = "127.0.0.1", broker.port_of("amqps")
    return pika.BlockingConnection(
        pika.ConnectionParameters(*where, credentials=login, ssl_options=tls)
    )


def https(broker, context):
    class SecureApi(Api):
        def connection(self):
            return HTTPSConnection("127.0.0.1", broker.port_of("https"), context=context)

    return SecureApi("")


def admit(api, name):
    api.put(f"users/{part(name)}", {"password_hash": ""})
    api.put(f"permissions/%2F/{part(name)}", EVERYTHING)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def secure(authority):
    with BrokerProcess(authority.key.parent, authority.options) as broker:
        yield broker


def test_amqp_and_the_api_work_over_tls(secure, authority):
    with connect(secure, authority.context()) as connection:
        channel, body = connection.channel(), bytes(range(256)) * 4000
        queue = channel.queue_declare("", exclusive=True).method.queue
        channel.basic_publish("", queue, body)

        assert next(channel.consume(queue))[2] == body
        (shown,) = https(secure, authority.context()).get("connections/username/guest")
        assert (shown["ssl"], shown["ssl_protocol"]) == (True, "tlsv1.3")


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_large_request_and_its_answer_end_with_a_proper_goodbye(secure, authority, version):
    context, name = authority.context(), f"large-{version.name}"
    context.maximum_version = version
    api, payload = https(secure, context), "0123456789" * 800_000
    api.put(f"queues/%2F/{name}")
    api.post("exchanges/%2F/amq.default/publish", message(name, payload))
    form = json.dumps(getting()).encode()
    head = f"POST /api/queues/%2F/{name}/get HTTP/1.0\r\nContent-Length: {len(form)}\r\n"
    plain = socket.create_connection(("127.0.0.1", secure.port_of("https")), 30)

    with context.wrap_socket(
        plain, server_hostname="127.0.0.1", suppress_ragged_eofs=False
    ) as client:
        client.sendall(head.encode() + b"Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n\r\n" + form)
        answer = client.makefile("rb").read()

    assert json.loads(answer.partition(b"\r\n\r\n")[2])[0]["payload"] == payload


@pytest.mark.parametrize("scheme", ["amqps", "https"])
def test_a_client_that_says_goodbye_is_answered_in_kind(secure, authority, scheme):
    plain = socket.create_connection(("127.0.0.1", secure.port_of(scheme)), 5)

    with authority.context().wrap_socket(plain, server_hostname="127.0.0.1") as client:
        assert client.unwrap().recv(1) == b""


def test_external_logs_in_the_user_that_the_certificate_names(secure, authority):
    api, name = Api(secure.http_url), r"CN=ann,OU=Web,O=Shop\, Inc"
    admit(api, name)

    with connect(secure, authority.context("ann"), external=True):
        (shown,) = api.get(f"connections/username/{part(name)}")

    assert (shown["auth_mechanism"], shown["peer_cert_subject"]) == ("EXTERNAL", name)


def test_external_needs_a_trusted_certificate_of_a_known_user(secure, authority, tmp_path):
    admit(Api(secure.http_url), r"CN=ann,OU=Web,O=Shop\, Inc")
    forged = authority.context("ann", signer=Authority(tmp_path))

    for context in (authority.context(), authority.context("unknown"), forged):
        with pytest.raises(REFUSED):
            connect(secure, context, external=True)


@pytest.mark.parametrize("scheme", ["amqps", "https"])
def test_plain_text_on_a_tls_port_is_dropped(secure, scheme):
    with socket.create_connection(("127.0.0.1", secure.port_of(scheme)), 30) as client:
        client.sendall(b"AMQP\x00\x00\x09\x01")

        assert b"Leveret" not in client.makefile("rb").read()


def test_the_expiration_check_fails_when_the_certificate_ends_within_the_period(secure):
    api, check = Api(secure.http_url), "health/checks/certificate-expiration/"

    periods = ["99/days", "101/days", "15/weeks", "1/years", "1/fortnights", "x/days"]

    assert [api.status("GET", check + each) for each in periods] == [200, 503, 503, 503, 400, 400]


def test_sighup_reloads_certificates_and_keeps_connections(start_broker, tmp_path):
    old = Authority(tmp_path, days=5)
    strict = ["--tls-only", "--tls-require-client-certificate", "--tls-login-from", "common_name"]
    broker, check = start_broker(*old.options, *strict), "health/checks/certificate-expiration"
    assert (broker.port, broker.http_port) == (0, 0)
    admit(https(broker, old.context()), "ann")
    earlier = connect(broker, old.context("ann"), external=True)

    old.key.write_text("spoilt")
    old.certificate.unlink()
    broker.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "Keeping the earlier certificates" in broker.log())
    assert https(broker, old.context()).status("GET", f"{check}/1/days") == 200

    new = Authority(tmp_path, days=100)
    broker.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "Reloaded" in broker.log())

    assert https(broker, new.context()).status("GET", f"{check}/30/days") == 200
    assert connect(broker, new.context("ann"), external=True).is_open
    assert earlier.channel().is_open
    for context in (old.context("ann"), new.context("ann", signer=old), new.context()):
        with pytest.raises(REFUSED):
            connect(broker, context)


def test_an_expired_certificate_is_reported(tmp_path, caplog):
    files = Authority(tmp_path, days=-1)

    certificates = Certificates(Settings(tls_certificate=files.certificate, tls_key=files.key))

    assert certificates.expiry() <= datetime.now(UTC).timestamp()
    assert "expired" in caplog.text


def test_unusable_files_are_named_with_the_cause(authority, tmp_path):
    for key, cause in (
        (Authority(tmp_path).key, "the key is not the certificate's"),
        (tmp_path / "missing.pem", "No such file"),
        (authority.clients, "a PEM part is missing or bad"),
    ):
        with pytest.raises(SettingsError, match=f"{key.name}: {cause}"):
            Certificates(Settings(tls_certificate=authority.certificate, tls_key=key))
