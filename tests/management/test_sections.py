"""Cutting definitions into items must agree with parsing them whole."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leveret.management.definitions.sections import sections_of

VALUES = st.recursive(
    st.none() | st.integers() | st.text('[]{},:"\\ é'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('a"]'), inner, max_size=3),
    max_leaves=8,
)
TEXTS = st.builds(
    json.dumps, st.dictionaries(st.text('a"'), VALUES), indent=st.sampled_from([None, 0, "\t\r"])
)


def parsed(text):
    return {
        name: json.loads(part) if isinstance(part, str) else [json.loads(item) for item in part]
        for name, part in asyncio.run(sections_of(text)).items()
    }


@given(TEXTS)
def test_the_items_are_those_of_the_whole(text):
    assert parsed(f" {text}\n") == json.loads(text)


@given(TEXTS, st.integers(1), st.integers(0, 2), st.text('[]{},:" 1', max_size=2))
def test_a_slip_is_refused_exactly_if_a_parser_would(text, place, lost, added):
    at = max(place % len(text), 1)
    text = text[:at] + added + text[at + lost :]
    try:
        expected = json.loads(text)
    except json.JSONDecodeError:
        with pytest.raises(json.JSONDecodeError):
            parsed(text)
    else:
        assert parsed(text) == expected


async def test_a_long_list_is_cut_over_many_turns():
    cutting, turns = asyncio.create_task(sections_of(json.dumps({"queues": [{}] * 200_000}))), 0

    while not cutting.done():
        turns += 1
        await asyncio.sleep(0)

    assert turns > 5
    assert cutting.result() == {"queues": ["{}"] * 200_000}
