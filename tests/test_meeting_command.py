import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import numpy as np
import pytest
import soundfile
from distributed import LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from sksep import Recording, Scene, Turns, meeting_pipeline, separate, separate_meeting
from sksep._cli import main
from sksep._engine.blocks import Piece
from sksep._io.output_folder import RECORD_NAME
from sksep._tasks.meeting_report import meeting_page
from sksep.datasets import make_conversations, table_scene
from sksep.metrics import diarization_error, sdr

RATE = 16000
MEETING = "meeting talk.wav -o out --no-dereverberate"
USUAL = ["noise.wav", "talker1.wav", "talker2.wav", "turns.rttm"]


@pytest.fixture(scope="module")
def conversation():
    [known], [images] = make_conversations(table_scene(4, [20, 150], t60=0.2), duration=12)
    return known, images


@pytest.fixture(autouse=True)
def known(tmp_path, monkeypatch, conversation):
    monkeypatch.chdir(tmp_path)
    soundfile.write("talk.wav", conversation[0].audio, RATE, "FLOAT")
    return conversation[0]


@pytest.fixture
def sksep(capsys):
    def run(command, status=0):
        found, printed = main(shlex.split(command)), capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run


def listing(folder="out"):
    paths = (path for path in Path(folder).rglob("*") if path.name != RECORD_NAME)
    return sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file())


def read(path):
    return soundfile.read(path, dtype="float32")[0]


def renamed(turns, *names):
    return Turns((names[turns.names.index(name)], start, end) for name, start, end in turns)


def test_a_file_alone_gives_tracks_turns_and_talk_time(sksep, conversation):
    known, images = conversation
    printed = sksep(MEETING).out
    assert listing() == USUAL
    tracks = np.stack([read(f"out/{name}.wav") for name in ("talker1", "talker2", "noise")])
    assert_allclose(tracks.sum(axis=0), known.audio[:, 0], atol=1e-5)
    assert sdr(images[..., 0], tracks[:2]).min() > 10
    turns = Turns.from_file("out/turns.rttm", "talk")
    assert diarization_error(known.turns, turns) < 0.07
    for name, seconds in turns.talk_time.items():
        assert re.search(rf"^{name} +{seconds:.1f} ", printed, re.M)
    assert "--force" in sksep(MEETING, 2).err


def test_the_command_gives_what_the_api_does(sksep):
    sksep("meeting talk.wav -o out")
    files = separate_meeting(meeting_pipeline(), "talk.wav", "python")
    expected = separate(meeting_pipeline(), Recording.from_file("talk.wav"))
    assert (files.turns, tuple(files.tracks)) == (expected.turns, expected.names)
    for path, image in zip(files.tracks.values(), expected.images, strict=True):
        assert_array_equal(read(path), read(f"out/{path.name}"))
        assert_allclose(read(path), image[:, 0], atol=1e-5)


@pytest.mark.filterwarnings("default::UserWarning")
def test_edited_turns_are_followed_and_never_lost(sksep):
    sksep(f"{MEETING} --segments")
    path = Path("out/turns.rttm")
    path.write_text(edited := "; mine\n" + path.read_text().replace("talker2", "Bo"))
    sksep(f"{MEETING} --turns out/turns.rttm --force")
    assert listing() == ["Bo.wav", "noise.wav", "talker1.wav", "turns.rttm"]
    assert path.read_text() == edited
    assert not Path("out/segments").exists()

    assert "kept as turns.edited.rttm" in sksep(f"{MEETING} --force").err
    assert not sksep(f"{MEETING} --force").err
    assert listing() == sorted([*USUAL, "turns.edited.rttm"])
    assert Path("out/turns.edited.rttm").read_text() == edited


