"""The Unix socket in a data folder, through which the folder's owner administers its broker."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

lazy from platformdirs import user_data_path

NAME = "admin.sock"


def default_folder() -> Path:
    return user_data_path("leveret", appauthor=False)


@contextlib.contextmanager
def address_in(folder: Path) -> Iterator[str]:
    """Good until the block ends. An address has room for only about a hundred bytes."""
    if sys.platform != "linux":
        yield str(folder / NAME)
        return
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/{NAME}"
    finally:
        os.close(descriptor)
