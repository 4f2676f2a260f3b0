"""A bad microphone costs no more than leaving it out, and a good one is never accused."""

import re
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter
from sklearn.pipeline import make_pipeline
from troubles import SCENES, default, hiss, score, spliced, talkers

from sksep import (
    BinaryMaskSeparator,
    FullRankMAPSeparator,
    MultichannelNMFSeparator,
    Prior,
    Recording,
    Room,
    RoomGeometryPrior,
    Scene,
    SourceLocalizer,
    separate_file,
)
from sksep.datasets import make_conversations, make_mixtures, random_scene, simulate
from sksep.metrics import sdr

# Each takes a channel, white noise at the recording's level, and the time in seconds.
FAULTS = {
    "dead": lambda x, noise, time: 0 * x,
    "one bit": lambda x, noise, time: np.sign(noise) / 32768,
    "40 dB down": lambda x, noise, time: 0.01 * x + 0.001 * noise,
    "only noise": lambda x, noise, time: 10 * noise,
    "loud hiss": lambda x, noise, time: x + 3 * noise,
    "hum": lambda x, noise, time: x + 10 * noise.std() * np.sin(2 * np.pi * 60 * time),
    "wind": lambda x, noise, time: x + lfilter([0.5], [1, -0.995], noise) * (1 + np.sin(3 * time)),
    "a burst": lambda x, noise, time: x + 6 * noise * (abs(time - 2) < 0.6),
    "a dropout": lambda x, noise, time: x * (abs(time - 2) > 0.6),
    "lost packets": lambda x, noise, time: x * (time % 0.5 > 0.04),
    "inverted": lambda x, noise, time: -x,
}
SEPARATORS = {
    "noise": FullRankMAPSeparator(noise=True),
    "refiner": FullRankMAPSeparator(refiner="speech"),
    "n_fft": FullRankMAPSeparator(n_fft=600),
    "blocks": FullRankMAPSeparator(block_duration=2),
    "paper": FullRankMAPSeparator(dictionary=None, n_fft=1024),
    "em": MultichannelNMFSeparator(n_iter=20),
    "mask": BinaryMaskSeparator(),
}


def spoiled(recording, faults):
    audio, time = recording.audio.copy(), np.arange(recording.n_times) / recording.sample_rate
    noise = hiss(recording, recording.duration, 0, seed=1)
    for channel, fault in faults.items():
        audio[:, channel] = FAULTS[fault](audio[:, channel], noise[:, channel], time)
    return recording.replace(audio=audio)


