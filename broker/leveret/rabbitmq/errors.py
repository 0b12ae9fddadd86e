from leveret.client.errors import ClientError

BAD_SETTINGS = 2  # as `leveret serve`


class CommandError(ClientError):
    """Ends a command with a message and an exit status."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status
