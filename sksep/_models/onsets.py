"""The points of a spectrogram at which a sound has just begun.

There the direct path has arrived and the echoes have not, and one source rules the bin.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._basics.types import Array
from .._engine.spectra import Spectra, mean_power

# An onset has this many times the power of the two frames before it, and of the floor.
# In noise there are few such, and fainter ones make up the number.
_SURE_RISE, _LEAST_RISE, _ENOUGH = 3.0, 1.2, 600
# The floor is a share of a bin's usual level, or a multiple of its noise.
_LEVEL_SHARE, _NOISE_MULTIPLE, _EMPTY_BIN = 0.01, 3.0, 1e-9
# In bins that a bang fills, this share of the frames would otherwise set the usual level.
_BANG_SHARE = 0.03


def rises(power: Array) -> Array:
    """Give each point's power over what came just before it, for ``(n_bins, n_frames)``."""
    ordered, n_frames = np.sort(power, axis=1), power.shape[1]
    usual = ordered[:, : max(round((1 - _BANG_SHARE) * n_frames), 1)].mean(axis=1, keepdims=True)
    floor = np.maximum(_LEVEL_SHARE * usual, _NOISE_MULTIPLE * ordered[:, n_frames // 10, None])
    before = np.pad(power, ((0, 0), (2, 0)), mode="edge")
    before = before[:, :-2] + before[:, 1:-1] + floor + np.float32(_EMPTY_BIN)
    rise = power / before
    rise[:, :2] = 0  # The start of a block is no onset.
    return rise


@dataclass(frozen=True)
class Onsets:
    """The sharpest onsets in some bins. Each array starts with ``n_bins`` and ends with points."""

    rises: Array
    frames: Array
    values: Array
    """complex64 ``(n_bins, n_channels, n_points)``"""

    @classmethod
    def of(cls, spectra: Spectra, bins: Array | slice, n_points: int) -> Onsets:
        """Find the best points of one block."""
        values = spectra.values[bins]
        rise = rises(mean_power(values)[:, : spectra.n_frames])
        rise[:, np.flatnonzero(np.diff(spectra.index) > 1) + 1] = 0
        frames = np.broadcast_to(spectra.index, rise.shape)
        return cls(rise, frames, values[..., : spectra.n_frames]).best(n_points)

    def best(self, n_points: int) -> Onsets:
        """Keep at most this many points in each bin."""
        kept = np.argpartition(-self.rises, min(n_points, self.rises.shape[1]) - 1)[:, :n_points]
        rows = np.arange(len(kept))[:, None]
        values = np.take_along_axis(self.values, kept[:, None], axis=2)
        return Onsets(self.rises[rows, kept], self.frames[rows, kept], values)

    def joined(self, other: Onsets | None) -> Onsets:
        """Give the points of both."""
        if other is None:
            return self
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Onsets(*(np.concatenate(pair, axis=-1) for pair in pairs))

    def pick(self, channels: Array, signs: Array) -> Onsets:
        """Give the points at some channels, each multiplied by a sign."""
        return replace(self, values=self.values[:, channels] * signs[:, None].astype(np.float32))

    @property
    def found(self) -> Array:
        """Whether each point is an onset, and does not just fill a place."""
        last = np.sort(self.rises, axis=None)[-_ENOUGH:][0]
        return self.rises > np.clip(last, _LEAST_RISE, _SURE_RISE)

    @property
    def phases(self) -> Array:
        """The values at a modulus of 1, so that gains do not matter; 0 where there is no onset."""
        return self.values / (abs(self.values) + np.float32(1e-30)) * self.found[:, None]
