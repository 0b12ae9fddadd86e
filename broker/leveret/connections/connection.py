"""A connection: takes its bytes, shares its frames out to channels, and sees it closed."""

import logging
from collections.abc import Callable
from typing import Final, final

from mypy_extensions import i64
from pamqp import commands
from pamqp.base import Frame

from leveret.connections.channel import Channel
from leveret.connections.client import Client
from leveret.connections.endpoints import Endpoints
from leveret.connections.environment import Environment, Transport
from leveret.connections.handshake import Agreement, Handshake
from leveret.connections.heartbeat import TICKS_PER_SECOND, Heartbeat
from leveret.connections.intake import Intake
from leveret.connections.output import Output
from leveret.scheduling import NEVER, NEXT_TURN, UNTIL_WOKEN, Job, Scheduler, Steps, Task, ignore
from leveret.wire import errors, frames
from leveret.wire.frames import OLDER_HEADER, PROTOCOL_HEADER, FrameReader, FrameSink
from leveret.wire.messages import method_index
from leveret.wire.methods import close_arguments, decode_method
from leveret.wire.special_methods import ChannelOpenOk

logger: Final = logging.getLogger(__name__)

# States.
_GREETING: Final = 0
_HANDSHAKE: Final = 1
_RUNNING: Final = 2
_WINDING_UP: Final = 3  # its channels are finishing what they were sent
_SAID_GOODBYE: Final = 4

_CHANNEL_OPEN: Final = 20 << 16 | 10
_CLOSE: Final = 10 << 16 | 50
_CLOSE_OK: Final = 10 << 16 | 51
_MAX_EARLY_BYTES: Final = frames.MIN_FRAME_MAX  # sent behind a login that is being checked
_GOODBYE_TICKS: Final = 3 * TICKS_PER_SECOND
# Thousands may come or go at once. They take later turns, behind the clients that are here.
_LIFECYCLE_WORK: Final = 128
_CHANNEL_WORK: Final = 32
_TICK_WORK: Final = 32  # a heartbeat may have to be written


