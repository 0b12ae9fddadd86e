"""Connections, channels and consumers."""

from leveret.management import clients, listings
from leveret.management.gathering import from_others
from leveret.management.http.calls import Call, Routes
from leveret.management.operator import ADMINISTRATOR
from leveret.management.views.clients import channel_details, connection_view

route = Routes()


@route("GET", "/connections", "/vhosts/{vhost}/connections", "/connections/username/{user}")
async def list_connections(call: Call) -> object:
    return listings.connections(call.operator, call.get("vhost"), call.get("user"))


@route("GET", "/connections/{name}")
async def show_connection(call: Call) -> object:
    return connection_view(call.node, clients.connection(call.operator, call["name"]))


@route("DELETE", "/connections/{name}", "/connections/username/{user}")
async def close_connections(call: Call) -> None:
    if name := call.get("name"):
        chosen = [clients.connection(call.operator, name)]
    else:
        if call["user"] != call.operator.name:  # or another node's refusal would pass for an outage
            call.operator.require(ADMINISTRATOR)
        chosen = clients.connections(call.operator, user=call["user"])
        await from_others(call.operator, "connections", "username", call["user"], method="DELETE")
    await clients.close_connections(call.operator, chosen, call.request.headers.get("x-reason", ""))


@route("GET", "/channels", "/vhosts/{vhost}/channels")
async def list_channels(call: Call) -> object:
    return listings.all_channels(call.operator, call.get("vhost"))


@route("GET", "/connections/{name}/channels")
async def list_channels_of_connection(call: Call) -> object:
    return listings.channels(call.operator, [clients.connection(call.operator, call["name"])])


@route("GET", "/channels/{name}")
async def show_channel(call: Call) -> object:
    return channel_details(call.node, clients.channel(call.operator, call["name"]))


@route("GET", "/consumers", "/consumers/{vhost}")
async def list_consumers(call: Call) -> object:
    return listings.consumers(call.operator, call.get("vhost"))
