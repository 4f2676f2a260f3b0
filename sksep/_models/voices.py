"""How much each seat is heard in each frame."""

from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._engine.threads import Threads
from .._kernels.lanes import padded
from .bands import Bands
from .density import DirectionDensity, softmax
from .signatures import Signatures

_TREND_WEIGHT = 8.0
_LOADING = 0.01
_N_ITER = 6
_SHARPEN = 1.5
_FRAMES_A_TASK = padded(32)


@dataclass(frozen=True)
class SeatModel:
    """A mixture over the directions of a frame's points: one class a seat, and one for echoes."""

    density: DirectionDensity

    @classmethod
    def of(cls, seats: Signatures, bands: Bands) -> SeatModel:
        """Where a seat was little heard in a band, it leans on its trend."""
        n_seats, n_bands, n_entries = seats.sums.shape
        n_channels = round(n_entries**0.5)
        means = (seats.sums + _TREND_WEIGHT * 0.9 * seats.trends()) / (
            seats.weights[..., None] + _TREND_WEIGHT
        )
        covariances = np.zeros((n_bands, n_seats + 1, n_channels, n_channels))
        covariances[:, :-1] = means.swapaxes(0, 1).reshape(n_bands, n_seats, n_channels, -1)
        covariances += (1 + _LOADING) / n_channels * np.eye(n_channels)
        return cls(DirectionDensity.of(covariances)[np.repeat(np.arange(n_bands), bands.widths)])

    def hear(self, directions: Array, weights: Array, threads: Threads) -> Array:
        """Give the weight of the points that each class has in each frame.

        The shares of the classes in a frame are found by EM. Gives ``(n_seats + 1, n_frames)``.
        """

        def fit(frames: slice) -> Array:
            likelihood = softmax(_SHARPEN * self.density(directions[..., frames]))
            likelihood = np.ascontiguousarray(likelihood.transpose(2, 0, 1))
            counted = weights[:, frames].T[..., None]
            shares: Array = np.ones((*likelihood.shape[:2], 1), np.float32)
            for _ in range(_N_ITER):
                inverse = 1 / (likelihood.swapaxes(1, 2) @ shares)
                found = shares * (likelihood @ (counted * inverse))
                shares = found + np.float32(1e-3)
            return found[..., 0].T

        starts = range(0, directions.shape[2], _FRAMES_A_TASK)
        tasks = [slice(start, start + _FRAMES_A_TASK) for start in starts]
        return np.concatenate(threads.map(fit, tasks), axis=1)
