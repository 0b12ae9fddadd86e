"""What a vhost must hold after any crash, worked out without looking at its storage.

Queues come in families: a main queue, and a second one for its dead letters (or, for the delayed
exchange, the place where messages wait). The broker may move a message within its family at a time
of its own choosing, but must never lose or copy it. After a crash, the vhost must be as the model
was after some step, no earlier than the last one that the broker vouched for.
"""

from typing import NamedTuple

from leveret.scheduling import NEVER
from leveret.vhost.browsing import DYING, UNACKED
from leveret.wire.properties import Properties

TTL, RETRY_DELAY, DELIVERY_LIMIT, STREAM_BYTES = 300, 80, 2, 4000
DELAYED, STREAM = "delayed", "stream"
FAMILIES = {
    "plain": {},
    "ranked": {"x_max_priority": 2},
    "timed": {"x_message_ttl": TTL},
    "capped": {"x_max_length": 6},
    "patient": {"x_message_ttl": TTL, "x_dead_letter_strategy": "at-least-once"},
    "retried": {
        "x_queue_type": "quorum",
        "x_delivery_limit": DELIVERY_LIMIT,
        "x_delayed_retry_min": RETRY_DELAY,
    },
    DELAYED: {},
    STREAM: {"x_queue_type": "stream", "x_max_length_bytes": STREAM_BYTES},
}
DEAD_QUEUES = {
    "patient": {"x_max_length": 3, "x_overflow": "reject-publish"},
    "retried": {"x_queue_type": "quorum", "x_delivery_limit": -1},
}


def body_of(number):
    """Mostly small, and now and then larger than a segment."""
    size = 5000 if number % 97 == 0 else number * 37 % 300
    return b"%d " % number + bytes([number % 251]) * size


def number_of(message):
    number = int(message.body.split(b" ")[0])
    assert message.body == body_of(number), "a body has changed"
    return number


class Copy(NamedTuple):
    """A message in one family."""

    stored: bool
    arrival: int  # its rank among all arrivals; in a stream, its offset
    priority: int = 0
    expires_at: int = NEVER  # or, if it is delayed, when it is due
    attempts: int = 0
    retry_at: int = 0
    doomed: bool = False


class State(NamedTuple):
    declared: set
    bound: set  # to the fanout exchange
    copies: dict  # by family and number

    def durable(self):
        copies = {key: copy for key, copy in self.copies.items() if copy.stored}
        return State(set(self.declared), set(self.bound), copies)

    def numbers_in(self, family):
        return [number for owner, number in self.copies if owner == family]


class Model:
    def __init__(self):
        self.step = 0
        self.restart_from(State(set(), set(), {}))

    def restart_from(self, state):
        self.state = state.durable()
        self.possible = {self.step: state.durable()}

    def end_step(self):
        self.step += 1
        self.possible[self.step] = self.state.durable()

    def vouch_for(self, step):
        self.possible = {later: state for later, state in self.possible.items() if later >= step}

    def match(self, found):
        """The possible state that agrees with what was found after a restart."""
        complaints = []
        for state in reversed(self.possible.values()):
            complaints.append(disagreement(state, found))
            if not complaints[-1]:
                return state
        raise AssertionError(f"recovered an impossible state: {sorted(set(complaints))[:5]}")


class Found(NamedTuple):
    """What a vhost holds."""

    now: int
    declared: set
    bound: set
    main: dict  # the entries of each family's main queue
    other: dict


def look_at(machine):
    vhost = machine.settle().vhost
    found = Found(machine.now, {name for name in vhost.queues if name in FAMILIES}, set(), {}, {})
    found.bound.update(b.destination.name for b in vhost.exchange("amq.fanout").bindings.values())
    others = {name[:-5]: queue for name, queue in vhost.queues.items() if name not in FAMILIES}
    if DELAYED in vhost.exchanges:
        others[DELAYED] = vhost.exchanges[DELAYED].delay_line
    assert set(others) == found.declared - {STREAM}, "half of a family is missing"
    for family in sorted(found.declared):
        found.main[family] = machine.entries(vhost.queues[family])
        found.other[family] = machine.entries(others[family]) if family in others else []
        tally = vhost.queues[family].tally
        assert tally.live == len(found.main[family])
        ready = [entry for entry in found.main[family] if entry.status == "ready"]
        assert tally.ready == len(ready)
        assert tally.ready_bytes == sum(len(entry.message.body) for entry in ready)
    return found


def disagreement(state, found):
    if (state.declared, state.bound) != (found.declared, found.bound):
        return "the topology differs"
    for family in sorted(found.declared):
        main, other = found.main[family], found.other[family]
        numbers = sorted(number_of(entry.message) for entry in main + other)
        if numbers != sorted(expected := state.numbers_in(family)):
            lost, extra = set(expected) - set(numbers), set(numbers) - set(expected)
            return f"{family} has lost {lost}, or has gained {extra} or a duplicate"
        copies = [state.copies[family, number_of(entry.message)] for entry in main + other]
        order = [(-copy.priority, copy.arrival) for copy in copies[: len(main)]]
        if family != DELAYED and order != sorted(order):
            return f"{family} is out of order"
        for index, (entry, copy) in enumerate(zip(main + other, copies, strict=True)):
            check = _belongs_in_main if index < len(main) else _belongs_in_other
            if not check(family, entry, copy, found.now):
                return f"{family} has {entry[2:]} for {copy} at {found.now}"
    return None


def _belongs_in_main(family, entry, copy, now):
    if family == STREAM:
        return entry.position.sequence == copy.arrival
    if family == DELAYED:
        return copy.expires_at <= now
    if entry.status == DYING:
        return _belongs_in_other(family, entry, copy, now)
    waits_until = copy.retry_at if entry.status != UNACKED else 0
    return (
        not copy.doomed
        and (entry.expires_at or NEVER) == copy.expires_at
        and entry.delivery_count == copy.attempts
        and max(entry.due or 0, now) == max(waits_until, now)
    )


def _belongs_in_other(family, entry, copy, now):
    if family == DELAYED:
        return entry.due == copy.expires_at
    has_history = entry.status == DYING or Properties(entry.message.properties).header(b"x-death")
    return has_history and (copy.doomed or copy.expires_at <= now or family == "capped")
