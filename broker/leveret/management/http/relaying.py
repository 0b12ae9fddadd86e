"""In a cluster, passes a request on to the node that can answer it."""

from contextlib import AbstractAsyncContextManager

from leveret.management import peers
from leveret.management.definitions import document
from leveret.management.http.arrivals import Arrival
from leveret.management.http.calls import SECONDS_FOR_BODY
from leveret.web.requests import Request
from leveret.web.responses import Response
from leveret.wire.errors import InternalError

_PASSED_ON = ("content-type", "host", "x-reason")
_NOT_PASSED_BACK = {"Connection", "Date"}


async def relay(arrival: Arrival, elsewhere: peers.Elsewhere) -> Response:
    operator, vhost, or_failed = arrival.operator, elsewhere.vhost, elsewhere.or_failed
    if operator is None or (others := operator.peers) is None:
        raise InternalError(f"{elsewhere} any more. Try again")
    request = arrival.request
    headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
    headers |= arrival.relayed_headers
    body = await request.body.read(document.LARGEST, SECONDS_FOR_BODY)
    onward = peers.Request(operator.name, request.target(), request.method, headers, body)
    if vhost is not None:
        return await _answer(request, others.ask_owner(vhost, onward, or_failed))
    own = operator.node.name
    for name in [*(name for name in others.node_names() if name != own), own]:
        response = await _answer(request, others.ask_node(name, onward), name != own)
        if request.reply.begun:
            break
    return response


async def _answer(
    request: Request, asking: AbstractAsyncContextManager[peers.Reply], unless_missing: bool = False
) -> Response:
    async with asking as theirs:
        headers = {name: value for name, value in theirs.headers if name not in _NOT_PASSED_BACK}
        response = Response(headers=headers, status=theirs.status)
        if theirs.status == 404 and unless_missing:
            return response
        await request.reply.begin(response)
        sent = 0
        async for piece in theirs.pieces:
            await request.reply.write(piece)
            sent += len(piece)
        if request.method != "HEAD" and sent < int(headers.get("Content-Length", 0)):
            raise InternalError("the node that was answering has gone")
    return response
