from functools import partial

import msgspec

from leveret import __version__
from leveret.connections.handshake import RABBITMQ_VERSION
from leveret.management import accounts, parameters, tenancy, topology
from leveret.management.catalog_rows import Row
from leveret.management.gathering import from_owner
from leveret.management.operator import ADMINISTRATOR, Operator
from leveret.management.pacing import paced_map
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

HEADING = {
    "rabbit_version": RABBITMQ_VERSION,
    "rabbitmq_version": RABBITMQ_VERSION,
    "product_name": "Leveret",
    "product_version": __version__,
}


async def export(operator: Operator, vhost: str | None = None) -> dict[str, list[Row]]:
    """The sections. It fails rather than leave out a vhost that is down."""
    operator.require(ADMINISTRATOR)
    names = tenancy.vhost_names(operator) if vhost is None else [vhost]
    sections = {
        "parameters": parameters.parameters(operator, None, vhost),
        "policies": policies(operator, POLICY, vhost),
    }
    for name in names:
        for section, rows in (await topology_of(operator, name)).items():
            sections.setdefault(section, []).extend(rows)
    if vhost is not None:
        for rows in sections.values():
            await paced_map(lambda row: row.pop("vhost"), rows)
        return sections
    return {
        "users": accounts.users(operator),
        "vhosts": [vhost_definition(operator.node, name) for name in names],
        "permissions": accounts.permissions(operator),
        "topic_permissions": accounts.topic_permissions(operator),
        "global_parameters": parameters.global_parameters(operator),
    } | sections


async def topology_of(operator: Operator, name: str) -> dict[str, list[Row]]:
    try:
        return await _own_topology(operator.vhost(name))
    except Elsewhere:
        if operator.peers is None:
            raise
    body = await from_owner(operator, name, "definitions", name)
    theirs = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    sections = ("queues", "exchanges", "bindings")
    rows = {each: msgspec.json.decode(theirs[each], type=list[msgspec.Raw]) for each in sections}
    return {
        section: await paced_map(
            lambda row: msgspec.json.decode(row) | {"vhost": name}, rows[section]
        )
        for section in sections
    }


async def _own_topology(vhost: VirtualHost) -> dict[str, list[Row]]:
    queues = [queue for queue in vhost.queues.values() if _is_shared(queue)]
    sources = [exchange for exchange in vhost.exchanges.values() if exchange.name]
    exchanges = [exchange for exchange in sources if not exchange.name.startswith("amq.")]
    bindings = [
        binding
        for source in sources
        for binding in topology.bindings_from(vhost, source)
        if not isinstance(binding.destination, Queue) or _is_shared(binding.destination)
    ]
    return {
        "queues": await paced_map(queue_definition, queues),
        "exchanges": await paced_map(partial(exchange_definition, vhost.name), exchanges),
        "bindings": await paced_map(partial(binding_definition, vhost.name), bindings),
    }


def _is_shared(queue: Queue) -> bool:
    return queue.owner is None and not queue.name.startswith("amq.")
