"""Filtering, sorting and paging of lists, and the choice of their columns."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from leveret.access.patterns import Pattern
from leveret.management.catalog_rows import Row
from leveret.management.forms import checking
from leveret.management.gathering import Gather
from leveret.management.pacing import paced_filter, paced_list, paced_map, paced_sorted
from leveret.wire.errors import PreconditionFailed

_MOST_COLUMNS = 200
_MOST_SORT_COLUMNS = 4


class Query(Struct, kw_only=True):
    name: str = ""  # a part of it, in either case
    use_regex: bool = False
    sort: str = ""  # like `columns`: dotted paths, between commas
    sort_reverse: bool = False
    page: Annotated[int, Meta(ge=1)] | None = None
    page_size: Annotated[int, Meta(ge=1, le=500)] = 100
    columns: str = ""


class Listing[T](NamedTuple):
    """Things to list. Views are made only of those that a query needs."""

    items: Iterable[T]
    view: Callable[[T], Row]
    name_of: Callable[[T], str]
    elsewhere: Gather | None = None  # the rows of a cluster's other nodes
    order: Callable[[T], str] | None = None  # for items that come in none


class Selection(NamedTuple):
    rows: Iterable[Row]  # made as they are taken
    total_count: int
    filtered_count: int
    page_count: int


def of_rows(rows: Iterable[Row]) -> Listing[Row]:
    return Listing(rows, dict, lambda row: str(row.get("name", "")))


async def whole[T](listing: Listing[T]) -> Listing[Any]:
    """With what is elsewhere, if there is any. Its items are then rows."""
    if listing.elsewhere is None or not (theirs := await listing.elsewhere()):
        return listing._replace(elsewhere=None)
    ours = await _in_usual_order(await paced_list(listing.items), listing)
    rows = await paced_map(listing.view, ours) + theirs
    return of_rows(await paced_sorted(rows, lambda row: str(row.get("vhost", row.get("name")))))


async def _in_usual_order[T](items: list[T], listing: Listing[T]) -> list[T]:
    return items if listing.order is None else await paced_sorted(items, listing.order)


async def all_rows[T](listing: Listing[T]) -> Iterable[Row]:
    """What an empty query selects."""
    if listing.elsewhere is None and listing.order is None:
        return map(listing.view, listing.items)
    return (await select(listing, Query())).rows


async def select[T](listing: Listing[T], query: Query) -> Selection:
    listing = await whole(listing)
    items = everything = await paced_list(listing.items)
    if query.name:
        items = await _filter(items, listing.name_of, query)
    items = await _in_usual_order(items, listing)
    for column in reversed(_split("sort", query.sort, _MOST_SORT_COLUMNS)):
        items = await _sort(items, listing, column)
    if query.sort_reverse:
        items = items[::-1]
    count, pages = len(items), math.ceil(len(items) / query.page_size)
    if query.page is not None:
        if query.page > max(pages, 1):
            raise PreconditionFailed(f"page {query.page} is out of range: there are {pages}")
        items = items[(query.page - 1) * query.page_size : query.page * query.page_size]
    rows: Iterable[Row] = map(listing.view, items)
    return Selection(map(column_chooser(query.columns), rows), len(everything), count, pages)


async def _filter[T](items: list[T], name_of: Callable[[T], str], query: Query) -> list[T]:
    if not query.use_regex:
        part = query.name.lower()
        return await paced_filter(lambda item: part in name_of(item).lower(), items)
    with checking("name"):
        pattern = Pattern(f"(?i){query.name}")

    def matches(item: T) -> bool:
        if pattern.matches(name_of(item)):
            return True
        if pattern.timed_out:
            raise PreconditionFailed("name: the regular expression takes too long to match")
        return False

    return await paced_filter(matches, items)


async def _sort[T](items: list[T], listing: Listing[T], column: str) -> list[T]:
    path = column.split(".", 8)

    def key(item: T) -> object:
        value = listing.name_of(item) if column == "name" else _at(listing.view(item), path)
        if isinstance(value, int | float):
            return 1, value
        return (0, 0) if value is None else (2, str(value))

    return await paced_sorted(items, key)


def _at(value: Any, path: list[str]) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _split(parameter: str, text: str, most: int) -> list[str]:
    columns = list(filter(None, map(str.strip, text.split(",")))) if text else []
    if len(columns) > most:
        raise PreconditionFailed(f"{parameter}: there may be at most {most} columns")
    return columns


def column_chooser(columns: str) -> Callable[[Row], Row]:
    paths = [column.split(".", 8) for column in _split("columns", columns, _MOST_COLUMNS)]
    return (lambda row: _only(row, paths)) if paths else lambda row: row


def _only(value: Any, paths: list[list[str]]) -> Any:
    if [] in paths or not isinstance(value, dict | list | Iterator):
        return value
    if isinstance(value, Iterator):
        return (_only(item, paths) for item in value)
    if isinstance(value, list):
        return [_only(item, paths) for item in value]
    inner: dict[str, list[list[str]]] = {}
    for name, *rest in paths:
        if name in value:
            inner.setdefault(name, []).append(rest)
    return {name: _only(value[name], rest) for name, rest in inner.items()}
