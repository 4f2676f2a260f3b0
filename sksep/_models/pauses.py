"""Finding the stretches of a recording that hold only its background."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d, percentile_filter, uniform_filter1d

from .._basics.types import Array
from .._engine.spectra import consecutive
from .._engine.stft import Stft
from .survey import CELL_SECONDS, Survey, decibels

# Lengths are in the survey's frames of 64 ms, and levels in dB. No speech holds every band within
# a few dB for so long.
_STEADY_FRAMES, _STEADY_RANGE = 9, 5.5
# A pause is quieter than the sound itself. One that is this faint need not even be steady.
_STEADY_BELOW, _FAINT_BELOW, _FAINT_FRAMES = -5, -45, 3
# A soft stretch is mostly below the first level, and never above the second.
_SOFT_FRAMES, _SOFT_MOSTLY, _SOFT_PEAK = 15, -22, -9
# A clap or a door is shorter than this, and so does not set the level of the sound.
_LOUDEST_FRAMES = 20
# With fewer frames that change, steady sound is the sound itself, unless it is far below them.
_FEWEST_SOUNDING, _FAR_BELOW = 6, -25
_FRAMES_A_GROUP = 64
_SAME_LEVEL = 3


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
    cells: Array
    """The level in each of the survey's cells, which tells more exactly where a pause ends."""

    @classmethod
    def of(cls, survey: Survey, channels: Array) -> Pauses:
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
            steady &= total < total.max() + _FAR_BELOW
            changing[:] = False
        loudness = _loudness(total[~steady])
        faint = minimum_filter1d(total < loudness + _FAINT_BELOW, _FAINT_FRAMES)
        faint = maximum_filter1d(faint, _FAINT_FRAMES) | ~survey.bands[:, channels].any(axis=(1, 2))
        steady &= ~faint & (total < loudness + _STEADY_BELOW)
        soft = percentile_filter(total, 60, _SOFT_FRAMES) < loudness + _SOFT_MOSTLY
        soft &= maximum_filter1d(total, _SOFT_FRAMES) < loudness + _SOFT_PEAK
        soft = maximum_filter1d(soft, _SOFT_FRAMES) & ~faint & ~steady
        soft &= _away_from_tails(soft | steady | faint, total)
        cells = decibels(survey.cells[:, channels].mean(axis=1))
        return cls(survey.stft, changing & ~faint, faint, steady, soft, cells)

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
        flags = np.searchsorted(own, times + reach, "right") > np.searchsorted(own, times - reach)
        if stft.n_fft < self.stft.n_fft and len(self.cells) and not sounding.all():
            flags &= ~self._still_paused(stft, times, self.stft.times(np.flatnonzero(~sounding)))
        return flags

    def _still_paused(self, stft: Stft, times: Array, paused: Array) -> Array:
        """Flag the short frames that lie beside a paused time, and are no different in level."""
        cell = round(CELL_SECONDS * stft.sample_rate)
        peaks = maximum_filter1d(self.cells, max(stft.n_fft // cell, 1))
        nearest = paused[np.searchsorted((paused[1:] + paused[:-1]) / 2, times)]
        own, pause = (
            peaks.take((at * stft.sample_rate / cell).round().astype(int), mode="clip")
            for at in (times, nearest)
        )
        is_beside = abs(times - nearest) < self.stft.n_fft / stft.sample_rate
        return is_beside & (abs(own - pause) < _SAME_LEVEL)


def _away_from_tails(quiet: Array, levels: Array) -> Array:
    """Take from each quiet stretch the sound that dies away at its start, or rises at its end."""
    quiet, frames = quiet.copy(), np.flatnonzero(quiet)
    for run in consecutive(frames):
        own = frames[run]
        low = np.flatnonzero(levels[own] <= np.quantile(levels[own], 0.7) + _SAME_LEVEL)
        # At either end of the recording there is no sound for a tail to belong to.
        quiet[own[: low[0]]] = own[0] == 0
        quiet[own[low[-1] + 1 :]] = own[-1] == len(quiet) - 1
    return quiet


def _loudness(levels: Array) -> float:
    """Give the level above which half of the energy lies, leaving out brief bangs."""
    falling = np.sort(levels)[::-1][min(_LOUDEST_FRAMES, len(levels) // 4) :]
    energy = np.cumsum(10 ** (falling / 10), dtype=float)
    return float(falling[np.searchsorted(energy, energy[-1] / 2)])
