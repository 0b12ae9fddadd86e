"""Queues, exchanges and bindings."""

from collections.abc import Iterable
from functools import partial
from itertools import filterfalse
from operator import attrgetter
from typing import NamedTuple
from urllib.parse import quote, unquote

import xxhash

from leveret.access.grants import READ
from leveret.management.forms import (
    BindingForm,
    ExchangeForm,
    Object,
    QueueForm,
    check_name,
    table_of,
)
from leveret.management.operator import Operator
from leveret.names import DEFAULT_EXCHANGE
from leveret.queues.queue import Queue
from leveret.routing.bindings import Binding, binding_id
from leveret.routing.exchange import Exchange
from leveret.scheduling import UNTIL_WOKEN, Steps, Task
from leveret.vhost.checks import clean_name
from leveret.vhost.vhost import VirtualHost
from leveret.wire.errors import NotFound

_by_name = attrgetter("name")


class Ends(NamedTuple):
    """Of a binding."""

    source: str
    to_exchange: bool
    destination: str


def exchange_name(given: str) -> str:
    return "" if given == DEFAULT_EXCHANGE else given


def queues(operator: Operator, vhost: str | None = None) -> list[Queue]:
    return [queue for each in operator.vhosts(vhost) for queue in each.queues.values()]


def queue(operator: Operator, vhost: str, name: str) -> Queue:
    return operator.vhost(vhost).queue(name, None)


async def put_queue(operator: Operator, vhost: str, name: str, form: QueueForm) -> bool:
    actor = operator.actor(vhost)
    if actor.vhost.has_leaving_queue(name):
        await operator.node.vhosts.run(actor.vhost, partial(await_way_for, actor.vhost, name))
    is_new = check_name(clean_name(name), "the queue's name") not in actor.vhost.queues
    declare = partial(
        actor.declare_queue, name, form.durable, False, form.auto_delete, form.table()
    )
    await operator.node.vhosts.perform(actor.vhost, declare)
    return is_new


def await_way_for(vhost: VirtualHost, name: str, task: Task) -> Steps:
    """For a Job that is about to declare a queue."""
    while not vhost.make_way_for(name, task):
        yield UNTIL_WOKEN


async def change_arguments(operator: Operator, vhost: str, name: str, arguments: Object) -> None:
    """Replaces them all, but for the queue's type."""
    actor = operator.actor(vhost)
    change = partial(actor.change_arguments, name, table_of(arguments))
    await operator.node.vhosts.perform(actor.vhost, change)


async def delete_queue(
    operator: Operator, vhost: str, name: str, if_unused: bool = False, if_empty: bool = False
) -> None:
    actor = operator.actor(vhost)
    await _await_dead_letters(operator, actor.vhost, actor.vhost.queue(name, None))
    delete = partial(actor.delete_queue, name, if_unused, if_empty)
    await operator.node.vhosts.perform(actor.vhost, delete)


async def purge_queue(operator: Operator, vhost: str, name: str) -> int:
    actor = operator.actor(vhost)
    await _await_dead_letters(operator, actor.vhost, actor.queue(READ, name))
    return await operator.node.vhosts.perform(actor.vhost, partial(actor.purge_queue, name))


async def _await_dead_letters(operator: Operator, vhost: VirtualHost, queue: Queue) -> None:
    def steps(task: Task) -> Steps:
        now = queue.scheduler.now
        while not vhost.may_empty(queue, now, task):
            yield UNTIL_WOKEN

    await operator.node.vhosts.run(vhost, steps)


def exchanges(operator: Operator, vhost: str | None = None) -> list[tuple[VirtualHost, Exchange]]:
    return [
        (each, exchange)
        for each in operator.vhosts(vhost)
        for exchange in sorted(each.exchanges.values(), key=_by_name)
    ]


def exchange(operator: Operator, vhost: str, name: str) -> tuple[VirtualHost, Exchange]:
    return operator.vhost(vhost), operator.vhost(vhost).exchange(exchange_name(name))


