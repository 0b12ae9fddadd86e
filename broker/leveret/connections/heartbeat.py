from typing import Final, final

from mypy_extensions import i64

from leveret.connections.output import Output
from leveret.wire.frames import HEARTBEAT_FRAME

TICKS_PER_SECOND: Final = 4


@final
class Heartbeat:
    """Counts ticks rather than reading a clock, so a jump in time cannot cost a connection."""

    def __init__(self, output: Output) -> None:
        self.seconds: i64 = 0
        self._output = output
        self._bytes_sent: i64 = 0
        self._bytes_received: i64 = 0
        self._quiet_ticks: i64 = 0
        self._silent_ticks: i64 = 0

    def tick(self, bytes_received: i64, listening: bool) -> bool:
        """Sends a heartbeat if one is due. False if the client has missed two of its own."""
        if not self.seconds:
            return True
        sent = self._output.bytes_sent
        self._quiet_ticks = 0 if sent != self._bytes_sent else self._quiet_ticks + 1
        self._bytes_sent = sent
        if 2 * self._quiet_ticks >= self.seconds * TICKS_PER_SECOND:
            self._output.buffer().write(HEARTBEAT_FRAME)
            self._bytes_sent += len(HEARTBEAT_FRAME)
            self._quiet_ticks = 0
        heard = bytes_received != self._bytes_received or not listening
        self._silent_ticks = 0 if heard else self._silent_ticks + 1
        self._bytes_received = bytes_received
        return self._silent_ticks <= 2 * self.seconds * TICKS_PER_SECOND
