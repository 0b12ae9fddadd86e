from hypothesis import strategies as st

_EXTREMES = [b"\0", b"\xff", b"\x80", b"\xff" * 4, b"\0" * 8, b"\xff" * 8, b"\x7f" + b"\xff" * 7]


@st.composite
def mutated(draw, originals):
    """Bytes with a few stretches overwritten, inserted or removed."""
    data = draw(originals)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(data)))
        new = draw(st.sampled_from(_EXTREMES) | st.binary(max_size=3))
        removed = draw(st.sampled_from([len(new)] * 4 + [0, len(data)]))
        data = data[:at] + new + data[at + removed :]
    return data