async def put_exchange(operator: Operator, vhost: str, name: str, form: ExchangeForm) -> bool:
    actor, spec = operator.actor(vhost), form.spec(exchange_name(name))
    is_new = check_name(clean_name(name), "the exchange's name") not in actor.vhost.exchanges
    await operator.node.vhosts.perform(actor.vhost, partial(actor.declare_exchange, spec))
    return is_new


async def delete_exchange(
    operator: Operator, vhost: str, name: str, if_unused: bool = False
) -> None:
    actor = operator.actor(vhost)
    delete = partial(actor.delete_exchange, exchange(operator, vhost, name)[1].name, if_unused)
    await operator.node.vhosts.perform(actor.vhost, delete)


def bindings_from(vhost: VirtualHost, source: Exchange) -> Iterable[Binding]:
    if source.name:
        bindings = source.bindings.values()
        return list(filterfalse(vhost.is_loose, bindings) if vhost.loose_bindings else bindings)
    return map(_implicit_binding, list(vhost.queues.values()))


def bindings_to(vhost: VirtualHost, destination: Queue | Exchange) -> list[Binding]:
    implicit = [_implicit_binding(destination)] if isinstance(destination, Queue) else []
    return [*implicit, *filterfalse(vhost.is_loose, destination.inbound)]


def _implicit_binding(queue: Queue) -> Binding:
    return Binding("", queue, binding_id(False, queue.name, queue.name, {}), {})


def _resolve(
    operator: Operator, vhost_name: str, ends: Ends
) -> tuple[VirtualHost, Exchange, Queue | Exchange]:
    vhost, source = exchange(operator, vhost_name, ends.source)
    name = ends.destination
    return vhost, source, vhost.exchange(name) if ends.to_exchange else vhost.queue(name, None)


def bindings_between(operator: Operator, vhost_name: str, ends: Ends) -> list[Binding]:
    vhost, source, destination = _resolve(operator, vhost_name, ends)
    if not source.name:
        return [_implicit_binding(destination)] if isinstance(destination, Queue) else []
    if len(source.bindings) < len(destination.inbound):
        return [each for each in bindings_from(vhost, source) if each.destination is destination]
    return [each for each in bindings_to(vhost, destination) if each.source == source.name]


def binding(operator: Operator, vhost: str, ends: Ends, key: str) -> Binding:
    _, source, destination = _resolve(operator, vhost, ends)
    # Clients differ in whether they encode it once more for the path.
    encoded, _, digest = key.partition("~")
    routing_key = unquote(encoded)
    plain = source.bindings.get(binding_id(ends.to_exchange, destination.name, routing_key, {}))
    if plain is not None and not digest:
        return plain
    for each in bindings_between(operator, vhost, ends):
        if each.key == routing_key and _digest_of(each) == digest:
            return each
    raise NotFound(f"no binding '{key}' from '{ends.source}' to '{ends.destination}'")


def properties_key(binding: Binding) -> str:
    """Tells it from the others that have the same ends."""
    key = quote(binding.key, safe="").replace("~", "%7E")
    return f"{key}~{_digest_of(binding)}" if binding.arguments or not key else key


def _digest_of(binding: Binding) -> str:
    return xxhash.xxh64_hexdigest(binding.identity()[3]) if binding.arguments else ""


async def bind(operator: Operator, vhost: str, ends: Ends, form: BindingForm) -> Binding:
    actor, source = operator.actor(vhost), exchange_name(ends.source)
    binding = (source, ends.to_exchange, ends.destination, form.routing_key)
    add = partial(actor.bind, *binding, table_of(form.arguments))
    return await operator.node.vhosts.perform(actor.vhost, add)


async def unbind(operator: Operator, vhost: str, ends: Ends, key: str) -> None:
    actor, found = operator.actor(vhost), binding(operator, vhost, ends, key)
    described = (found.source, found.to_exchange, found.destination_name, found.key)
    await operator.node.vhosts.perform(
        actor.vhost, partial(actor.unbind, *described, found.arguments)
    )
