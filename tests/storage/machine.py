"""One life of a process that runs a vhost, with a clock and workers that the test drives."""

from leveret.queues.consumer import Consumer
from leveret.routing.exchange import ExchangeSpec
from leveret.routing.router import Journey
from leveret.scheduling import Job, Scheduler
from leveret.storage.message import Message
from leveret.storage.pager import Cache
from leveret.vhost import publishing
from leveret.vhost.browsing import START, Walk
from leveret.vhost.lifecycle import VhostRunner
from leveret.wire import tables
from leveret.wire.messages import make_address, short_string
from leveret.wire.properties import DELIVERY_MODE, EXPIRATION, PRIORITY, Properties
from tests.support.disk import LateWorkers

EPOCH = 1_800_000_000_000
TINY_CACHE = (2000, 3, 2)  # bytes of bodies, pages, and four slots to a page


def table(**values):
    """Underscores in names stand for hyphens."""
    return {name.replace("_", "-"): _field(value) for name, value in values.items()}


def _field(value):
    is_text = isinstance(value, str)
    return tables.text_field(value.encode()) if is_text else tables.integer_field(value)


def properties(persistent=True, priority=0, expiration=None, delay=None):
    made = Properties(b"\0\0").replace(DELIVERY_MODE, b"\2" if persistent else b"\1")
    made = made.replace(PRIORITY, bytes([priority]))
    if expiration is not None:
        made = made.replace(EXPIRATION, short_string(b"%d" % expiration))
    return made if delay is None else made.with_headers(table(x_delay=delay))


class Machine:
    def __init__(self, layout, now=EPOCH, seed=0, cache=TINY_CACHE, on_change=None):
        self.now = now
        self.scheduler = Scheduler(lambda: (self.now + 0.5) / 1000, lambda delay: None, _raise)
        self.workers = LateWorkers(self.scheduler, seed)
        self.cache = Cache(self.scheduler, *cache)
        on_change = on_change or (lambda runner: None)
        self.runner = VhostRunner("/", layout, self.cache, self.workers, on_change)
        self.scheduler.turn(self.runner.start)

    @property
    def vhost(self):
        assert self.runner.vhost is not None, self.runner.problem
        return self.runner.vhost

    def settle(self, milliseconds=0):
        """Lets time pass, and then all work finish."""
        self.now += milliseconds
        self.scheduler.tick()
        self.workers.run_all()
        return self

    def stop(self):
        self.scheduler.turn(self.runner.stop)
        self.settle()
        assert self.runner.store is None

    def declare_queue(self, name, durable=True, **arguments):
        return self.vhost.declare_queue(name, durable, False, table(**arguments), None)

    def declare_exchange(self, name, kind, **arguments):
        self.vhost.declare_exchange(
            ExchangeSpec(name, kind, True, False, False, table(**arguments))
        )

    def publish(self, exchange, key, body, with_properties=None):
        with_properties = with_properties or properties()
        vhost = self.vhost
        message = Message(make_address(exchange.encode(), key.encode()), with_properties.raw, body)
        queues = Journey(
            vhost.router, vhost.exchange(exchange), [key.encode()], with_properties, message
        ).finish()
        publishing.enqueue(vhost, queues, message, with_properties, False)
        return message

    def entries(self, queue):
        found = []
        walk = Walk(queue, lambda entry: found.append(entry) is None)
        Job(self.scheduler, lambda task: walk.onward_from(START, task))
        self.settle()
        return found

    def bodies(self, name):
        return [entry.message.body for entry in self.entries(self.vhost.queues[name])]


def _raise(error):
    raise error


class Worker(Consumer):
    """Calls `on_delivery(worker, message, redelivered, page, slot)`."""

    def __init__(self, queue, prefetch, on_delivery, **arguments):
        super().__init__(no_ack=not prefetch)
        self.queue = queue
        self.prefetch = prefetch
        self.credit = prefetch or 5
        self._on_delivery = on_delivery
        queue.subscribe(self, table(**arguments))

    def grant(self, credit):
        self.credit += credit
        self.queue.wake(self)

    def has_credit(self):
        return self.credit > 0

    def deliver(self, message, redelivered, page, slot):
        self.credit -= 1
        self._on_delivery(self, message, redelivered, page, slot)

    def on_queue_deleted(self):
        pass
