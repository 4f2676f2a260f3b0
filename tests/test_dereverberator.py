"""The dereverberator against nara_wpe, on what it must leave alone, and from disk."""

import errno
import io
import pickle
import tempfile
import tracemalloc
import warnings

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from nara_wpe import utils, wpe
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import resample_poly
from sklearn.pipeline import make_pipeline

from sksep import Dereverberator, FullRankMAPSeparator, Recording, RoomGeometryPrior, Stft, separate
from sksep._cli import main
from sksep._kernels.prediction import predict
from sksep.datasets import draw_conversation, mix, room_responses, table_scene

RATE = 16000


def converse(t60, n_channels=4, duration=16, seed=0):
    scene = table_scene(n_channels, (20, 140, 250), t60)
    spoken = draw_conversation(scene.names, duration=duration, random_state=seed)
    return spoken.record(room_responses(scene), scene, snr=30)


@pytest.fixture(scope="module")
def meeting():
    return converse(0.5)


@pytest.fixture(scope="module")
def wet(meeting):
    return meeting.recording.audio


@pytest.fixture(scope="module")
def early(meeting):
    return meeting.early_images().sum(axis=0)


def dry(audio, rate=RATE, **parameters):
    return Dereverberator(**parameters).transform([Recording(audio, rate)])[0].audio


def gain(early, before, after):
    """Give the rise in early SDR."""
    return 10 * np.log10(np.sum((before - early) ** 2) / np.sum((after - early) ** 2))


@pytest.mark.parametrize(("n_channels", "taps", "delay"), [(1, 5, 1), (3, 3, 2), (4, 10, 3)])
def test_the_kernel_with_nara_wpes_settings_gives_its_result(wet, n_channels, taps, delay):
    frames = Stft.at(RATE, 512).analyze(wet[:, :n_channels])
    values = frames.values[40::20, :, : frames.n_frames].copy()
    expected = wpe.wpe_v8(values.astype(complex), taps, delay, iterations=3)
    late, floors = values.copy(), np.zeros(values.shape[::2], np.float32)
    predict(late, floors, np.full(len(values), taps), n_channels, delay, 3, 1, 0.0, 0.0, 1e9)
    assert np.linalg.norm(values - late - expected) < 1e-2 * np.linalg.norm(late)


def test_it_is_at_least_as_dry_as_nara_wpe(wet, early):
    spectra = wpe.wpe_v8(utils.stft(wet.T, 1024, 256).transpose(2, 0, 1), 10, 2, 3)
    peer = utils.istft(spectra.transpose(1, 2, 0), 1024, 256).T[: len(wet)]
    assert gain(early, wet, dry(wet)) > max(gain(early, wet, peer), 3)


def test_all_but_the_audio_is_kept(meeting):
    [before] = RoomGeometryPrior().transform([meeting.recording.with_found()])
    before = before.with_found(turns=meeting.recording.turns, prior=before.prior)
    [after] = Dereverberator().fit_transform([before])
    assert all(value is vars(before)[key] for key, value in vars(after).items() if key != "samples")
    assert not after.ordered


@pytest.mark.parametrize("n_channels", [1, 2, 11, 64])
def test_any_number_of_channels_gains(n_channels):
    heard = converse(0.5, max(n_channels, 2), duration=8)
    wet, early = heard.recording.audio[:, :n_channels], heard.early_images().sum(0)[:, :n_channels]
    assert gain(early, wet, dry(wet)) > (0.3 if n_channels == 1 else 1)


@pytest.mark.parametrize("rate", [1000, 8000, 44100])
def test_any_rate_gains(wet, early, rate):
    wet, early = (resample_poly(audio, rate, RATE) for audio in (wet, early))
    assert gain(early, wet, dry(wet, rate)) > 2


@pytest.mark.parametrize("level", [1e-25, 1e25])
def test_gain_in_is_gain_out(wet, level):
    assert_allclose(dry(wet.astype(float) * level) / level, dry(wet), atol=2e-3)


def test_cores_do_not_change_the_result(wet):
    assert_array_equal(dry(wet, n_jobs=1), dry(wet, n_jobs=2))


