"""Finding the broker and logging in."""

import socket
import threading

import pytest
import trustme

from leveret.client.api import Api
from leveret.client.endpoints import RemoteEndpoint
from leveret.client.errors import ClientError
from tests.cli.terminal import Cli


def test_the_data_folder_is_found_as_serve_finds_it(server, tmp_path):
    (config := tmp_path / "leveret.toml").write_text(f"data_dir = '{server.data_dir}'")
    (tmp_path / "leveret").symlink_to(server.data_dir)
    nowhere = str(tmp_path / "nowhere")
    leveret = Cli(XDG_DATA_HOME=nowhere, HOME=nowhere)
    leveret("status", LEVERET_CONFIG=str(config))
    leveret("status", "--data-dir", server.data_dir, LEVERET_DATA_DIR=nowhere)
    leveret("--data-dir", server.data_dir, "user", "list", LEVERET_URL="unused")
    leveret("status", LEVERET_CONFIG=str(config), LEVERET_DATA_DIR=nowhere, status=3)
    advice = leveret("status", status=3).stderr
    assert nowhere in advice
    assert "leveret serve" in advice


def test_a_remote_user_logs_in_by_variables_url_or_prompt(leveret, server, name):
    leveret("user", "add", name, "--tag", "management", input="p@ss/é")
    remote = Cli(LEVERET_URL=server.http_url + "/")
    remote("status", LEVERET_USER=name, LEVERET_PASSWORD="p@ss/é")
    remote("declare", "queue", "q", "--user", name, LEVERET_PASSWORD="p@ss/é")
    assert leveret.names("queues") == ["q"]  # in the only vhost that the user has
    url = server.http_url.replace("//", f"//{name}:p%40ss%2F%C3%A9@")
    assert "administrator" in remote("user", "list", "--url", url, status=1).stderr
    assert "LEVERET_PASSWORD" in remote("status", "--user", name, status=1).stderr
    status, screen = remote.at_terminal("status", "--user", name, answers=[("Password", "p@ss/é")])
    assert (status, "p@ss" in screen) == (0, False)


def test_mistakes_say_what_to_do_and_never_show_the_password(server):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        at = "guest:hunter2@127.0.0.1"
        mistakes = {
            f"http://{at}:{server.http_port}": (1, "LEVERET_PASSWORD"),
            f"http://{at}:{unlistening.getsockname()[1]}": (3, "--url"),
            f"http://{at}:{server.port}": (1, "HTTP port"),
            f"https://{at}:{server.http_port}": (3, "HTTP port"),
            f"amqp://{at}:{server.port}": (1, "must be like"),
            "http://guest:hunter2/x@127.0.0.1": (1, "must be like"),
        }
        for url, (status, advice) in mistakes.items():
            error = Cli()("status", "--url", url, status=status).stderr
            assert advice in error, url
            assert "hunter2" not in error


def test_https_trusts_only_the_given_authority(start_broker, tmp_path):
    authority, certificate, ca = trustme.CA(), tmp_path / "server.pem", tmp_path / "ca.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
    authority.cert_pem.write_to_path(ca)
    broker = start_broker("--tls-certificate", certificate, "--tls-port", 0, "--https-port", 0)
    leveret = Cli(LEVERET_URL=f"https://127.0.0.1:{broker.port_of('https')}")
    assert "not trusted" in leveret("status", status=3).stderr
    assert "absent" in leveret("status", "--ca-file", tmp_path / "absent", status=1).stderr
    leveret("status", "--ca-file", ca)
    leveret("status", LEVERET_CA_FILE=str(ca))


@pytest.fixture
def answering():
    """An Api of a server that gives one answer."""

    def serve(answer):
        with listener.accept()[0] as connection, connection.makefile("rb") as request:
            while request.readline().strip():
                pass
            connection.sendall(answer)

    def start(answer):
        threading.Thread(target=serve, args=[answer], daemon=True).start()
        return Api(RemoteEndpoint(f"http://127.0.0.1:{listener.getsockname()[1]}"))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield start


@pytest.mark.parametrize(
    "rest", [b"Content-Length: 9\r\n\r\nhalf", b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"]
)
def test_a_stream_that_is_cut_short_fails(answering, rest):
    api = answering(b"HTTP/1.1 200 OK\r\n" + rest)
    with pytest.raises(ClientError, match="hung up"), api.stream("backup") as pieces:
        list(pieces)


@pytest.mark.parametrize("answer", [b"200 OK\r\n\r\n<html>", b"302 Found\r\nLocation: /x\r\n\r\n"])
def test_another_kind_of_server_is_named_as_such(answering, answer):
    with pytest.raises(ClientError, match="does not answer like a broker"):
        answering(b"HTTP/1.1 " + answer).get("overview")
