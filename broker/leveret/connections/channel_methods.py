"""The methods of an open channel that are not sent once per message."""

from functools import partial
from typing import Final, final

from pamqp.base import Frame
from pamqp.commands import Basic, Channel, Confirm, Tx

from leveret.access.grants import READ
from leveret.connections.client import Client
from leveret.connections.confirms import Confirms
from leveret.connections.deliveries import Deliveries, Getter, Subscription
from leveret.connections.gate import Gate
from leveret.connections.publisher import Publisher
from leveret.connections.rollback import Rollback
from leveret.connections.topology_methods import TopologyMethods
from leveret.connections.transaction import Commit, Transaction
from leveret.queues.arguments import ARGUMENTS, parse_argument, whole_number
from leveret.queues.consumer import RETURNED
from leveret.queues.queue import Queue
from leveret.scheduling import Task
from leveret.vhost.checks import CONSUMER_ARGUMENTS, generated_name
from leveret.vhost.vhost import REPLY_QUEUE
from leveret.wire.errors import (
    CommandInvalid,
    NotAllowed,
    NotImplementedHere,
    PreconditionFailed,
    WrongChannel,
)
from leveret.wire.methods import name_of, raw_table
from leveret.wire.special_methods import AccessRequest, AccessRequestOk

_PRIORITY: Final = whole_number(-(1 << 63))
_TIMEOUT: Final = "x-consumer-timeout"
_TOPOLOGY_CLASSES: Final = (40, 50)  # exchange and queue


def _unimplemented(method: Frame) -> CommandInvalid:
    return CommandInvalid(f"unimplemented method {name_of(method)}")


