import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from sksep import (
    Dictionary,
    FullRankMAPSeparator,
    Recording,
    RoomGeometryPrior,
    Scene,
    Turns,
    separate_file,
)
from sksep._cli import main
from sksep._io.output_folder import RECORD_NAME
from sksep.metrics import diarization_error

SEPARATE = "separate mix.wav --scene scene.toml -o out --n-iter 6"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch, recording):
    monkeypatch.chdir(tmp_path)
    soundfile.write("mix.wav", recording.audio, 16000, "FLOAT")
    recording.scene.to_file("scene.toml")


@pytest.fixture
def sksep(capsys):
    def run(command, status=0):
        try:
            found = main(shlex.split(command))
        except SystemExit as stop:
            found = stop.code
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed.err if status else printed.out

    return run


def listing(folder="out"):
    paths = [path for path in Path(folder).rglob("*") if path.name != RECORD_NAME]
    return sorted(str(path.relative_to(folder)) for path in paths if path.is_file())


def test_the_demo_writes_what_the_other_commands_read(sksep):
    printed = sksep("demo -o demo")
    truth, found = (Turns.from_file(f"demo/meeting/{it}.rttm") for it in ("reference", "turns"))
    assert (error := diarization_error(truth, found)) < 0.1
    assert f"Diarization error: {error:.1%}" in printed
    assert {"conversation.wav", "report.html", "talker4.wav"} <= set(listing("demo/meeting"))
    mean = printed.splitlines()[-2].split()
    scores = json.loads(sksep("score demo/reference demo --json"))
    assert scores["mean"]["sdr"] == pytest.approx(float(mean[1]), abs=0.01)
    assert min(scores["sdr"]) > 4
    assert "--force" in sksep("demo -o demo", 2)

    Scene(Scene.from_file("demo/scene.toml").microphones).to_file("array.toml")
    assert "front from back" in sksep(
        "locate demo/mixture.wav --scene array.toml --n-sources auto -o found.toml"
    )
    assert_allclose(Scene.from_file("found.toml").azimuth, [20, 80, 120, 150], atol=3)
    sksep("separate demo/mixture.wav --scene array.toml --n-sources 4 -o out")
    assert json.loads(sksep("score demo/reference out --json"))["mean"]["sdr"] > 7


def test_the_command_gives_what_the_api_does(sksep, recording):
    sksep(f"{SEPARATE} --gamma 2 --m 3 --n-echoes 2 --noise")
    separator = FullRankMAPSeparator(gamma=2, m=3, n_iter=6, noise=True)
    [expected] = make_pipeline(RoomGeometryPrior(2), separator).fit_transform([recording])
    for name, image in zip([*recording.scene.names, "noise"], expected, strict=True):
        assert soundfile.info(f"out/{name}.wav").subtype == "FLOAT"
        assert_array_equal(soundfile.read(f"out/{name}.wav")[0], image)


def test_streaming_in_blocks_gives_what_memory_does(recording):
    audio = np.tile(30 * recording.audio, (4, 1))
    soundfile.write("long.wav", audio, 16000, "FLOAT")
    separator = FullRankMAPSeparator(n_iter=3, block_duration=3)
    paths = separate_file(
        separator, "long.wav", "out", prior=recording.prior, mono=True, report=True
    )
    [expected] = separator.fit_transform([Recording(audio, 16000, prior=recording.prior)])
    assert_array_equal([soundfile.read(path)[0] for path in paths[:4]], expected[..., 0])
    assert "shows the first" in paths[4].read_text()


def test_mono_files_are_the_channels_of_one_recording(sksep, recording):
    for name, channel in zip("lr", recording.audio.T, strict=True):
        soundfile.write(f"{name}.wav", channel, 16000, "FLOAT")
    sksep("separate l.wav r.wav --scene scene.toml -o out --separator mask")
    total = sum(soundfile.read(Path("out", name))[0] for name in listing())
    assert_allclose(total, recording.audio, atol=1e-6)


def test_a_bad_file_in_a_batch_costs_only_itself(sksep):
    Path("bad.wav").write_bytes(b"RIFF")
    shutil.copy("mix.wav", "other.wav")
    error = sksep("separate mix.wav bad.wav other.wav --scene scene.toml -o out --n-iter 2", 2)
    assert error.startswith("sksep: error: bad.wav: cannot be read")
    assert listing() == [f"{stem}/source{j}.wav" for stem in ("mix", "other") for j in range(1, 5)]


