"""``sksep live``, on files, real pipes and a stand-in for a sound card."""

import io
import os
import signal
import subprocess
import sys
import threading
import types

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from sksep import OnlineSeparator, Recording, Turns
from sksep._cli import _status, main
from sksep._io import capture, pcm
from sksep._io.pcm import FORMATS, GrowingWav, Pcm, PcmReader
from sksep.datasets import make_conversations, table_scene
from sksep.metrics import diarization_error

RAW = "--format s16le --rate 16000 --n-channels 4"
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and sparse files")


@pytest.fixture(scope="module")
def talk():
    """A conversation in 16 bits, and the mono images that the API gives for it."""
    [recording], _ = make_conversations(table_scene(4, [30, 150], t60=0.2), duration=8)
    audio = np.rint(recording.audio * 32768).astype(np.int16)
    [images] = OnlineSeparator(noise=True).fit_transform([Recording(audio, 16000, recording.scene)])
    return recording, audio, images[..., 0]


@pytest.fixture
def live(talk, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    talk[0].scene.to_file("room.toml")
    talk[1].tofile("talk.raw")
    soundfile.write("talk.wav", talk[1], 16000)

    def run(options, status=0):
        assert main(["live", *options.split()]) == status
        return capsys.readouterr().err

    return run


def tracks():
    names = "source1", "source2", "noise"
    return np.stack([soundfile.read(f"out/{name}.wav", dtype="float32")[0] for name in names])


def started(options):
    command = [sys.executable, "-m", "sksep", "live", "-", *options.split()]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(command, bufsize=0, **pipes)


@pytest.mark.parametrize("source", ["talk.wav", f"talk.raw {RAW}"])
def test_it_writes_what_the_api_gives_and_the_turns(live, talk, source):
    assert not live(f"{source} --scene room.toml -o out")
    np.testing.assert_allclose(tracks(), talk[2], atol=1e-6)
    assert diarization_error(talk[0].turns, Turns.from_file("out/turns.rttm")) < 0.2
    assert "--force" in live(f"{source} --scene room.toml -o out", 2)


def test_it_picks_channels_and_says_what_was_wrong_with_them(live, talk):
    audio = np.pad(talk[1] / np.float32(32768), ((0, 0), (1, 0)), constant_values=np.nan)
    audio[100:103, 2], audio[80000:, 4] = np.inf, 0
    with open("bad.raw", "wb") as file:  # noqa: PTH123
        file.write(audio.tobytes() + b"\0\0")
    raw = "--format f32le --rate 16000 --n-channels 5"
    said = live(f"bad.raw {raw} --channels 2-5 --n-sources 2 -o out")
    for words in "for 3 samples of NaN", "0:00:05, channel 5 has gone silent", "2 bytes of a cut":
        assert words in said
    np.testing.assert_allclose(tracks().sum(axis=0), audio[:, 1], atol=1e-6)


def test_the_status_line_names_the_talker(live, monkeypatch):
    monkeypatch.setattr(_status, "_SECONDS_A_LINE", -1)
    said = live("talk.wav --scene room.toml -o out -v")
    assert "to spare  talking: source2 at 1" in said


def test_a_pipe_gets_each_chunk_back_before_the_next_and_may_close(live, talk):
    with started(f"{RAW} --scene room.toml -o -") as process:
        parts, reader = [], io.BufferedReader(process.stdout)
        for chunk in talk[1][:32000].reshape(-1, 160, 4):
            process.stdin.write(chunk.tobytes())
            parts.append(np.frombuffer(reader.read(160 * 2 * 2), "<i2").reshape(160, 2))
        reader.close()
        process.stdin.write(talk[1][:160].tobytes())
        assert process.wait(60) == 0
        assert b"error" not in process.stderr.read().lower()
    found = np.concatenate(parts)[1023:].T / 32768
    np.testing.assert_allclose(found, talk[2][:2, : found.shape[1]], atol=2e-5)


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_ctrl_c_leaves_whole_files(live, talk, name, request):
    # A shell's background job ignores Ctrl-C, and would hand that on to the command.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with started(f"{RAW} --scene room.toml -o out -v") as process:
        while not (os.set_blocking(process.stderr.fileno(), False) or said_time(process)):
            process.stdin.write(talk[1][:4000].tobytes())
            threading.Event().wait(0.25)
        process.send_signal(getattr(signal, name))
        assert process.wait(60) == 0
    heard = tracks().sum(axis=0)
    assert len(heard) >= 4000
    np.testing.assert_allclose(heard, np.resize(talk[1][:4000, 0], len(heard)) / 32768, atol=1e-6)
    Turns.from_file("out/turns.rttm")


def said_time(process):
    return b"to spare" in (process.stderr.read() or b"")


def test_a_full_disk_keeps_what_was_written(live, talk, monkeypatch):
    write, calls = GrowingWav.write, []

    def filling(self, samples):
        calls.append(self)
        if len(calls) > 30:
            raise OSError("No space left on device")
        write(self, samples)

    monkeypatch.setattr(GrowingWav, "write", filling)
    assert "No space left" in live("talk.wav --scene room.toml -o out", 2)
    found = tracks()
    assert found.shape[1] > 16000
    np.testing.assert_allclose(found, talk[2][:, : found.shape[1]], atol=1e-6)


@pytest.fixture
def card(talk, monkeypatch):
    """A card that gives all its audio at once, overflows once, and is then unplugged."""

    class InputStream:
        def __init__(self, rate, block, device, channels, dtype, callback, finished_callback):
            if device != "board":
                raise ValueError(f"No input device matching {device!r}")
            self.callback, self.finished = callback, finished_callback

        def start(self):
            for k, chunk in enumerate(talk[1].reshape(-1, 128, 4) / np.float32(32768)):
                self.callback(chunk, 128, None, types.SimpleNamespace(input_overflow=k == 5))
            self.finished()

        def close(self):
            pass

    module = types.SimpleNamespace(InputStream=InputStream, PortAudioError=RuntimeError)
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    return "--rate 16000 --n-channels 4 --scene room.toml -o out --device"


def test_a_card_that_is_unplugged_leaves_what_it_gave(live, talk, card):
    assert "--list-devices" in live(f"{card} other", 2)
    said = live(f"{card} board", 2)
    assert "lost audio 1 time" in said
    assert "'board' has stopped" in said
    np.testing.assert_allclose(tracks(), talk[2], atol=1e-6)


def test_audio_that_finds_no_room_is_counted_and_keeps_its_time(live, talk, card, monkeypatch):
    monkeypatch.setattr(capture, "_MOST_BYTES", 4 * 4 * 64000 - 1)
    monkeypatch.setattr(_status, "_BEHIND_SECONDS", -np.inf)
    said = live(f"{card} board", 2)
    assert "silence stands in for 4.00 s" in said
    assert "not keeping up" in said
    expected = talk[1][:, 0] / 32768 * (np.arange(128000) < 64000)
    np.testing.assert_allclose(tracks().sum(axis=0), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("talk.raw --n-sources 2 -o out", "pass --format, --rate and --n-channels"),
        ("talk.raw --rate 16000 --n-sources 2 -o out", "needs --format and --n-channels"),
        ("talk.wav --format u8 --rate 8000 --n-channels 2 --n-sources 2 -o out", "input is WAV"),
        ("talk.wav -o out", "pass --n-sources"),
        ("talk.wav --n-sources 2", "pass -o"),
        ("talk.wav --n-sources 2 --channels 4-5 -o out", "no channel 5"),
        ("talk.wav --scene room.toml --channels 1-2 -o out", "4 microphones"),
        ("talk.wav --n-sources 2 --latency 64 -o out", "in seconds"),
        (f"{os.devnull} {RAW} --n-sources 2 -o out", "no audio arrived"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(live, tmp_path, options, words):
    [line] = live(options, 2).splitlines()
    assert words in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_a_wav_stream_reads_as_libsndfile_reads_it(container, subtype, rng):
    file = io.BytesIO()
    soundfile.write(file, rng.uniform(-1, 1, (101, 3)), 8000, subtype, format=container)
    expected = soundfile.read(io.BytesIO(file.getvalue()))[0]
    tail = b"LIST\4\0\0\0INFO" * (container != "RF64")
    reader = PcmReader(io.BytesIO(file.getvalue() + tail), None)
    np.testing.assert_allclose(np.concatenate([*reader.chunks()]), expected, atol=1e-7)


@given(st.binary(max_size=80))
def test_a_damaged_header_is_refused(body):
    file = io.BytesIO(b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0" + body[:16] + b"data" + body[16:])
    with pytest.raises(ValueError, match="header"):
        PcmReader(file, None)


@pytest.mark.parametrize("name", FORMATS)
def test_raw_samples_come_back_and_clip(name):
    audio, layout = np.array([[-1, 0.5], [0, -0.25], [3, -3]]), Pcm(name, 8000, 2)
    expected = audio if name[0] == "f" else audio.clip(-1, 1)
    np.testing.assert_allclose(layout.decode(layout.encode(audio)), expected, atol=1 / 128)


@posix
def test_a_file_past_four_gigabytes_becomes_rf64(tmp_path):
    path = tmp_path / "long.wav"
    with path.open("wb", buffering=0) as file:
        wav = GrowingWav(file, 16000)
        file.seek(pcm._UNKNOWN_SIZE + 1, 1)  # A hole takes no room.
        wav.write(np.array([0.25, -0.5]))
        wav.finish()
    assert soundfile.info(path).format == "RF64"
    assert soundfile.read(path, start=1 << 30)[0].tolist() == [0.25, -0.5]
    path.unlink()
