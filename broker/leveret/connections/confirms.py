from typing import final

from mypy_extensions import i64

from leveret.connections.client import Client
from leveret.queues.traffic import Traffic
from leveret.storage.journal import Watermark
from leveret.wire.messages import ACK, NACK, write_settlement


@final
class Confirms:
    """Publisher confirms. Acks go out in order, one frame for all that a turn or a sync covers."""

    def __init__(self, client: Client, channel: i64, traffic: Traffic) -> None:
        self.published: i64 = 0
        self.answered: i64 = 0
        self._output = client.output
        self._channel = channel
        self._traffic = traffic
        self._totals = client.vhost.traffic
        self._refused: list[int] = []
        self._safe = Watermark(client.journal, 0, self.answer)

    def add(self, accepted: bool, needs_sync: bool) -> None:
        self.published += 1
        self._totals.published_for_confirm += 1
        if not accepted:
            self._refused.append(self.published)
        self._safe.advance(self.published, needs_sync)

    def answer(self) -> None:
        safe = self._safe.released
        refused, self._refused = self._refused, []
        for tag in refused:
            if tag > safe:
                self._refused.append(tag)
            else:
                self._answer_through(tag - 1, ACK)
                self._answer_through(tag, NACK)
        self._answer_through(safe, ACK)

    def _answer_through(self, tag: i64, method: i64) -> None:
        if tag > self.answered:
            multiple = tag > self.answered + 1
            write_settlement(self._output.buffer(), self._channel, method, tag, i64(multiple))
            if method == ACK:
                self._traffic.confirmed += tag - self.answered
                self._totals.confirmed += tag - self.answered
            self.answered = tag

    def finish(self) -> None:
        """Answers now what would be answered at the end of the turn."""
        self._safe.release()

    def retire(self) -> None:
        self._safe.retire()
