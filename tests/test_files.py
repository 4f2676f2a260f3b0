"""Scene files and audio files."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sksep import Recording, Room, Scene
from sksep._io import audio
from sksep._io.outputs import source_paths
from sksep.datasets import separake_scene

TEXT = """\
microphones = [[1.0, 2.0, 1.0], [2.0, 2.0, 1.0]]

[room]
size = [4.0, 3.5, 2.5]
t60 = 0.25

[[sources]]
name = "Zoë"
position = [3.0, 3.0, 1.0]

[[sources]]
azimuth = 0.0
distance = 2.0
"""
SCENE = Scene(
    [[1, 2, 1], [2, 2, 1]],
    [[3, 3, 1], [3.5, 2, 1]],
    Room.shoebox((4, 3.5, 2.5), 0.25),
    ["Zoë", "source2"],
)
names = st.text(min_size=1, max_size=20).filter(str.strip)


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace(".0", ""),
        TEXT.replace("t60", "T60").replace("room", "Room").replace("name", "NAME"),
        TEXT.replace("[[sources]]", "[[Sources]]"),
    ],
    ids=["clean", "bom", "crlf", "whole numbers", "case", "tables"],
)
def test_a_scene_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "scene.toml").write_bytes(text.encode())
    assert Scene.from_file(tmp_path / "scene.toml") == SCENE


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("position", "postion", "'postion' in source 1: did you mean 'position'"),
        ("t60 = 0.25", "t60 = 0,25", "line 5"),
        ("distance = 2.0", "distance = [2.0", "line 13"),
        ("= 0.25", "=\xa00.25", "line 5.*no-break space"),
        ('"Zoë"', "\u201cZoë\u201d", "left double quotation mark"),
        ("microphones", "```toml\nmicrophones", "in '```toml'"),
        ("0.25", "250", "milliseconds"),
        ("0.25", '"0.25 s"', "must be a number"),
        ("0.25", "true", "must be a number"),
        ("[4.0, 3.5, 2.5]", "[400, 350, 250]", "centimetres"),
        ("[3.0, 3.0, 1.0]", "[3,0, 3,0, 1,0]", "points for decimals"),
        ("t60", "T60 = 1\nt60", "'t60' twice"),
        ("t60", "microphones = []\nt60", "belongs above"),
        ("azimuth", 'name = "Zoë"\nazimuth', "'Zoë' appears 2 times"),
        ("azimuth", "position = [1, 1, 1]\nazimuth", "either 'position'"),
        ("microphones", "# microphones", "no 'microphones'"),
    ],
)
def test_a_mistake_in_a_scene_file_is_named(tmp_path, old, new, cause):
    (tmp_path / "scene.toml").write_text(TEXT.replace(old, new), encoding="utf-8")
    with pytest.raises(ValueError, match=rf"scene\.toml: .*{cause}"):
        Scene.from_file(tmp_path / "scene.toml")


@given(
    st.lists(names, min_size=2, max_size=2, unique=True), st.sampled_from([SCENE, separake_scene()])
)
def test_a_scene_comes_back_from_its_file(tmp_path_factory, labels, base):
    path = tmp_path_factory.mktemp("scenes") / "scene.toml"
    for scene in Scene(base.microphones, base.sources, base.room, labels), Scene(base.microphones):
        scene.to_file(path)
        assert Scene.from_file(path) == scene


@given(names | st.sampled_from(["../x", "..", "/etc/x", "C:\\x", "nul", "a\nb"]))
def test_a_name_stays_one_visible_file_in_its_folder(name):
    [path] = source_paths(Path("out"), [name])
    assert path.parent == Path("out")
    assert not path.name.startswith((".", "nul."))
    assert not set(path.name) & set('\\:<>"\n')


@pytest.mark.parametrize(
    ("container", "subtype", "error"),
    [
        ("WAV", "PCM_U8", 1e-2),
        ("WAVEX", "PCM_24", 1e-6),
        ("RF64", "FLOAT", 1e-7),
        ("WAV", "DOUBLE", 0),
        ("FLAC", "PCM_16", 1e-4),
        ("AIFF", "PCM_32", 1e-7),
        ("OGG", "VORBIS", 0.1),
        ("MP3", "MPEG_LAYER_III", 0.1),
    ],
)
def test_ordinary_audio_is_read(tmp_path, container, subtype, error):
    audio = 0.4 * np.sin(np.arange(150000)[:, None] * [0.05, 0.08]) * np.hanning(150000)[:, None]
    soundfile.write(tmp_path / "Zoë.audio", audio, 44100, subtype, format=container)
    recording = Recording.from_file(tmp_path / "Zoë.audio")
    assert recording.sample_rate == 44100
    assert_allclose(recording.audio, audio, rtol=0, atol=error)


def test_a_file_for_each_microphone_must_match_the_others(tmp_path, rng):
    audio = rng.normal(size=(900, 2)).astype(np.float32)
    paths = [tmp_path / "left.wav", tmp_path / "right.wav"]
    for path, channel in zip(paths, audio.T, strict=True):
        soundfile.write(path, channel, 8000, "FLOAT")
    assert_array_equal(Recording.from_file(paths).audio, audio)
    for samples, rate, cause in [
        (audio[1:, 1], 8000, "differ in length"),
        (audio[:, 1], 16000, "one clock"),
        (audio[:, 1] * np.nan, 8000, "contains NaN"),
    ]:
        soundfile.write(paths[1], samples, rate, "FLOAT")
        with pytest.raises(ValueError, match=rf"right\.wav.*{cause}"):
            Recording.from_file(paths)


def test_a_file_too_large_for_wav_becomes_rf64(tmp_path):
    for n_times, container in (10**8, "WAV"), (10**9, "RF64"):
        with audio.wav_writer(tmp_path / "long.wav", 48000, n_times, 2) as file:
            file.write(np.full((9, 2), 7.0))
        assert soundfile.info(tmp_path / "long.wav").format == container
        assert_array_equal(soundfile.read(tmp_path / "long.wav")[0], 7)
