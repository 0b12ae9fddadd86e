from leveret.storage.errors import StorageError


class DatabaseAway(StorageError):
    """PostgreSQL gave no clear answer. What was asked of it may or may not have happened."""


class UnsafeDatabase(StorageError):
    """Its settings could lose commits."""


class NotOwner(StorageError):
    def __init__(self) -> None:
        super().__init__("this node no longer owns the vhost")
