"""The head of a request: its first line and its headers."""

from urllib.parse import parse_qsl, quote_from_bytes

import httptools

from leveret.web.errors import HttpError

END_OF_HEAD = b"\r\n\r\n"
_MOST_HEADERS = 100
_ASCII = bytes(range(128))


class Head:
    """Header names are in lower case."""

    __slots__ = ("headers", "is_modern", "keeps_alive", "method", "path", "query_text")

    def __init__(self, raw: bytes | bytearray) -> None:
        fields = _Fields()
        parser = httptools.HttpRequestParser(fields)
        feed(parser, raw if raw.isascii() else _with_target_escaped(raw))
        try:
            target = httptools.parse_url(fields.target)
        except httptools.HttpParserInvalidURLError:
            raise HttpError(400, "the request's target is not a path") from None
        if len(fields.headers) > _MOST_HEADERS:
            raise HttpError(431, f"a request may have at most {_MOST_HEADERS} headers")
        self.method = parser.get_method().decode()
        self.path = (target.path or b"/").decode()
        self.query_text = (target.query or b"").decode()
        self.headers = fields.headers
        self.is_modern = parser.get_http_version() == "1.1"
        options = self.headers.get("connection", "").lower()
        self.keeps_alive = "close" not in options and (self.is_modern or "keep-alive" in options)

    def target(self) -> str:
        """The path and query, still encoded."""
        return f"{self.path}?{self.query_text}" if self.query_text else self.path

    def query_pairs(self) -> list[tuple[str, str]]:
        try:
            return parse_qsl(self.query_text, keep_blank_values=True, errors="strict")
        except UnicodeError:
            raise HttpError(400, "the request's query is not UTF-8") from None

    def cookie(self, name: str) -> str:
        """`http.cookies` would give up at another program's, and a host's ports share them."""
        pairs = (each.strip().partition("=") for each in self.headers.get("cookie", "").split(";"))
        return next((value for key, _, value in pairs if key == name), "")


class _Fields:
    """What the parser calls."""

    __slots__ = ("headers", "target")

    def __init__(self) -> None:
        self.target = b""
        self.headers: dict[str, str] = {}

    def on_url(self, target: bytes) -> None:
        self.target = target

    def on_header(self, name: bytes, value: bytes) -> None:
        key, text = name.decode().lower(), value.strip().decode(errors="surrogateescape")
        if key in self.headers:
            text = self.headers[key] + ("; " if key == "cookie" else ", ") + text
        self.headers[key] = text


def feed(parser: httptools.HttpRequestParser, data: bytes | bytearray) -> None:
    try:
        parser.feed_data(data)
    except httptools.HttpParserUpgrade:
        pass  # an offer of HTTP/2, which is declined by answering
    except httptools.HttpParserError as error:
        raise HttpError(400, f"this is not proper HTTP: {error}") from None


def _with_target_escaped(raw: bytes | bytearray) -> bytes:
    """curl sends a query's accented letters as they were typed."""
    first, end, rest = bytes(raw).partition(b"\r\n")
    return quote_from_bytes(first, _ASCII).encode() + end + rest