@pytest.mark.parametrize(
    ("names", "files"),
    [
        (["noise", "../x"], ["noise.wav", "%2E.%2Fx.wav", "noise1.wav"]),
        (["<b>", "<B>"], ["%3Cb%3E.wav", "%3CB%3E-2.wav", "noise.wav"]),
    ],
)
def test_names_stay_text(sksep, conversation, names, files):
    known, images = conversation
    renamed(known.turns, *names).to_file("given.rttm")
    sksep(f"{MEETING} --turns given.rttm --report --segments")
    assert sdr(images[..., 0], [read(f"out/{file}") for file in files[:2]]).min() > 10
    assert list(Turns.from_file("out/turns.rttm").names) == names
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "<b>" not in page.lower()
    assert [unquote(link) for link in re.findall(r'src="(.*?)"', page)] == files
    assert "Direction" not in page

    index = [json.loads(line) for line in Path("out/segments.jsonl").read_text().splitlines()]
    assert [f"segments/{name}" for name in listing("out/segments")] == [e["audio"] for e in index]
    for entry, (name, start, end) in zip(index, Turns.from_file("given.rttm"), strict=True):
        assert (entry["speaker"], entry["recording"]) == (name, "talk")
        assert (entry["start"], entry["end"]) == pytest.approx((start, end), abs=1 / RATE)
        track = read(f"out/{files[names.index(name)]}")
        assert_array_equal(
            read(f"out/{entry['audio']}"), track[round(start * RATE) : round(end * RATE)]
        )


def test_each_recording_takes_its_own_turns(sksep, known):
    texts = [renamed(known.turns, f"{name}1", f"{name}2").to_rttm(name) for name in ("a", "b")]
    Path("all.rttm").write_text("".join(texts))
    for name in "ab":
        shutil.copy("talk.wav", f"{name}.wav")
    options = "--turns all.rttm --no-dereverberate --n-jobs 1"
    error = sksep(f"meeting b.wav talk.wav a.wav -o out {options}", 2).err
    assert re.fullmatch(r"sksep: error: talk.wav: all.rttm: .*none is named 'talk'.*\n", error)
    assert [name for name in listing() if "1" in name] == ["a/a1.wav", "b/b1.wav"]
    assert not Path("out/talk").exists()
    sksep(f"meeting talk.wav -o named --name b {options}")
    assert "b1.wav" in listing("named")

    Path("all.rttm").write_text(texts[0])
    assert "none is named 'b'" in sksep(f"meeting a.wav b.wav -o one {options}", 2).err


def test_a_file_for_each_microphone_or_a_pipe_is_one_recording(sksep, known):
    for k, channel in enumerate(known.audio.T):
        soundfile.write(f"day2.CH{k + 1}.wav", channel, RATE, "FLOAT")
    files = " ".join(f"day2.CH{k + 1}.wav" for k in range(4))
    sksep(MEETING.replace("talk.wav", files))
    assert Turns.from_file("out/turns.rttm", "day2")
    command = [sys.executable, "-m", "sksep", "meeting", "-", "-o", "piped", "--no-dereverberate"]
    subprocess.run(command, input=Path("talk.wav").read_bytes(), check=True)
    assert_array_equal(read("piped/talker2.wav"), read("out/talker2.wav"))


def test_the_order_of_an_oggs_channels_matters_only_with_a_scene(sksep, known):
    soundfile.write("talk.ogg", known.audio[:, :3], RATE, compression_level=0)
    Scene(known.scene.microphones[:3]).to_file("array.toml")
    assert "ambiguous" in sksep("meeting talk.ogg -o out --scene array.toml", 2).err
    sksep("meeting talk.ogg -o out --no-dereverberate --n-sources 2")
    assert listing() == USUAL


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda audio: audio[:, 0], "", "1 channel"),
        (lambda audio: audio[:, [0, 0]], "", "identical"),
        (lambda audio: 0 * audio, "", "talk.wav: "),
        (lambda audio: np.random.default_rng(0).normal(0, 0.01, audio.shape), "", "no one"),
        (np.copy, "--turns late.rttm", "before the first of the turns"),
        (np.copy, "--turns empty.rttm", "no turns"),
        (np.copy, "--turns gone.rttm", "No such file"),
        (np.copy, "--n-sources 0", "n_sources"),
        (np.copy, "--name ''", "must be a name"),
    ],
)
def test_what_cannot_be_separated_gets_one_line_and_no_folder(sksep, known, change, options, cause):
    soundfile.write("talk.wav", change(known.audio), RATE, "FLOAT")
    Turns([("Ann", 100, 101)]).to_file("late.rttm")
    Path("empty.rttm").touch()
    error = sksep(f"meeting talk.wav -o deep/out {options}", 2).err
    assert cause in error
    assert error.count("\n") == 1
    assert not Path("deep").exists()


