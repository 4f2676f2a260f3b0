"""Estimates that come from a user's own code: checked, and laid out for the kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._basics.checks import check_finite
from .._basics.types import Array
from .._engine.model import Estimate, Model
from .._engine.spectra import Spectra
from .._engine.threads import Threads
from .._kernels.hermitian import check_covariances, pack
from .._kernels.passes import COVARIANCE_FLOOR, VARIANCE_FLOOR
from .acoustics import normalize


@dataclass(frozen=True)
class SuppliedModel(Model):
    """Asks a function for the variances of each block, and perhaps for the covariances."""

    supply: Callable[[Array], Any]
    n_sources: int
    label: str
    """Names the function in errors."""

    def step(self, state: None, frames: Spectra, threads: Threads) -> tuple[None, Estimate]:
        found = self.supply(frames.at_true_level())
        n_bins, n_channels, _ = frames.values.shape
        shape = self.n_sources, n_bins, n_channels, n_channels
        if not isinstance(found, tuple):
            found = found, np.broadcast_to(np.eye(n_channels), shape)
        if len(found) != 2:
            raise ValueError(
                f"{self.label} must give variances, or a pair (variances, covariances), got a "
                f"tuple of {len(found)}"
            )
        variances, covariances = found
        if np.shape(covariances) != shape:
            raise ValueError(
                f"{self.label} must give covariances of shape (n_sources, n_bins, n_channels, "
                f"n_channels) = {shape}, got {np.shape(covariances)}"
            )
        packed = pack(check_covariances(f"the covariances of {self.label}", covariances))
        packed = np.ascontiguousarray(packed.swapaxes(0, 1))
        levels = np.einsum("fjii->jf", packed)[..., None]
        checked = check_variances(self.label, variances, self.n_sources, frames)
        return None, Estimate(
            share_out(checked * levels, frames.power), normalize(packed, COVARIANCE_FLOOR)
        )


def check_variances(label: str, variances: Any, count: int, frames: Spectra) -> Array:
    """Accept ``(count, n_bins, n_frames)`` powers or masks from a function."""
    shape, found = (count, len(frames.values), frames.n_frames), np.asarray(variances)
    if found.shape != shape or found.dtype.kind not in "biuf":
        raise ValueError(
            f"{label} must give real variances of shape (n_sources, n_bins, n_frames) = {shape}, "
            f"got {found.dtype} of shape {found.shape}"
        )
    check_finite(f"the result of {label}", found)
    if found.min() < 0:
        raise ValueError(f"{label} gave a negative variance, {found.min():g}: variances are powers")
    return found.astype(np.float64)


def share_out(weights: Array, power: Array) -> Array:
    """Divide ``(n_bins, padded frames)`` power in proportion to ``(n, n_bins, n_frames)``."""
    total, n_frames = weights.sum(axis=0), weights.shape[2]
    shares = np.where(total > 0, weights / np.where(total > 0, total, 1), 1 / len(weights))
    variances = np.full((len(weights), *power.shape), VARIANCE_FLOOR, np.float32)
    variances[..., :n_frames] += shares * power[:, :n_frames]
    return variances
