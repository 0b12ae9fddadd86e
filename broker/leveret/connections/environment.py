"""What a connection is given by the broker around it."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol, final

from leveret.access.access import Access
from leveret.connections.alarms import Alarms
from leveret.connections.census import Census
from leveret.connections.claims import Claims
from leveret.scheduling import Scheduler
from leveret.vhost.lifecycle import VhostRunner


class Transport(Protocol):
    """The part of an asyncio transport that a connection uses."""

    def write(self, data: bytes) -> None: ...
    def writelines(self, list_of_data: Iterable[bytes | memoryview]) -> None: ...
    def get_write_buffer_size(self) -> int: ...
    def pause_reading(self) -> None: ...
    def resume_reading(self) -> None: ...
    def close(self) -> None: ...
    def abort(self) -> None: ...


class Limits(NamedTuple):
    """Sizes are in bytes and times in seconds. The settings of the same names explain them."""

    max_message_size: int
    frame_max: int
    channel_max: int
    heartbeat: int
    handshake_timeout: float
    consumer_timeout: float
    max_transaction_size: int
    max_output_size: int
    max_table_nesting: int


@final
class Environment:
    def __init__(
        self, scheduler: Scheduler, limits: Limits, access: Access, vhosts: dict[str, VhostRunner]
    ) -> None:
        self.scheduler = scheduler
        self.limits = limits
        self.access = access
        self.census = Census(access)
        self.vhosts = vhosts
        self.alarms = Alarms(scheduler)
        self.claims = Claims(scheduler, self.alarms, limits.max_message_size + limits.frame_max)

    def queues_created_by(self, user: str) -> int:
        running = [runner.vhost for runner in self.vhosts.values() if runner.vhost is not None]
        return sum(vhost.queues_by_creator[user] for vhost in running)
