"""The methods of the exchange and queue classes, as what a user does in a vhost."""

from collections.abc import Callable
from functools import partial
from typing import final

from pamqp.base import Frame
from pamqp.commands import Exchange, Queue

from leveret.connections.client import Client
from leveret.routing.exchange import ExchangeSpec
from leveret.scheduling import Task
from leveret.vhost.checks import check_not_default, clean_name
from leveret.vhost.vhost import REPLY_QUEUE
from leveret.wire.errors import NotFound
from leveret.wire.methods import encode_reply, raw_table


@final
class TopologyMethods:
    def __init__(self, client: Client) -> None:
        self._vhost = client.vhost
        self._actor = client.actor
        self._last_declared = ""

    def queue_name(self, given: str) -> str:
        """An empty name means the queue that this channel declared last."""
        if not given and not self._last_declared:
            raise NotFound("no previously declared queue")
        return given or self._last_declared

    def obstacle_to(self, method: Frame) -> Callable[[Task], bool] | None:
        """Dead letters that must leave a queue first. The result tells when they have."""
        if isinstance(method, Queue.Declare):
            if self._vhost.has_leaving_queue(method.queue):
                return partial(self._vhost.make_way_for, method.queue)
        elif isinstance(method, (Queue.Purge, Queue.Delete)):
            queue = self._vhost.queues.get(clean_name(self.queue_name(method.queue)))
            if queue is not None:
                return partial(self._vhost.may_empty, queue, queue.scheduler.now)
        return None

    def apply(self, method: Frame) -> bytes | None:
        """Returns the encoded reply, or None for a method that only a broker sends."""
        actor = self._actor
        match method:
            case Queue.Declare():
                return self._declare_queue(method)
            case Queue.Bind():
                name, key = self._queue_and_key(method)
                actor.bind(method.exchange, False, name, key, raw_table(method.arguments))
                return encode_reply(Queue.BindOk.index)
            case Queue.Unbind():
                name, key = self._queue_and_key(method)
                actor.unbind(method.exchange, False, name, key, raw_table(method.arguments))
                return encode_reply(Queue.UnbindOk.index)
            case Queue.Purge():
                count = actor.purge_queue(self.queue_name(method.queue))
                return encode_reply(Queue.PurgeOk.index, count)
            case Queue.Delete():
                name = self.queue_name(method.queue)
                count = actor.delete_queue(name, method.if_unused, method.if_empty)
                return encode_reply(Queue.DeleteOk.index, count)
            case Exchange.Declare():
                self._declare_exchange(method)
                return encode_reply(Exchange.DeclareOk.index)
            case Exchange.Delete():
                actor.delete_exchange(method.exchange, method.if_unused)
                return encode_reply(Exchange.DeleteOk.index)
            case Exchange.Bind():
                arguments = raw_table(method.arguments)
                actor.bind(method.source, True, method.destination, method.routing_key, arguments)
                return encode_reply(Exchange.BindOk.index)
            case Exchange.Unbind():
                arguments = raw_table(method.arguments)
                actor.unbind(method.source, True, method.destination, method.routing_key, arguments)
                return encode_reply(Exchange.UnbindOk.index)
        return None

    def _queue_and_key(self, method: Queue.Bind | Queue.Unbind) -> tuple[str, str]:
        """With neither given, the key is the name of the queue too."""
        name = self.queue_name(method.queue)
        return name, method.routing_key or ("" if method.queue else name)

    def _declare_queue(self, method: Queue.Declare) -> bytes:
        vhost, name = self._vhost, method.queue
        if name == REPLY_QUEUE or (name.startswith(REPLY_QUEUE) and name in vhost.unlisted_queues):
            return encode_reply(Queue.DeclareOk.index, name, 0, 1)
        if method.passive:
            queue = vhost.queue(self.queue_name(name), self._actor.owner)
            queue.touch()
        else:
            queue = self._actor.declare_queue(
                name,
                method.durable,
                method.exclusive,
                method.auto_delete,
                raw_table(method.arguments),
            )
        self._last_declared = queue.name
        counts = int(queue.message_count()), len(queue.consumers)
        return encode_reply(Queue.DeclareOk.index, queue.name, *counts)

    def _declare_exchange(self, method: Exchange.Declare) -> None:
        if method.passive:
            check_not_default(method.exchange)
            self._vhost.exchange(method.exchange)
            return
        self._actor.declare_exchange(
            ExchangeSpec(
                method.exchange,
                method.exchange_type,
                method.durable,
                method.auto_delete,
                method.internal,
                raw_table(method.arguments),
            )
        )
