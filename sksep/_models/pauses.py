"""Finding the stretches of a recording that hold only its background."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d, percentile_filter, uniform_filter1d

from .._basics.types import Array
from .._engine.stft import Stft, consecutive
from .survey import Survey, decibels

# Lengths are in the survey's frames of 64 ms, and levels in dB. No speech holds every band within
# a few dB for so long.
_STEADY_FRAMES, _STEADY_RANGE = 9, 5.5
# A pause is quieter than the sound itself. One that is this faint need not even be steady.
_STEADY_BELOW, _FAINT_BELOW, _FAINT_FRAMES = -5, -45, 3
# A soft stretch is mostly below the first level, and never above the second.
_SOFT_FRAMES, _SOFT_MOSTLY, _SOFT_PEAK = 15, -22, -9
# A clap or a door is shorter than this, and so does not set the level of the sound.
_LOUDEST_FRAMES = 20
_FEWEST_SOUNDING = 6
_FRAMES_A_GROUP = 64


@dataclass(frozen=True)
class Pauses:
    """Flags for each frame of a survey."""

    stft: Stft
    changing: Array
    """Holding sound that comes and goes, however faintly."""
    faint: Array
    """Too quiet to matter, whatever it holds."""
    steady: Array
    """Unchanging: a background, unless it is a source such as a motor."""
    soft: Array
    """Far below the sound for a second or more: a background, unless it is a quiet source."""

    @classmethod
    def of(cls, survey: Survey, channels: Array) -> "Pauses":
        """Find them from the levels of some channels."""
        power = survey.bands[:, channels].mean(axis=1)
        power = power[:, 1:] if power.shape[1] > 1 else power
        total = decibels(power.sum(axis=1))
        # A band that holds next to nothing cannot show that the sound has changed.
        levels = decibels(power + 1e-4 * power.sum(axis=1, keepdims=True))
        smooth = uniform_filter1d(levels, 2, axis=0)
        top = maximum_filter1d(smooth, _STEADY_FRAMES, axis=0, mode="mirror")
        ranges = top - minimum_filter1d(smooth, _STEADY_FRAMES, axis=0, mode="mirror")
        ceilings = np.where((ranges < _STEADY_RANGE).all(axis=1, keepdims=True), top, -np.inf)
        steady = (levels <= maximum_filter1d(ceilings, _STEADY_FRAMES + 4, axis=0) + 2).all(axis=1)

        # The first and the last frames are partly outside the recording.
        changing = ~steady
        changing[:2] = changing[-2:] = False
        if changing.sum() < _FEWEST_SOUNDING:
            steady[:] = changing[:] = False
        loudness = _loudness(total[~steady])
        faint = minimum_filter1d(total < loudness + _FAINT_BELOW, _FAINT_FRAMES)
        faint = maximum_filter1d(faint, _FAINT_FRAMES) | ~survey.bands[:, channels].any(axis=(1, 2))
        steady &= ~faint & (total < loudness + _STEADY_BELOW)
        soft = percentile_filter(total, 60, _SOFT_FRAMES) < loudness + _SOFT_MOSTLY
        soft &= maximum_filter1d(total, _SOFT_FRAMES) < loudness + _SOFT_PEAK
        soft = maximum_filter1d(soft, _SOFT_FRAMES) & ~faint & ~steady
        return cls(
            survey.stft,
            changing & ~faint,
            faint,
            steady,
            soft & _away_from_tails(soft | steady | faint, total),
        )

    def doubtful(self) -> list[Array]:
        """Give groups of frames that are background only if they are not from a source's place."""
        quiet = np.flatnonzero(self.soft | self.steady | self.faint)
        stretches = [quiet[run][self.soft[quiet[run]]] for run in consecutive(quiet)]
        groups = [np.flatnonzero(self.steady)]
        for frames in stretches:
            groups += np.array_split(frames, len(frames) // _FRAMES_A_GROUP + 1)
        return [group for group in groups if len(group)]

    def on(self, stft: Stft, n_times: int, sounding: Array) -> Array:
        """Carry flags of the frames that hold sound over to another STFT."""
        if stft == self.stft:
            return sounding
        times = stft.times(np.arange(stft.n_frames(n_times)))
        reach = max(stft.n_fft - self.stft.n_fft, self.stft.hop_length) / stft.sample_rate / 2
        own = self.stft.times(np.flatnonzero(sounding))
        return np.searchsorted(own, times + reach, "right") > np.searchsorted(own, times - reach)


def _away_from_tails(quiet: Array, levels: Array) -> Array:
    """Take from each quiet stretch the sound that dies away at its start, or rises at its end."""
    quiet, frames = quiet.copy(), np.flatnonzero(quiet)
    for run in consecutive(frames):
        own = frames[run]
        low = np.flatnonzero(levels[own] <= np.quantile(levels[own], 0.7) + 3)
        quiet[own[: low[0]]] = quiet[own[low[-1] + 1 :]] = False
    return quiet


def _loudness(levels: Array) -> float:
    """Give the level above which half of the energy lies, leaving out brief bangs."""
    falling = np.sort(levels)[::-1][min(_LOUDEST_FRAMES, len(levels) // 4) :]
    energy = np.cumsum(10 ** (falling / 10), dtype=float)
    return float(falling[np.searchsorted(energy, energy[-1] / 2)])
