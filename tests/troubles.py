"""A short clean recording, and the means to spoil it and score what is left."""

from functools import cache

import numpy as np
from sklearn.pipeline import make_pipeline

from sksep import FullRankMAPSeparator, Recording, Room, RoomGeometryPrior, Scene
from sksep.datasets import make_mixtures, table_scene
from sksep.metrics import sdr

RING = np.add((2.8, 2.3, 1), 0.032 * np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]]))
AZIMUTH = [30, 140, 260]
SCENES = {
    2: table_scene(2, [20, 90, 150], t60=0.2),
    4: Scene.from_directions(RING, AZIMUTH, 15, 1.2, Room.shoebox((6, 5, 2.8), t60=0.3)),
    8: table_scene(8, AZIMUTH, t60=0.25),
}


@cache
def talkers(n_channels=4, rate=16000, duration=4):
    """Give a recording of three talkers, and their images."""
    [recording], [images] = make_mixtures(
        SCENES[n_channels], duration=duration, snr=45, sample_rate=rate, max_order=12
    )
    return recording, images[:3]


def hiss(recording, seconds, decibels, seed=0):
    """Give each microphone noise of its own, at a level relative to the recording's."""
    shape = round(seconds * recording.sample_rate), recording.n_channels
    noise = np.random.default_rng(seed).normal(size=shape).astype(np.float32)
    return noise * recording.audio.std() * np.float32(10 ** (decibels / 20))


def default(**parameters):
    return make_pipeline(RoomGeometryPrior(), FullRankMAPSeparator(**parameters))


def score(recording, images, estimator=None, times=slice(None), channels=slice(None)):
    """Give the talkers' mean SDR at some times and channels."""
    [found] = (estimator or default()).fit_transform([recording])
    assert np.isfinite(found).all()
    return sdr(images[..., channels], found[: len(images), times][..., channels]).mean()


def spliced(recording, pause, at):
    """Put a pause into a recording, and give the times of the rest."""
    audio = np.concatenate([recording.audio[:at], pause, recording.audio[at:]])
    times = np.r_[:at, at + len(pause) : len(audio)]
    return Recording(audio, recording.sample_rate, recording.scene, prior=recording.prior), times
