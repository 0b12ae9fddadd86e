"""The broker's core with no socket, thread, file or real clock. Nothing happens until a test acts.

rig = Rig()
peer = rig.connect()
peer.queue("jobs", {"x-message-ttl": 1000}, holding=["a"])
rig.advance(1000)
assert peer.count("jobs") == 0
"""

from contextlib import contextmanager

from leveret.access.access import PERMISSION, USER, Access
from leveret.access.passwords import SHA256, hash_password
from leveret.connections.environment import Environment
from leveret.scheduling import Scheduler
from leveret.server.settings import Settings
from leveret.storage.catalog import Change
from leveret.storage.pager import Cache
from leveret.vhost.lifecycle import VhostRunner
from leveret.wire.errors import ConnectionForced
from tests.support.disk import LateWorkers, SimulatedDisk
from tests.support.peer import Peer

EPOCH = 1_800_000_000_000  # in milliseconds
ROOMY = {}
# Pages of four messages, and no room for any: whatever is not in use is on disk.
CRAMPED = {"max_bytes": 1, "max_pages": 1, "page_bits": 2}


class Rig:
    """`limits` override the default settings of the same names."""

    def __init__(self, cache=ROOMY, seed=0, **limits):
        self.now = EPOCH
        self.on_error = _raise  # given what a task raises
        self._jumped = 0
        self.disk = SimulatedDisk(seed)
        self.disk.cache_hits = 0.5 if cache else 1.0
        self.disk_is_stalled = False
        self._cache = cache
        self._seed = seed
        self._limits = Settings().limits()._replace(**limits)
        self.start()

    def start(self):
        # Half a millisecond keeps rounding from moving the clock.
        self.scheduler = Scheduler(
            lambda: (self.now + 0.5) / 1000,
            lambda delay: None,
            lambda error: self.on_error(error),
            lambda: (self.now - self._jumped + 0.5) / 1000,
        )
        self.workers = LateWorkers(self.scheduler, self._seed)
        self.peers = []
        cache = Cache(self.scheduler, **self._cache)
        self.runner = VhostRunner("/", self.disk.layout, cache, self.workers, lambda runner: None)
        access = _admitting_guest(Access(self.scheduler, self.workers))
        self.environment = Environment(self.scheduler, self._limits, access, {"/": self.runner})
        self.act(self.runner.start)
        assert self.runner.problem is None

    @property
    def vhost(self):
        return self.runner.vhost

    def connect(self, **options):
        return self.dial().open(**options)

    def dial(self):
        """A connection that has not sent anything yet."""
        self.peers.append(Peer(self))
        return self.peers[-1]

    def act(self, event):
        """Runs something in a turn, and then all that follows from it."""
        self.scheduler.turn(event)
        self.settle()

    def settle(self):
        if self.disk_is_stalled:
            self.count_turns()
        else:
            self.workers.run_all()

    def count_turns(self):
        """Runs the scheduler until it is idle, leaving the disk alone."""
        for turns in range(100_000):
            if self.scheduler.is_idle():
                return turns
            self.scheduler.tick()
        raise AssertionError("the work never ends")

    def advance(self, milliseconds):
        """Moves the clock, stopping at each timer on the way."""
        end = self.now + milliseconds
        while (due := self.scheduler.next_due()) <= end:
            self.now = max(self.now, due)
            self.scheduler.tick()
            self.settle()
        self.now = end

    def set_clock(self, jump):
        """Sets the date and time forward or back, while no time passes."""
        self.now += jump
        self._jumped += jump
        self.scheduler.tick()
        self.settle()

    @contextmanager
    def stalled_disk(self):
        """No write, sync or read ends inside this block."""
        self.disk_is_stalled = True
        yield
        self.disk_is_stalled = False
        self.settle()

    def set_alarms(self, memory=False, disk=False, **others):
        self.act(lambda: self.environment.alarms.set(memory=memory, disk=disk, **others))

    def check_totals(self):
        """The vhost keeps them as it goes, and they must agree with its queues."""
        vhost, queues = self.vhost, self.vhost.queues.values()
        assert vhost.depths.ready == sum(queue.tally.ready for queue in queues)
        assert vhost.depths.held == sum(queue.tally.held for queue in queues)
        consumers = sum(len(queue.consumers) for queue in queues)
        assert vhost.consumer_count == consumers + len(vhost.unlisted_queues)

    def stop(self):
        self.vhost.stopping = True
        for peer in self.peers:
            self.act(lambda peer=peer: peer.connection.fail(ConnectionForced("shutdown")))
            assert peer.connection.has_let_go()
        self.act(self.runner.stop)
        assert (self.runner.store, self.runner.problem) == (None, None)

    def restart(self, downtime=0):
        """Returns a new connection, as `crash` does."""
        self.stop()
        return self._come_back(downtime)

    def crash(self, downtime=0):
        """Loses all that has not been synced."""
        self.disk, self.disk_is_stalled = self.disk.synced_copy(), False
        return self._come_back(downtime)

    def _come_back(self, downtime):
        self.now += downtime
        self.start()
        self.advance(0)
        return self.connect()


def _admitting_guest(access):
    password = {"password_hash": hash_password(b"guest", SHA256).text, "hashing_algorithm": SHA256}
    access.apply(Change(USER, ("guest",), password | {"tags": []}))
    everything = dict.fromkeys(["configure", "write", "read"], ".*")
    access.apply(Change(PERMISSION, ("guest", "/"), everything))
    return access


def _raise(error):
    raise error