@pytest.mark.parametrize("seconds", [2, 5, 16])
def test_a_dry_room_is_left_alone(seconds):
    audio = converse(0.12).recording.audio[: seconds * RATE]
    assert_array_equal(dry(audio), audio)


@pytest.mark.parametrize("seconds", [0.25, 1])
def test_music_is_left_alone(meeting, rng, seconds):
    times = np.arange(round(seconds * RATE)) / RATE
    pitches = 110 * 2 ** (rng.integers(24, size=(3, round(12 / seconds), 1)) / 12)
    notes = sum(np.sin(2 * np.pi * k * pitches * times) / k**1.5 for k in range(1, 12))
    audio = mix((notes * np.exp(-2 * times)).reshape(3, -1), meeting.responses[0]).sum(axis=0)
    assert_array_equal(dry(audio), audio)


def test_an_offset_and_hum_pass_through(wet, early):
    steady = wet.std() * (1 + np.sin(2 * np.pi * 50 / RATE * np.arange(len(wet))))[:, None]
    assert gain(early, wet, dry(wet + steady) - steady) > gain(early, wet, dry(wet)) - 0.5


def test_short_clips_are_not_harmed(wet, early):
    for start in range(0, 14 * RATE, 2 * RATE):
        clip = slice(start, start + 2 * RATE)
        assert gain(early[clip], wet[clip], dry(wet[clip])) > -0.2


