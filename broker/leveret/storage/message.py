from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from leveret.body import Body, size_of

_SOCKET_BUFFER: Final = 2 << 20


@final
@mypyc_attr(acyclic=True)
class Message:
    """It is shared by every queue that took it."""

    def __init__(self, address: bytes, properties: bytes, body: Body, note: bytes = b"") -> None:
        self.address = address
        self.properties = properties
        self.body = body
        self.body_size = size_of(body)
        self.slack: i64 = 0 if isinstance(body, bytes) else body.slack
        self.note = note  # what the broker knows about it and consumers do not
        self.holders: i64 = 0  # slots that keep it in memory
        # Where it was last written, so that the next queue to take it need not write it again.
        self.journaled_at: i64 = 0
        self.spilled_at: i64 = 0

    def size(self) -> i64:
        return len(self.address) + len(self.properties) + len(self.note) + self.body_size

    def footprint(self) -> i64:
        """The memory that its bytes take."""
        return self.size() + self.slack

    def sending_work(self) -> i64:
        """The budget that writing its body takes. What a socket has no room for comes later."""
        return min(self.body_size, _SOCKET_BUFFER) >> 10

    def with_properties(self, properties: bytes) -> Message:
        return Message(self.address, properties, self.body, self.note)
