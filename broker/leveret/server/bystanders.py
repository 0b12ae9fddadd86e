"""Clients that are busy with something other than the disk. A slow sync must not hold them up."""

from collections import OrderedDict
from typing import Final, final

from mypy_extensions import i64

from leveret.scheduling import Scheduler

_LATELY_MS: Final = 1000


@final
class Bystanders:
    """Those that have been heard from lately, but have not lately changed a journal."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._heard_at: OrderedDict[object, i64] = OrderedDict()
        self._wrote_at: dict[object, i64] = {}

    def hear(self, client: object, has_written: bool) -> None:
        now = self._scheduler.real_now
        if has_written:
            self._wrote_at[client] = now
            if self._heard_at:
                self._heard_at.pop(client, None)
        elif self._heard_at.get(client) != now and not self._is_recent(self._wrote_at.get(client)):
            self._heard_at[client] = now
            self._heard_at.move_to_end(client)

    def forget(self, client: object) -> None:
        self._heard_at.pop(client, None)
        self._wrote_at.pop(client, None)

    def are_about(self) -> bool:
        if self._heard_at and not self._is_recent(next(reversed(self._heard_at.values()))):
            self._heard_at.clear()
        return bool(self._heard_at)

    def _is_recent(self, moment: i64 | None) -> bool:
        return moment is not None and self._scheduler.real_now - moment < _LATELY_MS
