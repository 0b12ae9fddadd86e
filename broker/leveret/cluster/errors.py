from leveret.storage.errors import StorageError


class DatabaseAway(StorageError):
    """PostgreSQL gave no clear answer. What was asked of it may or may not have happened."""


class UnsafeDatabase(StorageError):
    """Its settings could lose commits."""
