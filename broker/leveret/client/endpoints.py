"""The ways to a broker's HTTP API: the Unix socket in its data folder, or a URL."""

import os
import socket
import ssl
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit
lazy from getpass import getpass

from leveret import admin_socket
from leveret.client.errors import ClientError
lazy from leveret.server.setting_sources import load_settings
lazy from leveret.server.settings import SettingsError

_PORTS = {"http": 80, "https": 443}


class Unreachable(ClientError):
    """No connection could be made, so nothing was asked of the broker."""


class LocalEndpoint:
    host = "localhost"
    prefix = ""
    login: tuple[str, str] | None = None

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __str__(self) -> str:
        return f"the broker of {self.folder}"

    def advice(self) -> str:
        return "See whether it is still running, and what its log says"

    def connect(self, timeout: float) -> socket.socket:
        if not hasattr(socket, "AF_UNIX"):
            raise Unreachable("this system has no Unix sockets. Give the broker's --url")
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(timeout)
        try:
            with admin_socket.address_in(self.folder) as address:
                connection.connect(address)
        except OSError as error:
            connection.close()
            raise Unreachable(self._explain(error)) from None
        return connection

    def _explain(self, error: OSError) -> str:
        if isinstance(error, PermissionError):
            return f"{self.folder} is another user's. Run this as its owner, or log in with --url"
        if isinstance(error, FileNotFoundError | ConnectionRefusedError):
            return (
                f"no broker is running on the data folder {self.folder}. Start one with "
                "`leveret serve`, or say where it is with --data-dir or --url"
            )
        return f"cannot reach {self}: {error.strerror or error}"


class RemoteEndpoint:
    """`option` is how the user corrects the URL. `login` starts as the one in the URL, if any."""

    def __init__(self, url: str, tls: ssl.SSLContext | None = None, option: str = "--url") -> None:
        # Errors quote no part of a malformed URL, since any part may be the password.
        try:
            parts = urlsplit(url.strip())
            misplaced = "@" in parts.path or parts.query or parts.fragment not in ("", "/")
            if parts.scheme not in _PORTS or not parts.hostname or parts.port == 0 or misplaced:
                raise ValueError
            self.host = parts.netloc.rpartition("@")[2].encode("idna").decode()
        except ValueError:
            raise ClientError(f"{option} must be like http://host:15672 or https://...") from None
        self.prefix = parts.path.rstrip("/").removesuffix("/api")
        if not (self.prefix.isascii() and self.prefix.isprintable()) or " " in self.prefix:
            raise ClientError(f"the path in {option} must be percent-encoded")
        self.login: tuple[str, str] | None = None
        if parts.username:
            self.login = unquote(parts.username), unquote(parts.password or "")
        self._scheme = parts.scheme
        self._address = parts.hostname, parts.port or _PORTS[parts.scheme]
        self._tls = (tls or ssl.create_default_context()) if parts.scheme == "https" else None
        self._option = option

    def __str__(self) -> str:
        return f"{self._scheme}://{self.host}{self.prefix}"

    def advice(self) -> str:
        return f"Check that {self._option} has the broker's HTTP port, and https:// if it uses TLS"

    def connect(self, timeout: float) -> socket.socket:
        try:
            connection = socket.create_connection(self._address, timeout)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            if self._tls is None:
                return connection
            return self._tls.wrap_socket(connection, server_hostname=self._address[0])
        except ssl.SSLCertVerificationError as error:
            raise Unreachable(
                f"the certificate of {self} is not trusted: {error.verify_message}. "
                "If a private authority signed it, give that one's certificate as the CA file"
            ) from None
        except OSError as error:
            cause = error.strerror or error
            raise Unreachable(f"cannot reach {self}: {cause}. {self.advice()}") from None


def find_endpoint(
    data_dir: Path | None = None,
    url: str | None = None,
    user: str | None = None,
    password: str | None = None,
    ca_file: Path | None = None,
    may_ask: bool = True,
) -> LocalEndpoint | RemoteEndpoint:
    """From a command's options, and for those not given the LEVERET_* variables."""
    if data_dir and url:
        raise ClientError("give --data-dir for a broker on this machine or --url, not both")
    if data_dir is None and not url and (url := os.environ.get("LEVERET_URL")):
        option = "LEVERET_URL"
    else:
        option = "--url"
    if not url:
        if user or ca_file:
            raise ClientError("a user or a CA file is for a remote broker. Give its --url too")
        return LocalEndpoint(data_folder(data_dir))
    endpoint = RemoteEndpoint(url, _trusting(ca_file or os.environ.get("LEVERET_CA_FILE")), option)
    url_user, url_password = endpoint.login or ("", "")
    user = user or url_user or os.environ.get("LEVERET_USER") or "guest"
    password = password or (url_password if user == url_user else "")
    password = password or os.environ.get("LEVERET_PASSWORD") or _ask_password(user, may_ask)
    endpoint.login = user, password
    return endpoint


def data_folder(given: Path | None) -> Path:
    """The one that `leveret serve` would use."""
    if given or os.environ.get("LEVERET_DATA_DIR"):
        return (given or Path(os.environ["LEVERET_DATA_DIR"])).expanduser()
    if not os.environ.get("LEVERET_CONFIG"):
        return admin_socket.default_folder()
    try:
        return load_settings({}, os.environ).data_path()
    except SettingsError as error:
        raise ClientError(str(error)) from None


def _trusting(ca_file: Path | str | None) -> ssl.SSLContext | None:
    try:
        return ssl.create_default_context(cafile=ca_file) if ca_file else None
    except ssl.SSLError:
        raise ClientError(f"the CA file {ca_file} has no certificate in PEM form") from None
    except OSError as error:
        raise ClientError(f"cannot read the CA file {ca_file}: {error.strerror}") from None


def _ask_password(user: str, may_ask: bool) -> str:
    if user == "guest":
        return "guest"
    if not (may_ask and sys.stdin and sys.stdin.isatty()):
        raise ClientError(f"user {user!r} needs a password. Set LEVERET_PASSWORD")
    return getpass(f"Password of {user!r}: ")
