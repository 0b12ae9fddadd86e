import re

import pytest

from tests.examples.programs import EXAMPLES, queue_state

QUEUES = ["billing", "shipping", "tills", "website"]


@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
def test_the_shop_routes_delays_retries_and_answers(broker, programs, queue_type):
    queues = [f"{queue_type}.{name}" for name in QUEUES]
    worker = programs.celery_worker(EXAMPLES / "celery_shop/shop.py", QUEUE_TYPE=queue_type)

    output = programs.example("celery_shop/client.py", QUEUE_TYPE=queue_type).finish()

    report = dict(line.partition(": ")[::2] for line in output)
    assert report["inspect"].split() == queues
    assert report["direct"] == "42"
    assert report["topic"] == "teapot shipped"
    assert report["retry"] == "booked on attempt 3"
    waited = re.fullmatch(r"kettle shipped after (.+) s", report["countdown"])
    assert float(waited[1]) >= 2
    if queue_type == "quorum":
        # Celery only logs a failure to build its delay queues. This is the longest of them.
        assert queue_state(broker.url, "celery_delayed_27").message_count == 0

    worker.wait_for("succeeded", 6)
    worker.terminate()
    worker.finish()
    assert len(worker.lines("teapot now costs 12")) == 2
    assert len(worker.lines("succeeded")) == 6
    assert worker.lines("ERROR/") + worker.lines("CRITICAL/") == []
