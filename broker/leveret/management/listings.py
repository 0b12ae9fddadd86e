"""Each kind of object, as a list for `listing.select`."""

from collections.abc import Iterable
from functools import partial
from operator import attrgetter

from leveret.connections.channel import Channel
from leveret.connections.deliveries import Subscription
from leveret.management import clients, tenancy, topology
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
    return Listing(tenancy.vhost_names(operator), partial(vhost_view, operator.node), str)


def queues(operator: Operator, vhost: str | None = None) -> Listing[Queue]:
    view = partial(topology_views.queue_view, operator.node)
    return Listing(topology.queues(operator, vhost), view, attrgetter("name"))


def exchanges(
    operator: Operator, vhost: str | None = None
) -> Listing[tuple[VirtualHost, Exchange]]:
    view = partial(topology_views.exchange_view, operator.node)
    return Listing(topology.exchanges(operator, vhost), view, lambda found: found[1].name)


def bindings(operator: Operator, vhost: str | None = None) -> Listing[tuple[str, Binding]]:
    return _bindings(
        (each.name, binding)
        for each, source in topology.exchanges(operator, vhost)
        for binding in topology.bindings_from(each, source)
    )


def chosen_bindings(vhost: str, chosen: Iterable[Binding]) -> Listing[tuple[str, Binding]]:
    return _bindings((vhost, binding) for binding in chosen)


def _bindings(found: Iterable[tuple[str, Binding]]) -> Listing[tuple[str, Binding]]:
    return Listing(found, lambda each: topology_views.binding_view(*each), lambda each: each[1].key)


def connections(operator: Operator, chosen: list[clients.Open]) -> Listing[clients.Open]:
    view = partial(client_views.connection_view, operator.node)
    return Listing(chosen, view, attrgetter("client.name"))


def channels(operator: Operator, of: list[clients.Open]) -> Listing[tuple[clients.Open, Channel]]:
    return Listing(
        clients.channels_of(of),
        partial(client_views.channel_view, operator.node),
        lambda found: clients.channel_name(found[0].client, found[1].number),
    )


def consumers(operator: Operator, vhost: str | None = None) -> Listing[Subscription]:
    view = partial(client_views.consumer_view, operator.node)
    return Listing(clients.consumers(operator, vhost), view, attrgetter("tag"))
