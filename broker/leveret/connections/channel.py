"""A channel: the order of its frames, the methods that every message needs, and closing."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Final, final

from mypy_extensions import i64
from pamqp import commands

from leveret.connections.channel_methods import ChannelMethods
from leveret.connections.client import Client
from leveret.connections.deliveries import Deliveries
from leveret.connections.gate import Gate
from leveret.connections.publisher import Publisher
from leveret.connections.rollback import Rollback
from leveret.queues.consumer import ACKED, DISCARDED, FAILED, INTERRUPTED, RETURNED
from leveret.scheduling import Task
from leveret.wire.errors import ChannelError, InternalError, ResourceError, UnexpectedFrame
from leveret.wire.frames import BODY, HEADER, METHOD
from leveret.wire.messages import ACK, NACK, PUBLISH, REJECT, method_index, read_settlement
from leveret.wire.methods import close_arguments, decode_method

logger: Final = logging.getLogger(__name__)

_CLOSE: Final = 20 << 16 | 40
_CLOSE_OK: Final = 20 << 16 | 41
_CONNECTION_ENDED: Final = -1  # stands in line like a frame, so that earlier ones are handled first
_METHOD_WORK: Final = 32
_DEEP_ACK_WORK: Final = 8

_EXPECTED: Final = {
    METHOD: "expected method frame, got non method frame instead",
    HEADER: "expected content header for class 60, got non content header frame instead",
    BODY: "expected content body, got non content body frame instead",
}


@final
class Channel:
    def __init__(self, client: Client, number: i64, on_change: Callable[[Channel], None]) -> None:
        """`on_change` is called when it has worked off held frames, and when it has ended."""
        self.number = number
        self.ended = False
        self.failed = False  # we have closed it, and wait for the client to agree
        self.deliveries = Deliveries(client, number, self.fail)
        self._client = client
        self._on_change = on_change
        self._gate = Gate(client, self._on_wake)
        self.publisher = Publisher(client, number, self.deliveries.traffic, self._gate)
        self._methods = ChannelMethods(client, number, self._gate, self.publisher, self.deliveries)
        self._method: i64 = 0  # the one being handled, for a close to name
        self._blocked = False  # by an alarm
        self._leaving = False  # a close is among the held frames
        self._is_last_frame_taken = False

    def on_frame(self, kind: i64, data: bytes, start: i64, end: i64) -> None:
        try:
            if self._gate.closed:
                self._hold(kind, data, start, end)
            else:
                self._handle(kind, data, start, end)
        except Exception as error:
            self._on_error(error)

    def finish(self) -> None:
        """Ends the channel without a word, once it has handled all that it was sent."""
        self.on_frame(_CONNECTION_ENDED, b"", 0, 0)

    def _handle(self, kind: i64, data: bytes, start: i64, end: i64) -> None:
        publisher = self.publisher
        if kind != publisher.expected or self.failed:
            self._handle_unexpected(kind, data, start, end)
        elif kind == BODY:
            publisher.on_body(data, start, end)
        elif kind == HEADER:
            publisher.on_header(data, start, end)
        else:
            self._method = method = method_index(data, start, end)
            if method == PUBLISH:
                publisher.on_publish(data, start, end)
                if self._client.alarms.raised:
                    self._wait_for_alarm()
            elif method == ACK or method == NACK or method == REJECT:  # noqa: SIM109 - faster
                self._settle(method, data, start, end)
            elif method == _CLOSE:
                self._shut(partial(self._end, True))
            else:
                self._client.scheduler.spend(_METHOD_WORK)
                nesting = self._client.limits.max_table_nesting
                self._methods.apply(decode_method(data[start:end], nesting))

    def _handle_unexpected(self, kind: i64, data: bytes, start: i64, end: i64) -> None:
        if kind == _CONNECTION_ENDED:
            self._is_last_frame_taken = True
            self._shut(partial(self._end, False))
        elif not self.failed:
            self._method = 0 if self.publisher.expected == METHOD else PUBLISH
            raise UnexpectedFrame(_EXPECTED[self.publisher.expected])
        elif kind == METHOD and method_index(data, start, end) == _CLOSE:
            self._client.output.send(self.number, commands.Channel.CloseOk())
        elif kind == METHOD and method_index(data, start, end) == _CLOSE_OK:
            self._end(False)

    def _settle(self, method: i64, data: bytes, start: i64, end: i64) -> None:
        tag, flags = read_settlement(data, start, end)
        outcome: i64 = ACKED
        if method == NACK:
            outcome = RETURNED if flags & 2 else DISCARDED
        elif method == REJECT:
            outcome = FAILED if flags & 1 else DISCARDED
        unacked, transaction = self.deliveries.unacked, self.publisher.transaction
        multiple = method != REJECT and flags & 1 != 0
        if unacked.is_deep(tag):
            self._client.scheduler.spend(_DEEP_ACK_WORK)
        if transaction is not None:
            before = unacked.count
            taken = unacked.take_through(tag) if multiple else [[unacked.take(tag).copy()]]
            transaction.settle(taken, before - unacked.count, outcome)
        elif multiple:
            self._gate.settle(unacked.take_through(tag), outcome)
        else:
            delivery = unacked.take(tag)
            delivery.recipient.settle(delivery.page, delivery.slot, outcome)

    def _wait_for_alarm(self) -> None:
        self._gate.wait(self._may_publish, None)
        if self._blocked:
            # Acks that are already held must pass too, or later ones would overtake them.
            for kind, payload in self._gate.take_all():
                self._hold(kind, payload, 0, len(payload))

    def _may_publish(self, waiter: Task) -> bool:
        alarms = self._client.alarms
        self._blocked = alarms.raised and not self._leaving
        if self._blocked:
            self._client.block()
            alarms.when_lifted(waiter)
            return False
        alarms.forget(waiter)
        if alarms.exhausted:
            raise ResourceError(f"{alarms.reason()}: the last messages published were not stored")
        return True

    def _hold(self, kind: i64, data: bytes, start: i64, end: i64) -> None:
        method = method_index(data, start, end) if kind == METHOD else 0
        if self._blocked and method in (ACK, NACK, REJECT) and self.publisher.transaction is None:
            # An alarm may lift only if consumers get on, so these pass the blocked messages.
            self._method = method
            self._settle(method, data, start, end)
            self._method = PUBLISH
            return
        self._gate.hold(kind, data[start:end])
        if method == _CLOSE or kind == _CONNECTION_ENDED:
            self._leaving = True
            self.publisher.stop_claiming()
            self._client.scheduler.soon(self._gate.task)

    def _on_wake(self) -> None:
        scheduler = self._client.scheduler
        while not self.ended:
            try:
                frame = self._gate.next_frame()
                if frame is None:
                    break
                self._handle(frame[0], frame[1], 0, len(frame[1]))
            except Exception as error:
                self._on_error(error)
            if not scheduler.spend(1):
                scheduler.later(self._gate.task)
                break
        on_change = self._on_change
        on_change(self)

    def fail(self, error: Exception) -> None:
        """Closes it for a reason that is no method's."""
        self._method = 0
        self._on_error(error)

    def _on_error(self, error: Exception) -> None:
        if self._is_last_frame_taken:
            self._give_up(error)
            return
        already_failed, self.failed, self._blocked = self.failed, True, False
        self._gate.forget_waits()
        if not isinstance(error, ChannelError):
            fail = self._client.fail
            fail(error, self._method)
        elif not already_failed:
            logger.info(
                "Closing channel %d of %s: %r", self.number, self._client.name, error.reply_text()
            )
            close = commands.Channel.Close(*close_arguments(error, self._method))
            self._shut(partial(self._client.output.send, self.number, close))
        if self._gate.closed:
            self._client.scheduler.soon(self._gate.task)

    def _give_up(self, bug: Exception) -> None:
        """No frame will come that could end it now, and its connection would wait for ever."""
        logger.error("Internal error while closing %s", self._client.name, exc_info=bug)
        fail = self._client.fail
        fail(InternalError("the broker's log has the details"), 0)
        self.abandon()
        self._end(False)

    def _shut(self, then: Callable[[], None]) -> None:
        """Gives back what the channel holds, and waits until all that it did is on disk."""
        self._client.scheduler.spend(_METHOD_WORK)
        publisher = self.publisher
        publisher.discard_unfinished()
        self.deliveries.close()
        if publisher.transaction is not None:
            self._gate.work(Rollback(publisher.transaction, self.deliveries).advance)
        outcome = INTERRUPTED if self._client.vhost.stopping else FAILED
        self._gate.settle_rest(self.deliveries.unacked, outcome)
        # Only now, so that a single active consumer's successor finds every message in its place.
        self._gate.work(self.deliveries.cancel_some)
        self._gate.after_sync(partial(self._on_shut, then))

    def _on_shut(self, then: Callable[[], None]) -> None:
        if self.publisher.confirms is not None:
            self.publisher.confirms.finish()
        then()

    def _end(self, reply: bool) -> None:
        if reply:
            self._client.output.send(self.number, commands.Channel.CloseOk())
        self._retire()
        on_change = self._on_change
        on_change(self)

    def _retire(self) -> None:
        self.ended = True
        self._gate.retire()
        if self.publisher.confirms is not None:
            self.publisher.confirms.retire()

    def take_held_frames(self) -> list[tuple[int, bytes]]:
        """What came behind its close, which is meant for whatever has its number next."""
        return self._gate.take_all()

    def abandon(self) -> None:
        """Ends it at once, and requeues nothing: for when its vhost's store has failed."""
        self._retire()
        self.publisher.discard_unfinished()
        self.deliveries.close()
        self.deliveries.unacked.take_through(0)
        for tag in list(self.deliveries.subscriptions):
            self.deliveries.cancel(tag)
