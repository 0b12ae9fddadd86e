import pytest

READINGS = [
    "kitchen.temperature=21",
    "cellar.temperature=12",
    "kitchen.oven.temperature=180",
    "cellar.humidity=70",
    "kitchen=occupied",
    "hall.temperature=18",
]
SUBSCRIPTIONS = {
    ("*.temperature",): ["kitchen.temperature=21", "cellar.temperature=12", "hall.temperature=18"],
    # The first reading matches both patterns, and arrives once.
    ("kitchen.#", "*.temperature"): [
        "kitchen.temperature=21",
        "cellar.temperature=12",
        "kitchen.oven.temperature=180",
        "kitchen=occupied",
        "hall.temperature=18",
    ],
}


@pytest.mark.parametrize(
    ("publisher", "subscriber"),
    [
        ("publish.py", "subscribe.py"),
        pytest.param("publish.js", "subscribe.js", marks=pytest.mark.node),
        pytest.param("publish.py", "subscribe.js", marks=pytest.mark.node),
        pytest.param("publish.js", "subscribe.py", marks=pytest.mark.node),
    ],
)
def test_subscribers_get_the_readings_that_match_their_patterns(programs, publisher, subscriber):
    running = {
        patterns: programs.example(f"topic_routing/{subscriber}", *patterns)
        for patterns in SUBSCRIPTIONS
    }
    for program in running.values():
        program.wait_for("listening")

    programs.example(f"topic_routing/{publisher}", *READINGS).finish()

    for patterns, expected in SUBSCRIPTIONS.items():
        # Everyone gets the last reading, so nothing is still on its way after it.
        running[patterns].wait_for(READINGS[-1])
        assert running[patterns].lines("received") == [f"received {line}" for line in expected]
