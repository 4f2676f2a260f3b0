"""Random rooms and talkers, separated by the default: what the refiner learns to mend."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import lfilter, resample_poly

from .._basics.types import Array
from .._engine.model import Estimate
from .._engine.spectra import Spectra
from .._engine.stft import Stft
from .._engine.threads import Threads
from .._estimators.full_rank import FullRankMAPSeparator
from .._estimators.geometry_prior import scene_prior
from .._models.network import N_BINS, LowBand
from .._values.recording import Recording
from ..datasets import mix, perturb_scene, random_scene, room_responses
from ..datasets._simulate import excerpt

SPEECH_RATE = 16000
CROP_FRAMES = 48
# The network sees nothing above 3 kHz, so rooms are simulated at half the rate.
_STFT = Stft.at(SPEECH_RATE // 2)
_CHANNELS = {2: 0.7, 3: 0.12, 4: 0.09, 5: 0.01, 6: 0.03, 7: 0.01, 8: 0.04}
_SOURCES = {2: 0.15, 3: 0.33, 4: 0.44, 5: 0.08}


@dataclass(frozen=True)
class Example:
    """The low band of a separated mixture, with its features and its true images."""

    band: LowBand
    features: Array
    references: Array

    def crop(self, start: int, n_frames: int) -> tuple[Array, Spectra, Estimate, Array]:
        """Give the features, spectra, estimate and references of some frames."""
        features, values, variances, references = (
            np.ascontiguousarray(array[..., start : start + n_frames])
            for array in (
                self.features,
                self.band.spectra.values,
                self.band.estimate.variances,
                self.references,
            )
        )
        estimate = replace(self.band.estimate, variances=variances)
        return features, Spectra(values, n_frames, 1.0), estimate, references


def _pick(odds: dict[int, float], rng: np.random.Generator) -> int:
    return int(rng.choice(list(odds), p=list(odds.values())))


def _talk(voice: Recording, n_times: int, rng: np.random.Generator) -> Array:
    """Give speech at another speed, tone and level, perhaps with a pause."""
    down = int(rng.integers(35, 46))
    signal = resample_poly(excerpt(voice.audio[:, 0], n_times * down // 20 + 1, rng), 20, down)
    signal = lfilter([1, rng.uniform(-0.6, 0.6)], [1], signal[:n_times])
    signal *= 10 ** (rng.uniform(-4, 4) / 20) / (signal.std() or 1)
    if rng.random() < 0.25:
        start, length = rng.integers(n_times), rng.integers(n_times // 8, 2 * n_times // 3)
        signal[max(start - length // 2, 0) : start + length // 2] = 0
    return signal.astype(np.float32)


def _color(responses: Array, rng: np.random.Generator) -> Array:
    """Give each microphone its own tone, and sometimes a baffle that shades each source."""
    n_sources, _, n_channels = responses.shape
    tone = rng.normal(size=(1, n_channels, 3)) * [0.1, 0.04, 0.04] * rng.random()
    if rng.random() < 0.3:
        tone = tone + rng.normal(size=(n_sources, n_channels, 1)) * [0.3, -0.25, 0] * rng.random()
    taps = np.broadcast_to(tone + np.array([1, 0, 0]), (n_sources, n_channels, 3))
    return np.einsum("jik,kjti->jti", taps, [np.roll(responses, k, axis=1) for k in range(3)])


def make_example(voices: list[Recording], rng: np.random.Generator, threads: Threads) -> Example:
    """Simulate a mixture of 3.5 to 10 s, and separate it with a mismeasured scene."""
    rate = int(_STFT.sample_rate)
    scene = random_scene(_pick(_CHANNELS, rng), _pick(_SOURCES, rng), rng)
    n_times = int(rate * rng.uniform(3.5, 10))
    chosen = np.resize(rng.permutation(len(voices)), scene.n_sources)
    responses = room_responses(scene, rate)
    if rng.random() < 0.5:
        responses = _color(responses, rng)
    images = mix([_talk(voices[index], n_times, rng) for index in chosen], responses)
    mixture = images.sum(axis=0)
    if rng.random() < 0.5:
        noise = lfilter([1], [1, -rng.uniform(0, 0.95)], rng.normal(size=mixture.shape), axis=0)
        mixture += noise / noise.std() * mixture.std() * 10 ** (-rng.uniform(20, 60) / 20)

    n_echoes = 0
    if rng.random() < 0.65:
        azimuth, distance, t60 = rng.uniform(0, [6, 0.25, 0.5])
        scene = perturb_scene(scene, azimuth, distance, t60, random_state=rng)
    elif rng.random() < 0.4:
        n_echoes = int(rng.integers(1, 7))
    recording = Recording(mixture, rate, prior=scene_prior(scene, n_echoes))
    separator = FullRankMAPSeparator().fit([recording])
    with warnings.catch_warnings(action="ignore"):  # The scene is wrong on purpose.
        [(spectra, estimate)] = (p.fit for p in separator.run(recording, threads).pieces if p.fit)
    if estimate.prior is None or spectra.n_frames < CROP_FRAMES:
        return make_example(voices, rng, threads)
    band, n = LowBand.of(spectra, estimate), estimate.n_sources
    features = band.features(threads)
    sources = Estimate(band.estimate.variances[:n], band.estimate.covariances[:, :n].copy())
    truths = [_STFT.analyze(image).take(spectra.index) for image in images]
    references = [truth.values[:N_BINS] * (truth.scale / (spectra.scale or 1)) for truth in truths]
    return Example(LowBand(band.spectra, sources), features, np.stack(references))
