import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

from sksep import Turns
from sksep.metrics import diarization_error

TURN = st.builds(
    lambda name, start, length: (name, start / 20, (start + length) / 20),
    *(st.sampled_from("abcd"), st.integers(0, 300), st.integers(1, 100)),
)
TURNS = st.lists(TURN, max_size=10).map(Turns)
COLLARS = st.sampled_from([0, 0.1, 0.25])


def annotation(turns):
    made = Annotation()
    for track, (name, start, end) in enumerate(turns):
        made[Segment(start, end), track] = name
    return made


@settings(max_examples=200)
@given(TURNS, TURNS, COLLARS)
def test_it_agrees_with_pyannote(reference, estimate, collar):
    # pyannote counts a person twice where their own turns overlap, and NIST once.
    pair = [annotation(turns.merged()) for turns in (reference, estimate)]
    expected = DiarizationErrorRate(collar=2 * collar)(*pair, uem=Timeline([Segment(0, 30)]))
    found = diarization_error(reference.merged(), estimate, collar)
    assert found == pytest.approx(expected, abs=1e-6)


@given(TURNS, COLLARS)
def test_names_do_not_matter(turns, collar):
    renamed = [(f"x{-ord(name)}", start, end) for name, start, end in turns]
    assert diarization_error(turns, renamed, collar) == 0


def test_the_collar_lies_on_each_side_of_every_boundary():
    assert diarization_error([("a", 1, 5)], [("a", 0.75, 4.75)]) == 0
    assert diarization_error([("a", 1, 5)], [("a", 1, 4.4)]) == pytest.approx(0.35 / 3.5)
    assert diarization_error([("a", 1, 3), ("a", 3, 5)], [("a", 1, 2.8), ("a", 3.2, 5)]) == 0
    with pytest.raises(ValueError, match="collar"):
        diarization_error([], [], -1)
