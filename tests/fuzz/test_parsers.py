"""The fuzzer's checks, on seeded mutations. Unlike the fuzzer, this runs compiled too."""

import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leveret.storage import records
from tests.fuzz.mutations import mutated
from tests.fuzz.parsers import PARSERS, recover_from


@pytest.mark.parametrize("name", PARSERS)
@settings(max_examples=60)
@given(data=st.data())
def test_a_parser_withstands_damaged_input(name, data):
    check, samples = PARSERS[name]

    check(data.draw(mutated(st.sampled_from(samples()))))


@pytest.mark.parametrize("name", PARSERS)
def test_a_parser_withstands_input_that_is_cut_short(name):
    check, samples = PARSERS[name]
    sample = samples()[-1]

    for size in range(0, len(sample), 1 + len(sample) // 100):
        check(sample[:size])


@pytest.mark.parametrize(
    "record",
    [
        bytes([records.DEFINE]) + struct.pack("<ii", -records.DEFINE_OVERHEAD, 0),
        bytes([records.MESSAGE]) + struct.pack("<qiiii", 0, 0, 0, 0, -records.MESSAGE_OVERHEAD),
        bytes([records.PLACE]) + struct.pack("<7q", 256, 0, 0, 0, 0, 0, 0),
        bytes([records.REMOVE]),
        bytes([99]) + bytes(8),
    ],
    ids=["empty definition", "empty message", "dead slot", "cut short", "unknown kind"],
)
def test_an_impossible_record_under_a_good_checksum_is_damage(record):
    assert "bad record at byte 56" in str(recover_from(record))
