"""Random operations on a running vhost, each also applied to the model."""

import itertools
from functools import partial

from leveret.queues.consumer import ACKED, DISCARDED, FAILED, INTERRUPTED, RETURNED
from leveret.scheduling import NEVER, Job, Task
from leveret.storage.journal import Watermark
from leveret.vhost.browsing import UNACKED
from leveret.vhost.moving import Removal
from leveret.wire.properties import Properties
from tests.storage.machine import Worker, properties
from tests.storage.model import (
    DEAD_QUEUES,
    DELAYED,
    DELIVERY_LIMIT,
    FAMILIES,
    RETRY_DELAY,
    STREAM,
    STREAM_BYTES,
    Copy,
    body_of,
    number_of,
)

WEIGHTS = {
    "declare": 2,
    "delete": 0.3,
    "rebind": 1,
    "publish": 20,
    "subscribe": 3,
    "unsubscribe": 1,
    "settle": 20,
    "transact": 3,
    "purge": 0.5,
    "take_from_the_middle": 2,
    "wait_for_sync": 2,
}


class Workload:
    """The clients of a vhost, through all its restarts."""

    def __init__(self, random, model):
        self.random = random
        self.model = model
        self.families = random.sample(sorted(FAMILIES), random.randint(1, 5))
        self.weights = [weight * random.choice([0.2, 1, 1, 3]) for weight in WEIGHTS.values()]
        self.redelivered = {}  # the flag that a main queue's message must have, where that is known
        self._numbers = itertools.count(1)
        self._in_step = False

    def connect(self, machine):
        self.machine, self.vhost, self.store = machine, machine.vhost, machine.runner.store
        self.workers = []
        self.held = {}  # by family and number: the worker, page and slot
        self._stream_steps = {}
        self._confirms = Watermark(self.store.journal, 0, self._on_confirm)

    def disconnect(self):
        while self.workers:
            self._drop_worker(self.workers[0], INTERRUPTED)

    @property
    def state(self):
        return self.model.state

    def act(self):
        (name,) = self.random.choices(list(WEIGHTS), self.weights)
        family = self.random.choice(self.families)
        operation = getattr(self, name if family in self.state.declared else "declare")
        self.machine.scheduler.turn(partial(self._step, operation, family))

    def _step(self, operation, *arguments):
        """What happens inside one step must survive whole or not at all."""
        nested, self._in_step = self._in_step, True
        operation(*arguments)
        self._in_step = nested
        if not nested:
            self.model.end_step()

    def _reply_after(self, position):
        """A client is answered once the journal has stored the position."""
        step, journal = self.model.step + 1, self.store.journal

        def check():
            if journal.is_stored(position, task):
                self.model.vouch_for(step)

        task = Task(check)
        self.machine.scheduler.soon(task)

    def _on_confirm(self):
        self.model.vouch_for(self._confirms.released)

    def wait_for_sync(self, family):
        self._reply_after(self.store.journal.last_change)

    # Topology

    def declare(self, family):
        if family in self.state.declared:
            return
        machine, arguments = self.machine, dict(FAMILIES[family])
        if family not in (DELAYED, STREAM):
            machine.declare_queue(f"{family}.dead", **DEAD_QUEUES.get(family, {}))
            arguments.update(x_dead_letter_exchange="", x_dead_letter_routing_key=f"{family}.dead")
        queue = machine.declare_queue(family, **arguments)
        self.state.declared.add(family)
        if family == DELAYED:
            machine.declare_exchange(DELAYED, "x-delayed-message", x_delayed_type="fanout")
            self.vhost.bind(DELAYED, queue, "", {})
        self.rebind(family)
        self._reply_after(self.store.last_promise)

    def delete(self, family):
        self.vhost.delete_queue(family, False, False, None)
        self.vhost.delete_queue(f"{family}.dead", False, False, None)
        self.vhost.delete_exchange(family, False)
        self.workers = [worker for worker in self.workers if not worker.queue.deleted]
        self.held = {key: held for key, held in self.held.items() if key[0] != family}
        self.state.declared.remove(family)
        self.state.bound.discard(family)
        self._forget_unheld(family)
        self._reply_after(self.store.last_promise)

    def rebind(self, family):
        if family in self.state.bound:
            self.vhost.unbind("amq.fanout", False, family, "", {})
        elif family != DELAYED:
            self.vhost.bind("amq.fanout", self.vhost.queues[family], "", {})
        else:
            return
        self.state.bound.symmetric_difference_update([family])
        self._reply_after(self.store.last_promise)

    def purge(self, family):
        if family not in (DELAYED, STREAM):
            self.vhost.purge_queue(family, None)
            self.vhost.purge_queue(f"{family}.dead", None)
            self._forget_unheld(family)
            self._reply_after(self.store.last_promise)

    def _forget_unheld(self, family):
        for number in self.state.numbers_in(family):
            if (family, number) not in self.held:
                del self.state.copies[family, number]

    # Publishing

    def publish(self, family):
        random = self.random
        for _ in range(random.choice([1, 1, 3, 12])):
            number, fans_out = next(self._numbers), random.random() < 0.3
            expiration = random.randrange(2000) if random.random() < 0.15 else None
            if family == DELAYED and not fans_out:
                exchange, expiration, delay = DELAYED, None, random.randint(1, 2000)
            else:
                exchange, delay = "amq.fanout" if fans_out else "", None
            made = properties(random.random() < 0.8, random.randrange(3), expiration, delay)
            for target in sorted(self.state.bound) if fans_out else [family]:
                self._arrive(target, number, made, delay)
            message = self.machine.publish(exchange, family, body_of(number), made)
            if message.journaled_at and random.random() < 0.3:
                self._confirms.advance(self.model.step + 1, True)

    def _arrive(self, family, number, made, delay=None):
        now, copies = self.machine.now, self.state.copies
        if family == STREAM:
            self._append_to_stream(number)
            return
        lifetime = FAMILIES[family].get("x_message_ttl", NEVER)
        if made.expiration() >= 0:
            lifetime = min(lifetime, made.expiration())
        copies[family, number] = Copy(
            stored=made.persistent or family == "retried",
            arrival=next(self._numbers),
            priority=made.priority if family == "ranked" else 0,
            expires_at=min(now + (delay or lifetime), NEVER),
        )
        self.redelivered[family, number] = None if family == DELAYED else False

    def _append_to_stream(self, number):
        copies, numbers = self.state.copies, self.state.numbers_in(STREAM)
        copies[STREAM, number] = Copy(
            True, copies[STREAM, numbers[-1]].arrival + 1 if numbers else 0
        )
        self._stream_steps[number] = self.model.step + 1
        numbers.append(number)
        while len(numbers) > 1 and sum(len(body_of(kept)) for kept in numbers) > STREAM_BYTES:
            del copies[STREAM, numbers.pop(0)]

    # Consuming

    def _either_queue(self, family):
        dead = self.vhost.queues.get(f"{family}.dead")
        return dead if dead and self.random.random() < 0.4 else self.vhost.queues[family]

    def subscribe(self, family):
        if len(self.workers) >= 4:
            self.random.choice(self.workers).grant(self.random.randint(1, 8))
        elif family == STREAM:
            stream = self.vhost.queues[STREAM]
            self.workers.append(Worker(stream, 20, self._on_read, x_stream_offset="first"))
        else:
            prefetch, on_delivery = self.random.choice([0, 1, 5, 30]), self._on_delivery
            queue = self._either_queue(family)
            self.workers.append(Worker(queue, prefetch, partial(self._step, on_delivery)))

    def unsubscribe(self, family):
        if self.workers:
            self._drop_worker(self.random.choice(self.workers), FAILED)

    def _drop_worker(self, worker, outcome):
        self.workers.remove(worker)
        worker.queue.unsubscribe(worker)
        for key in [key for key, held in self.held.items() if held[0] is worker]:
            self._settle(key, outcome)

    def _on_read(self, worker, message, redelivered, page, slot):
        # A stream delivers only what is synced.
        self.model.vouch_for(self._stream_steps.get(number_of(message), 0))

    def _on_delivery(self, worker, message, redelivered, page, slot):
        family = worker.queue.name.removesuffix(".dead")
        key = family, number_of(message)
        assert key in self.state.copies, f"{key} has come back"
        assert key not in self.held, f"{key} was delivered twice"
        if worker.queue.name == family:
            copy = self.state.copies[key]
            assert not copy.doomed
            assert (copy.expires_at if family == DELAYED else copy.retry_at) <= self.machine.now
            assert self.redelivered[key] in (None, redelivered), f"{key}: {redelivered=}"
            self.redelivered[key] = True
        if worker.no_ack:
            del self.state.copies[key]
        else:
            self.held[key] = worker, page, slot

    def settle(self, family):
        # The oldest is left alone more often, as a forgotten message that compaction must move.
        for key in list(self.held)[self.random.randrange(2) :][: self.random.randint(1, 6)]:
            if self.random.random() < 0.8:
                self._settle(key, self.random.choice([ACKED] * 4 + [DISCARDED, RETURNED, FAILED]))

    def _settle(self, key, outcome):
        worker, page, slot = self.held.pop(key)
        copy, in_main = self.state.copies[key], worker.queue.name == key[0]
        if outcome == ACKED or (outcome == DISCARDED and (not in_main or key[0] == DELAYED)):
            del self.state.copies[key]
        elif outcome == DISCARDED:
            self.state.copies[key] = copy._replace(doomed=True)
        elif in_main and key[0] == "retried" and outcome != INTERRUPTED:
            attempts = copy.attempts + 1
            retry_at = self.machine.now + RETRY_DELAY * attempts
            self.state.copies[key] = copy._replace(
                attempts=attempts, retry_at=retry_at, doomed=attempts > DELIVERY_LIMIT
            )
        worker.queue.settle(page, slot, outcome)
        worker.grant(1)

    def transact(self, family):
        self.settle(family)
        self.publish(family)
        self.wait_for_sync(family)

    # An operator's tools

    def take_from_the_middle(self, family):
        if family == STREAM:
            return
        main = self.vhost.queues[family]
        moves = family not in (DELAYED, "capped") and self.random.random() < 0.5

        def is_wanted(entry):
            wanted = entry.status != UNACKED and self.random.random() < 0.3
            if wanted:
                self._step(take, number_of(entry.message), Properties(entry.message.properties))
            return wanted

        def take(number, made):
            del self.state.copies[family, number]
            if moves:
                self._arrive(family, number, made)
                self.redelivered[family, number] = None

        transfer = (lambda message: (main, message)) if moves else None
        removal = Removal(self.vhost, self._either_queue(family), is_wanted, transfer)
        Job(self.machine.scheduler, partial(removal.steps, None))
