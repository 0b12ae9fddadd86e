"""A disk and disk threads that exist only in memory, and misbehave as real ones may.

disk, workers = SimulatedDisk(), LateWorkers(scheduler)
runner = VhostRunner("/", disk.layout, Cache(scheduler), workers, on_change)
scheduler.turn(runner.start)
workers.run_all()  # nothing reaches the disk, and no sync ends, until the test says so
"""

import copy
import errno
import random
from functools import partial

from leveret.storage.contents import create_journal, local_layout

LOG_ID = b"testlog!"
SECTOR = 32  # far smaller than a real one, so that small writes tear too


class Crash(BaseException):
    """The process has died, in the middle of a disk job."""


class Inode:
    def __init__(self, data=b""):
        self.cached = bytearray(data)  # what a read sees
        self.durable = bytearray(data)  # what a power cut leaves
        self.unsynced = []

    def write_back(self, keeps):
        """Each unsynced sector reaches the platter if `keeps()`. The rest never will."""
        for offset, data in self.unsynced:
            end = offset + len(data)
            for start in range(offset - offset % SECTOR, end, SECTOR):
                if keeps():
                    low = max(start, offset)
                    _overwrite(self.durable, low, data[low - offset : start + SECTOR - offset])
        self.unsynced = []

    def sync(self, only_last_write):
        kept = len(self.unsynced) - 1 if only_last_write else 0
        for offset, data in self.unsynced[kept:]:
            _overwrite(self.durable, offset, data)
        # What may still be written back is the cache as it now is.
        self.unsynced = [
            (offset, bytes(self.cached[offset : offset + len(data)]))
            for offset, data in self.unsynced[:kept]
        ]


def _overwrite(content, offset, data):
    content.extend(bytes(max(offset - len(content), 0)))
    content[offset : offset + len(data)] = data


class SimulatedFile:
    def __init__(self, disk, name, inode, syncs_writes):
        self._disk, self._name, self._inode, self._syncs_writes = disk, name, inode, syncs_writes

    def size(self):
        return len(self._inode.cached)

    def write(self, offset, chunks):
        disk, inode, data = self._disk, self._inode, b"".join(chunks)
        disk.operate()
        fits = data
        if disk.capacity is not None:
            fits = data[: max(self.size() + max(disk.capacity - disk.used(), 0) - offset, 0)]
        if fits:
            _overwrite(inode.cached, offset, fits)
            inode.unsynced.append((offset, fits))
        if len(fits) < len(data):
            raise OSError(errno.ENOSPC, "No space left on device")
        if self._syncs_writes:
            self.sync(only_last_write=True)

    def sync(self, only_last_write=False):
        disk = self._disk
        disk.operate()
        if disk.sync_fails():
            # As on Linux: reads still see the data, and the next sync succeeds without writing it.
            self._inode.write_back(disk.choose_survivors())
            raise OSError(errno.EIO, "Input/output error")
        if not disk.ignores_sync(self._name):
            self._inode.sync(only_last_write)

    def close(self):
        pass


