"""The console's routes: logging in, pages, actions and static files."""

import hashlib
import secrets
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl, quote

from leveret.management import parameters
from leveret.management.console.fields import FieldError
from leveret.management.console.links import link
from leveret.management.console.pages import (
    accounts,
    clients,
    exchanges,
    messages,
    overview,
    queues,
    routing,
    vhosts,
)
from leveret.management.console.rendering import Templates
from leveret.management.console.sessions import Session, Sessions
from leveret.management.console.visits import Action, Context, Page, Visit
from leveret.management.console.wording import sentence
from leveret.management.http.answers import json_response
from leveret.management.http.arrivals import Arrival, Endpoint
from leveret.management.http.failures import status_of
from leveret.management.http.logins import has_foreign_origin, log_in, operator_of
from leveret.management.node import Node
from leveret.management.operator import Operator
from leveret.web.responses import Response
from leveret.web.router import Router
from leveret.wire.errors import AccessRefused, AmqpError, ChannelError, LoginRefused

_MODULES = (overview, clients, exchanges, queues, messages, routing, accounts, vhosts)
_STATIC = Path(__file__).with_name("static")
_STATIC_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_LARGEST_LOGIN = 4096
_CSRF_HEADER = "x-csrf-token"
_SAFETY = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Console:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._sessions = Sessions(node)
        self._templates = Templates()
        self._pages = {name: page for m in _MODULES for name, page in m.section.pages.items()}
        paths = [path for path in _STATIC.iterdir() if path.suffix in _STATIC_TYPES]
        self._static_files = {path.name: _static_file(path) for path in paths}

    def add_to(self, router: Router[Endpoint]) -> None:
        for name, page in self._pages.items():
            router.add(f"/{name}", partial(self._show, name or "overview", page), "GET", "HEAD")
        for module in _MODULES:
            for name, action in module.section.actions.items():
                router.add(f"/do/{name}", partial(self._perform, action), "POST")
        for name, static_file in self._static_files.items():
            router.add(f"/static/{name}", static_file, "GET", "HEAD")
        router.add("/login", self._move_on, "GET", "HEAD")
        router.add("/login", self._log_in, "POST")
        router.add("/do/log-out", self._log_out, "POST")

    async def _show(self, template: str, page: Page, arrival: Arrival) -> Response:
        session = await self._session_of(arrival)
        if session is None:
            return await self._login_page(arrival.request.target()[1:])
        visit = Visit(arrival, session.operator)
        frame = {"visit": visit, "session": session, "cluster": parameters.cluster_name(self._node)}
        try:
            context = await page(visit)
            if isinstance(context, Response):
                context.headers.update(_SAFETY)
                return context
            return await self._html(template, frame | context)
        except AmqpError as error:
            status = _status(error)
            return await self._html(
                "error", frame | {"error": str(error), "status": status}, status
            )

    async def _perform(self, action: Action, arrival: Arrival) -> Response:
        try:
            done = await action.perform(Visit(arrival, await self._actor_of(arrival)))
        except FieldError as error:
            return _refusal(error, error.field)
        except ChannelError as error:
            return _refusal(error, action.field_for(str(error)))
        except AmqpError as error:
            return _refusal(error, None)
        return json_response(done._asdict())

    async def _session_of(self, arrival: Arrival) -> Session | None:
        request = arrival.request
        if arrival.door == "peer":  # the node that holds the session has checked it
            return Session(await operator_of(arrival), None, request.headers[_CSRF_HEADER])
        if session := self._sessions.find(request):
            arrival.admit(session.operator)
            arrival.relayed_headers = {_CSRF_HEADER: session.csrf_token}
        return session

    async def _actor_of(self, arrival: Arrival) -> Operator:
        session = await self._session_of(arrival)
        if session is None:
            raise LoginRefused("your session has ended. Reload the page to log in again")
        token = arrival.request.headers.get(_CSRF_HEADER, "").encode(errors="replace")
        is_right = secrets.compare_digest(token, session.csrf_token.encode())
        if not is_right or has_foreign_origin(arrival.request):
            raise LoginRefused("this page is not from your session. Reload it and try again")
        return session.operator

    async def _log_in(self, arrival: Arrival) -> Response:
        request, patience = arrival.request, self._node.environment.limits.handshake_timeout
        body = await request.body.read(_LARGEST_LOGIN, patience)
        fields = dict(parse_qsl(body.decode(errors="replace")))
        name, password = fields.get("username", ""), fields.get("password", "")
        try:
            if has_foreign_origin(request):
                raise LoginRefused("a page from another site may not log in here")
            operator = await log_in(arrival, name, password.encode())
        except AmqpError as error:
            return await self._login_page(request.query.get("next", ""), name, str(error))
        response = await self._move_on(arrival)
        self._sessions.begin(operator, request, response)
        return response

    async def _move_on(self, arrival: Arrival) -> Response:
        """To the page that was asked for, provided that it is one of the console's."""
        page, mark, query = arrival.request.query.get("next", "").partition("?")
        address = link(page) + mark + quote(query, safe="%&=+/:") if page in self._pages else "./"
        return Response(status=303, headers={"Location": address})

    async def _log_out(self, arrival: Arrival) -> Response:
        response = json_response({"location": "./"})
        try:
            await self._actor_of(arrival)
        except AmqpError as error:
            return _refusal(error, None)
        self._sessions.end(arrival.request, response)
        return response

    async def _login_page(self, wanted: str, name: str = "", error: str = "") -> Response:
        context = {"wanted": wanted, "name": name, "error": error}
        return await self._html("login", context, 403 if error else 200)

    async def _html(self, template: str, context: Context, status: int = 200) -> Response:
        body = await self._templates.render(template, context)
        headers = _SAFETY | {"Content-Type": "text/html; charset=utf-8"}
        return Response([body], headers, status)


def _status(error: AmqpError) -> int:
    """Not the API's 401, which asks for Basic authentication."""
    return 403 if isinstance(error, AccessRefused | LoginRefused) else status_of(error)


def _refusal(error: AmqpError, field: str | None) -> Response:
    message = sentence(str(error)).encode(errors="replace").decode()
    return json_response({"error": message, "field": field}, _status(error))


def _static_file(path: Path) -> Endpoint:
    content = path.read_bytes()
    tag = f'"{hashlib.sha256(content).hexdigest()[:16]}"'
    headers = {"Content-Type": _STATIC_TYPES[path.suffix], "Cache-Control": "no-cache", "ETag": tag}

    async def serve(arrival: Arrival) -> Response:
        is_known = tag in arrival.request.headers.get("if-none-match", "")
        return Response([] if is_known else [content], _SAFETY | headers, 304 if is_known else 200)

    return serve
