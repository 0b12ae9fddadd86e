"""Reading and changing single entries of the catalog."""

from collections.abc import Callable, Iterable, Iterator

from leveret.management.change_line import Plan
from leveret.management.entries import Entry
from leveret.management.node import Node
from leveret.management.pacing import lazily_sorted
from leveret.storage.catalog import Change, Key
from leveret.wire.errors import NotFound, PreconditionFailed

Row = dict[str, object]


def find(node: Node, kind: str, *key: str) -> Entry:
    entry = node.entries[kind].get(key)
    if entry is None:
        raise NotFound(f"no {kind.replace('_', ' ')} {', '.join(map(repr, key))}")
    return entry


def rows(node: Node, kind: str, *key_names: str, **only: str | None) -> Iterator[Row]:
    """Entries as they are now, in order of key, each with its key's parts under the given names."""
    entries = node.entries.matching(kind, *map(only.get, key_names))
    keys = lazily_sorted(list(entries))
    return (dict(zip(key_names, key, strict=True)) | entries[key] for key in keys)


async def put(node: Node, kind: str, key: Key, make: Callable[[Entry | None], Entry]) -> bool:
    """`make` is given the present entry. Returns whether there was none."""
    return await put_with_others(
        node, kind, key, lambda: [Change(kind, key, make(node.entries[kind].get(key)))]
    )


async def put_with_others(node: Node, kind: str, key: Key, plan: Plan) -> bool:
    """For a plan that stores this entry. Returns whether there was none."""
    is_new = False

    def look_and_plan() -> Iterable[Change]:
        nonlocal is_new
        is_new = key not in node.entries[kind]
        return plan()

    await node.change(look_and_plan)
    return is_new


async def remove(node: Node, kind: str, *key: str) -> None:
    def plan() -> Iterable[Change]:
        find(node, kind, *key)
        return [Change(kind, key, None)]

    await node.change(plan)


def checked_limits(limits: object, known: tuple[str, ...]) -> Entry:
    """A negative limit stands for none."""
    if not isinstance(limits, dict):
        raise PreconditionFailed("limits must be an object")
    for name, value in limits.items():
        if name not in known:
            raise PreconditionFailed(f"unknown limit '{name}': use one of {', '.join(known)}")
        if type(value) is not int:
            raise PreconditionFailed(f"limit '{name}' must be a whole number")
    return limits


def with_limit(limits: Entry | None, name: str, value: int | None, known: tuple[str, ...]) -> Entry:
    checked_limits({name: value or 0}, known)
    changed = {**(limits or {}), name: value}
    return {name: value for name, value in changed.items() if value is not None}