class SimulatedDisk:
    """One folder, behind storage's Folder port."""

    def __init__(self, seed=0, segment_size=1 << 20):
        self.random = random.Random(seed)
        self.segment_size = segment_size
        self.capacity = None  # in bytes
        self.crash_in = None  # raises Crash after this many more operations
        self.fail_sync_in = None  # one sync fails, after this many more
        self.cache_hits = 1.0  # the share of reads that need no worker
        self.ignores_sync = lambda name: False  # of a file, or of the folder as "."
        self.uncached = 0  # bytes
        self.files = {}
        self._durable_files = {}
        self.seems_full = False
        self._unsynced_entries = []  # each is {name: inode or None}, and is atomic
        create_journal(self.layout())

    def layout(self):
        return local_layout(LOG_ID, self, self.segment_size)

    # What a test does to it.

    def cut_power(self, keeps=None):
        """Whatever was not synced is lost, torn or kept, as `keeps()` decides for each piece."""
        keeps = keeps or self.choose_survivors()
        self._unsynced_entries = [change for change in self._unsynced_entries if keeps()]
        self._sync_entries()
        self.files = dict(self._durable_files)
        for inode in self.files.values():
            inode.write_back(keeps)
            inode.cached = inode.durable.copy()

    def synced_copy(self):
        """A well-behaved disk that holds only what this one has synced."""
        twin = copy.copy(self)
        twin.random = random.Random(0)
        twin.capacity = twin.crash_in = twin.fail_sync_in = None
        twin.files = {name: Inode(inode.durable) for name, inode in self._durable_files.items()}
        twin._durable_files, twin._unsynced_entries = dict(twin.files), []
        return twin

    def flip(self, name, offset):
        self.files[name].cached[offset] ^= 0x10
        self.files[name].durable[offset] ^= 0x10

    def names(self, prefix):
        return sorted(name for name in self.files if name.startswith(prefix))

    def used(self):
        return sum(self.sizes().values())

    # Its own workings.

    def operate(self):
        if self.crash_in is not None:
            self.crash_in -= 1
            if self.crash_in < 0:
                self.crash_in = None
                raise Crash

    def sync_fails(self):
        if self.fail_sync_in is None:
            return False
        fails = not self.fail_sync_in
        self.fail_sync_in = None if fails else self.fail_sync_in - 1
        return fails

    def choose_survivors(self):
        share = self.random.choice([0, 0.5, 0.95, 1])
        return lambda: self.random.random() < share

    def _change_entries(self, change):
        self.operate()
        self._unsynced_entries.append(change)
        _apply(change, self.files)

    def _sync_entries(self):
        for change in self._unsynced_entries:
            _apply(change, self._durable_files)
        self._unsynced_entries = []

    # The port.

    def sizes(self):
        return {name: len(inode.cached) for name, inode in self.files.items()}

    def is_full(self):
        return self.seems_full

    def open(self, name, syncs_writes=False):
        if name not in self.files:
            self._change_entries({name: Inode()})
        return SimulatedFile(self, name, self.files[name], syncs_writes)

    def read(self, name, offset, size):
        return bytes(self.files[name].cached[offset : offset + size]) if name in self.files else b""

    def read_cached(self, name, offset, size):
        data = self.read(name, offset, size)
        return data if len(data) == size and self.random.random() < self.cache_hits else None

    def uncache(self, name, offset, size):
        self.uncached += size

    def rename(self, name, new_name):
        self._change_entries({name: None, new_name: self.files[name]})

    def remove(self, name):
        if name in self.files:
            self._change_entries({name: None})

    def sync(self):
        self.operate()
        if self.sync_fails():
            raise OSError(errno.EIO, "Input/output error")
        if not self.ignores_sync("."):
            self._sync_entries()

    def describe(self, name):
        return name

    def close_readers(self):
        pass


def _apply(change, files):
    for name, inode in change.items():
        if inode is None:
            files.pop(name, None)
        else:
            files[name] = inode


class LateWorkers:
    """Storage's Workers port. Jobs run, and then answer, only when told to and in any order."""

    def __init__(self, scheduler, seed=0):
        self.pending = []
        self._scheduler = scheduler
        self._random = random.Random(seed)

    def submit(self, job, done, failed):
        self.pending.append(partial(self._run, job, done, failed))

    def _run(self, job, done, failed):
        try:
            answer = partial(done, job())
        except Exception as error:
            answer = partial(failed, error)
        self.pending.append(partial(self._scheduler.turn, answer))

    def step(self):
        """Runs one job or gives one answer. False if there was neither."""
        if not self.pending:
            return False
        self.pending.pop(self._random.randrange(len(self.pending)))()
        return True

    def run_all(self):
        """Goes on until neither the workers nor the scheduler have anything left to do."""
        for _ in range(200_000):
            if not self._scheduler.is_idle():
                self._scheduler.tick()
                self.step()
            elif not self.step():
                return
        raise AssertionError("the work never ends")
