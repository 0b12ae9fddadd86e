"""One page of a list, searched and sorted as the address says."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from leveret.management.catalog_rows import Row
from leveret.management.console.fields import Fields
from leveret.management.console.visits import Visit
from leveret.management.listing import Listing, Query, select, whole
from leveret.management.pacing import paced_list, paced_map
from leveret.wire.errors import PreconditionFailed

_ROWS = 50
_ROWS_IN_A_CARD = 10


class Sheet(NamedTuple):
    rows: list[Row]
    total: int
    matching: int
    number: int
    page_count: int
    size: int
    parameter: str  # that holds its number, in the address
    problem: str = ""  # with the search


async def main_list[T](
    visit: Visit, listing: Listing[T], sort_keys: Mapping[str, Callable[[T], object]] | None = None
) -> Sheet:
    """By `q`, `regex`, `sort` (`-` first for descending) and `page`.

    `sort_keys` spares making a view of every item, just to sort by one column.
    """
    sort = visit.get("sort") or ""
    query = Query(
        name=(visit.get("q") or "").strip(),
        use_regex=bool(visit.get("regex")),
        sort=sort.removeprefix("-"),
        sort_reverse=sort.startswith("-"),
        page_size=_ROWS,
    )
    gathered = await whole(listing)
    gathered = gathered._replace(items=(items := await paced_list(gathered.items)))
    key = (sort_keys or {}).get(query.sort)
    try:
        if key is None or gathered.view is not listing.view:  # other nodes send finished views
            return await _sheet(visit, gathered, query, "page")
        light = gathered._replace(view=lambda item: {"item": item, "key": key(item)})
        sheet = await _sheet(visit, light, replace(query, sort="key"), "page")
    except PreconditionFailed as error:
        return Sheet([], len(items), 0, 1, 1, _ROWS, "page", str(error).removeprefix("name: "))
    chosen = [cast(T, row["item"]) for row in sheet.rows]
    return sheet._replace(rows=await paced_map(listing.view, chosen))


async def side_list(visit: Visit, listing: Listing[Any], parameter: str) -> Sheet:
    """One of several on a page."""
    listing = listing._replace(items=await paced_list(listing.items))
    return await _sheet(visit, listing, Query(page_size=_ROWS_IN_A_CARD), parameter)


async def _sheet(visit: Visit, listing: Listing[Any], query: Query, parameter: str) -> Sheet:
    query.page = max(Fields(visit.request.query).number(parameter) or 1, 1)
    try:
        found = await select(listing, query)
    except PreconditionFailed:
        if query.page == 1:
            raise
        query.page = 1  # the list has shrunk since the address was made
        found = await select(listing, query)
    rows = await paced_map(dict, found.rows)
    counts = found.total_count, found.filtered_count, query.page, found.page_count
    return Sheet(rows, *counts, query.page_size, parameter)
