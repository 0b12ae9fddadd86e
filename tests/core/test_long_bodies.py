"""A long body stays in parts. Nobody can tell, and the cache makes room for a few."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pika.spec import Basic, Channel

from conformance.support.frames import body_frames, header_frame, publish_frame
from leveret.body import LONG, LongBody, joined, size_of, start_of
from leveret.wire.assembly import Assembly
from leveret.wire.errors import UnexpectedFrame
from tests.support.peer import bodies, publication
from tests.support.rig import Rig

MIB = 1 << 20
NOISE = random.Random(0).randbytes(4 * MIB)
TEXT = NOISE[: MIB // 2].hex()
# The size of a frame's payload, and of what else came in the same read.
frames = st.tuples(st.sampled_from([1, 4088, 16_384, 131_064]), st.sampled_from([0, 500_000]))


def assembled(pieces):
    assembly, at, results = Assembly(), 0, []
    assembly.begin(sum(size for size, _ in pieces))
    for size, other in pieces:
        results.append(assembly.add(bytes(other) + NOISE[at : at + size], other, other + size))
        at += size
    assert results[:-1] == [None] * (len(pieces) - 1)
    return results[-1]


@given(st.lists(frames, min_size=1, max_size=20), st.integers(0, MIB))
def test_a_body_is_the_same_however_it_came_and_pins_little_else(pieces, start):
    body, expected = assembled(pieces), NOISE[: sum(size for size, _ in pieces)]

    assert (joined(body), size_of(body)) == (expected, len(expected))
    assert start_of(body, start) == expected[:start]
    assert isinstance(body, LongBody) == (len(expected) >= LONG)
    if isinstance(body, LongBody):
        assert body.size + body.slack == sum(len(part.obj) for part in body.parts) <= 4 * body.size


def test_tiny_frames_do_not_cost_an_object_each():
    assert len(assembled([(100, 0)] * 10_000).parts) < 10


@pytest.mark.parametrize("sizes", [(11,), (5, 6), (5, 10)])
def test_a_body_longer_than_its_header_said_is_refused(sizes):
    assembly = Assembly()
    assembly.begin(10)

    with pytest.raises(UnexpectedFrame, match="longer"):
        [assembly.add(bytes(size), 0, size) for size in sizes]


def put_in_reads(peer, stream):
    size = 256_000  # as the event loop reads
    for at in range(0, len(stream), size):
        peer.put(stream[at : at + size])


@pytest.mark.parametrize("delivery_mode", [1, 2])
@pytest.mark.parametrize("frame_max", [4096, 131_072])
@pytest.mark.usefixtures("any_cache")
def test_it_is_delivered_in_full_frames_also_as_a_dead_letter(peer, delivery_mode, frame_max):
    peer.queue("dead")
    peer.queue("q", {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
    put_in_reads(peer, publication("q", TEXT, delivery_mode=delivery_mode))
    peer.send(Basic.Reject(peer.get("q").tag, requeue=False))
    peer.connection.output.max_payload = most = frame_max - 8
    sizes, on_frame = [], peer._on_frame
    peer._on_frame = lambda frame: (sizes.append(len(frame.payload)), on_frame(frame))

    assert peer.get("dead").body == TEXT
    assert sizes[2:] == [most] * (len(TEXT) // most) + [len(TEXT) % most]


def test_it_survives_a_crash_and_then_a_restart(rig, peer):
    put_in_reads(peer, publication(peer.queue("q"), TEXT) * 2)

    assert rig.crash().get("q").body == TEXT
    assert rig.restart().drain("q") == [TEXT, TEXT]


def test_the_cache_counts_all_that_it_keeps_alive(rig, peer):
    peer.call(Channel.Open(), 2)
    peer.put(publish_frame(peer.queue("q")), header_frame(MIB))

    for _ in range(16):
        peer.put(body_frames(bytes(MIB // 16)), publication("other", TEXT[: MIB // 8], channel=2))

    assert rig.vhost.queues["q"].tally.memory.used > 3 * MIB


def spilled(rig):
    return sum(size for name, size in rig.disk.sizes().items() if name.startswith("spill"))


@pytest.mark.parametrize(
    ("max_stretch", "count", "fits"), [(64, 8, True), (64, 10, False), (2, 4, False)]
)
def test_the_cache_stretches_for_a_few_and_only_for_a_while(max_stretch, count, fits):
    rig = Rig({"max_bytes": MIB, "max_stretch": max_stretch * MIB})
    peer, memory = rig.connect(), rig.vhost.store.contents.pager.cache.memory

    put_in_reads(peer, publication(peer.queue("q"), TEXT, delivery_mode=1) * count)
    assert (not spilled(rig)) == fits

    rig.advance(1000)
    assert memory.used <= MIB
    peer.consume("q", no_ack=True)
    assert bodies(peer.deliveries()) == [TEXT] * count
