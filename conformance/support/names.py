"""Unique names for queues and exchanges, and their removal."""

import uuid
from contextlib import closing

from pika.spec import Channel, Connection, Exchange, Queue

from conformance.support.target import Target
from conformance.support.wire import Wire


class Names:
    def __init__(self) -> None:
        self._issued: list[str] = []

    def __call__(self, suffix: str = "") -> str:
        self._issued.append(f"conformance.{uuid.uuid4().hex[:12]}{suffix}")
        return self._issued[-1]

    def delete_all(self, target: Target) -> None:
        if not self._issued:
            return
        with closing(Wire(target)) as wire:
            wire.open()
            for name in reversed(self._issued):
                wire.call(Exchange.Delete(exchange=name))
                wire.send(Queue.Delete(queue=name))
                # An exclusive queue is refused to us until it goes with its connection.
                if isinstance(wire.read_method(), Channel.Close):
                    wire.send(Channel.CloseOk())
                    wire.call(Channel.Open())
            wire.call(Connection.Close(200, "", 0, 0), channel=0)
