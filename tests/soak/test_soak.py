import pytest

from tests.soak.checker import Checker, Usage, growth
from tests.soak.flows import FLOWS, body_of, take
from tests.soak.soak import Soak


def test_a_few_seconds_of_it_find_no_fault(broker):
    soak = Soak(broker)

    assert soak.run(rounds=4, seconds_each=0.3) == []
    assert soak.kills == {"client": 4, "broker": 1}
    assert soak.checker.events["confirmed"] > 0


@pytest.mark.parametrize(
    ("reports", "faults"),
    [
        (["confirmed q 0", "done q 0 0", "done q 0 1", "done q 1 0", "confirmed q 1"], []),
        (["confirmed q 0", "returned q 0 0", "done q 1 0", "done q 0 1"], []),
        (["confirmed q 0", "confirmed q 1", "done q 1 0"], ["q 0 was confirmed and lost"]),
        (["confirmed q 0", "returned q 0 0"], ["q 0 was confirmed and lost"]),
        (["done q 0 0", "done q 0 0"], ["q 0 came again without redelivered"]),
        (["done q 1 0", "done q 0 1"], ["q 0 came after 1"]),
        (["fault q 0 was refused"], ["fault q 0 was refused"]),
    ],
)
def test_the_checker_finds_loss_repeats_and_disorder(reports, faults):
    checker = Checker()
    for line in reports:
        checker.read(line)

    assert checker.faults() == faults


def test_a_consumer_reports_an_altered_body(capfd):
    take(FLOWS["classic"], body_of("q", 3)[:-1], False)

    assert "fault q 3 was altered" in capfd.readouterr().out


@pytest.mark.parametrize("leaking", Usage._fields)
def test_the_checker_finds_a_leak_but_not_a_spike(leaking):
    level = Usage(memory=60, descriptors=30, disk=40)
    spike = level._replace(**{leaking: 1000})

    assert growth([level] * 8 + [spike]) == []
    (fault,) = growth([level._replace(**{leaking: 60 + step}) for step in range(120)])
    assert fault.startswith(f"{leaking} grew")
