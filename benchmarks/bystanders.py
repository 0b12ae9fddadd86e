"""Two clients, in a process of their own, that time their round trips."""

import multiprocessing
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import count
from multiprocessing.connection import Connection as Pipe

from pamqp.commands import Basic, Confirm

from benchmarks.link import NO_PROPERTIES, PERSISTENT, Link, ack, message
from benchmarks.target import Target

HEADING = (
    "| While one client does this | Seconds | Round trip: p99, ms | Worst "
    "| With a confirm: p99, ms | Worst |\n|---|--:|--:|--:|--:|--:|"
)

Watch = Callable[[str], AbstractContextManager[None]]


class Bystander(threading.Thread):
    """Sends itself a message after each pause. A durable one also waits for its confirm."""

    def __init__(self, target: Target, is_durable: bool, pause: float) -> None:
        super().__init__(daemon=True)
        self._link, self._is_durable, self._pause = Link(target), is_durable, pause
        name = f"bystander-{is_durable}"
        self._ping = message(name, properties=PERSISTENT if is_durable else NO_PROPERTIES)
        self._link.declare(name)
        self._link.call(Basic.Consume, queue=name, no_ack=not is_durable)  # or nothing is stored
        if is_durable:
            self._link.call(Confirm.Select)
        self._trips: list[float] = []
        self._between_trips = threading.Lock()
        self.start()

    def run(self) -> None:
        for number in count(1):
            with self._between_trips:
                started = time.perf_counter()
                self._link.send(self._ping)
                self._link.deliveries(1)
                if self._is_durable:
                    self._link.await_confirm(number)
                    self._link.send(ack(number))
                self._trips.append(time.perf_counter() - started)
            time.sleep(self._pause)

    def report(self) -> list[float]:
        """The p99 and the worst of its trips since the last report."""
        while not self._trips:
            time.sleep(self._pause)
        with self._between_trips:
            trips, self._trips = sorted(self._trips), []
        return [trips[len(trips) * 99 // 100], trips[-1]]


def _stand_by(target: Target, pipe: Pipe) -> None:
    both = [Bystander(target, False, 0.001), Bystander(target, True, 0.005)]
    while True:
        pipe.recv()
        pipe.send([seconds for each in both for seconds in each.report()])


@contextmanager
def _watching(pipe: Pipe, name: str) -> Iterator[None]:
    pipe.send(None)
    pipe.recv()
    started = time.perf_counter()
    yield
    seconds = time.perf_counter() - started
    time.sleep(0.2)  # for what the broker does after it has answered
    pipe.send(None)
    cells = " | ".join(f"{trip * 1000:.1f}" for trip in pipe.recv())
    print(f"| {name} | {seconds:.1f} | {cells} |", flush=True)


@contextmanager
def bystanders(target: Target) -> Iterator[Watch]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=_stand_by, args=(target, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        yield partial(_watching, ours)
    finally:
        process.terminate()