@final
class ChannelMethods:
    def __init__(
        self, client: Client, number: int, gate: Gate, publisher: Publisher, deliveries: Deliveries
    ) -> None:
        self._client = client
        self._number = number
        self._gate = gate
        self._publisher = publisher
        self._deliveries = deliveries
        self._topology = TopologyMethods(client)

    def apply(self, method: Frame) -> None:
        if method.index >> 16 in _TOPOLOGY_CLASSES:
            self._begin_topology_change(method)
            return
        match method:
            case Basic.Get():
                self._get(method)
            case Basic.Consume():
                self._consume(method)
            case Basic.Cancel():
                self._deliveries.cancel(method.consumer_tag or "")
                self._reply(method, Basic.CancelOk(method.consumer_tag))
            case Basic.Qos():
                if method.prefetch_size:
                    raise NotImplementedHere(f"prefetch_size!=0 ({method.prefetch_size})")
                self._deliveries.set_qos(method.prefetch_count, method.global_)
                self._send(Basic.QosOk())
            case Basic.Recover() | Basic.RecoverAsync():
                self._recover(method)
            case Tx.Commit():
                self._commit(self._transaction())
            case Tx.Rollback():
                self._gate.work(Rollback(self._transaction(), self._deliveries).advance)
                self._gate.after_work(partial(self._send, Tx.RollbackOk()))
            case Tx.Select():
                self._select_transactions()
            case Confirm.Select():
                self._select_confirms(method)
            case Channel.Flow():
                if not method.active:
                    raise NotImplementedHere("active=false")
                self._send(Channel.FlowOk(True))
            case Channel.Open():
                raise WrongChannel("second 'channel.open' seen")
            case AccessRequest():
                self._send(AccessRequestOk())
            case Basic.CancelOk() | Channel.FlowOk() | Channel.CloseOk():
                pass
            case _:
                raise _unimplemented(method)

    def _send(self, method: Frame) -> None:
        self._client.output.send(self._number, method)

    def _reply(self, request: Frame, reply: Frame) -> None:
        if not getattr(request, "nowait", False):
            self._send(reply)

    def _begin_topology_change(self, method: Frame) -> None:
        is_clear = self._topology.obstacle_to(method)
        if is_clear is None:
            self._change_topology(method)
        else:
            self._gate.wait(is_clear, partial(self._change_topology, method))

    def _change_topology(self, method: Frame) -> None:
        vhost = self._client.vhost
        loose_before = len(vhost.loose_bindings)
        reply = self._topology.apply(method)
        if reply is None:
            raise _unimplemented(method)
        if len(vhost.loose_bindings) > loose_before:
            self._gate.wait(vhost.is_tidy, None)
        if not getattr(method, "nowait", False):
            # Even if nothing changed: another client's declaration may still be on its way to disk.
            send = partial(self._client.output.send_encoded, self._number, reply)
            self._gate.after(vhost.store.last_promise, send)

    def _queue(self, name: str) -> Queue:
        return self._client.actor.queue(READ, self._topology.queue_name(name))

    def _get(self, method: Basic.Get) -> None:
        queue = self._queue(method.queue)
        finish = partial(self._finish_get, queue, method.no_ack)
        self._gate.wait(partial(self._can_get, queue), finish)

    def _can_get(self, queue: Queue, waiter: Task) -> bool:
        # Gets that were held behind a wait are past the point where the socket stops being read.
        return self._client.output.takes_replies(waiter) and queue.prepare_get(waiter)

    def _finish_get(self, queue: Queue, no_ack: bool) -> None:
        if not self._client.output.is_delivering() or not queue.get(
            Getter(self._deliveries, queue, no_ack)
        ):
            for traffic in (queue.traffic, self._deliveries.traffic, self._deliveries.totals):
                traffic.got_nothing += 1
            self._send(Basic.GetEmpty())

    def _consume(self, method: Basic.Consume) -> None:
        deliveries, arguments = self._deliveries, raw_table(method.arguments)
        tag = method.consumer_tag or generated_name("amq.ctag-")
        if tag in deliveries.subscriptions:
            raise NotAllowed(f"attempt to reuse consumer tag '{tag}'")
        if method.queue == REPLY_QUEUE:
            queue, arguments = self._open_reply_queue(method.no_ack), {}
        else:
            queue = self._queue(method.queue)
        subscription = Subscription(deliveries, queue, method.no_ack, tag, arguments)
        subscription.exclusive = method.exclusive
        subscription.prefetch = deliveries.prefetch
        if arguments:
            owner = queue.describe()
            self._client.vhost.spelling.check(arguments, CONSUMER_ARGUMENTS, owner)
            if field := arguments.get("x-priority"):
                subscription.priority = parse_argument("x-priority", field, _PRIORITY, owner)
            if field := arguments.get(_TIMEOUT):
                subscription.timeout = parse_argument(
                    _TIMEOUT, field, ARGUMENTS[_TIMEOUT].parse, owner
                )
        queue.subscribe(subscription, arguments)
        deliveries.subscriptions[tag] = subscription
        self._reply(method, Basic.ConsumeOk(tag))

    def _open_reply_queue(self, no_ack: bool) -> Queue:
        if not no_ack:
            raise PreconditionFailed("reply consumer cannot acknowledge")
        earlier = self._publisher.reply_queue
        if earlier is not None and not earlier.deleted:
            raise PreconditionFailed("reply consumer already set")
        queue = self._publisher.reply_queue = self._client.vhost.open_reply_queue()
        return queue

    def _recover(self, method: Basic.Recover | Basic.RecoverAsync) -> None:
        if not method.requeue:
            raise NotImplementedHere("requeue=false")
        self._gate.settle(self._deliveries.unacked.take_through(0), RETURNED)
        if isinstance(method, Basic.Recover):
            self._gate.after_work(partial(self._send, Basic.RecoverOk()))

    def _select_confirms(self, method: Frame) -> None:
        publisher = self._publisher
        if publisher.transaction is not None:
            raise PreconditionFailed("cannot switch from tx to confirm mode")
        if publisher.confirms is None:
            publisher.confirms = Confirms(self._client, self._number, self._deliveries.traffic)
        self._reply(method, Confirm.SelectOk())

    def _select_transactions(self) -> None:
        publisher = self._publisher
        if publisher.confirms is not None:
            raise PreconditionFailed("cannot switch from confirm to tx mode")
        if publisher.transaction is None:
            publisher.transaction = Transaction(self._client.limits.max_transaction_size)
        self._send(Tx.SelectOk())

    def _transaction(self) -> Transaction:
        if self._publisher.transaction is None:
            raise PreconditionFailed("channel is not transactional")
        return self._publisher.transaction

    def _commit(self, transaction: Transaction) -> None:
        transaction.check_queues()
        publisher = self._publisher
        commit = Commit(transaction, self._client.journal, publisher.send, publisher.spread)
        self._gate.work(commit.advance)
        self._gate.after_work(partial(self._answer_commit, commit))

    def _answer_commit(self, commit: Commit) -> None:
        if not commit.accepted:
            raise PreconditionFailed("partial tx completion")
        self._gate.after(commit.position(), partial(self._send, Tx.CommitOk()))