def test_names_stay_text(sksep, recording):
    scene = recording.scene
    Scene(scene.microphones, scene.sources, scene.room, ["../x", "<b>", r"$\x$", "Zoë"]).to_file(
        "scene.toml"
    )
    sksep(f"{SEPARATE} --report --n-echoes 3")
    assert listing() == ["$%5Cx$.wav", "%2E.%2Fx.wav", "%3Cb%3E.wav", "Zoë.wav", "report.html"]
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert "&lt;b&gt;" in page
    assert (page.count("<audio"), page.count("<img")) == (5, 3)


def test_nothing_is_overwritten_unasked_and_an_input_never(sksep):
    sksep(SEPARATE)
    before = Path("out/source2.wav").read_bytes()
    assert "--force" in sksep(f"{SEPARATE} --gamma 9", 2)
    assert "is an input" in sksep("separate out/source2.wav --scene scene.toml -o out --force", 2)
    assert "is an input" in sksep(
        "locate mix.wav --scene scene.toml --n-sources 4 -o scene.toml --force", 2
    )
    assert Path("out/source2.wav").read_bytes() == before
    sksep(f"{SEPARATE} --gamma 9 --force")
    assert Path("out/source2.wav").read_bytes() != before


def test_ctrl_c_leaves_no_file(sksep, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(soundfile.SoundFile, "write", interrupt)
    assert sksep(SEPARATE, 130) == "sksep: interrupted\n"
    assert listing() == []


def test_a_full_disk_leaves_no_file():
    resource = pytest.importorskip("resource")
    done = subprocess.run(
        [sys.executable, "-m", "sksep", *SEPARATE.split()],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)),
    )
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    assert "disk full" in done.stderr
    assert listing() == []


def test_channels_are_picked_from_one(sksep, recording, rng):
    six = rng.normal(size=(recording.n_times, 6))
    six[:, [4, 3]] = recording.audio
    soundfile.write("six.wav", six, 16000, "FLOAT")
    sksep(SEPARATE)
    sksep("separate six.wav --channels 5-4 --scene scene.toml -o picked --n-iter 6")
    assert_array_equal(
        soundfile.read("picked/source1.wav")[0], soundfile.read("out/source1.wav")[0]
    )
    locate = "--scene scene.toml --n-sources 2"
    assert sksep(f"locate six.wav --channels 5,4 {locate}") == sksep(f"locate mix.wav {locate}")


def test_a_saved_prior_takes_the_place_of_the_scenes(sksep, recording):
    [echoing] = RoomGeometryPrior(3).transform([recording.replace(prior=None)])
    echoing.prior.save("room.npz")
    sksep(f"{SEPARATE} --n-echoes 3")
    sksep("separate mix.wav --prior room.npz --scene scene.toml -o both --n-iter 6")
    sksep("separate mix.wav --prior room.npz -o alone --n-iter 6")
    for folder in "both", "alone":
        found = soundfile.read(f"{folder}/source2.wav")[0]
        assert_allclose(found, soundfile.read("out/source2.wav")[0], atol=1e-6)
    assert "do not go with --prior" in sksep(f"{SEPARATE} --prior room.npz --n-sources 2", 2)


def test_a_dash_reads_a_pipe(sksep):
    sksep(SEPARATE)
    command = SEPARATE.replace("mix.wav", "-").replace("out", "piped").split()
    content = Path("mix.wav").read_bytes()
    subprocess.run([sys.executable, "-m", "sksep", *command], input=content, check=True)
    assert_array_equal(soundfile.read("piped/source1.wav")[0], soundfile.read("out/source1.wav")[0])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode names")
def test_paths_need_not_be_utf8(sksep):
    name = os.fsdecode(b"r\xe9union")
    shutil.copy("mix.wav", f"{name}.wav")
    sksep(f"separate {name}.wav --scene scene.toml -o {name} --n-iter 2 --report")
    assert listing(name) == ["report.html", *(f"source{j}.wav" for j in range(1, 5))]
    assert json.loads(sksep(f"score {name} {name} --json"))["mean"]["sdr"] > 100


def test_force_clears_an_earlier_run_away(sksep):
    sksep(f"{SEPARATE} --noise --report")
    Path("out/mine.wav").write_bytes(Path("out/noise.wav").read_bytes())
    sksep(f"{SEPARATE} --force")
    assert listing() == ["mine.wav", *(f"source{j}.wav" for j in range(1, 5))]


