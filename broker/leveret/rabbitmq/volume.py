"""The data volume: whose data it holds, and who may write to it."""

import contextlib
import os
import pwd
from pathlib import Path

from leveret.rabbitmq.errors import CommandError
from leveret.rabbitmq.installation import Installation
from leveret.server.setting_types import Switch
from leveret.storage.data_folder import CATALOG_FILE

_ACCOUNT = "leveret"
_START_EMPTY = "LEVERET_START_EMPTY"


def check_volume(installation: Installation, data: Path) -> None:
    """Starting empty beside RabbitMQ's data would look as if its queues had been lost."""
    mnesia = installation.mnesia
    if os.path.exists(data / CATALOG_FILE) or _may_start_empty(installation):
        return
    if theirs := next(mnesia.glob("*@*/"), None) or next(mnesia.glob("msg_stores"), None):
        raise CommandError(
            f"{theirs} holds RabbitMQ's data, which Leveret cannot read and has left untouched. "
            "To carry it over, run RabbitMQ on this volume and Leveret on another, then "
            f"`leveret migrate --from URL --to URL`. To start empty beside it, set {_START_EMPTY}=1"
        )


def _may_start_empty(installation: Installation) -> bool:
    try:
        return Switch().parse(installation.environment.get(_START_EMPTY) or "0")
    except ValueError as error:
        raise CommandError(f"{_START_EMPTY} {error}") from None


def give_up_root(installation: Installation, data: Path) -> None:
    """The image starts as root only because an engine makes a missing host folder as root."""
    account = next((each for each in pwd.getpwall() if each.pw_name == _ACCOUNT), None)
    if os.geteuid() != 0 or account is None:
        return
    # If the file system refuses, the broker says so when it cannot use the folder.
    with contextlib.suppress(OSError):
        data.mkdir(parents=True, exist_ok=True)
    above = [
        folder for folder in (installation.home, installation.mnesia) if folder in data.parents
    ]
    for path in (*above, data, *data.rglob("*")):
        with contextlib.suppress(OSError):
            if path.lstat().st_uid != account.pw_uid:
                os.lchown(path, account.pw_uid, account.pw_gid)
    try:
        os.setgroups([group for group in os.getgroups() if group != 0])
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
    except OSError as error:
        message = f"cannot stop being root: {error.strerror}. Run with --user {account.pw_uid}"
        raise CommandError(message) from None
