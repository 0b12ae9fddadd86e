"""What a new data folder gets, and the definitions that every start imports."""

import contextlib
import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from leveret.access.access import GUEST, PERMISSION, USER
from leveret.access.passwords import SCRYPT, SHA256, hash_password
from leveret.management.node import Node
from leveret.management.operator import Operator
from leveret.management.vhost_config import PENDING_IMPORT, VHOST, vhost_entry
from leveret.server.settings import Settings, SettingsError
from leveret.storage.catalog import Change
from leveret.wire.errors import AmqpError
lazy from leveret.management.definitions.document import read_file
lazy from leveret.management.definitions.importing import finish_imports, import_document

logger = logging.getLogger(__name__)

_FURNISHED = "furnished"  # a kind of catalog entry: an operator may delete what a folder first got


async def prepare(node: Node, settings: Settings) -> None:
    if node.entries[PENDING_IMPORT] and node.peers is None:  # in a cluster, owners finish them
        await finish_imports(node)
    if settings.definitions is None:
        await _furnish(node, settings, has_other_users=False)
    else:
        await _import_files(node, settings, settings.definitions)


async def _import_files(node: Node, settings: Settings, place: Path) -> None:
    paths = sorted(place.glob("*.json")) if place.is_dir() else [place]
    if not paths:
        raise SettingsError(f"there are no .json files of definitions in {place}")
    documents = []
    for path in paths:
        with _importing(path):
            documents.append(await read_file(path))
    await _furnish(node, settings, any(document.users for document in documents))
    for path, document in zip(paths, documents, strict=True):
        with _importing(path):
            await import_document(Operator(node), document, home=settings.default_vhost)
        logger.info("Imported the definitions in %s", path)


@contextlib.contextmanager
def _importing(path: Path) -> Iterator[None]:
    try:
        yield
    except AmqpError as error:
        raise SettingsError(f"cannot import {path}: {error}") from None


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
    await node.change(lambda: [] if node.entries[_FURNISHED] else changes)  # by another node
