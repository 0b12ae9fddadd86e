"""Publishing and getting messages without a channel, and explaining their routes."""

import base64
import string
from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from leveret.access.grants import READ
from leveret.management.catalog_rows import Row
from leveret.management.forms import Object, check_name, checking
from leveret.management.operator import Operator
from leveret.management.pacing import in_slices, paced_map, rest_after
from leveret.management.topology import exchange_name
from leveret.management.values import properties_from_json
from leveret.management.views.messages import message_view
from leveret.management.views.topology import binding_view
from leveret.queues.consumer import ACKED, DISCARDED, FAILED, INTERRUPTED
from leveret.scheduling import NEXT_TURN, Steps, Task, ignore
from leveret.storage.message import Message
from leveret.vhost import notes, publishing
from leveret.vhost.explaining import Explanation, Hop
from leveret.vhost.fetching import Fetch, Fetched
from leveret.vhost.spread import Spread
from leveret.wire.errors import PreconditionFailed, ResourceError
from leveret.wire.messages import make_address
from leveret.wire.properties import Properties

_WHITESPACE = string.whitespace.encode()
_MOST_FETCHED_BYTES = 64 << 20
_OUTCOMES = {
    "ack_requeue_true": INTERRUPTED,  # a look does not count towards the delivery limit
    "reject_requeue_true": FAILED,
    "ack_requeue_false": ACKED,
    "reject_requeue_false": DISCARDED,
}


class RouteForm(Struct, kw_only=True):
    routing_key: str = ""
    properties: Object = None

    def address(self, exchange: str) -> bytes:
        key = check_name(self.routing_key, "the routing key", may_be_empty=True)
        return make_address(exchange.encode(), key.encode())

    def parsed_properties(self) -> Properties:
        with checking():
            return properties_from_json(dict(self.properties or {}))


class PublishForm(RouteForm, kw_only=True):
    payload: str
    payload_encoding: Literal["string", "base64"] = "string"

    def body(self) -> bytes:
        if self.payload_encoding == "string":
            return self.payload.encode()
        with checking("the payload is not Base64"):
            return base64.b64decode(self.payload, validate=True, ignorechars=_WHITESPACE)


class GetForm(Struct, kw_only=True):
    ackmode: Literal[
        "ack_requeue_true", "reject_requeue_true", "ack_requeue_false", "reject_requeue_false"
    ]
    count: Annotated[int, Meta(ge=0)] = 1
    encoding: Literal["auto", "base64"] = "auto"
    truncate: Annotated[int, Meta(ge=0)] | None = None


async def publish(operator: Operator, vhost: str, exchange: str, form: PublishForm) -> bool:
    """Returns whether any queue took it, once a confirm would have been sent."""
    actor, environment = operator.actor(vhost), operator.node.environment
    address = form.address(actor.vhost.exchange(exchange_name(exchange)).name)
    properties, body = form.parsed_properties(), form.body()
    for what, size, limit in (
        ("message", len(body), environment.limits.max_message_size),
        ("properties", len(properties.raw), environment.limits.frame_max - 20),
    ):
        if size > limit:
            raise PreconditionFailed(f"{what} size {size} is larger than the maximum of {limit}")
    if environment.alarms.raised:
        raise ResourceError(f"publishers are blocked: the broker is {environment.alarms.reason()}")

    route = publishing.Route(actor.vhost, actor)
    message = route.make_message(address, properties, body)

    def send(task: Task) -> Steps:
        environment.alarms.note_intake(message.size())
        is_routed = route.find_queues(message, properties)
        while not is_routed:
            yield NEXT_TURN
            is_routed = route.go_on()
        publishing.count_publish(actor.vhost, route.queues, message, False)
        spread = Spread(route.queues, message, properties)
        while not spread.step():
            yield NEXT_TURN
        if not spread.accepted:
            raise PreconditionFailed("Unable to publish message. Check queue limits.")
        if message.journaled_at:
            actor.vhost.store.promise()

    await rest_after(len(body))
    await operator.node.vhosts.run(actor.vhost, send)
    return bool(route.queues)


async def get(operator: Operator, vhost: str, name: str, form: GetForm) -> Iterable[Row]:
    actor = operator.actor(vhost)
    queue, outcome = actor.queue(READ, name), _OUTCOMES[form.ackmode]
    fetch = Fetch(queue, form.count, _MOST_FETCHED_BYTES, outcome, actor.vhost.traffic)
    await operator.node.vhosts.run(actor.vhost, fetch.steps)

    def view(fetched: Fetched) -> Row:
        shown = message_view(fetched.message, form.truncate, form.encoding == "base64")
        return shown | {"redelivered": fetched.redelivered, "message_count": fetched.remaining}

    return map(view, fetch.fetched)


async def explain_route(
    operator: Operator,
    vhost_name: str,
    exchange: str,
    form: RouteForm,
    most_steps: int | None = None,
) -> dict[str, Any]:
    vhost = operator.vhost(vhost_name)
    start, properties = vhost.exchange(exchange_name(exchange)), form.parsed_properties()
    blind_keys = notes.write(properties.header(b"BCC"), False)
    message = Message(form.address(start.name), properties.raw, b"", blind_keys)
    found = Explanation(vhost, notes.routing_keys(message, properties), properties)
    await paced_map(ignore, found.work(start))
    hops = in_slices(found.hops[:most_steps])
    return {
        "routed": bool(found.queues),
        "queues": list(found.queues),
        "steps": [await _step(vhost.name, hop) async for part in hops for hop in part],
        "remarks": found.remarks,
    }


async def _step(vhost: str, hop: Hop) -> Row:
    return {
        "source": hop.source,
        "destination": hop.destination,
        "destination_type": "exchange" if hop.to_exchange else "queue",
        "via": hop.via,
        "bindings": await paced_map(partial(binding_view, vhost), hop.bindings),
    }
