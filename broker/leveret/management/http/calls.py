"""What handlers are given, and how what they return or raise becomes a response."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from typing import Any
from urllib.parse import unquote_to_bytes

import msgspec
from aiohttp import web

from leveret.management.forms import from_fields, from_json
from leveret.management.http.logins import operator_of
from leveret.management.http.long_answers import json_array, json_object, long_response
from leveret.management.listing import Listing, Query, column_chooser, of_rows, select
from leveret.management.operator import Operator
from leveret.management.pacing import rest_after
from leveret.storage.errors import StorageError
from leveret.wire import errors

logger = logging.getLogger(__name__)


LARGEST_BODY = 1 << 20
LARGEST_RELAYED_BODY = 64 << 20
_BODY = web.RequestKey("body", bytes)  # kept, in case the request has to be relayed
_SECONDS_FOR_BODY = 120
_LONGEST_REASON = 2000
_STREAMS = ("/tail", "/backup")
_STATUSES: tuple[tuple[type[errors.AmqpError], int], ...] = (
    (errors.NotFound, 404),
    (errors.LoginRefused, 401),
    (errors.AccessRefused, 401),
    (errors.InternalError, 503),
    (errors.ResourceError, 503),
)
_ERRORS = {
    400: "bad_request",
    401: "not_authorised",
    404: "Object Not Found",
    405: "method_not_allowed",
    408: "request_timeout",
    413: "payload_too_large",
    500: "internal_error",
    503: "unavailable",
}


class Call:
    """A request, from someone who has logged in. Indexing gives a part of its path."""

    def __init__(self, request: web.Request, operator: Operator) -> None:
        self.request = request
        self.operator = operator
        self.node = operator.node

    def __getitem__(self, name: str) -> str:
        return self.request.match_info[name]

    def get(self, name: str) -> str | None:
        return self.request.match_info.get(name)

    def query[T](self, form: type[T]) -> T:
        return from_fields({key: value for key, value in self.request.query.items() if value}, form)

    def flag(self, name: str) -> bool:
        """A mistyped `if-empty` must not pass for false."""
        value = self.request.query.get(name, "false").lower()
        if value not in ("true", "false"):
            raise errors.PreconditionFailed(f"{name} must be true or false")
        return value == "true"

    async def form[T](self, form: type[T], largest: int = LARGEST_BODY) -> T:
        body = await self.body(largest)
        await rest_after(len(body))
        filled = from_json(body or b"{}", form)
        await rest_after(len(body))
        return filled

    async def body(self, largest: int, seconds: float = _SECONDS_FOR_BODY) -> bytes:
        if (size := self.request.content_length or 0) > largest:
            raise web.HTTPRequestEntityTooLarge(largest, size)
        try:
            if _BODY not in self.request:
                async with asyncio.timeout(seconds):
                    self.request[_BODY] = await self.request.clone(client_max_size=largest).read()
            return self.request[_BODY]
        except TimeoutError:
            raise web.HTTPRequestTimeout(text="the body did not arrive in time") from None


Handler = Callable[[Call], Awaitable[object]]


class Routes:
    """Handlers of the paths under /api. A path's parts are decoded after it is split.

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

    def add_to(self, router: web.UrlDispatcher) -> None:
        for method, path, handler in self.table:
            pattern = "/api" + path.replace("}", ":[^/]+}")
            for each in (pattern, pattern + "/"):
                router.add_route(method, each, _adapted(handler))
                if method == "GET" and not path.endswith(_STREAMS):
                    router.add_route("HEAD", each, _adapted(handler))


def _adapted(handler: Handler) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
    async def handle(request: web.Request) -> web.StreamResponse:
        call = Call(request, await operator_of(request))
        _check_encoding(request)
        match result := await handler(call):
            case dict():
                chosen = column_chooser(request.query.get("columns", ""))(result)
                return long_response(await json_object(chosen))
            case None | bool():
                return web.Response(status=201 if result else 204)
            case Listing():
                return await _list(call, result)
            case web.StreamResponse():
                return result
            case list() | Iterator():
                return await _list(call, of_rows(result))
        return json_response(result)

    return handle


def _check_encoding(request: web.Request) -> None:
    """The router would leave %FF as those three characters, and so name another object."""
    try:
        unquote_to_bytes(request.raw_path).decode()
    except UnicodeError:
        raise errors.PreconditionFailed("the request's path or query is not UTF-8") from None


async def _list(call: Call, listing: Listing[Any]) -> web.Response:
    query = call.query(Query)
    selection = await select(listing, query)
    if query.page is None:
        return long_response(await json_array(selection.rows))
    rows = list(selection.rows)
    page = {
        "items": rows,
        "item_count": len(rows),
        "page": query.page,
        "page_size": query.page_size,
    }
    counts = {name: getattr(selection, name) for name in selection._fields[1:]}
    return json_response(page | counts)


def json_response(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")


def status_of(error: errors.AmqpError) -> int:
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), 400)


@web.middleware
async def explain_errors(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except errors.AmqpError as error:
        response = _error_response(status_of(error), str(error))
        if isinstance(error, errors.LoginRefused):
            response.headers["WWW-Authenticate"] = 'Basic realm="Leveret", charset="UTF-8"'
        return response
    except web.HTTPClientError as error:
        response = _error_response(
            error.status, (error.text or "").removeprefix(f"{error.status}: ")
        )
        response.headers.extend({k: v for k, v in error.headers.items() if k == "Allow"})
        return response
    except StorageError as error:
        logger.error("Cannot store a change: %s", error)
        return _error_response(503, str(error))
    except web.RequestPayloadError, ConnectionError:
        return _error_response(400, "the request's body is malformed or cut short")
    except web.HTTPException:
        raise
    except Exception:
        logger.exception("Internal error in %s %s", request.method, request.path)
        return _error_response(500, "the broker's log has the details")


def _error_response(status: int, reason: str) -> web.Response:
    reason = reason[:_LONGEST_REASON].encode(errors="replace").decode()
    return json_response({"error": _ERRORS.get(status, "error"), "reason": reason}, status)
