"""Cutting definitions into items must agree with parsing them whole."""

import asyncio
import io
import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leveret.management.definitions.sections import sections_of

VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | st.text('[]{},:"\\ é🐰'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('a"]'), inner, max_size=3),
    max_leaves=8,
)
PIECES = st.integers(1, 40) | st.just(sys.maxsize)
TEXTS = st.builds(
    json.dumps, st.dictionaries(st.text('a"'), VALUES), indent=st.sampled_from([None, 0, "\t\r"])
)


class Trickle(io.StringIO):
    def __init__(self, text, piece):
        super().__init__(text, newline="")
        self.piece = piece

    def read(self, size):
        return super().read(min(size, self.piece))


def parsed(text, piece):
    return {
        name: json.loads(part) if isinstance(part, str) else [json.loads(item) for item in part]
        for name, part in asyncio.run(sections_of(Trickle(text, piece))).items()
    }


@given(TEXTS, PIECES)
def test_the_items_are_those_of_the_whole(text, piece):
    assert parsed(f" {text}\n", piece) == json.loads(text)


@given(TEXTS, PIECES, st.integers(1), st.integers(0, 2), st.text('[]{},:" 1', max_size=2))
def test_a_slip_is_refused_where_a_parser_would(text, piece, place, lost, added):
    at = max(place % len(text), 1)
    text = text[:at] + added + text[at + lost :]
    try:
        expected = json.loads(text)
    except json.JSONDecodeError as error:
        is_named_later = "trailing comma" in error.msg  # at the bracket, not at the comma
        place = r"line \d+" if is_named_later else f"line {error.lineno} column {error.colno}$"
        with pytest.raises(ValueError, match=place):
            parsed(text, piece)
    else:
        assert parsed(text, piece) == expected


async def test_an_early_slip_is_refused_without_reading_the_rest():
    file = io.StringIO('{"queues": [{"name" "a"}' + ", {}" * 1_000_000 + "]}")

    with pytest.raises(ValueError, match="Expecting ':' delimiter: line 1 column 21"):
        await sections_of(file)

    assert len(file.read()) > 3_000_000


async def test_a_long_list_is_cut_over_many_turns():
    file = io.StringIO(json.dumps({"queues": [{}] * 200_000}))
    cutting, turns = asyncio.create_task(sections_of(file)), 0

    while not cutting.done():
        turns += 1
        await asyncio.sleep(0)

    assert turns > 5
    assert cutting.result() == {"queues": ["{}"] * 200_000}
