"""How likely the direction of a point is, whatever its level."""

from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._engine.spectra import real_dot
from .._kernels.hermitian import unpack


@dataclass(frozen=True)
class DirectionDensity:
    """The complex angular central Gaussian, ``1 / (det R · (xᴴ R⁻¹ x)^I)``, for n covariances."""

    whitening: Array
    """``(n_bins, n * n_channels, n_channels)``"""
    log_det: Array

    @classmethod
    def of(cls, covariances: Array) -> "DirectionDensity":
        """Prepare packed ``(n_bins, n, n_channels, n_channels)`` covariances."""
        n_bins, _, n_channels, _ = covariances.shape
        roots = np.linalg.cholesky(unpack(covariances) + 1e-7 * np.eye(n_channels))
        log_det = 2 * np.log(np.einsum("fjii->fji", roots).real).sum(axis=2, keepdims=True)
        whitening = np.linalg.inv(roots).astype(np.complex64).reshape(n_bins, -1, n_channels)
        return cls(whitening, log_det.astype(np.float32))

    def __getitem__(self, bins: slice | Array) -> "DirectionDensity":
        return DirectionDensity(self.whitening[bins], self.log_det[bins])

    def __call__(self, x: Array) -> Array:
        """Give the logarithm, ``(n, n_bins, n_frames)``, for ``(n_bins, n_channels, n_frames)``."""
        n_bins, n_channels, n_frames = x.shape
        white = (self.whitening @ x).reshape(n_bins, -1, n_channels, n_frames)
        lengths = real_dot(white, white) + np.float32(1e-12)
        return (-n_channels * np.log(lengths) - self.log_det).swapaxes(0, 1)


def softmax(logits: Array) -> Array:
    """Turn logarithms into shares that sum to one over the first axis."""
    shares = np.exp(np.maximum(logits - logits.max(axis=0), -30))
    return shares / shares.sum(axis=0)
