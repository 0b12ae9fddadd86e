"""What a handler is given."""

from functools import cached_property

from leveret.web.bodies import Body
from leveret.web.heads import Head
from leveret.web.line import Line
from leveret.web.responses import Reply


class Request(Head):
    def __init__(self, raw_head: bytes | bytearray, line: Line) -> None:
        super().__init__(raw_head)
        self.transport = line.transport
        self.body = Body(self, line)
        self.reply = Reply(line, self, self.body)

    @cached_property
    def query(self) -> dict[str, str]:
        """Of a name that is repeated, the first value."""
        query: dict[str, str] = {}
        for name, value in self.query_pairs():
            query.setdefault(name, value)
        return query

    def query_values(self, name: str) -> list[str]:
        return [value for key, value in self.query_pairs() if key == name]

    @property
    def host(self) -> str:
        return self.headers.get("host", "localhost")

    @property
    def remote(self) -> str:
        address = self.transport.get_extra_info("peername")
        return str(address[0]) if address else "an unknown address"

    @property
    def is_secure(self) -> bool:
        return self.transport.get_extra_info("ssl_object") is not None
