"""Durable exchanges, queues and bindings as the keys and values that a store keeps.

Both are MessagePack arrays. Tables are kept in their wire form.
"""

from typing import NamedTuple

import msgspec

from leveret.queues.settings import QueueSpec
from leveret.routing.bindings import Binding
from leveret.routing.exchange import ExchangeSpec
from leveret.wire.tables import Table, join_table, parse_table

_pack = msgspec.msgpack.encode


class StoredBinding(NamedTuple):
    source: str
    to_exchange: bool
    destination: str
    key: str
    arguments: Table


class Topology(NamedTuple):
    """Exchanges and queues each come with the id of their backlog, or 0."""

    exchanges: list[tuple[ExchangeSpec, int]]
    queues: list[tuple[QueueSpec, int]]
    bindings: list[StoredBinding]


def exchange_key(name: str) -> bytes:
    return _pack(["exchange", name])


def exchange_value(spec: ExchangeSpec, backlog: int) -> bytes:
    return _pack([backlog, spec.type, spec.auto_delete, spec.internal, join_table(spec.arguments)])


def queue_key(name: str) -> bytes:
    return _pack(["queue", name])


def queue_value(spec: QueueSpec, backlog: int) -> bytes:
    tables = [join_table(arguments) for arguments in (spec.arguments, *spec.earlier_arguments)]
    return _pack([backlog, spec.type, spec.auto_delete, spec.creator, tables])


def binding_key(binding: Binding) -> bytes:
    return _pack(["binding", binding.source, *binding.identity()])


def binding_value(binding: Binding) -> bytes:
    return _pack([join_table(binding.arguments)])


def read_topology(definitions: dict[bytes, bytes]) -> Topology:
    topology = Topology([], [], [])
    for key, value in definitions.items():
        match msgspec.msgpack.decode(key), msgspec.msgpack.decode(value):
            case ["exchange", name], [backlog, kind, auto_delete, internal, table]:
                exchange = ExchangeSpec(name, kind, True, auto_delete, internal, parse_table(table))
                topology.exchanges.append((exchange, backlog))
            case ["queue", name], [backlog, kind, auto_delete, creator, tables]:
                arguments, *earlier = map(parse_table, tables)
                queue = QueueSpec(name, kind, True, auto_delete, arguments, creator, tuple(earlier))
                topology.queues.append((queue, backlog))
            case ["binding", source, to_exchange, destination, binding, _], [table]:
                topology.bindings.append(
                    StoredBinding(source, to_exchange, destination, binding, parse_table(table))
                )
    return topology
