"""Mixtures with known images, by the image source method."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.signal import oaconvolve

from .._basics.checks import check_audio, check_integer, check_number, check_sample_rate, count_of
from .._basics.types import Array
from .._values.pyroomacoustics import audible_order, simulate_responses
from .._values.recording import Recording
from .._values.scene import Scene
from ._noise import Noise, background, check_snr
from ._scenes import Seed
from ._speech import Speech, check_speech, choose_voices, dry_signal, speaker_names

_PEAK = 0.5


def room_responses(scene: Scene, sample_rate: int = 16000, max_order: int | None = None) -> Array:
    """Simulate the impulse responses of a scene, with pyroomacoustics.

    Parameters
    ----------
    scene : Scene
        With sources and a room.
    sample_rate : int, default=16000
    max_order : int, optional
        The most reflections on a path. By default, enough to fall by 60 dB, but at most 30
        in a shoebox, 8 in a pentagon, and fewer with more walls.

    Returns
    -------
    ndarray of shape (n_sources, n_times, n_channels)
        Paths have the gains of the prior, and its delays plus 40 samples, which hold the
        ringing of the interpolation filter.
    """
    if not isinstance(scene, Scene) or scene.room is None or scene.sources is None:
        raise ValueError(f"a simulation needs a Scene with sources and a room, got {scene!r}")
    order = audible_order(scene.room) if max_order is None else max_order
    order, sample_rate = check_integer("max_order", order, 0, 100), check_sample_rate(sample_rate)
    return simulate_responses(scene.room, scene.microphones, scene.sources, sample_rate, order)


def mix(signals: Iterable[ArrayLike], responses: Iterable[ArrayLike]) -> Array:
    """Convolve each dry signal with its source's responses, simulated or measured.

    Parameters
    ----------
    signals : array-like of shape (n_sources, n_times)
        Shorter ones are padded with silence.
    responses : array-like of shape (n_sources, n_taps, n_channels)

    Returns
    -------
    float32 ndarray of shape (n_sources, n_times, n_channels)
        The images. Their sum is the mixture.
    """
    dry = [check_audio(f"signal {j + 1}", signal) for j, signal in enumerate(signals)]
    filters = [check_audio(f"response {j + 1}", h) for j, h in enumerate(responses)]
    if len(dry) != len(filters) or any(signal.shape[1] != 1 for signal in dry):
        raise ValueError(
            f"expected one mono signal for each of {count_of(len(filters), 'source')}, "
            f"got shapes {[signal.shape for signal in dry]}"
        )
    images = np.zeros((len(dry), max(map(len, dry)), filters[0].shape[1]), np.float32)
    for image, signal, response in zip(images, dry, filters, strict=True):
        wet = oaconvolve(signal.T, response.T.astype(signal.dtype), axes=1).T[: len(image)]
        image[: len(wet)] = wet
    return images


def simulate(
    scene: Scene,
    signals: Iterable[ArrayLike],
    sample_rate: int = 16000,
    *,
    max_order: int | None = None,
) -> tuple[Recording, Array]:
    """Play one dry signal from each source of a scene, at the level it has.

    Returns
    -------
    recording : Recording
        The mixture, with its scene.
    images : ndarray of shape (n_sources, n_times, n_channels)
    """
    images = mix(signals, room_responses(scene, sample_rate, max_order))
    return Recording(images.sum(axis=0), sample_rate, scene), images


def make_mixtures(
    scenes: Scene | Sequence[Scene],
    speech: Speech = None,
    *,
    n_mixtures: int = 1,
    duration: float = 10,
    snr: float | None = None,
    noise: Noise = None,
    sample_rate: int = 16000,
    max_order: int | None = None,
    random_state: Seed = 0,
) -> tuple[list[Recording], list[Array]]:
    """Simulate ``X, y``: talkers of equal dry power, drawn at random, in given scenes.

    Parameters
    ----------
    scenes : Scene or list of Scene
        Each with sources and a room.
    speech : path or list of Recording, optional
        A folder for :func:`load_speech`, or dry recordings, one a speaker. By default, the
        bundled voices. Speech that is too short repeats, and so do speakers if too few.
    n_mixtures : int, default=1
        How many mixtures to make in each scene.
    duration : float, default=10
        In seconds.
    snr : float, optional
        Add noise, this many dB below all the talkers together. By default there is none.
    noise : path, array-like or Recording, optional
        The sound of that noise, as for :func:`make_conversations`.
    sample_rate : int, default=16000
    max_order : int, optional
        As for :func:`room_responses`.
    random_state : int or Generator, default=0

    Returns
    -------
    X : list of Recording
        Each with its scene, its speakers' names if they have any, and a peak of 0.5.
    y : list of ndarray of shape (n_sources, n_times, n_channels)
        The talkers alone, without the noise.

    Examples
    --------
    >>> from sksep.datasets import duong_scene, make_mixtures
    >>> X, y = make_mixtures(duong_scene(t60=0.13), n_mixtures=2, duration=1)
    >>> X[0], y[0].shape
    (Recording(1 s, 2 channels, 16000 Hz, 4 sources), (4, 16000, 2))
    """
    check_integer("n_mixtures", n_mixtures, 1)
    sample_rate = check_sample_rate(sample_rate)
    n_times = max(round(check_number("duration", duration, positive=True) * sample_rate), 1)
    check_snr(snr, noise)
    voices = check_speech(speech, sample_rate)
    rng = np.random.default_rng(random_state)
    X, y = [], []
    for scene in scenes if isinstance(scenes, Iterable) else [scenes]:
        responses = room_responses(scene, sample_rate, max_order)
        for _ in range(n_mixtures):
            chosen = choose_voices(voices, scene.n_sources, rng)
            dry = [excerpt(dry_signal(voice, sample_rate), n_times, rng) for voice in chosen]
            images = mix(dry, responses)
            talkers = images.sum(axis=0)
            rest = background(talkers, scene, sample_rate, snr, noise, rng)
            gain = peak_gain(talkers + rest)
            images *= gain
            audio = images.sum(axis=0) + gain * rest
            X.append(Recording(audio, sample_rate, scene, speaker_names(chosen)))
            y.append(images)
    return X, y


def peak_gain(mixture: Array) -> float:
    """Give the gain that brings a mixture's peak to 0.5."""
    return float(_PEAK / (abs(mixture).max() or 1))


def excerpt(signal: Array, n_times: int, rng: np.random.Generator) -> Array:
    """Cut a random stretch, going round if need be, and scale it to unit power."""
    spare = len(signal) - n_times
    start = rng.integers(spare if spare > 0 else len(signal))
    cut = (
        signal[start : start + n_times]
        if spare > 0
        else np.resize(np.roll(signal, -start), n_times)
    )
    return cut / (np.sqrt(np.mean(cut**2)) or 1)
