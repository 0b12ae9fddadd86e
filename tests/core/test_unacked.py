"""A channel's unsettled deliveries, against a dictionary."""

import random

import pytest

from leveret.connections.unacked import Delivery, Recipient, Unacked, without_holes
from leveret.wire.errors import PreconditionFailed

TAKER = Recipient(False)


def flatten(batches):
    return [delivery for batch in batches for delivery in without_holes(batch)]


def tags(deliveries):
    return [delivery.tag for delivery in deliveries]


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_settlements_agrees_with_the_model(seed):
    chance, unacked, due, last = random.Random(seed), Unacked(), {}, 0
    for _ in range(30):
        for tag in range(last + 1, last + chance.choice([2, 50, 3000])):
            due[tag], last = tag + chance.choice([0, 5000]), tag
            unacked.add(Delivery(tag, TAKER, None, 0, due[tag]))
        singly = chance.sample(list(due), int(len(due) * chance.choice([0, 0.1, 0.9])))
        taken = [unacked.take(tag) for tag in singly]
        assert tags(taken) == singly
        through = chance.choice([0, *(due.keys() - singly)])
        taken += flatten(unacked.take_through(through))
        assert tags(taken[len(singly) :]) == sorted(
            tag for tag in due.keys() - singly if tag <= (through or last)
        )
        with pytest.raises(PreconditionFailed):
            unacked.take(chance.choice(taken).tag)
        if chance.random() < 0.3:
            unacked.put_back(taken)
        else:
            for delivery in taken:
                del due[delivery.tag]
        oldest = unacked.most_overdue()
        assert (unacked.count, oldest and oldest.due) == (len(due), min(due.values(), default=None))


def test_putting_one_back_leaves_other_runs_alone():
    unacked, first = Unacked(), Delivery(1, TAKER, None, 0, 0)
    unacked.add(first)
    for tag in range(2, 5000):
        unacked.add(Delivery(tag, TAKER, None, 0, 0))

    unacked.put_back([unacked.take(3000)])

    assert (unacked.count, unacked.take(1)) == (4999, first)


def test_all_are_taken_in_batches_that_stay_short():
    unacked = Unacked()
    for tag in range(1, 20_001):
        unacked.add(Delivery(tag, TAKER, None, 0, 0))

    batches = unacked.take_through(0)

    assert tags(flatten(batches)) == list(range(1, 20_001))
    assert max(map(len, batches)) <= 1024