def test_a_track_that_is_not_finite_is_never_written(sksep, monkeypatch):
    broken = [Piece(RATE, np.full((3, 10, 1), np.nan))]
    monkeypatch.setattr("sksep._estimators.separator.separate_blocks", lambda *_: broken)
    assert "NaN or infinity after 1.0 s" in sksep(MEETING, 2).err
    assert not Path("out").exists()


def test_directions_come_with_microphones_and_no_distance_does(sksep, known):
    Scene(known.scene.microphones).to_file("array.toml")
    sksep(f"{MEETING} --scene array.toml --report")
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert_allclose([int(one) for one in re.findall(r"(\d+)°", page)], [20, 150], atol=6)
    assert "Distances were not measured" in page
    assert "//" not in "".join(re.findall(r'(?:src|href)="(.*?)"', page))


def test_the_report_of_two_hours_is_small_and_reaches_the_end():
    turns = Turns((f"p{n % 4}", n / 20, n / 20 + 0.04) for n in range(0, 144_000, 3))
    recording = SimpleNamespace(
        duration=7200, names=turns.names, scene=None, n_channels=8, sample_rate=48000
    )
    page = meeting_page("long", recording, turns, {who: Path(f"{who}.wav") for who in turns.names})
    assert len(page) < 100_000
    assert "H7199.89V" in page


@pytest.mark.filterwarnings("always::UserWarning")
def test_a_dead_microphone_is_told_of_once(sksep, known):
    soundfile.write("talk.wav", known.audio * [1, 0, 1, 1], RATE, "FLOAT")
    [warning] = sksep("meeting talk.wav -o out --channels 2-4").err.splitlines()
    assert warning.startswith("sksep: warning: channel 2 ")
    assert read("out/talker1.wav").std() > 1e-3


def check_a_corpus(sksep, known, options):
    Path("bad.wav").write_bytes(b"RIFF")
    soundfile.write("dead.wav", known.audio * [1, 1, 0, 1], RATE, "FLOAT")
    printed = sksep(f"meeting talk.wav bad.wav dead.wav -o out --no-dereverberate {options}", 2)
    error, warning = sorted(printed.err.splitlines())
    assert re.match(r"sksep: error: \S*bad.wav: cannot be read", error)
    assert re.match(r"sksep: warning: \S*dead.wav: channel 3 ", warning)
    assert listing() == [f"{stem}/{name}" for stem in ("dead", "talk") for name in USUAL]
    alone = separate_meeting(meeting_pipeline(dereverberate=False), "talk.wav", "alone")
    assert_array_equal(read("out/talk/talker1.wav"), read(alone.tracks["talker1"]))


def test_a_corpus_runs_side_by_side(sksep, known):
    check_a_corpus(sksep, known, "--n-jobs 2")


def test_a_corpus_runs_on_a_cluster(sksep, known, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path.parent)  # The workers' folder is not the command's.
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        monkeypatch.chdir(tmp_path)
        check_a_corpus(sksep, known, f"--scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks == 3
        assert "pipe" in sksep(f"meeting - -o out --scheduler {cluster.scheduler_address}", 2).err