@final
class Connection(FrameSink):
    """`on_ended` is called when its socket is closed and it holds nothing any more."""

    def __init__(
        self,
        environment: Environment,
        transport: Transport,
        endpoints: Endpoints,
        on_ended: Callable[[Connection], None],
    ) -> None:
        limits = environment.limits
        self.endpoints = endpoints
        self.client: Client | None = None
        self.channels: dict[int, Channel] = {}
        # In a cluster: whether a vhost is elsewhere. If so, `let_go` or `fail` will follow.
        self.divert: Callable[[str], bool] | None = None
        self.on_login: Callable[[], None] | None = None
        self._environment = environment
        self._scheduler = environment.scheduler
        self._transport = transport
        self._on_ended = on_ended
        self._read_task = Task(self._read)
        self.intake = Intake(transport, self._scheduler, self._read_task)
        self.output = Output(transport, environment, self._read_task)
        self.handshake = Handshake(environment, self.output, endpoints, self._on_login_checked)
        self._heartbeat = Heartbeat(self.output)
        self.reader = FrameReader(frames.MIN_FRAME_MAX)
        self._state: i64 = _GREETING
        self._unread = b""
        self._latest: Channel | None = None
        self._method: i64 = 0
        self._ticks_left: i64 = round(limits.handshake_timeout * TICKS_PER_SECOND) + 1
        self._goodbye: Frame | None = None
        self._winding_up: Job | None = None
        self._diverted = False

    @property
    def bytes_received(self) -> i64:
        return self.intake.bytes_received

    def bytes_waiting(self) -> i64:
        """Those that it has received and cannot handle yet."""
        return len(self._unread) + (0 if self.client is None else self.client.held_bytes)

    def receive(self, data: bytes) -> None:
        """Takes a turn of its own."""
        self.intake.count_bytes(len(data))
        self._unread = self._unread + data if self._unread else data
        self._scheduler.begin_turn()
        try:
            if self._state < _RUNNING and len(self._unread) <= _MAX_EARLY_BYTES:
                self._scheduler.later(self._read_task)
            else:
                self._read()
        finally:
            self._scheduler.end_turn()

    def _read(self) -> None:
        if self._state < _RUNNING:
            self._scheduler.spend(_LIFECYCLE_WORK)
        try:
            if self._state == _GREETING:
                self._greet()
            if self._state != _GREETING and self._wants_frames():
                data, self._unread = self._unread, b""
                self._unread = self.reader.feed(data, self)
                self.intake.count_work()
            if self.handshake.checking_login and len(self._unread) > _MAX_EARLY_BYTES:
                raise errors.UnexpectedFrame("too much was sent before connection.tune")
        except Exception as error:
            self._unread = b""
            self.reader = FrameReader(self.reader.max_payload)
            self.fail(error, self._method)
        if self._wants_frames():
            client = self.client if self._state == _RUNNING else None
            self.intake.go_on(client, self._state != _GREETING and len(self._unread) > 0)
        else:
            self.intake.stop()

    def _wants_frames(self) -> bool:
        client = self.client
        if self._state > _RUNNING:
            return self._state == _SAID_GOODBYE
        if client is None:
            return not self.handshake.checking_login and not self._diverted
        return client.may_hold_more() and not self.output.is_swamped()

    def _greet(self) -> None:
        header = self._unread[: len(PROTOCOL_HEADER)]
        if header in (PROTOCOL_HEADER, OLDER_HEADER):
            self._unread, self._state = self._unread[len(header) :], _HANDSHAKE
            self.handshake.begin()
        elif not (PROTOCOL_HEADER.startswith(header) or OLDER_HEADER.startswith(header)):
            logger.info(
                "Closing %s: it began with %r, not AMQP 0-9-1", self.endpoints.name(), header
            )
            self._unread = b""
            self.output.buffer().write(PROTOCOL_HEADER)
            self._wind_up(None)

    def on_frame(self, kind: i64, channel: i64, data: bytes, start: i64, end: i64) -> bool:
        target = self._latest
        if target is not None and target.number == channel and 0 < kind <= frames.BODY:
            target.on_frame(kind, data, start, end)
        else:
            self._dispatch(kind, channel, data, start, end)
        return self._scheduler.budget > 0 and self._wants_frames()

    def _dispatch(self, kind: i64, channel: i64, data: bytes, start: i64, end: i64) -> None:
        method = method_index(data, start, end) if kind == frames.METHOD else 0
        if self._state > _RUNNING:
            self._after_goodbye(method)
            return
        self._method = method
        if kind == frames.HEARTBEAT:
            if channel:
                raise errors.UnexpectedFrame(f"heartbeat on channel {channel}")
        elif not 0 < kind <= frames.BODY:
            raise errors.FrameError(f"unknown frame type {kind}")
        elif channel:
            self._on_channel_frame(kind, channel, data, start, end)
        elif kind == frames.METHOD:
            self._on_connection_method(decode_method(data[start:end]))
        else:
            raise errors.UnexpectedFrame("expected method frame on channel 0")
        self._method = 0

    def _on_channel_frame(self, kind: i64, number: i64, data: bytes, start: i64, end: i64) -> None:
        channel = self._latest = self.channels.get(number)
        if channel is not None:
            channel.on_frame(kind, data, start, end)
        elif self.client is None:
            raise errors.WrongChannel(f"frame on channel {number} before the connection is open")
        elif self._method != _CHANNEL_OPEN:
            raise errors.WrongChannel("expected 'channel.open'")
        elif number > self.handshake.channel_max:
            most = self.handshake.channel_max
            raise errors.NotAllowed(f"channel {number} is above the negotiated channel_max {most}")
        else:
            self._scheduler.spend(_CHANNEL_WORK)
            decode_method(data[start:end])
            self._environment.census.open_channel(self.handshake.user.name)
            self.channels[number] = Channel(self.client, number, self._on_channel_change)
            self.output.send(number, ChannelOpenOk())

    def _on_channel_change(self, channel: Channel) -> None:
        if self.intake.paused:
            self._scheduler.soon(self._read_task)
        if not channel.ended or self.channels.get(channel.number) is not channel:
            return
        del self.channels[channel.number]
        self._environment.census.close_channels(self.handshake.user.name, 1)
        self._latest = None
        if self._winding_up is not None and not self.channels:
            self._scheduler.soon(self._winding_up.task)
        try:
            for kind, payload in channel.take_held_frames():
                if self._state == _RUNNING:
                    self._dispatch(kind, channel.number, payload, 0, len(payload))
        except Exception as error:
            self.fail(error, self._method)

    def _on_connection_method(self, method: Frame) -> None:
        if isinstance(method, commands.Connection.Close):
            self._wind_up(commands.Connection.CloseOk())
        elif self.client is None:
            self._shake_hands(method)
        elif isinstance(method, commands.Connection.UpdateSecret):
            # Logins here do not expire, so there is nothing for a new secret to prolong.
            self.output.send(0, commands.Connection.UpdateSecretOk())
        else:
            raise errors.WrongChannel("unexpected method in connection state running")

    def _shake_hands(self, method: Frame) -> None:
        handshake, divert = self.handshake, self.divert
        if divert is not None and (vhost := handshake.vhost_wanted(method)) and divert(vhost):
            self._diverted = True
            return
        actor = handshake.step(method)
        if actor is None:
            return
        name, properties = self.endpoints.name(), handshake.client_properties
        self.client = Client(name, self._environment, self.output, actor, properties, self.fail)
        self._environment.census.open_connection(self, name, actor.user.name, actor.vhost.name)
        self.reader.max_payload = handshake.frame_max  # RabbitMQ tolerates the overhead too
        self.output.max_payload = handshake.frame_max - frames.OVERHEAD
        self._heartbeat.seconds = handshake.heartbeat
        self._state, self._ticks_left = _RUNNING, NEVER
        logger.debug("Opened %s for user %r in vhost %r", name, actor.user.name, actor.vhost.name)

    def let_go(self) -> bytes | None:
        """Leaves the socket to another, and returns what it had not read. None if it is closing."""
        if self._state != _HANDSHAKE:
            return None
        unread, self._unread, self._state = self._unread, b"", _SAID_GOODBYE
        self.on_socket_closed()
        return unread

    def resume(self, agreement: Agreement) -> None:
        """Takes over from one that has let go. The next frame is connection.open."""
        self._state = _HANDSHAKE
        self.handshake.resume(agreement)

    def _on_login_checked(self, refusal: Exception | None) -> None:
        if isinstance(refusal, errors.AmqpError):
            close = commands.Connection.Close(*close_arguments(refusal, 0))
            self._wind_up(close if self.handshake.hears_refusals() else None)
        elif self.on_login is not None:
            self.on_login()
        self._scheduler.soon(self._read_task)

    def tick(self) -> None:
        """Call it TICKS_PER_SECOND times a second."""
        self._ticks_left -= 1
        if self._ticks_left == 0:
            if self._state < _RUNNING:
                logger.info("Closing %s: its handshake took too long", self.endpoints.name())
            self._transport.abort()
        elif self._state == _RUNNING and not self._heartbeat.tick(
            self.intake.bytes_received, not self.intake.paused
        ):
            logger.warning("Closing %s: it missed its heartbeats", self.endpoints.name())
            self._transport.abort()
        elif self.intake.paused and not self.intake.waits_for_disk and self._wants_frames():
            self._scheduler.later(self._read_task)  # others have let go of the frames they held

    def fail(self, error: Exception, method: int = 0) -> None:
        """Closes the connection, and tells the client why."""
        owes_close_ok = self._state == _WINDING_UP and self._has_asked_to_close()
        if self._state > _RUNNING and not owes_close_ok:
            return
        if not isinstance(error, errors.AmqpError):
            logger.error(
                "Closing %s after an internal error", self.endpoints.name(), exc_info=error
            )
            error = errors.InternalError("the broker's log has the details")
        elif not isinstance(error, errors.ConnectionForced):
            logger.warning("Closing %s: %r", self.endpoints.name(), error.reply_text())
        self._goodbye = commands.Connection.Close(*close_arguments(error, method))
        self._wind_up(None if self._state == _GREETING else self._goodbye)

    def abandon(self, error: errors.AmqpError) -> None:
        """Closes it without waiting for its vhost's store, which has failed."""
        self.output.stop_deliveries()
        for channel in self.channels.values():
            channel.abandon()
        self._environment.census.close_channels(self.handshake.user.name, len(self.channels))
        self.channels.clear()
        self._latest = None
        if self.client is not None:
            self.client.exclusive_queues.clear()
        self.fail(error)
        if self._winding_up is not None:
            self._scheduler.soon(self._winding_up.task)

    def recheck_access(self) -> None:
        """Follows a change to its user or that user's permissions."""
        if self.client is None:
            return
        actor, access = self.client.actor, self._environment.access
        name, vhost = actor.user.name, actor.vhost
        if name not in access.users:
            self.fail(errors.ConnectionForced(f"user '{name}' is deleted"))
        elif access.grants(name, vhost.name) is None:
            self.fail(errors.ConnectionForced(f"user '{name}' has lost vhost '{vhost.name}'"))
        else:
            actor.user = access.users[name]
            vhost.version += 1
            for channel in list(self.channels.values()):
                channel.deliveries.cancel_forbidden()

    def has_let_go(self) -> bool:
        """Whether it holds nothing in its vhost any more."""
        return self._state == _SAID_GOODBYE

    def hang_up_if_done(self) -> None:
        """Stops waiting for the client to answer a close."""
        if self._state == _SAID_GOODBYE:
            self._transport.abort()

    def drop(self) -> None:
        """Cuts it off without a word, as a failing network would."""
        self._transport.abort()

    def on_socket_closed(self) -> None:
        self.intake.socket_closed = True
        self.output.detach()
        if self._state == _SAID_GOODBYE:
            self._end()
        else:
            self._wind_up(None)

    def _end(self) -> None:
        self._on_ended(self)
        # With no cycle left, it is freed even if the collector has stopped looking at it.
        self._on_ended = self.handshake.on_checked = ignore
        self._read_task.retire()
        self.output.retire()
        if self.client is not None:
            self.client.fail = ignore
        if self._winding_up is not None:
            self._winding_up.task.retire()
            self._winding_up = None

    def _wind_up(self, goodbye: Frame | None) -> None:
        if self._state <= _RUNNING:
            self._state, self._goodbye, self._latest = _WINDING_UP, goodbye, None
            self.output.stop_deliveries()
            self._winding_up = Job(
                self._scheduler, self._release_everything, not self.intake.socket_closed
            )

    def _release_everything(self, task: Task) -> Steps:
        self._scheduler.spend(_LIFECYCLE_WORK)
        for number in list(self.channels):  # by number, so that each is freed as it ends
            if (channel := self.channels.get(number)) is not None and not channel.ended:
                channel.finish()
            if self._scheduler.budget <= 0:
                yield NEXT_TURN
        while self.channels:
            yield UNTIL_WOKEN
        client = self.client
        if client is not None:
            client.close()
            queues, now = list(client.exclusive_queues), self._scheduler.now
            while queues and client.exclusive_queues:  # which `abandon` empties
                if queues[-1].has_sent_dead_letters(now, task):
                    client.vhost.remove_unused(queues.pop())  # so each is freed as it goes
                elif client.vhost.lacks_disk():
                    queues.pop().leave_when_it_can()
                else:
                    yield UNTIL_WOKEN
                if not self._scheduler.spend(16):
                    yield NEXT_TURN
            user, vhost = client.actor.user.name, client.vhost.name
            self._environment.census.close_connection(self, client.name, user, vhost)
        self._state, self._ticks_left = _SAID_GOODBYE, _GOODBYE_TICKS
        if self._goodbye is not None:
            self.output.send(0, self._goodbye)
        if self.intake.socket_closed:
            self._end()
        elif isinstance(self._goodbye, commands.Connection.Close) or self.leaves_socket_to_client():
            self._scheduler.soon(self._read_task)
        else:
            self.output.close()

    def _has_asked_to_close(self) -> bool:
        return isinstance(self._goodbye, commands.Connection.CloseOk)

    def leaves_socket_to_client(self) -> bool:
        """More of its frames may be coming, and must not meet a reset."""
        return self.client is not None and self._has_asked_to_close()

    def _after_goodbye(self, method: i64) -> None:
        if method == _CLOSE:
            self.output.send(0, commands.Connection.CloseOk())
            if self.leaves_socket_to_client() and not self.output.is_swamped():
                return
        if method in (_CLOSE, _CLOSE_OK):
            self.output.close()


def tick_some(
    waiting: list[Connection], live: dict[Connection, None], scheduler: Scheduler
) -> None:
    """Takes a turn's worth of connections off the list, and ticks those that have not ended."""
    while waiting and scheduler.spend(_TICK_WORK):
        connection = waiting.pop()
        if connection in live:
            try:
                connection.tick()
            except Exception as error:
                connection.fail(error)
