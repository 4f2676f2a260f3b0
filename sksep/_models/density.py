"""How likely the direction of a point is, whatever its level."""

from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._kernels.forms import invert_roots, squared_lengths

_LOADING = 1e-7


@dataclass(frozen=True)
class DirectionDensity:
    """The complex angular central Gaussian, ``1 / (det R · (xᴴ R⁻¹ x)^I)``, for n covariances."""

    whitening: Array
    """``(n_bins, n, n_channels, n_channels)``, lower triangular."""
    log_det: Array

    @classmethod
    def of(cls, covariances: Array) -> DirectionDensity:
        """Prepare packed ``(n_bins, n, n_channels, n_channels)`` covariances."""
        n_bins, _, *square = covariances.shape
        flat = np.ascontiguousarray(covariances).reshape(-1, *square)
        roots, log_det = np.zeros(flat.shape, np.complex64), np.empty(len(flat), np.float32)
        invert_roots(flat, _LOADING, roots, log_det, np.empty(square, complex))
        return cls(roots.reshape(covariances.shape), log_det.reshape(n_bins, -1))

    def __getitem__(self, bins: Array) -> DirectionDensity:
        return DirectionDensity(self.whitening[bins], self.log_det[bins])

    def __call__(self, x: Array) -> Array:
        """Give each one's logarithm at the points of ``(n_bins, n_channels, padded frames)``."""
        n_bins, n_channels, n_padded = x.shape
        logs = np.empty((self.log_det.shape[1], n_bins, n_padded), np.float32)
        squared_lengths(self.whitening, np.ascontiguousarray(x), logs)
        logs += np.float32(1e-12)
        np.log(logs, out=logs)
        logs *= -n_channels
        logs -= self.log_det.T[..., None]
        return logs


def softmax(logits: Array) -> Array:
    """Turn logarithms into shares that sum to one over the first axis."""
    shares = np.exp(np.maximum(logits - logits.max(axis=0), -30))
    return shares / shares.sum(axis=0)
