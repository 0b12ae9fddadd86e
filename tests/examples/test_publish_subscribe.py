from pika.exceptions import ChannelClosedByBroker

from tests.examples.programs import queue_state
from tests.support.process import wait_until


def subscribe(programs):
    subscriber = programs.example("publish_subscribe/subscribe.py")
    subscriber.wait_for("listening")
    return subscriber


def test_each_subscriber_gets_everything_published_since_it_joined(programs):
    early = subscribe(programs)
    programs.example("publish_subscribe/publish.py", "one").finish()
    late = subscribe(programs)
    programs.example("publish_subscribe/publish.py", "two", "three").finish()

    assert early.wait_for("received", 3) == ["received one", "received two", "received three"]
    assert late.wait_for("received", 2) == ["received two", "received three"]


def test_a_subscribers_queue_is_private_and_goes_when_it_dies(broker, programs):
    subscriber = subscribe(programs)
    queue = subscriber.lines("listening")[0].removeprefix("listening on ")

    def refusal():
        try:
            queue_state(broker.url, queue)
        except ChannelClosedByBroker as error:
            return error.reply_code
        return None

    assert refusal() == 405
    subscriber.kill()
    wait_until(lambda: refusal() == 404, "the queue to be deleted")
