import pickle

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sksep import Turns
from sksep._io import rttm

AWKWARD = ["Mary Ann", "<NA>", "NA", "None", "nan", "100%", "a%20b", '"Bo', ";; x", "007", "Zoë 李"]
NAMES = st.sampled_from(AWKWARD) | st.text(min_size=1).filter(str.strip)


def turns_of(names, per_second):
    ticks = st.integers(0, 20 * per_second)
    turn = st.builds(
        lambda name, a, b: (name, min(a, b) / per_second, max(a, b) / per_second),
        *(names, ticks, ticks),
    )
    return st.lists(turn, max_size=12).map(Turns)


def line(start, duration, name, recording="rec"):
    return f"SPEAKER {recording} 1 {start} {duration} <NA> <NA> {name} <NA> <NA>\n"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("turns") / "the meeting.rttm"


def test_turns_are_a_value_in_order_of_start():
    rows = [("b", 2, 3), ("a", np.float32(2.5), 4), ("c", 1, 1), ("b", 0, 1)]
    turns = Turns(rows)
    assert list(turns) == [("b", 0, 1), ("b", 2, 3), ("a", 2.5, 4)]
    assert (len(turns), turns.names) == (3, ("b", "a"))
    assert len({turns, Turns(rows[::-1]), pickle.loads(pickle.dumps(turns))}) == 1
    assert turns != Turns(rows[1:])
    assert (list(Turns()), Turns().names, Turns().talk_time) == ([], (), {})
    with pytest.raises(AttributeError, match="cannot be changed"):
        turns.names = ()


@pytest.mark.parametrize(
    ("turns", "message"),
    [
        ("a.rttm", "from_file"),
        ([("a", 1)], r"\(name, start, end\)"),
        ([(0, 1, "a")], "starts with a name"),
        ([("a", -1, 1)], "non-negative"),
        ([("a", 0, np.nan)], "finite"),
        ([("a", 5, 2)], "not its duration"),
    ],
)
def test_bad_turns_are_refused(turns, message):
    with pytest.raises(ValueError, match=message):
        Turns(turns)


@given(turns_of(st.sampled_from("abc"), 1), st.integers(0, 3))
def test_talk_time_and_merging_agree_with_counting_seconds(turns, gap):
    def seconds(turns, name):
        return {t for who, a, b in turns if who == name for t in range(int(a), int(b))}

    merged = turns.merged(gap)
    for name in turns.names:
        spoken = seconds(turns, name)
        assert turns.talk_time[name] == len(spoken)
        bridged = {t for a in spoken for b in spoken if b - a <= gap + 1 for t in range(a, b + 1)}
        assert seconds(merged, name) == bridged
        assert sum(who == name for who, _, _ in merged) == sum(
            t - 1 not in bridged for t in bridged
        )


@settings(deadline=None)
@given(turns_of(NAMES, 10**6), NAMES)
@example(Turns([("not UTF-8 \udcff", 0.1, 0.3)]), "\udce9")
def test_any_turns_survive_a_file(path, turns, recording):
    turns.to_file(path, recording)
    assert Turns.from_file(path) == Turns.from_file(path, recording) == turns


@settings(deadline=None, max_examples=40)
@given(turns_of(NAMES, 1000).filter(len))
@example(Turns((name, j, j + 0.5) for j, name in enumerate(AWKWARD)))
def test_pyannote_reads_the_same_people_and_times(path, turns):
    from pyannote.database.util import load_rttm

    turns.to_file(path)
    [annotation] = load_rttm(path).values()
    theirs = [(s.start, round(s.end, 3), who) for s, _, who in annotation.itertracks(True)]
    assert sorted((start, end) for start, end, _ in theirs) == [turn[1:] for turn in turns]
    assert len({who for _, _, who in theirs}) == len(turns.names)
    assert all(isinstance(who, str) for _, _, who in theirs)


def test_files_are_read_as_tools_and_people_write_them(path):
    text = (
        "\ufeff;; a comment\n# another\n\n"
        "SPKR-INFO rec 1 <NA> <NA> <NA> unknown 007 <NA>\n"
        "SPEAKER\trec\t1\t4\t1e0\t<NA>\t<NA>\t007\t0.9\n"
        "  speaker rec 1 .1 0.2 <NA> <NA> 50%ab\n"
        "SPEAKER rec 1 6 1 <NA> <NA> Talker 2 <NA> <NA> ;; renamed\n" + line(9, "0.000", "nobody")
    )
    path.write_bytes(text.replace("\n", "\r\n").encode())
    assert list(Turns.from_file(path)) == [("50%ab", 0.1, 0.3), ("007", 4, 5), ("Talker 2", 6, 7)]


def test_one_of_several_recordings_must_be_chosen(path):
    path.write_text(line(0, 1, "a", "mon") + line(1, 1, "b", "tue") + line(2, 1, "a", "mon"))
    assert list(Turns.from_file(path, "mon")) == [("a", 0, 1), ("a", 2, 3)]
    for recording in None, "wed":
        with pytest.raises(ValueError, match=r"2 recordings \('mon', 'tue'\)"):
            Turns.from_file(path, recording)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (line("1,5", 1, "a"), "line 2: the start .*'1,5'"),
        (line(1, -1, "a"), "line 2: the duration"),
        (line(1, "nan", "a"), "line 2: the duration"),
        (line(1, "1e999", "a"), "line 2: the duration"),
        (line(1, 1, "<NA>"), "line 2: expected"),
        (line(1, 1, "a", "two words"), "line 2: expected"),
        (line(1, 1, "a").strip() + line(2, 1, "b"), "line 2: expected"),
        ("SPEAKER rec 1 0.5", "line 2: expected"),
        ("0.5,1.5,Ann", "line 2: expected"),
        (line(1, 1, "Zoë"), "UTF-8"),
    ],
)
def test_a_bad_line_is_named(path, bad, message):
    path.write_text(line(0, 1, "a") + bad, encoding="latin-1")
    with pytest.raises(ValueError, match=f"meeting.rttm: .*{message}"):
        Turns.from_file(path)


def test_a_huge_file_is_refused(path):
    with path.open("wb") as file:
        file.truncate(rttm.MAX_RTTM_BYTES + 1)
    with pytest.raises(ValueError, match="at most 64 MB"):
        Turns.from_file(path)
