"""Each kind of object, as a list for `listing.select`."""

from collections.abc import Iterable
from functools import partial
from operator import attrgetter

from leveret.connections.channel import Channel
from leveret.connections.deliveries import Subscription
from leveret.management import clients, tenancy, topology
from leveret.management.gathering import Gather, gatherer
from leveret.management.listing import Listing
from leveret.management.operator import Operator
from leveret.management.views import clients as client_views
from leveret.management.views import topology as topology_views
from leveret.management.views.totals import vhost_view
from leveret.queues.queue import Queue
from leveret.routing.bindings import Binding
from leveret.routing.exchange import Exchange
from leveret.vhost.vhost import VirtualHost


def vhosts(operator: Operator) -> Listing[str]:
    node = operator.node
    # A vhost's owner reports on it. One that has none is for the node that was asked.
    ours = (node.name, None) if operator.peers else (node.name,)
    names = [name for name in tenancy.vhost_names(operator) if node.owner_of(name) in ours]
    return Listing(names, partial(vhost_view, node), str, gatherer(operator, "vhosts"))


def _unless(vhost: str | None, operator: Operator, path: str) -> Gather | None:
    return gatherer(operator, path) if vhost is None else None


def queues(operator: Operator, vhost: str | None = None) -> Listing[Queue]:
    view = partial(topology_views.queue_view, operator.node)
    found = topology.queues(operator, vhost)
    elsewhere = _unless(vhost, operator, "queues")
    return Listing(found, view, attrgetter("name"), elsewhere, _full_name)


def _full_name(queue: Queue) -> str:
    return f"{queue.host.name}\0{queue.name}"


def exchanges(
    operator: Operator, vhost: str | None = None
) -> Listing[tuple[VirtualHost, Exchange]]:
    view = partial(topology_views.exchange_view, operator.node)
    found = topology.exchanges(operator, vhost)
    return Listing(found, view, lambda each: each[1].name, _unless(vhost, operator, "exchanges"))


def bindings(operator: Operator, vhost: str | None = None) -> Listing[tuple[str, Binding]]:
    return _bindings(
        (each.name, binding)
        for each, source in topology.exchanges(operator, vhost)
        for binding in topology.bindings_from(each, source)
    )._replace(elsewhere=_unless(vhost, operator, "bindings"))


def chosen_bindings(vhost: str, chosen: Iterable[Binding]) -> Listing[tuple[str, Binding]]:
    return _bindings((vhost, binding) for binding in chosen)


def _bindings(found: Iterable[tuple[str, Binding]]) -> Listing[tuple[str, Binding]]:
    return Listing(found, lambda each: topology_views.binding_view(*each), lambda each: each[1].key)


def connections(
    operator: Operator, vhost: str | None = None, user: str | None = None
) -> Listing[clients.Open]:
    view = partial(client_views.connection_view, operator.node)
    path = ("connections",) if user is None else ("connections", "username", user)
    elsewhere = gatherer(operator, *path) if vhost is None else None
    chosen = clients.connections(operator, vhost, user)
    return Listing(chosen, view, attrgetter("client.name"), elsewhere)


def all_channels(
    operator: Operator, vhost: str | None = None
) -> Listing[tuple[clients.Open, Channel]]:
    found = channels(operator, clients.connections(operator, vhost))
    return found._replace(elsewhere=_unless(vhost, operator, "channels"))


def channels(operator: Operator, of: list[clients.Open]) -> Listing[tuple[clients.Open, Channel]]:
    return Listing(
        clients.channels_of(of),
        partial(client_views.channel_view, operator.node),
        lambda found: clients.channel_name(found[0].client, found[1].number),
    )


def consumers(operator: Operator, vhost: str | None = None) -> Listing[Subscription]:
    view = partial(client_views.consumer_view, operator.node)
    found = clients.consumers(operator, vhost)
    return Listing(found, view, attrgetter("tag"), _unless(vhost, operator, "consumers"))
