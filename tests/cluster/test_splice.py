"""A splice between two pairs of sockets."""

import asyncio
import socket

from leveret.cluster import splice


def test_a_splice_ends_although_the_remaining_end_never_reads(monkeypatch):
    monkeypatch.setattr(splice, "_SECONDS_TO_LINGER", 0.01)

    async def scenario():
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        (near_client, frozen), (near_owner, owner) = socket.socketpair(), socket.socketpair()
        client, _ = await loop.connect_accepted_socket(asyncio.Protocol, near_client)
        link, _ = await loop.connect_accepted_socket(asyncio.Protocol, near_owner)
        joined = splice.Splice(client, link, ended.set)
        client.write(bytes(8 << 20))
        assert not link.is_reading()

        with frozen, owner:
            joined.close()
            await asyncio.wait_for(ended.wait(), 30)

    asyncio.run(scenario())
