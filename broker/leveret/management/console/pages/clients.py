"""Connections and channels."""

from functools import partial

from leveret.management import clients, listings
from leveret.management.catalog_rows import Row
from leveret.management.console.paging import main_list, side_list
from leveret.management.console.visits import Context, Done, Section, Visit
from leveret.management.listing import Listing, whole
from leveret.management.views.clients import channel_view, connection_view, consumer_view

section = Section()


def _searched_text(connection: Row) -> str:
    parts = (connection.get(key) for key in ("user_provided_name", "name", "user"))
    return " ".join(str(part) for part in parts if part)


@section.page("connections")
async def list_connections(visit: Visit) -> Context:
    listing = await whole(listings.connections(visit.operator, visit.get("vhost")))
    searchable = listing._replace(name_of=lambda item: _searched_text(listing.view(item)))
    return {"sheet": await main_list(visit, searchable)}


@section.page("connection")
async def show_connection(visit: Visit) -> Context:
    found = clients.connection(visit.operator, visit["name"])
    return {
        "connection": connection_view(visit.node, found),
        "channels": await side_list(visit, listings.channels(visit.operator, [found]), "channels"),
    }


@section.action("close-connection")
async def close_connection(visit: Visit) -> Done:
    reason = (await visit.fields())["reason"]
    found = clients.connection(visit.operator, visit["name"])
    await clients.close_connections(visit.operator, [found], reason)
    return Done(f"Closed connection {visit['name']}", "connections")


@section.page("channels")
async def list_channels(visit: Visit) -> Context:
    listing = listings.all_channels(visit.operator, visit.get("vhost"))
    return {"sheet": await main_list(visit, listing)}


@section.page("channel")
async def show_channel(visit: Visit) -> Context:
    found = clients.channel(visit.operator, visit["name"])
    subscriptions = found[1].deliveries.subscriptions.values()
    consumers = Listing(subscriptions, partial(consumer_view, visit.node), str)
    return {
        "channel": channel_view(visit.node, found),
        "consumers": await side_list(visit, consumers, "consumers"),
    }
