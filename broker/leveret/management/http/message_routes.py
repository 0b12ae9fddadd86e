"""Publishing, getting, browsing, moving and tailing."""

import contextlib

import msgspec

from leveret.management import browsing, messages
from leveret.management.browsing import BrowseForm, Choice, MoveForm
from leveret.management.http.answers import AS_JSON, json_array
from leveret.management.http.calls import Call, Routes
from leveret.management.http.topology_routes import EXCHANGE, QUEUE, named
from leveret.management.messages import GetForm, PublishForm, RouteForm
from leveret.management.tailing import Tail
from leveret.web.responses import Response
from leveret.wire.errors import AmqpError

route = Routes()

_LARGEST_PUBLISH = 20 << 20


@route("POST", EXCHANGE + "/publish", "/exchanges/{vhost}//publish")
async def publish(call: Call) -> object:
    form = await call.form(PublishForm, _LARGEST_PUBLISH)
    exchange = call.get("name") or ""
    return {"routed": await messages.publish(call.operator, call["vhost"], exchange, form)}


@route("POST", QUEUE + "/get")
async def get(call: Call) -> object:
    rows = await messages.get(*named(call), await call.form(GetForm))
    return Response(await json_array(rows), AS_JSON)


@route("POST", EXCHANGE + "/explain")
async def explain(call: Call) -> object:
    answer = await messages.explain_route(*named(call), await call.form(RouteForm))
    return answer | {"steps": msgspec.Raw(b"".join(await json_array(answer["steps"])))}


@route("GET", QUEUE + "/messages")
async def browse_queue(call: Call) -> object:
    return await browsing.browse_queue(*named(call), call.query(BrowseForm))


@route("GET", EXCHANGE + "/messages")
async def browse_delayed(call: Call) -> object:
    return await browsing.browse_delayed(*named(call), call.query(BrowseForm))


@route("POST", QUEUE + "/messages/delete")
async def delete(call: Call) -> object:
    return await browsing.delete(*named(call), await call.form(Choice))


@route("POST", EXCHANGE + "/messages/delete")
async def delete_delayed(call: Call) -> object:
    return await browsing.delete_delayed(*named(call), await call.form(Choice))


@route("POST", QUEUE + "/messages/move")
async def move(call: Call) -> object:
    return await browsing.move(*named(call), await call.form(MoveForm))


@route("POST", QUEUE + "/messages/redrive")
async def redrive(call: Call) -> object:
    return await browsing.redrive(*named(call), await call.form(Choice))


@route("GET", EXCHANGE + "/tail")
async def tail(call: Call) -> object:
    """A JSON object a line, with an empty line when it has begun and in each quiet second."""
    source = Tail(*named(call), call.query(BrowseForm))
    response, reply = Response(headers={"Content-Type": "application/x-ndjson"}), call.request.reply
    encode = msgspec.json.Encoder().encode_lines
    async with contextlib.aclosing(source.batches()) as batches:
        try:
            async for rows in batches:
                await reply.begin(response)
                await reply.write(encode(rows) or b"\n")
        except AmqpError as error:
            await reply.begin(response)
            await reply.write(encode([{"error": str(error)}]))
    return response
