"""What a target can still take, when its figures come in one at a time."""

from types import SimpleNamespace

import pytest

from leveret.client.errors import ClientError
from leveret.migration import room


@pytest.mark.parametrize("stale_size", [0, 1])
async def test_a_current_count_does_not_vouch_for_the_size(monkeypatch, stale_size):
    sizes, clock = iter([stale_size] * 4), SimpleNamespace(now=0)

    async def get(*_):
        clock.now += 1
        figures = {"messages_ready": 2, "message_bytes_ready": next(sizes, 2)}
        return figures | {"arguments": {"x-max-length-bytes": 4}}

    async def look_at(*_):
        return 2, 0

    monkeypatch.setattr(room, "look_at", look_at)
    monkeypatch.setattr(room, "monotonic", lambda: clock.now)
    connection = SimpleNamespace(url=SimpleNamespace(vhost="/"), figures_lag=True)
    target = room.Room(SimpleNamespace(get=get), connection, "jobs")

    await target.measure({})

    await target.check(2, 2)
    with pytest.raises(ClientError, match="would discard"):
        await target.check(3, 3)


@pytest.mark.parametrize("figures_move", [True, False])
async def test_a_queue_in_use_is_measured_unless_its_figures_are_stuck(monkeypatch, figures_move):
    clock = SimpleNamespace(now=0)

    async def get(*_):
        clock.now += 4
        count = 100 - clock.now // 5 * figures_move
        figures = {"messages_ready": count, "message_bytes_ready": count}
        return figures | {"arguments": {"x-max-length-bytes": 200}}

    async def look_at(*_):
        return 90 - clock.now, 0

    monkeypatch.setattr(room, "look_at", look_at)
    monkeypatch.setattr(room, "monotonic", lambda: clock.now)
    connection = SimpleNamespace(url=SimpleNamespace(vhost="/"), figures_lag=True)
    target = room.Room(SimpleNamespace(get=get), connection, "jobs")

    if figures_move:
        assert (await target.measure({}))["message_bytes_ready"] == 98
    else:
        with pytest.raises(ClientError, match="cannot tell"):
            await target.measure({})