@given(
    st.integers(1, 30000),
    st.integers(1, 5),
    st.sampled_from(["zeros", "hiss", "tone", "offset", "click"]),
)
def test_what_is_not_speech_is_left_alone(n_times, n_channels, kind):
    times = np.arange(n_times)[:, None] + np.arange(n_channels)
    audio = {
        "zeros": 0.0 * times,
        "hiss": np.random.default_rng(0).normal(size=times.shape),
        "tone": np.sin(0.3 * times),
        "offset": 0.0 * times + 0.5,
        "click": 1.0 * (times == n_times // 2),
    }[kind]
    assert_array_equal(dry(audio), audio)


@pytest.mark.parametrize("hiss", [0, 1e-3])
def test_a_long_pause_is_kept_and_costs_nothing(wet, early, rng, hiss):
    pause, cut = hiss * rng.normal(size=(60 * RATE, 4)).astype(np.float32), 7 * RATE
    after = dry(np.vstack([wet[:cut], pause, wet[cut:]]))
    assert_array_equal(after[cut + RATE : cut + 59 * RATE], pause[RATE:-RATE])
    assert abs(after[cut + 1024 : cut + RATE]).max() <= 10 * hiss
    speech = np.delete(after, slice(cut, cut + len(pause)), axis=0)
    assert gain(early, wet, speech) > gain(early, wet, dry(wet)) - 0.5


@pytest.mark.parametrize("fault", ["dead", "hiss", "noisy", "copy"])
def test_a_bad_channel_stays_bad_and_apart(meeting, wet, rng, fault):
    audio, noise = wet.copy(), rng.normal(size=len(wet))
    audio[:, 2] = {
        "dead": 0,
        "hiss": 0.01 * noise,
        "noisy": wet[:, 2] + 0.2 * noise,
        "copy": -0.5 * wet[:, 0],
    }[fault]
    after = dry(audio)
    assert_allclose(after[:, [0, 1, 3]], dry(wet[:, [0, 1, 3]]), atol=1e-4)
    assert_allclose(after[:, 2], -0.5 * after[:, 0] if fault == "copy" else audio[:, 2], atol=1e-6)

    pipe = make_pipeline(Dereverberator(), RoomGeometryPrior(), FullRankMAPSeparator(n_iter=1))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        separate(pipe, meeting.recording.replace(audio=audio))
    assert sum("channel 3" in str(warning.message) for warning in caught) == 1


def test_people_may_change_seat(meeting):
    scene = meeting.recording.scene
    responses = room_responses(scene)
    poses = [start > 8 for _, start, _ in meeting.conversation.turns]
    moved = meeting.conversation.record([responses, responses[::-1, :, ::-1]], scene, poses=poses)
    wet = moved.recording.audio
    assert gain(moved.early_images().sum(axis=0), wet, dry(wet)) > 2


def test_blocks_leave_no_seam(wet, early):
    audio, early = np.tile(wet, (2, 1)), np.tile(early, (2, 1))
    whole, halves = dry(audio, block_duration=60), dry(audio, block_duration=17)
    assert not np.allclose(whole, halves)
    errors = [((it - early) ** 2).reshape(-1, 1600 * 4).sum(axis=1) for it in (whole, halves)]
    assert np.max(errors[1][150:170] / errors[0][150:170]) < 1.6
    # A step would spread over all frequencies, and so stand out in the differences.
    steps = [abs(np.diff(audio - it, 2, axis=0))[15 * RATE : 17 * RATE] for it in (whole, halves)]
    assert steps[1].max() < 1.5 * steps[0].max()


def test_a_file_gives_the_same_to_two_readers_and_to_a_pickle(wet, tmp_path):
    soundfile.write(tmp_path / "wet.wav", wet, RATE, "FLOAT")
    [result] = Dereverberator(block_duration=6).transform([Recording.open(tmp_path / "wet.wav")])
    pickled, expected = pickle.dumps(result), dry(wet, block_duration=6)
    assert len(pickled) < wet.nbytes / 50
    assert_array_equal(pickle.loads(pickled).audio, expected)
    (tmp_path / "wet.wav").unlink()
    for chunks in zip(*zip(result.chunks(), result.chunks(), strict=True), strict=True):
        assert_array_equal(np.vstack(chunks), expected)


def test_a_file_stays_out_of_memory(wet, tmp_path):
    peaks = []
    for repeats in 1, 4, 12:  # The first compiles.
        soundfile.write(tmp_path / "wet.wav", np.tile(wet, (repeats, 1)), RATE)
        tracemalloc.start()
        Dereverberator(block_duration=16).transform([Recording.open(tmp_path / "wet.wav")])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 2 * wet.nbytes


def test_a_full_disk_says_what_to_do(wet, tmp_path, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    soundfile.write(tmp_path / "wet.wav", wet, RATE)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Full())
    with pytest.raises(OSError, match=r"4 MB.*TMPDIR"):
        Dereverberator().transform([Recording.open(tmp_path / "wet.wav")])


@pytest.mark.parametrize(
    "parameters",
    [
        {"taps": 12, "delay": 3, "n_fft": 768, "hop_length": 192},
        {"n_fft": 2048, "hop_length": 700},
        {"n_iter": 1},
        {"n_iter": 7},
        {"block_duration": 1},
        {"taps": 64, "delay": 64, "block_duration": 1},
        {"n_fft": 16, "hop_length": 12},
        {"n_fft": 65536},
    ],
)
def test_other_settings_do_no_harm(wet, early, parameters):
    assert gain(early, wet, dry(wet, **parameters)) > -0.2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("taps", 0),
        ("taps", 2.5),
        ("delay", 0),
        ("n_iter", 0),
        ("n_fft", 4),
        ("hop_length", 1024),
        ("block_duration", 0.5),
        ("block_duration", None),
        ("n_jobs", 0),
    ],
)
def test_a_bad_parameter_is_named(meeting, name, value):
    with pytest.raises(ValueError, match=name):
        Dereverberator(**{name: value}).fit([meeting.recording])


def test_the_commands_sources_sum_to_the_drier_mixture(meeting, wet, tmp_path):
    mixture, scene, out = tmp_path / "wet.wav", tmp_path / "scene.toml", tmp_path / "out"
    soundfile.write(mixture, wet, RATE, "FLOAT")
    meeting.recording.scene.to_file(scene)
    words = ["separate", mixture, "--scene", scene, "-o", out, "--n-iter", 1, "--dereverberate"]
    assert main([*map(str, words)]) == 0
    assert_allclose(sum(soundfile.read(path)[0] for path in out.glob("*.wav")), dry(wet), atol=1e-5)
