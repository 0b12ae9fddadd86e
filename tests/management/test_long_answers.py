"""Long lists are sorted and sent a part at a time."""

import asyncio
import random
from operator import itemgetter

from leveret.management.pacing import lazily_sorted, paced_sorted


def test_a_sort_in_slices_is_stable():
    chance = random.Random(0)
    items = [(chance.randrange(100), number) for number in range(25_000)]

    assert asyncio.run(paced_sorted(items, itemgetter(0))) == sorted(items, key=itemgetter(0))


def test_a_lazy_sort_gives_the_same_order():
    keys = [(str(number), "x") for number in random.Random(0).sample(range(1000), 1000)]

    assert list(lazily_sorted(keys.copy())) == sorted(keys)


def test_a_list_of_megabytes_arrives_whole_and_in_order(api, vhost):
    names = [f"{number:04}{'x' * 200}" for number in range(1500)]
    shuffled = random.Random(0).sample(names, len(names))
    shared = {"durable": True, "auto_delete": False, "arguments": {"note": "y" * 500}}
    api.post(f"definitions/{vhost}", {"queues": [shared | {"name": name} for name in shuffled]})

    assert [row["name"] for row in api.get(f"queues/{vhost}")] == names
    assert [row["name"] for row in api.get(f"definitions/{vhost}")["queues"]] == shuffled
