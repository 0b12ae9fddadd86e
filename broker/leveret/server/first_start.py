"""What a new data folder gets, and the definitions that every start imports."""

import logging
from functools import partial

from leveret.access.access import GUEST, PERMISSION, USER
from leveret.access.passwords import SCRYPT, SHA256, hash_password
from leveret.management.node import Node
from leveret.management.vhost_config import PENDING_IMPORT, VHOST, vhost_entry
from leveret.server.settings import Settings, SettingsError
from leveret.storage.catalog import Change
from leveret.wire.errors import AmqpError

logger = logging.getLogger(__name__)

_FURNISHED = "furnished"  # a kind of catalog entry: an operator may delete what a folder first got


async def prepare(node: Node, settings: Settings) -> None:
    if settings.definitions is None and not node.entries[PENDING_IMPORT]:
        await _furnish(node, settings, has_other_users=False)
        return
    from leveret.management import definitions

    await definitions.finish_imports(node)
    if settings.definitions is None:
        return
    try:
        documents = definitions.read_files(settings.definitions)
        await _furnish(node, settings, any(document.users for _, document in documents))
        for path, document in documents:
            await definitions.import_at_start(node, path, document, settings.default_vhost)
    except AmqpError as error:
        raise SettingsError(str(error)) from None


async def _furnish(node: Node, settings: Settings, has_other_users: bool) -> None:
    name, vhost = settings.default_user or GUEST, settings.default_vhost
    if node.entries[_FURNISHED]:
        if settings.default_user and name not in node.access.users:
            logger.warning(
                "default_user applies only to a new data folder, so %r was not created. "
                "Create it with: leveret user add",
                name,
            )
        return
    changes = [Change(_FURNISHED, (), {}), Change(VHOST, (vhost,), vhost_entry())]
    if settings.default_user or not has_other_users:
        password = settings.default_password or GUEST
        hashing = partial(hash_password, password.encode(), SHA256 if password == GUEST else SCRYPT)
        algorithm, text = await node.off_loop(hashing)
        user = {"password_hash": text, "hashing_algorithm": algorithm, "tags": ["administrator"]}
        everything = dict.fromkeys(("configure", "write", "read"), ".*")
        changes += [Change(USER, (name,), user), Change(PERMISSION, (name, vhost), everything)]
    await node.change(lambda: changes)
