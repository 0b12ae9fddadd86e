"""Queues, exchanges and bindings."""

from urllib.parse import quote

from msgspec import Struct

from leveret.management import listings, topology
from leveret.management.forms import BindingForm, ExchangeForm, Object, QueueForm
from leveret.management.http.calls import Call, Routes
from leveret.management.operator import Operator
from leveret.management.topology import Ends
from leveret.management.views.topology import binding_view, exchange_view, queue_details
from leveret.web.responses import Response

route = Routes()

QUEUE = "/queues/{vhost}/{name}"
EXCHANGE = "/exchanges/{vhost}/{name}"
_BETWEEN = (
    "/bindings/{vhost}/e/{source}/q/{queue}",
    "/bindings/{vhost}/e/{source}/e/{exchange}",
)
_BINDING = tuple(path + "/{key}" for path in _BETWEEN)


class _Arguments(Struct):
    arguments: Object


# RabbitMQ's default. Clients that go on to declare the same object must find it as they expect.
class _Queue(QueueForm, kw_only=True):
    durable: bool = False


class _Exchange(ExchangeForm, kw_only=True):
    durable: bool = False


def named(call: Call) -> tuple[Operator, str, str]:
    return call.operator, call["vhost"], call["name"]


@route("GET", "/queues", "/queues/detailed", "/queues/{vhost}")
async def list_queues(call: Call) -> object:
    return listings.queues(call.operator, call.get("vhost"))


@route("GET", QUEUE)
async def show_queue(call: Call) -> object:
    return queue_details(call.node, topology.queue(*named(call)))


@route("PUT", QUEUE)
async def put_queue(call: Call) -> object:
    return await topology.put_queue(*named(call), await call.form(_Queue))


@route("DELETE", QUEUE)
async def delete_queue(call: Call) -> None:
    await topology.delete_queue(*named(call), call.flag("if-unused"), call.flag("if-empty"))


@route("PUT", QUEUE + "/arguments")
async def change_arguments(call: Call) -> None:
    await topology.change_arguments(*named(call), (await call.form(_Arguments)).arguments)


@route("DELETE", QUEUE + "/contents")
async def purge_queue(call: Call) -> object:
    count = await topology.purge_queue(*named(call))
    return Response(status=204, headers={"X-Message-Count": str(count)})


@route("GET", QUEUE + "/bindings")
async def list_bindings_of_queue(call: Call) -> object:
    vhost, queue = call.operator.vhost(call["vhost"]), topology.queue(*named(call))
    return listings.chosen_bindings(vhost.name, topology.bindings_to(vhost, queue))


@route("GET", "/exchanges", "/exchanges/{vhost}")
async def list_exchanges(call: Call) -> object:
    return listings.exchanges(call.operator, call.get("vhost"))


@route("GET", EXCHANGE)
async def show_exchange(call: Call) -> object:
    view = exchange_view(call.node, topology.exchange(*named(call)))
    return view | {"incoming": [], "outgoing": []}


@route("PUT", EXCHANGE)
async def put_exchange(call: Call) -> object:
    return await topology.put_exchange(*named(call), await call.form(_Exchange))


@route("DELETE", EXCHANGE)
async def delete_exchange(call: Call) -> None:
    await topology.delete_exchange(*named(call), call.flag("if-unused"))


@route("GET", EXCHANGE + "/bindings/source")
async def list_bindings_from_exchange(call: Call) -> object:
    found = topology.bindings_from(*topology.exchange(*named(call)))
    return listings.chosen_bindings(call["vhost"], found)


@route("GET", EXCHANGE + "/bindings/destination")
async def list_bindings_to_exchange(call: Call) -> object:
    found = topology.bindings_to(*topology.exchange(*named(call)))
    return listings.chosen_bindings(call["vhost"], found)


@route("GET", "/bindings", "/bindings/{vhost}")
async def list_bindings(call: Call) -> object:
    return listings.bindings(call.operator, call.get("vhost"))


def _between(call: Call) -> tuple[Operator, str, Ends]:
    queue = call.get("queue")
    ends = Ends(call["source"], queue is None, queue or call["exchange"])
    return call.operator, call["vhost"], ends


@route("GET", *_BETWEEN)
async def list_bindings_between(call: Call) -> object:
    return listings.chosen_bindings(call["vhost"], topology.bindings_between(*_between(call)))


@route("POST", *_BETWEEN)
async def bind(call: Call) -> object:
    binding = await topology.bind(*_between(call), await call.form(BindingForm))
    parts = (binding.destination_name, topology.properties_key(binding))
    location = "/".join(quote(part, safe="") for part in parts)
    return Response(status=201, headers={"Location": location})


@route("GET", *_BINDING)
async def show_binding(call: Call) -> object:
    return binding_view(call["vhost"], topology.binding(*_between(call), call["key"]))


@route("DELETE", *_BINDING)
async def unbind(call: Call) -> None:
    await topology.unbind(*_between(call), call["key"])
