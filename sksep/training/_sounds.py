"""Dry sounds to train on: voices that are varied, noises, and made-up music and machines."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter, resample_poly

from .._basics.types import Array
from .._values.recording import Recording
from ..datasets._simulate import excerpt

RATE = 16000
_MAJOR_SCALE = np.array([0, 2, 4, 5, 7, 9, 11])
_TABLE = np.arange(2048) / 2048


@dataclass(frozen=True)
class Sounds:
    """Draws signals of about unit power at ``RATE``."""

    voices: list[Recording]
    noises: list[Recording]

    def talkers(self, count: int, n_times: int, rng: np.random.Generator) -> list[Array]:
        """Give the speech of different people, at other speeds and tones."""
        chosen = np.resize(rng.permutation(len(self.voices)), count)
        return [_varied(self.voices[index], n_times, rng) for index in chosen]

    def noise(self, n_times: int, rng: np.random.Generator) -> Array:
        """Give a recorded noise, or else a machine."""
        if self.noises and rng.random() < 0.7:
            sound = _varied(self.noises[rng.integers(len(self.noises))], n_times, rng)
            if sound.any():  # Clips are often padded with zeros.
                return sound
        return _unit(_machine(n_times, rng))

    def babble(self, n_times: int, rng: np.random.Generator) -> Array:
        """Give several people who talk at once."""
        return _unit(np.sum(self.talkers(int(rng.integers(1, 7)), n_times, rng), axis=0))

    def band(self, count: int, n_times: int, rng: np.random.Generator) -> list[Array]:
        """Give instruments that play in one key and one beat, and so share their partials."""
        key, beat = rng.uniform(0, 12), int(RATE * rng.uniform(0.12, 0.6))
        return [_unit(_instrument(n_times, key, beat, rng)) for _ in range(count)]


def _unit(signal: Array) -> Array:
    return (signal / (signal.std() or 1)).astype(np.float32)


def _resonance(signal: Array, rng: np.random.Generator) -> Array:
    """Raise or lower a random band, by up to about 10 dB."""
    angle, radii = np.pi * 10 ** rng.uniform(-1.9, -0.1), rng.uniform(0.2, 0.7, 2)
    zeros, poles = ([1, -2 * r * np.cos(angle), r**2] for r in np.exp(-radii * angle))
    return lfilter(zeros, poles, signal)


def _varied(sound: Recording, n_times: int, rng: np.random.Generator) -> Array:
    down = int(np.clip(rng.normal(40, 3.5), 32, 52))
    signal = resample_poly(excerpt(sound.audio[:, 0], n_times * down // 40 + 1, rng), 40, down)
    signal = lfilter([1, rng.uniform(-0.6, 0.6)], [1], signal[:n_times])
    return _unit(_resonance(signal, rng))


def _machine(n_times: int, rng: np.random.Generator) -> Array:
    """Run a motor: a wavering buzz, and noise that throbs."""
    time = np.arange(n_times) / RATE
    turns = 10 ** rng.uniform(1.3, 2.7) * time + rng.random() * np.sin(rng.uniform(1, 5) * time)
    throb = 1 + rng.random() * np.sin(rng.uniform(2, 60) * time)
    buzz = (turns % 1) ** rng.integers(1, 6)
    signal = buzz - buzz.mean() + 10 ** rng.uniform(-2, 0.5) * throb * rng.normal(size=n_times)
    return _resonance(_resonance(lfilter([1], [1, -rng.uniform(-0.3, 0.97)], signal), rng), rng)


def _instrument(n_times: int, key: float, beat: int, rng: np.random.Generator) -> Array:
    """Play notes or chords that are blown, bowed, plucked or struck."""
    lowest, orders = int(rng.integers(17, 40)), np.arange(1, 25)
    n_partials = min(int(RATE / 2 / (16.35 * 2 ** ((lowest + 13) / 7 + 1))) + 3, len(orders))
    heights = rng.lognormal(0, 0.8, len(orders)) / orders ** rng.uniform(0.3, 2.2)
    wave = np.sin(2 * np.pi * _TABLE[:, None] * orders[:n_partials]) @ heights[:n_partials]
    attack, is_held = 10 ** rng.uniform(-2.7, -1), rng.random() < 0.5
    decay, depth = (0.3, 0.012 * rng.random()) if is_held else (10 ** rng.uniform(0, 1.2), 0.0)
    breath = 30.0 if not is_held and rng.random() < 0.2 else 10 ** rng.uniform(-3, -1)
    chord = [0, 2, 4] if rng.random() < 0.25 else [0]
    signal, start, degree = np.zeros(n_times + 5 * beat), 0, lowest + 4
    while start < n_times:
        length = beat * int(rng.choice([1, 1, 2, 2, 4]))
        time = np.arange(length + beat // 2) / RATE
        degree = int(np.clip(degree + rng.integers(-3, 4), lowest, lowest + 9))
        clock = time + depth / 35 * np.sin(rng.uniform(28, 42) * time)
        note = breath * wave.std() * rng.normal(size=len(time))
        for octave, step in (divmod(degree + above, 7) for above in chord):
            pitch = 16.35 * 2 ** (
                octave + (key + _MAJOR_SCALE[step] + rng.normal(0, 0.05)) / 12 - 1
            )
            note += np.interp(pitch * clock % 1, _TABLE, wave)
        shape = np.minimum(time / attack, 1) * np.exp(-decay * time)
        shape *= np.clip((time[-1] - time) * RATE / (beat / 2), 0, 1) ** 2
        if rng.random() < 0.9 or not start:
            signal[start : start + len(time)] += rng.uniform(0.5, 1) * shape * note
        start += length
    return _resonance(signal[:n_times], rng)
