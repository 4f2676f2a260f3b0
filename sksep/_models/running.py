"""Spatial covariances that learn from one frame at a time."""

from collections import deque

import numpy as np
from scipy.ndimage import uniform_filter1d

from .._basics.types import Array
from .._engine.stft import Stft
from .._engine.threads import even_slices
from .._kernels import frame as kernels
from .._kernels.lanes import WIDTH, padded
from . import acoustics
from .live_tuning import LiveTuning

_ROOM_SECONDS = 30.0
# One core keeps up with so many channels. Beyond them, it learns in shifts.
_MOST_WITHOUT_SHIFTS, _CHANNELS_A_SHIFT = 16, 8
# Quiet points tell of the room too, and of the microphones' own noise.
_LEAST_WEIGHT = np.float32(0.1)


def bins_last(values: Array) -> Array:
    """Lay ``(n_bins, ...)`` out for the kernels of one frame. The last bin fills the padding."""
    bins = np.minimum(np.arange(padded(len(values))), len(values) - 1)
    return np.ascontiguousarray(np.moveaxis(values[bins], 0, -1), np.float32)


def _normalized(matrices: Array, loading: float = 1e-5) -> Array:
    """Do as :func:`acoustics.normalize` does, in place, with the bins last."""
    diagonal = np.einsum("...iif->...if", matrices)
    diagonal += np.float32(1e-20)
    matrices /= diagonal.mean(axis=-2)[..., None, None, :]
    diagonal += np.float32(loading)
    return matrices


class RunningCovariances:
    """``R = κ M + S``, where S sums what each row has heard. The last row is the background.

    ``expected`` is what is known beforehand, packed ``(n_bins, n, n_channels, n_channels)``, and
    ``kappa`` is in seconds. Everything else has the layout of ``kernels.frame``.
    """

    def __init__(self, expected: Array, kappa: float, stft: Stft, tuning: LiveTuning) -> None:
        self._stft, self._tuning = stft, tuning
        self._hop = stft.hop_length / stft.sample_rate
        self._expected, self._kappa = bins_last(expected), kappa / self._hop
        self._prior, self.covariances = self._expected.copy(), self._expected.copy()
        self._sums, self._heard = np.zeros_like(self._prior), np.zeros_like(self._prior[0])
        self._gains = np.ones_like(self._heard[0])
        n_channels = expected.shape[2]
        n_shifts = n_channels // _CHANNELS_A_SHIFT if n_channels > _MOST_WITHOUT_SHIFTS else 1
        self._shifts = deque(even_slices(self._sums.shape[-1] // WIDTH, n_shifts))

    def learn(
        self, frame: Array, deafness: Array, variances: Array, weights: Array, rows: Array
    ) -> None:
        """Teach some rows a frame, each point by its weight.

        The work grows as the cube of the channels, so the bins of a large array learn in shifts.
        Neighbouring frames share most of their samples, and one can stand for several.
        """
        self._shifts.rotate()
        shift = self._shifts[0]
        kernels.learn(
            (0,) * len(frame),
            frame,
            deafness,
            variances,
            self.covariances,
            weights * len(self._shifts),
            rows,
            shift.start * WIDTH,
            shift.stop * WIDTH,
            self._tuning.memory / self._hop,
            self._kappa,
            self._prior,
            self._sums,
        )

    def hear_room(self, frame: Array, weights: Array, dead: Array) -> None:
        """Add a frame of sound to the covariance of all that has been heard."""
        weights, kept = weights + _LEAST_WEIGHT, 1 - self._hop / _ROOM_SECONDS
        kernels.add_directions((0,) * len(frame), frame, weights, kept, self._heard)
        for i in np.flatnonzero(dead):  # Or nothing could be heard there when it comes back.
            self._heard[i, i] += weights / len(frame)

    def _room(self) -> Array:
        """Give the covariance of a talker who could be anywhere: smooth, and real."""
        smooth = self._smoothed(self._heard, self._tuning.room_hz)
        return _normalized(smooth + smooth.swapaxes(0, 1), acoustics.DIAGONAL_LOADING)

    def _smoothed(self, matrices: Array, hertz: float) -> Array:
        return uniform_filter1d(matrices, 1 + 2 * round(hertz / self._stft.bin_width / 2))

    def _renew(self, rows: slice, prior: Array) -> None:
        self._prior[rows] = prior
        self.covariances[rows] = _normalized(self._sums[rows] + self._kappa * self._prior[rows])

    def calibrate(self, gains: Array) -> None:
        """Fit a prior from geometry to the microphones' gains, ``(n_bins, n_channels)``."""
        self._gains = bins_last(gains)
        self._fit_geometry(slice(None))

    def _fit_geometry(self, rows: slice) -> None:
        prior = self._expected[rows] * (self._gains[:, None] * self._gains)
        self._renew(rows, _normalized(prior, self._tuning.loading))

    def follow_trends(self, n_taken: int, rows: Array) -> None:
        """With no prior, draw some taken places to their own trends, and the rest to the room."""
        room, weight = self._room(), self._tuning.room_kappa / self._hop
        for j in rows[rows < n_taken]:
            trend = self._smoothed(self._sums[j], self._tuning.trend_hz)
            self._renew(slice(j, j + 1), _normalized(trend + weight * room))
        self._prior[n_taken:] = self.covariances[n_taken:-1] = room
        self._renew(slice(-1, None), room)

    def keep_free(self, j: int, *, forget: bool) -> None:
        """Hold a free place at its prior, while its sums wait for a newcomer to be confirmed."""
        self.covariances[j] = self._prior[j]
        if forget:
            self._sums[j] = 0

    def move(self, j: int, degrees: float, expected: Array | None) -> None:
        """Let go of a place that its owner has left, and expect them at any new one."""
        self._sums[j] *= np.float32(np.exp(-degrees / self._tuning.stale_degrees))
        if expected is not None:
            self._expected[j] = bins_last(expected)
            self._fit_geometry(slice(j, j + 1))
