import pytest
from hypothesis import given
from hypothesis import strategies as st

from leveret.scheduling import NEVER, NEXT_TURN, UNTIL_WOKEN, Job, Scheduler, Task, Timers


class Host:
    def __init__(self):
        self.seconds = 100.0
        self.delays, self.errors, self.events = [], [], []
        self.scheduler = Scheduler(lambda: self.seconds, self.delays.append, self.errors.append)

    def task(self, name):
        return Task(lambda: self.events.append(name))


@pytest.fixture
def host():
    return Host()


@given(st.lists(st.tuples(st.integers(0, 9), st.none() | st.integers(0, 20))))
def test_the_earliest_timer_is_first_however_they_are_moved_and_removed(changes):
    timers, tasks, model = Timers(), [Task(print) for _ in range(10)], {}

    for index, due in changes:
        if due is None:
            timers.remove(tasks[index])
            model.pop(index, None)
        else:
            timers.set(tasks[index], due)
            model[index] = due
        assert timers.next_due() == min(model.values(), default=NEVER)

    for due in sorted(model.values()):
        assert timers.next_due() == due
        timers.remove(timers.heap[0])


def test_a_task_asked_for_twice_runs_once_when_the_turn_ends(host):
    task = host.task("task")

    def event():
        host.scheduler.soon(task)
        host.scheduler.soon(task)
        host.events.append("event")

    host.scheduler.turn(event)

    assert host.events == ["event", "task"]


def test_a_timer_can_only_be_brought_forward(host):
    task = host.task("task")
    for due in 102_000, 101_000, 103_000:
        host.scheduler.turn(lambda due=due: host.scheduler.by(due, task))
    assert host.delays == [2000, 1000]

    host.seconds = 100.9
    host.scheduler.tick()
    assert host.events == []
    host.seconds = 101
    host.scheduler.tick()
    assert host.events == ["task"]


def test_a_task_that_fails_is_reported_and_the_next_still_runs(host):
    tasks = [Task(lambda: 1 / 0), host.task("next")]

    host.scheduler.turn(lambda: [host.scheduler.soon(task) for task in tasks])

    assert ([type(error) for error in host.errors], host.events) == ([ZeroDivisionError], ["next"])


def test_jobs_take_turns_and_sleep_until_woken(host):
    def steps(name):
        for outcome in NEXT_TURN, UNTIL_WOKEN, UNTIL_WOKEN:
            host.events.append(name)
            yield outcome

    first, _ = (Job(host.scheduler, lambda task, name=name: steps(name)) for name in "ab")
    for _ in range(5):
        host.scheduler.tick()
    assert host.events == list("abab")

    host.scheduler.turn(lambda: host.scheduler.soon(first.task))
    assert host.events == list("ababa")