@pytest.mark.skipif(sys.platform == "win32", reason="there is no hang-up")
@pytest.mark.parametrize(("before", "status"), [(signal.SIG_DFL, 130), (signal.SIG_IGN, 0)])
def test_a_hang_up_leaves_no_file_unless_it_is_ignored(sksep, monkeypatch, before, status):
    def hang_up(*arguments):
        assert signal.getsignal(signal.SIGHUP) is not signal.SIG_DFL
        signal.raise_signal(signal.SIGHUP)

    monkeypatch.setattr(soundfile.SoundFile, "write", hang_up)
    original = signal.signal(signal.SIGHUP, before)
    try:
        sksep(SEPARATE, status)
    finally:
        assert signal.signal(signal.SIGHUP, original) is before
    assert len(listing()) == (0 if status else 4)


def write_images(folder, images, names="abc"):
    Path(folder).mkdir()
    for name, image in zip(names, images, strict=True):
        soundfile.write(f"{folder}/{name}.wav", image, 16000, "FLOAT")


@pytest.mark.parametrize("channel", [1, 3])
def test_mono_files_are_scored_on_their_own_channel(sksep, rng, channel):
    images = rng.normal(size=(3, 8000, 3))
    write_images("full", images)
    write_images("mono", 0.9 * images[..., channel - 1])
    for folders, error in ("full mono", 0.1), ("mono full", 0.1 / 0.9):
        scores = json.loads(sksep(f"score {folders} --json"))
        assert scores["channel"] == channel
        assert_allclose(scores["sdr"], -20 * np.log10(error), atol=1e-3)


@pytest.mark.parametrize("names", ["abc", "zyx"])
def test_a_silent_reference_costs_only_its_own_score(sksep, rng, names):
    images = rng.normal(size=(3, 8000, 2))
    write_images("guess", 0.9 * images, names)
    images[1] = 0
    write_images("truth", images)
    scores = json.loads(sksep("score truth guess --json"))
    assert scores["estimates"] == [names[0], None, names[2]]
    assert scores["sdr"] == [pytest.approx(20), None, pytest.approx(20)]
    assert scores["mean"]["sdr"] == pytest.approx(20)
    assert sksep("score truth guess").splitlines()[2].split() == ["b", "-", "-", "-", "-"]


def test_a_learned_dictionary_is_used_by_name(sksep, voices, recording):
    for voice in voices:
        Path(voice.speakers[0]).mkdir()
        soundfile.write(f"{voice.speakers[0]}/take.flac", voice.audio[:50000], 16000)
    sksep("learn-dictionary baker gardener/ keeper pilot -o team.npz --n-atoms 3 --n-iter 5")
    dictionary, scene = Dictionary.load("team.npz"), recording.scene
    assert (dictionary.n_atoms, dictionary.speakers[1]) == (12, "gardener")
    Scene(scene.microphones, scene.sources, scene.room, recording.speakers).to_file("scene.toml")
    sksep(f"{SEPARATE} --dictionary team.npz")
    [expected] = FullRankMAPSeparator(dictionary=dictionary, n_iter=6).fit_transform([recording])
    assert_array_equal(soundfile.read(f"out/{recording.speakers[0]}.wav")[0], expected[0])


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "required"),
        ("separate mix.wav -o out", "--scene"),
        ("separate gone.wav --scene scene.toml -o out", "gone.wav: No such file"),
        ("separate mix.wav --scene mix.wav -o out", "mix.wav: a scene file must be text"),
        ("separate mix.wav --scene scene.toml -o mix.wav", "mix.wav"),
        (f"{SEPARATE} --gamma -1", "gamma"),
        (f"{SEPARATE} --gamma lots", "--gamma"),
        (f"{SEPARATE} --n-echoes 100000", "n_echoes"),
        (f"{SEPARATE} --n-sources 99", "n_sources"),
        (f"{SEPARATE} --n-fft 99999999", "n_fft"),
        (f"{SEPARATE} --solver mu", "--solver does not apply"),
        (f"{SEPARATE} --dictionary scene.toml", "not a sksep dictionary"),
        (f"{SEPARATE} --refiner scene.toml", "not an ONNX model"),
        (f"{SEPARATE} --channels 0-1", "counted from 1"),
        (f"{SEPARATE} --channels 2-3", "there is no channel 3"),
        (f"{SEPARATE} --channels 1,1", "channel 1 (index 0 in Python) is picked twice"),
        ("score . gone", "gone is not a folder"),
        ("learn-dictionary gone -o out/team.npz", "gone is not a folder"),
    ],
)
def test_a_mistake_gets_one_line(sksep, command, cause):
    error = sksep(command, 2)
    assert cause in error
    assert error.count("\n") == 1
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "command",
    ["demo", "meeting", "separate", "live", "locate", "score", "learn-dictionary", "train-refiner"],
)
def test_help_has_an_example(sksep, command):
    assert f"example:\n  sksep {command} " in sksep(f"{command} --help")
