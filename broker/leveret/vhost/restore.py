"""Rebuilds a vhost from what its store recovered."""

import logging
from itertools import count
from typing import Final

from leveret.queues.arguments import CLASSIC
from leveret.queues.settings import QueueSpec
from leveret.routing.bindings import Binding, binding_id
from leveret.vhost.namespace import Namespace
from leveret.vhost.stored import binding_key, queue_key, read_topology

logger: Final = logging.getLogger(__name__)


def restore(namespace: Namespace) -> None:
    topology = read_topology(namespace.store.definitions())
    unclaimed = dict(namespace.store.contents.backlogs)
    # If a repair lost a queue's deletion, a later queue may have been given the same backlog.
    owners = {backlog_id: queue.name for queue, backlog_id in topology.queues}
    for exchange, backlog_id in topology.exchanges:
        namespace.add_exchange(exchange, backlog_id)
        unclaimed.pop(backlog_id, None)
    for queue, backlog_id in topology.queues:
        if owners[backlog_id] == queue.name:
            namespace.add_queue(queue, backlog_id)
            unclaimed.pop(backlog_id, None)
        else:
            namespace.store.forget(queue_key(queue.name))
    bereft: dict[str, None] = {}
    for source, to_exchange, name, key, arguments in topology.bindings:
        destination = namespace.exchanges.get(name) if to_exchange else namespace.queues.get(name)
        binding = Binding(
            source, destination, binding_id(to_exchange, name, key, arguments), arguments
        )
        if destination is not None and source in namespace.exchanges:
            namespace.add_binding(binding)
        else:  # the broker stopped in the middle of a deletion, or a repair lost one of its ends
            namespace.store.forget(binding_key(binding))
            bereft[source] = None
    for source in bereft:
        unbound = namespace.exchanges.get(source)
        if unbound is not None and unbound.spec.auto_delete and not unbound.bindings:
            namespace.remove_exchange(unbound)
    for backlog_id, backlog in unclaimed.items():
        if backlog.tally.live:
            _adopt(namespace, backlog_id)
        else:
            namespace.store.contents.forget_backlog(backlog_id)


def _adopt(namespace: Namespace, backlog_id: int) -> None:
    """Makes a home for messages that a repair saved without their queue."""
    names = (f"recovered.{number}" for number in count(1))
    name = next(name for name in names if name not in namespace.queues)
    queue = namespace.add_queue(QueueSpec(name, CLASSIC, True, False, {}), backlog_id)
    namespace.save_queue(queue)
    logger.warning("Messages that were saved without their queue are now in %r", queue.describe())
