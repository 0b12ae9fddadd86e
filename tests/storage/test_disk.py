import os
import sys
import tracemalloc

import psutil
import pytest

from leveret.storage.disk import DiskFolder
from leveret.storage.page_cache import read_cached

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can tell")

FAR = 5 << 30  # past what 32 bits can address


@pytest.fixture
def descriptor(tmp_path):
    with open(tmp_path / "segment", "w+b", buffering=0) as file:
        os.pwrite(file.fileno(), b"first", 0)
        os.pwrite(file.fileno(), b"last", FAR)
        yield file.fileno()


def file_system_of(path):
    holders = [
        each for each in psutil.disk_partitions(all=True) if path.is_relative_to(each.mountpoint)
    ]
    return max(reversed(holders), key=lambda each: len(each.mountpoint)).fstype


def test_what_was_just_written_is_read_at_once(descriptor, tmp_path):
    if file_system_of(tmp_path) not in ("ext4", "xfs", "btrfs"):
        pytest.skip("this file system may not tell what is cached")

    assert read_cached(descriptor, 1, 3) == b"irs"
    assert read_cached(descriptor, FAR, 4) == b"last"


def test_a_short_read_is_no_answer(descriptor):
    assert read_cached(descriptor, FAR, 5) is None


def test_a_read_goes_on_until_it_is_whole_or_the_file_ends(tmp_path, monkeypatch):
    """Linux gives at most 2 GiB at a time. Here it is three bytes."""
    pread, folder = os.pread, DiskFolder(tmp_path)
    monkeypatch.setattr(os, "pread", lambda file, size, at: pread(file, min(size, 3), at))
    (tmp_path / "segment").write_bytes(b"0123456789")

    assert folder.read("segment", 1, 8) == b"12345678"
    assert folder.read("segment", 6, 100) == b"6789"
    assert folder.read("gone", 0, 1) == b""


@pytest.mark.parametrize("most", [1, 4, 1 << 20])
def test_a_write_goes_on_until_every_chunk_is_written(tmp_path, monkeypatch, most):
    write = os.write
    chunks = [b"%d," % number for number in range(3000)]
    if most < 1000:
        monkeypatch.setattr(os, "writev", lambda file, some: write(file, b"".join(some)[:most]))
    file = DiskFolder(tmp_path).open("segment")

    file.write(2, [b"", *map(memoryview, chunks)])
    file.write(file.size(), [b"end", b""])
    file.close()

    assert (tmp_path / "segment").read_bytes() == b"".join([bytes(2), *chunks, b"end"])


def test_no_system_call_moves_more_than_a_few_megabytes(tmp_path):
    def calls():
        counters = psutil.Process().io_counters()
        return counters.read_count + counters.write_count

    data, folder = os.urandom(41 << 20), DiskFolder(tmp_path)
    chunks, file = [b"head", data[:5], data[5:], b"", b"tail"], folder.open("segment")

    before = calls()
    file.write(0, chunks)
    written = calls()
    file.close()

    assert folder.read("segment", 4, 50 << 20) == data + b"tail"
    assert min(written - before, calls() - written) > 10


def test_a_long_read_is_not_copied(tmp_path):
    size = 8 << 20
    (tmp_path / "file").write_bytes(bytes(size))
    tracemalloc.start()
    try:
        assert len(DiskFolder(tmp_path).read("file", 0, size)) == size
        assert tracemalloc.get_traced_memory()[1] < 1.5 * size
    finally:
        tracemalloc.stop()
