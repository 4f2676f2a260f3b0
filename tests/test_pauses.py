"""Quiet teaches the model nothing, and the background does not eat the talkers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.pipeline import make_pipeline
from troubles import SCENES, default, hiss, score, spliced, talkers

from sksep import (
    BinaryMaskSeparator,
    FullRankMAPSeparator,
    MultichannelNMFSeparator,
    Prior,
    Recording,
    RoomGeometryPrior,
    SourceLocalizer,
)
from sksep.datasets import make_conversations, make_mixtures, simulate, table_scene
from sksep.metrics import sdr


def hum(recording, seconds):
    time = np.arange(seconds * recording.sample_rate)[:, None] / recording.sample_rate
    mains = 0.08 * recording.audio.std() * np.sin(2 * np.pi * 50 * time)
    return mains.astype(np.float32) + hiss(recording, seconds, -55)


def rumble(recording, seconds):
    noise = hiss(recording, seconds, -45)
    return lfilter([1], [1, -0.97], noise + noise[:, :1], axis=0).astype(np.float32)


def ticking(recording, seconds):
    noise = hiss(recording, seconds, -55)
    return noise * (1 + 30 * (np.arange(len(noise)) % 8000 < 100))[:, None].astype(np.float32)


PAUSES = {
    "zeros": lambda recording, seconds: 0 * hiss(recording, seconds, 0),
    "faint hiss": lambda recording, seconds: hiss(recording, seconds, -50),
    "hiss": lambda recording, seconds: hiss(recording, seconds, -30),
    "hum": hum,
    "rumble": rumble,
    "a clock": ticking,
}


def cost(recording, images, pause, at, estimator=None):
    longer, times = spliced(recording, pause, at)
    return score(recording, images, estimator) - score(longer, images, estimator, times)


@pytest.mark.parametrize("kind", PAUSES)
@pytest.mark.parametrize(("seconds", "where"), [(1, 0), (35, 0), (12, 0.5), (12, 1)])
def test_a_pause_costs_under_half_a_decibel(kind, seconds, where):
    recording, images = talkers()
    at = int(where * recording.n_times)
    assert cost(recording, images, PAUSES[kind](recording, seconds), at) < 0.5


@pytest.mark.parametrize(("n_channels", "rate"), [(2, 8000), (2, 48000), (8, 16000)])
@pytest.mark.parametrize("kind", ["zeros", "hiss"])
def test_nor_does_it_at_other_rates_and_arrays(n_channels, rate, kind):
    recording, images = talkers(n_channels, rate)
    assert cost(recording, images, PAUSES[kind](recording, 8), 0) < 0.5


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_fft": 512},
        {"n_fft": 4096},
        {"n_fft": 1500, "hop_length": 400},
        {"noise": True},
        {"refiner": "speech"},
        {"block_duration": 2},
        {"dictionary": None, "noise": True},
    ],
    ids=str,
)
def test_nor_with_other_parameters(parameters):
    recording, images = talkers()
    assert cost(recording, images, hiss(recording, 10, -40), 0, default(**parameters)) < 0.5


def test_nor_in_float64():
    recording, images = talkers()
    recording = recording.replace(audio=recording.audio.astype(np.float64))
    assert cost(recording, images, hiss(recording, 10, -40), 0) < 0.5


@pytest.mark.parametrize("kind", ["zeros", "hiss", "a clock"])
def test_nor_with_a_measured_prior_and_no_scene(kind):
    recording, images = talkers()
    prior = Prior.from_recordings([Recording(image, 16000) for image in images])
    recording = recording.replace(scene=None, prior=prior)
    assert cost(recording, images, PAUSES[kind](recording, 15), 0, FullRankMAPSeparator()) < 0.5


@pytest.mark.parametrize("kind", ["zeros", "faint hiss"])
def test_nor_for_a_single_word_in_a_long_silence(kind):
    recording, images = talkers()
    word = slice(16384, 16384 + 5120)
    recording, images = recording.replace(audio=recording.audio[word]), images[:, word]
    assert cost(recording, images, PAUSES[kind](recording, 8), 0) < 0.5


def test_a_pause_does_not_move_the_located_sources():
    recording, _ = talkers()
    longer, _ = spliced(recording, hiss(recording, 30, -35), 0)
    found = SourceLocalizer("auto").localize(longer).scene.azimuth
    assert_allclose(found, recording.scene.azimuth, atol=6)


def test_a_pause_is_shared_equally_or_is_the_noise():
    recording, _ = talkers()
    longer, _ = spliced(recording, hiss(recording, 5, -40), 0)
    pause = longer.audio[:64000]
    [shared], [apart] = (default(noise=noise).fit_transform([longer]) for noise in (False, True))
    assert shared.shape == (3, *longer.audio.shape)
    assert_allclose(shared[:, :64000], np.stack([pause / 3] * 3), atol=1e-8)
    assert_allclose(apart[3, :64000], pause, atol=1e-8)
    assert not apart[:3, :64000].any()


@pytest.mark.parametrize("snr", [None, 30, 10])
@pytest.mark.parametrize("make", [make_mixtures, make_conversations])
def test_a_noise_image_does_not_eat_the_talkers(make, snr):
    [recording], [images] = make(table_scene(4, [20, 130, 250], t60=0.6), duration=9, snr=snr)
    gain = score(recording, images[:3], default(noise=True)) - score(recording, images[:3])
    assert gain > (0 if snr == 10 else -0.2)


@pytest.mark.parametrize("noise", [False, True])
@pytest.mark.parametrize("level", [0.2, 1])
def test_a_steady_motor_in_the_scene_is_a_source(voices, rng, noise, level):
    dry = np.stack([voice.audio[:128000, 0] / voice.audio.std() for voice in voices[:3]])
    dry[:, :64000] = 0
    motor = lfilter([1], [1, -0.8], rng.normal(size=128000))
    dry[2] = level * motor / motor.std()
    recording, images = simulate(SCENES[4], dry, max_order=12)
    [found] = default(noise=noise).fit_transform([recording])
    alone = slice(8000, 56000)
    assert sdr(images[2:, alone], found[2:3, alone]) > 10
    assert sdr(images, found[:3]).min() > 6


@pytest.mark.parametrize(
    "separator",
    [
        FullRankMAPSeparator(noise=True),
        FullRankMAPSeparator(refiner="speech"),
        FullRankMAPSeparator(dictionary=None),
        FullRankMAPSeparator(init="blind"),
        MultichannelNMFSeparator(n_iter=5),
        BinaryMaskSeparator(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n_times", [1, 4800, 80000])
def test_pure_silence_gives_silence(separator, n_times):
    silence = Recording(np.zeros((n_times, 4), np.float32), 16000, SCENES[4])
    [images] = make_pipeline(RoomGeometryPrior(), separator).fit_transform([silence])
    assert images.shape[1:] == (n_times, 4)
    assert not images.any()
