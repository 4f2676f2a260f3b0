"""Who talks in which frames, from how much each is heard, and the spans that this makes."""

import numpy as np
from scipy.ndimage import label, maximum_filter1d, minimum_filter1d, uniform_filter1d

from .._basics.types import Array
from .._engine.spectra import consecutive
from .._engine.stft import Stft

LONGEST_PAUSE = 0.35
"""A turn bridges pauses shorter than this, in seconds."""
_SMOOTHED_SECONDS = 0.19
# No talker is taken to leak more than this into another's evidence: more is the other talking.
_MOST_LEAK = 0.12
_SPEECH_HZ = (120, 4000)
# A separated source likely talks at these shares of the sound and of its own loudness. A turn
# needs the second pair of shares for some time.
_LIKELY, _SURE, _SURE_SECONDS = (0.08, 0.003), (0.4, 0.03), 0.25


def smoothed(evidence: Array, stft: Stft) -> Array:
    """Average ``(n, n_frames)`` evidence over about a syllable."""
    size = 1 + 2 * int(_SMOOTHED_SECONDS * stft.sample_rate / stft.hop_length / 2)
    return np.maximum(uniform_filter1d(evidence, size, axis=1), 0)


def leakage(evidence: Array, audible: float) -> Array:
    """Give the evidence that each talker gets from the others' speech alone.

    That is nothing on a wide array in a dry room, and a tenth between neighbours on a narrow
    one. So it is measured: the usual share of each, in the frames that another one leads.
    """
    leader, lead = evidence.argmax(axis=0), evidence.max(axis=0)
    leaks = np.zeros((len(evidence),) * 2)
    for j in range(len(evidence)):
        if (frames := (leader == j) & (lead > audible)).any():
            leaks[:, j] = np.minimum(
                np.median(evidence[:, frames] / lead[frames], axis=1), _MOST_LEAK
            )
    np.fill_diagonal(leaks, 0)
    return leaks @ evidence


def sure_runs(likely: Array, proof: Array, needed: float, stft: Stft) -> Array:
    """Bridge the pauses in each row of flags, and keep the runs whose ``proof`` sums to enough."""
    size = 1 + 2 * round((LONGEST_PAUSE / 2) * stft.sample_rate / stft.hop_length)
    bridged = minimum_filter1d(maximum_filter1d(likely, size, axis=1), size, axis=1)
    runs = label(bridged, [[0, 0, 0], [1, 1, 1], [0, 0, 0]])[0]
    return bridged & (np.bincount(runs.ravel(), np.maximum(proof, 0).ravel()) > needed)[runs]


def spans(active: Array, stft: Stft, duration: float) -> list[tuple[int, float, float]]:
    """Turn ``(n_sources, n_frames)`` flags into a source's number, a start and an end."""
    found, half = [], stft.hop_length / stft.sample_rate / 2
    for j, frames in enumerate(map(np.flatnonzero, active)):
        times = stft.times(frames)
        for run in consecutive(frames):
            start, end = np.clip([times[run.start] - half, times[run.stop - 1] + half], 0, duration)
            found.append((j, round(float(start), 3), min(round(float(end), 3), duration)))
    return found


def flags(
    turns: list[tuple[int, float, float]], n_sources: int, times: Array, before: float, after: float
) -> Array:
    """Undo :func:`spans` for frames at some times, with each turn made longer by some seconds."""
    active = np.zeros((n_sources, len(times)), bool)
    for j, start, end in turns:
        active[j, slice(*np.searchsorted(times, [start - before, end + after]))] = True
    return active


def from_variances(variances: Array, stft: Stft) -> Array:
    """Tell who talks in each frame, from a separation's ``(n_sources, n_bins, n_frames)``.

    A source talks where it is within its own range of levels, and has a fair share of the sound.
    """
    low, high = np.searchsorted(stft.frequencies, _SPEECH_HZ)
    power = variances[:, min(low, stft.n_bins // 2) : high].sum(axis=1, dtype=float)
    power = smoothed(power / (power.max() or 1), stft)
    total = power.sum(axis=0) + 1e-30
    # Weighted by its own power, a source's mean level is that of its vowels.
    loudness = (power**1.5).sum(axis=1, keepdims=True) / (
        np.sqrt(power).sum(axis=1, keepdims=True) + 1e-30
    )
    floor = np.quantile(total[total > 1e-12] if total.max() > 1e-12 else total, 0.02)
    likely, sure = ((power > a * total) & (power > b * loudness) for a, b in (_LIKELY, _SURE))
    likely &= power > min(floor, 0.1 * loudness.max())
    return sure_runs(
        likely, likely & sure, _SURE_SECONDS * stft.sample_rate / stft.hop_length, stft
    )
