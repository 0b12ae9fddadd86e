"""The methods that pamqp lacks, or would refuse to encode as RabbitMQ does."""

from typing import ClassVar

from pamqp import commands
from pamqp.base import Frame


class AccessRequest(Frame):
    """Left over from AMQP 0-8. Old clients still send it, and pamqp does not know it."""

    __slots__: ClassVar[list[str]] = ["realm", "flags"]  # noqa: RUF023 - in wire order
    index = 30 << 16 | 10
    name = "Access.Request"
    _realm = "shortstr"
    _flags = "octet"


class AccessRequestOk(Frame):
    index = 30 << 16 | 11

    def marshal(self) -> bytes:
        return b"\x00\x01"  # the ticket


class ChannelOpenOk(commands.Channel.OpenOk):
    def marshal(self) -> bytes:
        return bytes(4)  # an empty reserved field, where pamqp insists on "0"
