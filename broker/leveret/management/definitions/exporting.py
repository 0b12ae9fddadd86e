import contextlib
from collections.abc import Iterable
from functools import partial
from itertools import chain

import msgspec

from leveret import __version__
from leveret.connections.handshake import RABBITMQ_VERSION
from leveret.management import accounts, parameters, tenancy, topology
from leveret.management.catalog_rows import Row
from leveret.management.gathering import from_owner
from leveret.management.operator import ADMINISTRATOR, Operator
from leveret.management.pacing import in_slices
from leveret.management.peers import Elsewhere
from leveret.management.policies import policies
from leveret.management.vhost_config import POLICY
from leveret.management.views.topology import (
    binding_definition,
    exchange_definition,
    queue_definition,
)
from leveret.management.views.totals import vhost_definition
from leveret.queues.queue import Queue
from leveret.vhost.vhost import VirtualHost
from leveret.wire.errors import NotFound

Sections = dict[str, Iterable[Row]]  # the rows are made as they are taken

HEADING = {
    "rabbit_version": RABBITMQ_VERSION,
    "rabbitmq_version": RABBITMQ_VERSION,
    "product_name": "Leveret",
    "product_version": __version__,
}


async def export(operator: Operator, vhost: str | None = None) -> Sections:
    """The sections. It fails rather than leave out a vhost that is down."""
    operator.require(ADMINISTRATOR)
    sections: Sections = {
        "parameters": parameters.parameters(operator, None, vhost),
        "policies": policies(operator, POLICY, vhost),
    }
    if vhost is not None:
        sections |= await topology_of(operator, vhost)
        return {section: map(_without_vhost, rows) for section, rows in sections.items()}
    names = tenancy.vhost_names(operator)
    # These are taken at one moment, so that no permission names a user or vhost that is missing.
    general: Sections = {
        "users": accounts.users(operator),
        "vhosts": [vhost_definition(operator.node, name) for name in names],
        "permissions": accounts.permissions(operator),
        "topic_permissions": accounts.topic_permissions(operator),
        "global_parameters": parameters.global_parameters(operator),
    }
    return general | sections | await _topologies_of(operator, names)


async def _topologies_of(operator: Operator, names: list[str]) -> Sections:
    found: dict[str, list[Iterable[Row]]] = {}
    async for some in in_slices(names):
        for name in some:
            with contextlib.suppress(NotFound):  # it has been deleted meanwhile
                for section, rows in (await topology_of(operator, name)).items():
                    found.setdefault(section, []).append(rows)
    return {section: chain.from_iterable(each) for section, each in found.items()}


def _without_vhost(row: Row) -> Row:
    del row["vhost"]
    return row


async def topology_of(operator: Operator, name: str) -> Sections:
    try:
        return _own_topology(operator.vhost(name))
    except Elsewhere:
        if operator.peers is None:
            raise
    body = await from_owner(operator, name, "definitions", name)
    theirs = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    sections = ("queues", "exchanges", "bindings")
    rows = {each: msgspec.json.decode(theirs[each], type=list[msgspec.Raw]) for each in sections}
    return {
        section: (msgspec.json.decode(row) | {"vhost": name} for row in rows[section])
        for section in sections
    }


def _own_topology(vhost: VirtualHost) -> Sections:
    queues = filter(_is_shared, list(vhost.queues.values()))
    sources = [exchange for exchange in vhost.exchanges.values() if exchange.name]
    exchanges = (exchange for exchange in sources if not exchange.name.startswith("amq."))
    bound = [topology.bindings_from(vhost, source) for source in sources]
    bindings = (each for each in chain.from_iterable(bound) if _is_shared(each.destination))
    return {
        "queues": map(queue_definition, queues),
        "exchanges": map(partial(exchange_definition, vhost.name), exchanges),
        "bindings": map(partial(binding_definition, vhost.name), bindings),
    }


def _is_shared(destination: object) -> bool:
    if not isinstance(destination, Queue):
        return True
    return destination.owner is None and not destination.name.startswith("amq.")
