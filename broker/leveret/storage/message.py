from typing import final

from mypy_extensions import i64, mypyc_attr

from leveret.body import Body, size_of


@final
@mypyc_attr(acyclic=True)
class Message:
    """Four byte strings, shared by every queue that took the message."""

    def __init__(self, address: bytes, properties: bytes, body: Body, note: bytes = b"") -> None:
        self.address = address
        self.properties = properties
        self.body = body
        self.body_size = size_of(body)
        self.note = note  # what the broker knows about it and consumers do not
        self.holders: i64 = 0  # slots that keep it in memory
        # Where it was last written, so that the next queue to take it need not write it again.
        self.journaled_at: i64 = 0
        self.spilled_at: i64 = 0

    def size(self) -> i64:
        return len(self.address) + len(self.properties) + len(self.note) + self.body_size

    def with_properties(self, properties: bytes) -> Message:
        return Message(self.address, properties, self.body, self.note)
