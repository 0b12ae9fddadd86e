"""What can go wrong for a client. No message contains a password."""


class ClientError(Exception):
    """Its message is meant for the user."""


class ChannelClosed(ClientError):
    """The broker refused something. The connection lives on, and can open a new channel."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(text)
        self.code = code
