"""What handlers are given, and how what they return becomes a response."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

from leveret.management.forms import from_fields, from_json
from leveret.management.http.answers import AS_JSON, json_array, json_object, json_response
from leveret.management.http.arrivals import Arrival, Endpoint
from leveret.management.http.logins import operator_of
from leveret.management.listing import Listing, Query, all_rows, column_chooser, of_rows, select
from leveret.management.operator import Operator
from leveret.management.pacing import rest_after
from leveret.web.responses import Response
from leveret.web.router import Router
from leveret.wire.errors import PreconditionFailed

SECONDS_FOR_BODY = 120
_LARGEST_BODY = 1 << 20
_STREAMS = ("/tail", "/backup")


class Call:
    """A request, from someone who has logged in. Indexing gives a part of its path."""

    def __init__(self, arrival: Arrival, operator: Operator) -> None:
        self.request = arrival.request
        self.operator = operator
        self.node = operator.node
        self._path_parts = arrival.path_parts

    def __getitem__(self, name: str) -> str:
        return self._path_parts[name]

    def get(self, name: str) -> str | None:
        return self._path_parts.get(name)

    def query[T](self, form: type[T]) -> T:
        return from_fields({key: value for key, value in self.request.query.items() if value}, form)

    def flag(self, name: str) -> bool:
        """A mistyped `if-empty` must not pass for false."""
        value = self.request.query.get(name, "false").lower()
        if value not in ("true", "false"):
            raise PreconditionFailed(f"{name} must be true or false")
        return value == "true"

    async def form[T](self, form: type[T], largest: int = _LARGEST_BODY) -> T:
        body = await self.body(largest)
        await rest_after(len(body))
        filled = from_json(body or b"{}", form)
        await rest_after(len(body))
        return filled

    async def body(self, largest: int) -> bytes:
        return await self.request.body.read(largest, SECONDS_FOR_BODY)


Handler = Callable[[Call], Awaitable[object]]


class Routes:
    """Handlers of the paths under /api.

    A handler returns a Listing or several rows, to be paged and filtered; a row; whether a PUT
    created something; None; or a response.
    """

    def __init__(self) -> None:
        self.table: list[tuple[str, str, Handler]] = []

    def __call__(self, method: str, *paths: str) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.table += [(method, path, handler) for path in paths]
            return handler

        return register

    def add_to(self, router: Router[Endpoint]) -> None:
        for method, path, handler in self.table:
            also = ["HEAD"] if method == "GET" and not path.endswith(_STREAMS) else []
            for ending in ("", "/"):
                router.add(f"/api{path}{ending}", partial(_answer, handler), method, *also)


async def _answer(handler: Handler, arrival: Arrival) -> Response:
    call = Call(arrival, await operator_of(arrival))
    match result := await handler(call):
        case Response():
            return result
        case dict():
            if call.request.query_text:
                result = column_chooser(call.request.query.get("columns", ""))(result)
            return Response(await json_object(result), AS_JSON)
        case None | bool():
            return Response(status=201 if result else 204)
        case Listing():
            return await _list(call, result)
        case list() | Iterator():
            if not call.request.query_text:
                return Response(await json_array(result), AS_JSON)
            return await _list(call, of_rows(result))
    return json_response(result)


async def _list(call: Call, listing: Listing[Any]) -> Response:
    if not call.request.query_text:
        return Response(await json_array(await all_rows(listing)), AS_JSON)
    query = call.query(Query)
    selection = await select(listing, query)
    if query.page is None:
        return Response(await json_array(selection.rows), AS_JSON)
    rows = list(selection.rows)
    page = {
        "items": rows,
        "item_count": len(rows),
        "page": query.page,
        "page_size": query.page_size,
    }
    counts = {name: getattr(selection, name) for name in selection._fields[1:]}
    return json_response(page | counts)
