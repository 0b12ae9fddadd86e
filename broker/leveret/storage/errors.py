import errno


class StorageError(Exception):
    """Stored data cannot be used. The text is written for the operator."""


class Damage(StorageError):
    """Bytes that were once synced no longer match their checksum, or are missing."""

    def __init__(self, file: str, problem: str) -> None:
        super().__init__(f"{file} is damaged: {problem}. Stop the broker and run `leveret repair`")


class CatalogDamage(Damage):
    pass


class FolderInUse(StorageError):
    def __init__(self, folder: str) -> None:
        super().__init__(
            f"{folder} is in use by another Leveret. Stop that one, or choose another --data-dir"
        )


class NewerFormat(StorageError):
    def __init__(self, file: str, found: int, known: int) -> None:
        super().__init__(
            f"{file} has format version {found}, and this Leveret reads up to version {known}. "
            "Upgrade Leveret to use it"
        )


class IndexDamage(StorageError):
    """A file that holds no durable data is damaged. Opening the store again rebuilds it."""

    def __init__(self, file: str) -> None:
        super().__init__(f"{file} is damaged. It holds nothing durable, and will be replaced")


class NotOwner(StorageError):
    def __init__(self) -> None:
        super().__init__("this node no longer owns the vhost")


class CatalogFull(StorageError, OSError):
    def __init__(self) -> None:
        super().__init__("cannot write to the catalog: the disk is full")
        self.errno = errno.ENOSPC
