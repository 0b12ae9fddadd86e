"""One exception per reply code. Its base class says what it closes."""

from typing import ClassVar


class AmqpError(Exception):
    code: ClassVar[int]
    name: ClassVar[str]

    def reply_text(self) -> str:
        """The text for a close method, cut to fit a short string."""
        text = f"{self.name} - {self}".encode(errors="replace")
        if len(text) > 255:
            text = text[:252] + b"..."
        return text.decode(errors="ignore")


class ChannelError(AmqpError):
    """Closes only the channel on which it happened."""


class ConnectionFault(AmqpError):
    """Closes the whole connection."""


class AccessRefused(ChannelError):
    code = 403
    name = "ACCESS_REFUSED"


class NotFound(ChannelError):
    code = 404
    name = "NOT_FOUND"


class ResourceLocked(ChannelError):
    code = 405
    name = "RESOURCE_LOCKED"


class PreconditionFailed(ChannelError):
    code = 406
    name = "PRECONDITION_FAILED"


class ConnectionForced(ConnectionFault):
    code = 320
    name = "CONNECTION_FORCED"


class LoginRefused(ConnectionFault):
    code = 403
    name = "ACCESS_REFUSED"


class FrameError(ConnectionFault):
    code = 501
    name = "FRAME_ERROR"


class CommandInvalid(ConnectionFault):
    code = 503
    name = "COMMAND_INVALID"


class WrongChannel(ConnectionFault):
    code = 504
    name = "CHANNEL_ERROR"


class UnexpectedFrame(ConnectionFault):
    code = 505
    name = "UNEXPECTED_FRAME"


class ResourceError(ConnectionFault):
    code = 506
    name = "RESOURCE_ERROR"


class NotAllowed(ConnectionFault):
    code = 530
    name = "NOT_ALLOWED"


class NotImplementedHere(ConnectionFault):
    code = 540
    name = "NOT_IMPLEMENTED"


class InternalError(ConnectionFault):
    code = 541
    name = "INTERNAL_ERROR"
