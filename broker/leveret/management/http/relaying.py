"""In a cluster, passes a request on to the node that can answer it."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

from aiohttp import web

from leveret.management.http.calls import LARGEST_RELAYED_BODY, Call
from leveret.management.http.logins import OPERATOR, RELAYED_HEADERS
from leveret.management.peers import Elsewhere, Reply, Request
from leveret.wire.errors import InternalError

_PASSED_ON = ("Content-Type", "Host", "X-Reason")
_NOT_PASSED_BACK = {"connection", "date", "server", "transfer-encoding"}


@web.middleware
async def relay(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except Elsewhere as elsewhere:
        operator, vhost, or_failed = request[OPERATOR], elsewhere.vhost, elsewhere.or_failed
        if (peers := operator.peers) is None:
            raise InternalError(f"{elsewhere} any more. Try again") from None
    headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
    headers |= request.get(RELAYED_HEADERS, {})
    body = await Call(request, operator).body(LARGEST_RELAYED_BODY)
    onward = Request(operator.name, request.raw_path, request.method, headers, body)
    if vhost is not None:
        response = await _answer(request, peers.ask_owner(vhost, onward, or_failed))
    else:
        own = operator.node.name
        for name in [*(name for name in peers.node_names() if name != own), own]:
            response = await _answer(request, peers.ask_node(name, onward), name != own)
            if response.prepared:
                break
    return response


async def _answer(
    request: web.Request, asking: AbstractAsyncContextManager[Reply], unless_missing: bool = False
) -> web.StreamResponse:
    async with asking as reply:
        headers = [each for each in reply.headers if each[0].lower() not in _NOT_PASSED_BACK]
        response = web.StreamResponse(status=reply.status, headers=headers)
        if reply.status == 404 and unless_missing:
            return response
        await response.prepare(request)
        sent = 0
        try:
            async for piece in reply.pieces:
                await response.write(piece)
                sent += len(piece)
        except InternalError:
            sent = -1
        is_whole = sent >= 0 and (
            request.method == "HEAD" or response.content_length in (None, sent)
        )
        if not is_whole and request.transport is not None:
            request.transport.close()  # before a last chunk can say that the answer is complete
    return response
