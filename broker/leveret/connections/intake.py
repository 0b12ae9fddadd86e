"""Decides when a connection's socket is read, and when it waits for the disk or for others."""

from typing import Final, final

from mypy_extensions import i64

from leveret.connections.client import Client
from leveret.connections.environment import Transport
from leveret.scheduling import TURN_BUDGET, Scheduler, Task

# The event loop goes on reading a socket that keeps filling its buffer, for megabytes. Meanwhile
# nobody else is served, and nothing is written.
_BULK_READ: Final = 128 << 10
_MAX_STREAK: Final = 750_000
_BYTES_PER_UNIT: Final = 256  # small messages take more time than their size says
_TRICKLE_BYTES: Final = 64 << 10  # one who sends less is not what put the disk behind


@final
class Intake:
    """After a pause of its own making, it sees to it that `read` runs."""

    def __init__(self, transport: Transport, scheduler: Scheduler, read: Task) -> None:
        self.bytes_received: i64 = 0
        self.paused = False
        self.waits_for_disk = False
        self.socket_closed = False
        self._transport = transport
        self._scheduler = scheduler
        self._read = read
        self._streak: i64 = 0  # bytes in an unbroken series of bulk reads
        self._bytes_noted: i64 = 0
        self._bytes_when_clear: i64 = 0  # received by the time that its store last had room

    def count_bytes(self, size: i64) -> None:
        self.bytes_received += size
        self._streak = self._streak + size if size >= _BULK_READ else 0

    def count_work(self) -> None:
        if self._streak:
            self._streak += (TURN_BUDGET - self._scheduler.budget) * _BYTES_PER_UNIT

    def go_on(self, client: Client | None, has_frames_left: bool) -> None:
        """For a connection that wants more frames."""
        self.waits_for_disk = client is not None and not self._store_keeps_up(client)
        makes_way = not self.waits_for_disk and (has_frames_left or self._streak >= _MAX_STREAK)
        if makes_way:
            self._streak = 0
            self._scheduler.later(self._read)
        self._set_paused(self.waits_for_disk or makes_way)

    def stop(self) -> None:
        self.waits_for_disk = False
        self._set_paused(True)

    def _store_keeps_up(self, client: Client) -> bool:
        if not client.has_published:
            return True
        client.alarms.note_intake(self.bytes_received - self._bytes_noted)
        self._bytes_noted = self.bytes_received
        client.has_published = not client.vhost.store.has_room(self._read)
        if not client.has_published:
            self._bytes_when_clear = self.bytes_received
        return self.bytes_received - self._bytes_when_clear < _TRICKLE_BYTES

    def _set_paused(self, paused: bool) -> None:
        if paused != self.paused and not self.socket_closed:
            self.paused = paused
            if paused:
                self._transport.pause_reading()
            else:
                self._transport.resume_reading()
