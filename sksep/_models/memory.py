"""What the earlier blocks of a long recording have taught about each source's place."""

from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate

_WEIGHT_IN_FRAMES = 40.0
_KEPT = 0.9
_PRIOR_SHARE = 0.02


@dataclass(frozen=True)
class SpatialMemory:
    """A mean of past covariances, weighted by how much of each block the source made up.

    A silent talker's covariance would drift toward the echoes of those who speak. Such a block
    weighs almost nothing here, so the talker is held to the place of their last words.
    """

    total: Array
    weights: Array
    latest: Array
    """The covariances of the last block."""

    @classmethod
    def after(cls, memory: "SpatialMemory | None", estimate: Estimate) -> "SpatialMemory":
        """Give what is remembered once a block has been fitted."""
        levels = np.einsum("fjii->fj", estimate.covariances) / estimate.covariances.shape[2] + 1e-30
        covariances = estimate.covariances / levels[..., None, None]
        power = estimate.variances.sum(axis=2, dtype=np.float64).T * levels
        shares = power / power.sum(axis=1, keepdims=True)
        overall = (shares * power.sum(axis=1, keepdims=True) ** 0.5).sum(axis=0)
        weights = (len(overall) * overall / overall.sum())[:, None, None] ** 2
        if memory is None:
            return cls(weights * covariances, weights, covariances)
        kept = _KEPT**weights
        total = kept * memory.total + weights * covariances
        return cls(total, kept * memory.weights + weights, covariances)

    def sharpen(self, prior: Array, kappa: float) -> tuple[Array, float]:
        """Give the prior and its weight for the next block."""
        learned = (self.total + _PRIOR_SHARE * prior) / (self.weights + _PRIOR_SHARE)
        weight = kappa + _WEIGHT_IN_FRAMES
        return prior + _WEIGHT_IN_FRAMES / weight * (learned - prior), weight
