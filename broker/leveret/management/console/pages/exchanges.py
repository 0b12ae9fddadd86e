"""Exchanges, bindings and publishing."""

from leveret.management import listings, messages, topology
from leveret.management.console.fields import Fields
from leveret.management.console.links import link, object_link
from leveret.management.console.paging import main_list, side_list
from leveret.management.console.visits import Context, Done, Section, Visit
from leveret.management.console.wording import sentence
from leveret.management.forms import BindingForm, ExchangeForm, from_fields
from leveret.management.messages import PublishForm
from leveret.management.topology import Ends
from leveret.management.views.topology import exchange_view
from leveret.routing.exchange import EXCHANGE_TYPES

section = Section()

_PERSISTENT, _TRANSIENT = 2, 1
_NUMBER_PROPERTIES = ("delivery_mode", "priority", "timestamp")  # the others are text


@section.page("exchanges")
async def list_exchanges(visit: Visit) -> Context:
    listing = listings.exchanges(visit.operator, visit.get("vhost"))
    view = listing.view
    listing = listing._replace(view=lambda found: view(found) | {"bound": len(found[1].bindings)})
    return {"sheet": await main_list(visit, listing), "types": EXCHANGE_TYPES}


@section.page("exchange")
async def show_exchange(visit: Visit) -> Context:
    vhost, exchange = found = topology.exchange(*visit.named)
    bound = topology.bindings_from(*found) if exchange.name else ()
    outgoing = listings.chosen_bindings(vhost.name, bound)
    incoming = listings.chosen_bindings(vhost.name, topology.bindings_to(*found))
    return {
        "exchange": exchange_view(visit.node, found),
        "alternate": exchange.alternate,
        "outgoing": await side_list(visit, outgoing, "outgoing"),
        "incoming": await side_list(visit, incoming, "incoming"),
    }


@section.action("declare-exchange", arguments=r"\barg(ument)?\b|table", name="")
async def declare(visit: Visit) -> Done:
    fields = await visit.fields()
    vhost, name = fields.exact("vhost"), fields["name"]
    flags = {flag: fields.flag(flag) for flag in ("durable", "auto_delete", "internal")}
    form = ExchangeForm(type=fields["type"], arguments=fields.table("arguments"), **flags)
    is_new = await topology.put_exchange(visit.operator, vhost, name, form)
    message = f"Declared exchange {name}" if is_new else f"Exchange {name} exists already"
    return Done(message, object_link("exchange", vhost, name))


@section.action("delete-exchange")
async def delete(visit: Visit) -> Done:
    await topology.delete_exchange(*visit.named)
    return Done(f"Deleted exchange {visit['name']}", link("exchanges"))


@section.action("bind", arguments="x-match|table|field type", routing_key="key|topic", other="")
async def bind(visit: Visit) -> Done:
    """The address has one end, and the field `other` has the other."""
    fields = await visit.fields()
    source, destination = (visit.get(end) or fields["other"] for end in ("source", "destination"))
    given = {"routing_key": fields["routing_key"], "arguments": fields.table("arguments")}
    ends = Ends(source, fields["kind"] == "exchange", destination)
    await topology.bind(visit.operator, visit["vhost"], ends, from_fields(given, BindingForm))
    return Done(f"Bound {destination} to {source}")


@section.action("unbind")
async def unbind(visit: Visit) -> Done:
    ends = Ends(visit["source"], visit["kind"] == "exchange", visit["destination"])
    await topology.unbind(visit.operator, visit["vhost"], ends, visit["key"])
    return Done(f"Unbound {ends.destination} from {ends.source}")


@section.action(
    "publish",
    payload="payload|message size",
    headers="table",
    routing_key="routing key|topic",
    properties="property|properties|expiration|longer than",
)
async def publish(visit: Visit) -> Done:
    """To an exchange; or to a `queue`, through the default exchange."""
    fields = await visit.fields()
    form = PublishForm(
        routing_key=visit.get("queue") or fields["routing_key"],
        properties=_properties(fields),
        payload=fields.exact("payload"),
        payload_encoding="base64" if fields.flag("base64") else "string",
    )
    if await messages.publish(*visit.named, form):
        return Done("Published the message")
    remarks = (await messages.explain_route(*visit.named, form, most_steps=0))["remarks"]
    return Done("Published, but no queue took the message", caveats=list(map(sentence, remarks)))


def _properties(fields: Fields) -> dict[str, object]:
    properties = {"delivery_mode": _PERSISTENT if fields.flag("persistent") else _TRANSIENT} | {
        name: str(value) if type(value) is int and name not in _NUMBER_PROPERTIES else value
        for name, value in fields.table("properties").items()
    }
    headers = fields.table("headers")
    return {**properties, "headers": headers} if headers else {**properties}
