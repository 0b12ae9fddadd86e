"""Random work on a queue, against a list that does the same in the most obvious way."""

from dataclasses import dataclass

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from pika.spec import Basic, Channel, Queue

from tests.support.rig import CRAMPED, ROOMY, Rig

NEVER = float("inf")
RETRY = 20


@dataclass
class Entry:
    body: str
    priority: int
    persistent: bool
    expires_at: float
    ready_at: int = 0
    attempts: int = 0
    redelivered: bool = False
    tag: int | None = None


class Model:
    def __init__(self, arguments):
        self.arguments = arguments
        self.now = 0
        self.entries = []
        self.dead = []

    def ready(self):
        found = [entry for entry in self.entries if not entry.tag and entry.ready_at <= self.now]
        return sorted(found, key=lambda entry: -entry.priority)

    def unacked(self):
        return [entry for entry in self.entries if entry.tag]

    def is_full(self):
        return len(self.ready()) >= self.arguments.get("x-max-length", NEVER)

    def kill(self, entry, reason):
        self.entries.remove(entry)
        self.dead.append((entry.body, reason))

    def requeue(self, entry):
        if entry.attempts >= self.arguments.get("x-delivery-limit", NEVER):
            self.kill(entry, "delivery_limit")
            return
        entry.tag, entry.redelivered = None, True
        if "x-delivery-limit" in self.arguments:
            entry.attempts += 1
            entry.ready_at = (
                self.now + self.arguments.get("x-delayed-retry-min", 0) * entry.attempts
            )

    def tidy(self):
        for entry in list(self.entries):
            if not entry.tag and entry.expires_at <= self.now:
                self.kill(entry, "expired")
        while "x-overflow" not in self.arguments and self._is_overfull():
            self.kill(min(self.ready(), key=lambda entry: entry.priority), "maxlen")

    def _is_overfull(self):
        return len(self.ready()) > self.arguments.get("x-max-length", NEVER)


FEATURES = st.tuples(
    st.sampled_from([{}, {"x-max-priority": 2}]),
    st.sampled_from(
        [
            {},
            {"x-message-ttl": 100},
            {"x-max-length": 6},
            {"x-max-length": 6, "x-overflow": "reject-publish-dlx"},
        ]
    ),
    st.sampled_from(
        [{}, {"x-delivery-limit": 1}, {"x-delivery-limit": 2, "x-delayed-retry-min": RETRY}]
    ),
)
MESSAGES = st.tuples(st.integers(0, 3), st.booleans(), st.sampled_from([None, None, 10, 50]))


class QueueAgainstModel(RuleBasedStateMachine):
    @initialize(features=FEATURES, cache=st.sampled_from([CRAMPED, ROOMY]), seed=st.integers(0, 99))
    def declare(self, features, cache, seed):
        arguments = features[0] | features[1] | features[2]
        self.model, self.rig, self.published = Model(arguments), Rig(cache, seed), 0
        self.peer = self.rig.connect()
        self.peer.queue("dead")
        self.peer.queue(
            "q", arguments | {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
        )

    @rule(messages=st.lists(MESSAGES, min_size=1, max_size=9))
    def publish(self, messages):
        model, arguments = self.model, self.model.arguments
        for priority, persistent, ttl in messages:
            # Whether expiry or a length limit takes a message first is left free.
            ttl = None if "x-max-length" in arguments else ttl
            self.published += 1
            body, mode = str(self.published), 1 + persistent
            self.peer.publish(
                "q", body, priority=priority, delivery_mode=mode, expiration=ttl and str(ttl)
            )
            if "x-overflow" in arguments and model.is_full():
                model.dead.append((body, "maxlen"))
                continue
            expires_at = model.now + min(ttl or NEVER, arguments.get("x-message-ttl", NEVER))
            priority = min(priority, arguments.get("x-max-priority", 0))
            model.entries.append(Entry(body, priority, persistent, expires_at))
            model.tidy()

    @rule()
    def get(self):
        message = self.peer.get("q")
        self.check_delivered([message] if message else [], 1)

    @rule(prefetch=st.integers(1, 7))
    def consume(self, prefetch):
        self.peer.call(Basic.Cancel(self.peer.consume("q", prefetch)))
        self.check_delivered(self.peer.deliveries(), prefetch)

    def check_delivered(self, messages, most):
        for message, entry in zip(messages, self.model.ready()[:most], strict=True):
            assert (message.body, message.method.redelivered) == (entry.body, entry.redelivered)
            assert message.headers.get("x-delivery-count", 0) == entry.attempts
            entry.tag = message.tag

    @precondition(lambda self: self.model.unacked())
    @rule(data=st.data(), how=st.sampled_from(["ack", "ack multiple", "requeue", "discard"]))
    def settle(self, data, how):
        model = self.model
        entry = data.draw(st.sampled_from(model.unacked()))
        if how == "ack":
            self.peer.send(Basic.Ack(entry.tag))
            model.entries.remove(entry)
        elif how == "ack multiple":
            self.peer.send(Basic.Ack(entry.tag, True))
            model.entries = [e for e in model.entries if not e.tag or e.tag > entry.tag]
        elif how == "requeue":
            self.peer.send(Basic.Reject(entry.tag, True))
            model.requeue(entry)
        else:
            self.peer.send(Basic.Reject(entry.tag, False))
            model.kill(entry, "rejected")

    @rule()
    def reopen_the_channel(self):
        self.peer.call(Channel.Close(200, "", 0, 0))
        self.peer.call(Channel.Open())
        for entry in self.model.unacked():
            self.model.requeue(entry)

    @rule()
    def purge(self):
        purged = self.peer.call(Queue.Purge(queue="q")).message_count
        assert purged == len(self.model.entries) - len(self.model.unacked())
        self.model.entries = self.model.unacked()

    @rule(steps=st.integers(1, 6))
    def let_time_pass(self, steps):
        self.rig.advance(10 * steps)
        self.model.now += 10 * steps

    @rule()
    def restart(self):
        model = self.model
        if "x-max-length" in model.arguments:  # or it is left free whether lost messages count
            self.reopen_the_channel()
            self.agrees_with_the_model()
        self.peer = self.rig.restart()
        model.entries = [entry for entry in model.entries if entry.persistent]
        for entry in model.unacked():
            entry.tag, entry.redelivered = None, True

    @invariant()
    def agrees_with_the_model(self):
        self.model.tidy()
        assert self.peer.count("q") == len(self.model.ready())
        dead = [(m.body, m.headers["x-last-death-reason"]) for m in self.peer.take_all("dead")]
        assert sorted(dead) == sorted(self.model.dead)
        self.model.dead.clear()
        self.rig.check_totals()


TestQueueAgainstModel = QueueAgainstModel.TestCase
TestQueueAgainstModel.settings = settings(max_examples=80, stateful_step_count=30)
