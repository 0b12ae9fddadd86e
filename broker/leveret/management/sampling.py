"""Notes the counters of everything that is in use, so that rates and charts can be worked out."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from leveret.connections.census import Census
from leveret.connections.channel import Channel
from leveret.connections.connection import Connection
from leveret.management.pacing import in_slices, paced_clear, paced_map
from leveret.management.vhosts import Vhosts
from leveret.queues.queue import Queue
from leveret.routing.exchange import Exchange
from leveret.vhost.vhost import VirtualHost

SECONDS_BETWEEN_ROUNDS = 5
_ROUNDS_CHARTED = 120
_ROUNDS_FOR_RATES = 3
_MOST_QUEUES_CHARTED = 256

# What `reading_of` gives for a vhost, a queue or a channel: these, and then the two depths.
COUNTERS = (
    "published",
    "confirmed",
    "unroutable_dropped",
    "unroutable_returned",
    "consumed",
    "consumed_no_ack",
    "got",
    "got_no_ack",
    "got_nothing",
    "redelivered",
    "acked",
)
READY, UNACKED = len(COUNTERS), len(COUNTERS) + 1
_counters_of = attrgetter(*COUNTERS)


class Lifetime:
    """Sums counters of vhosts, and keeps the share of those that have gone, so no sum falls."""

    def __init__(self, vhosts: Vhosts) -> None:
        self._vhosts = vhosts
        self._latest: dict[str, dict[object, float]] = {}
        self._gone: dict[str, float] = {}

    def sum(self, name: str, read: Callable[[VirtualHost], float]) -> float:
        # A vhost's `traffic` stands for it, so that a deleted vhost is not kept alive here.
        now: dict[object, float] = {each.traffic: read(each) for each in self._vhosts.all_running()}
        gone = sum(count for each, count in self._latest.get(name, {}).items() if each not in now)
        self._latest[name], self._gone[name] = now, self._gone.get(name, 0) + gone
        return self._gone[name] + sum(now.values())


class Churn:
    """How many connections, channels and queues have come and gone."""

    def __init__(self, census: Census, lifetime: Lifetime) -> None:
        self._census = census
        self._lifetime = lifetime

    def counts(self) -> dict[str, int]:
        clients = ("connections_opened", "connections_closed", "channels_opened", "channels_closed")
        return {name: getattr(self._census, name) for name in clients} | {
            name: int(self._lifetime.sum(name, attrgetter(name)))
            for name in ("queues_declared", "queues_created", "queues_deleted")
        }


Reading = tuple[int, ...]
Subject = VirtualHost | Queue | Exchange | Connection | Channel | Churn


class Sample(NamedTuple):
    time: float  # by the monotonic clock
    reading: Reading


class Usage(NamedTuple):
    """In bytes."""

    memory_used: int
    disk_free: int


def reading_of(subject: Subject) -> Reading:
    if isinstance(subject, Queue):
        tally = subject.tally
        return (*_counters_of(subject.traffic), tally.ready, tally.held)
    if isinstance(subject, Exchange):
        return subject.published_in, subject.published_out
    if isinstance(subject, Connection):
        return subject.bytes_received, subject.output.bytes_sent
    if isinstance(subject, Channel):
        return (*_counters_of(subject.deliveries.traffic), 0, subject.deliveries.unacked.count)
    if isinstance(subject, Churn):
        return tuple(subject.counts().values())
    return (*_counters_of(subject.traffic), subject.depths.ready, subject.depths.held)


class Sampler:
    """A sample is kept only where something has changed, so what is idle costs next to nothing."""

    def __init__(
        self,
        vhosts: Vhosts,
        connections: dict[Connection, None],
        census: Census,
        usage: Callable[[], Usage],
    ) -> None:
        self.lifetime = Lifetime(vhosts)
        self.churn = Churn(census, self.lifetime)
        self.rounds = deque([time.monotonic()], _ROUNDS_CHARTED)
        self._vhosts = vhosts
        self._connections = connections
        self._samples: dict[Subject, list[Sample]] = {}
        self._charted: dict[Subject, float] = {}  # with the time from which all is known
        self._usage = usage
        self._usages: deque[tuple[float, Usage]] = deque(maxlen=_ROUNDS_CHARTED)

    async def run(self) -> None:
        await self.take_round()
        self.rounds.popleft()  # or recovered messages would seem to have just arrived
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_ROUNDS)
            await self.take_round()

    async def take_round(self) -> None:
        now, kept = time.monotonic(), {}
        async for subjects in in_slices(self._subjects()):
            for subject in subjects:
                reading = reading_of(subject)
                if any(reading) or subject in self._samples:
                    kept[subject] = self._note(subject, Sample(now, reading))
        earlier, self._samples = self._samples, kept
        self._charted = {each: since for each, since in self._charted.items() if each in kept}
        self._usages.append((now, self._usage()))
        self.rounds.append(now)
        await paced_clear(earlier)

    def _subjects(self) -> Iterator[Subject]:
        yield self.churn
        for vhost in self._vhosts.all_running():
            yield vhost
            yield from list(vhost.queues.values())
            yield from list(vhost.exchanges.values())
        for connection in list(self._connections):
            yield connection
            yield from list(connection.channels.values())

    def _note(self, subject: Subject, sample: Sample) -> list[Sample]:
        samples = self._samples.get(subject, [])
        if not samples or samples[-1].reading != sample.reading:
            if isinstance(subject, Queue) and len(self._charted) < _MOST_QUEUES_CHARTED:
                self._chart(subject)
            charted = subject in self._charted or isinstance(subject, VirtualHost)
            samples.append(sample)
            del samples[: -(_ROUNDS_CHARTED + 1 if charted else _ROUNDS_FOR_RATES)]
        return samples

    def _chart(self, queue: Queue) -> float:
        """Has its samples kept from now on. Returns how far back they go."""
        samples = self._samples.get(queue, [])
        since = samples[0].time if len(samples) >= _ROUNDS_FOR_RATES else 0
        since = self._charted.setdefault(queue, since)
        if len(self._charted) > _MOST_QUEUES_CHARTED:
            del self._charted[next(iter(self._charted))]
        return since

    def rates(self, subject: Subject, reading: Reading) -> list[float]:
        """How fast each value has changed, per second, over the last few seconds."""
        now = time.monotonic()
        since = self._start_of_rates(now)
        earlier = self._reading_at(subject, since) or (0,) * len(reading)
        if earlier == reading:
            return [0.0] * len(reading)
        return [round((b - a) / (now - since), 1) for a, b in zip(earlier, reading, strict=True)]

    def ranking_by_rate(self, counters: slice) -> Callable[[Queue], int]:
        """Orders queues as the sum of those rates would, for a fraction of the work."""
        since, read = (
            self._start_of_rates(time.monotonic()),
            list(map(attrgetter, COUNTERS[counters])),
        )

        def increase(queue: Queue) -> int:
            count: int = sum([each(queue.traffic) for each in read])
            earlier = self._reading_at(queue, since) if count else None
            return count - sum(earlier[counters]) if earlier else count

        return increase

    def _start_of_rates(self, now: float) -> float:
        for since in reversed(self.rounds):
            if now - since > SECONDS_BETWEEN_ROUNDS / 2:
                return since
        return self.rounds[0]

    def _reading_at(self, subject: Subject, when: float) -> Reading | None:
        for sample in reversed(self._samples.get(subject, ())):
            if sample.time <= when:
                return sample.reading
        return None

    def last_active(self, subject: Subject, reading: Reading) -> float | None:
        """By the monotonic clock, if it has been idle for a whole round. 0 if it always was."""
        samples = self._samples.get(subject)
        if not samples:
            return None if any(reading) else 0
        idle = samples[-1].reading == reading and samples[-1].time < self.rounds[-1]
        return samples[-1].time if idle else None

    async def history(self, subjects: Iterable[VirtualHost | Queue]) -> list[Sample]:
        """Their sum at each round of the last ten minutes, as far back as it is known, and now."""
        chosen = list(subjects)
        since = max((self._chart(each) for each in chosen if isinstance(each, Queue)), default=0)

        def sample_at(when: float) -> Sample:
            return Sample(when, total(self._reading_at(subject, when) for subject in chosen))

        history = await paced_map(sample_at, [when for when in self.rounds if when >= since])
        return [*history, Sample(time.monotonic(), total(map(reading_of, chosen)))]

    def charted_increase(self, vhost: VirtualHost) -> Reading:
        """By how much each value has risen over the rounds that charts show."""
        first = total([self._reading_at(vhost, self.rounds[0])])
        return tuple(now - then for then, now in zip(first, reading_of(vhost), strict=True))

    def usage_history(self) -> list[tuple[float, Usage]]:
        return [*self._usages, (time.monotonic(), self._usage())]


def total(readings: Iterable[Reading | None]) -> Reading:
    return tuple(map(sum, zip((0,) * (UNACKED + 1), *filter(None, readings), strict=True)))
