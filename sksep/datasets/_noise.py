"""Background noise, as a diffuse field at an array."""

import math
import numbers
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._basics.types import Array
from .._engine.stft import Stft
from .._engine.threads import Threads
from .._io.audio import audio_files
from .._io.files import PathLike, naming
from .._models import acoustics, geometry
from .._values.recording import Recording
from .._values.scene import Scene
from ._speech import dry_signal

type Noise = PathLike | ArrayLike | Recording | None

_WIDEST_SNR = 200
# The default noise is flat up to here, in Hz, and then falls by 3 dB an octave, as a fan's does.
_KNEE = 100.0
# The microphones' own hiss is 20 dB below the noise of the room.
_HISS = 0.1


def check_snr(snr: Any, noise: Noise) -> None:
    """Accept a level in dB, or None if there is no noise to play."""
    if snr is None:
        if noise is not None:
            raise ValueError("noise needs a level: pass snr too, in dB")
    elif isinstance(snr, bool) or not (
        isinstance(snr, numbers.Real) and abs(float(snr)) <= _WIDEST_SNR
    ):
        raise ValueError(f"snr must be None, or dB within ±{_WIDEST_SNR}, got {snr!r}")


def background(
    speech: Array,
    scene: Scene,
    sample_rate: int,
    snr: float | None,
    noise: Noise,
    rng: np.random.Generator,
) -> Array:
    """Give noise in the shape of ``speech``, ``(n_times, n_channels)``, and ``snr`` dB below it."""
    if snr is None:
        return np.zeros_like(speech)
    stft = Stft.at(sample_rate)
    if noise is None:
        unrelated = rng.standard_normal(speech.shape, np.float32)
        spectrum = np.maximum(stft.frequencies, _KNEE) ** -0.5
    else:
        unrelated = _excerpts(_sound(noise, sample_rate, rng), len(speech), scene.n_channels, rng)
        spectrum = np.ones(stft.n_bins)
    field = diffuse_field(unrelated, scene, stft, spectrum)
    field += _HISS * _rms(field) * rng.standard_normal(speech.shape, np.float32)
    return field * (_rms(speech) / _rms(field) * 10 ** (-float(snr) / 20))


def diffuse_field(unrelated: Array, scene: Scene, stft: Stft, spectrum: Array) -> Array:
    """Filter ``(n_times, n_channels)`` unrelated signals, and make them come from all around."""
    with Threads():
        mixing = spectrum[:, None, None] * _coherence_root(scene, stft)
        return stft.inverse(stft.forward(unrelated) @ mixing.astype(np.float32), len(unrelated))


def _rms(audio: Array) -> float:
    return math.sqrt(np.mean(np.square(audio), dtype=float))


def _coherence_root(scene: Scene, stft: Stft) -> Array:
    """Give Ω^½, ``(n_bins, n_channels, n_channels)``, which makes unrelated signals diffuse.

    Of all Ω's roots the symmetric one changes least from bin to bin, so it smears time least.
    """
    spacing = geometry.distances(scene.microphones, scene.microphones) / scene.speed_of_sound
    values, vectors = np.linalg.eigh(acoustics.diffuse_coherence(spacing, stft.frequencies))
    return (vectors * np.sqrt(np.maximum(values, 0))[:, None]) @ vectors.swapaxes(1, 2)


def _sound(noise: Any, sample_rate: int, rng: np.random.Generator) -> Array:
    """Give the mono samples that a ``noise`` argument means, with a peak of 1."""
    label = "noise"
    if isinstance(noise, str | os.PathLike):
        paths = audio_files(noise) if Path(noise).is_dir() else [Path(noise)]
        label = str(paths[rng.integers(len(paths))])
        noise = Recording.from_file(label)
    with naming(label):
        recording = noise if isinstance(noise, Recording) else Recording(noise, sample_rate)
        sound = dry_signal(recording, sample_rate)
        if not sound.any():
            raise ValueError("it is silent, so it cannot be brought to any snr")
    return (sound / abs(sound).max()).astype(np.float32)


def _excerpts(sound: Array, n_times: int, n_channels: int, rng: np.random.Generator) -> Array:
    """Give each channel the looped sound from another point, so that they are unrelated."""
    # Starting where there is energy keeps a short excerpt of a sparse sound from being silent.
    energy = np.cumsum(np.square(sound), dtype=float)
    first = np.searchsorted(energy, rng.random() * energy[-1], "right")
    starts = first + np.arange(n_channels) * len(sound) // n_channels
    return np.stack([np.resize(np.roll(sound, -start), n_times) for start in starts], axis=1)