@contextmanager
def naming(channels):
    """Expect warnings of just these channels, which they count from 1."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    openings = sorted(re.sub(r"(channel \d+) .*", r"\1", str(w.message)) for w in caught)
    assert openings == [f"channel {channel + 1}" for channel in sorted(channels)]


def cost(recording, images, faults, estimator=None, pause=None):
    """Give the dB lost at the other channels, against a recording without the bad ones."""
    good = [channel for channel in range(recording.n_channels) if channel not in faults]
    without = score(recording.pick(good), images[..., good], estimator)
    bad, times = spoiled(recording, faults), slice(None)
    if pause is not None:
        bad, times = spliced(bad, pause, 0)
    with naming(faults):
        return without - score(bad, images, estimator, times, good)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("rate", "channel"), [(16000, 2), (8000, 0), (48000, 3)])
def test_a_bad_microphone_costs_no_more_than_leaving_it_out(fault, rate, channel):
    assert cost(*talkers(4, rate), {channel: fault}) < 0.5


@pytest.mark.parametrize(
    ("n_channels", "faults"),
    [
        (4, {0: "dead", 1: "only noise"}),
        (4, {1: "only noise", 2: "only noise"}),
        (4, {1: "one bit", 3: "one bit"}),
        (4, {0: "hum", 3: "a dropout"}),
        (4, {0: "loud hiss", 2: "loud hiss"}),
        (4, {0: "a dropout", 2: "a dropout"}),
        (4, {1: "inverted", 2: "dead"}),
        (8, {5: "hum"}),
        (8, {0: "inverted", 4: "inverted"}),
        (8, {1: "wind", 2: "lost packets", 7: "one bit"}),
    ],
    ids=str,
)
def test_nor_do_several(n_channels, faults):
    assert cost(*talkers(n_channels), faults) < 0.5


@pytest.mark.parametrize("fault", ["one bit", "only noise", "hum", "a dropout", "inverted"])
@pytest.mark.parametrize("pause", ["zeros", "hiss", "hiss with the fault"])
def test_nor_does_one_beside_a_long_pause(fault, pause):
    recording, images = talkers()
    quiet = hiss(recording, 32, -50) * (pause != "zeros")
    if pause == "hiss with the fault":
        noise, time = hiss(recording, 32, 0, seed=2)[:, 1], np.arange(len(quiet)) / 16000
        quiet[:, 1] = FAULTS[fault](quiet[:, 1], noise, time)
    assert cost(recording, images, {1: fault}, pause=quiet) < 0.5


@pytest.mark.parametrize("separator", SEPARATORS.values(), ids=SEPARATORS)
@pytest.mark.parametrize("fault", ["dead", "only noise", "inverted"])
def test_nor_with_any_separator(separator, fault):
    assert cost(*talkers(), {1: fault}, make_pipeline(RoomGeometryPrior(), separator)) < 0.5


@pytest.mark.parametrize("fault", ["dead", "hum", "inverted"])
def test_nor_with_a_measured_prior_in_float64(fault):
    recording, images = talkers()
    prior = Prior.from_recordings([Recording(image, 16000) for image in images])
    recording = Recording(recording.audio.astype(np.float64), 16000, prior=prior)
    assert cost(recording, images, {3: fault}) < 0.5


@pytest.mark.parametrize("fault", ["dead", "one bit", "only noise", "inverted"])
def test_nor_in_a_third_of_a_second(fault):
    recording, images = talkers()
    word = slice(16000, 20800)
    assert cost(recording.replace(audio=recording.audio[word]), images[:, word], {2: fault}) < 0.5


@pytest.mark.parametrize("fault", ["wind", "hum", "lost packets"])
def test_nor_on_a_wide_array(fault):
    [recording], [images] = make_mixtures(random_scene(3, 2, 4), duration=4, snr=30, max_order=12)
    assert cost(recording, images[:2], {1: fault}) < 0.5


def test_an_inverted_microphone_costs_nothing_at_all():
    for n_channels in 2, 4:
        recording, images = talkers(n_channels)
        with naming([1]):
            found = score(spoiled(recording, {1: "inverted"}), images, channels=[0])
        assert found == pytest.approx(score(recording, images, channels=[0]), abs=0.1)


def test_one_of_a_pair_that_drops_out_is_still_used():
    recording, images = talkers(2)
    with pytest.warns(UserWarning, match="channel 2 drops out: too few are left"):
        [found] = default().fit_transform([spoiled(recording, {1: "a dropout"})])
    [usual] = default().fit_transform([recording])
    live = np.r_[:20000, 44000:64000]
    scores = [sdr(images[:, live, :1], each[:, live, :1]).mean() for each in (found, usual)]
    assert scores[0] > scores[1] - 1.5


@pytest.mark.parametrize(
    ("gains", "cause"),
    [
        ((1, 1, 1, 1), "all its channels are identical"),
        ((1, -1, 0.5, 2), "all its channels are identical"),
        ((0, 1, 0, 0), "channel 1 is silent"),
        ((1, 1, 0, 0), "channel 2 repeats another channel, and channel 3 is silent"),
    ],
)
@pytest.mark.parametrize("estimator", [default(), SourceLocalizer(2)], ids=["separate", "locate"])
def test_one_distinct_live_channel_is_refused(gains, cause, estimator):
    recording, _ = talkers()
    with pytest.raises(ValueError, match=f"mono in effect: {cause}"):
        estimator.fit_transform([recording.replace(audio=recording.audio[:, :1] * gains)])


@pytest.mark.parametrize("fault", ["dead", "one bit", "only noise"])
def test_a_pair_with_one_useless_microphone_is_refused(fault):
    with pytest.raises(ValueError, match="mono in effect: channel 1"):
        default().fit_transform([spoiled(talkers(2)[0], {0: fault})])


@pytest.mark.parametrize("fault", ["dead", "hum"])
def test_mono_files_come_from_a_healthy_microphone(fault, tmp_path):
    recording, images = talkers()
    soundfile.write(tmp_path / "in.wav", spoiled(recording, {0: fault}).audio, 16000, "FLOAT")
    with naming([0]):
        paths = separate_file(
            default(), tmp_path / "in.wav", tmp_path / "out", SCENES[4], mono=True
        )
    found = np.stack([soundfile.read(path, always_2d=True)[0] for path in paths])
    assert sdr(images[..., 1:2], found).min() > 6


def test_a_warning_counts_channels_as_the_file_does(tmp_path):
    recording, _ = talkers()
    audio = np.pad(spoiled(recording, {1: "dead"}).audio, [(0, 0), (1, 1)])
    soundfile.write(tmp_path / "in.wav", audio, 16000, "FLOAT")
    with naming([2]):
        default().fit_transform(
            [Recording.open(tmp_path / "in.wav", SCENES[4], channels=[1, 2, 3, 4])]
        )


@pytest.mark.parametrize("seed", range(8))
def test_good_microphones_in_any_room_raise_no_alarm(seed, rng):
    scene, duration = random_scene(2 + seed % 2 * 2, 1 + seed % 3, seed), [0.3, 3][seed > 1]
    [recording], _ = make_mixtures(scene, duration=duration, snr=5 + 6 * seed, max_order=10)
    gains = 10 ** (rng.uniform(-6, 6, scene.n_channels) / 20)
    with naming([]):
        default(n_iter=1).fit_transform([recording.replace(audio=recording.audio * gains)])


@pytest.mark.parametrize("n_talkers", [2, 4])
@pytest.mark.parametrize("below_mouth", [0.08, 0.25])
def test_lapel_microphones_raise_no_alarm(n_talkers, below_mouth, voices):
    mouths = np.array([[1, 1, 1.2], [5, 1.2, 1.2], [3, 4, 1.2], [1.2, 3.5, 1.2]])[:n_talkers]
    scene = Scene(mouths - [0, 0, below_mouth], mouths, Room.shoebox((6, 5, 2.8), t60=0.25))
    [talk], [images] = make_conversations(scene, duration=10, snr=45, max_order=10)
    dry = [(j == 0) * voices[j].audio[:48000, 0] for j in range(n_talkers)]
    with naming([]):
        assert score(talk, images[:n_talkers]) > 15
        default(n_iter=1).fit_transform([simulate(scene, dry, max_order=10)[0]])


@pytest.mark.parametrize("order", [[2, 3, 0, 1], [1, 2, 3, 0], [0, 3, 2, 1]], ids=str)
def test_channels_in_the_wrong_order_do_not_fit_the_scene(order):
    recording, _ = talkers()
    with pytest.warns(UserWarning, match="does not fit the scene.*order of the channels"):
        default(n_iter=1).fit_transform([recording.replace(audio=recording.audio[:, order])])
