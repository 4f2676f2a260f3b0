"""What the earlier blocks of a long recording have taught about each source's place."""

from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .gaussian import Estimate

_WEIGHT_IN_FRAMES = 40.0
_KEPT = 0.9
_PRIOR_SHARE = 0.02


@dataclass
class SpatialMemory:
    """A mean of past covariances, weighted by how much of each block the source made up.

    A silent talker's covariance would drift toward the echoes of those who speak. Such a block
    weighs almost nothing here, so the talker is held to the place of their last words.
    """

    total: Array | None = None
    weights: Array | None = None

    def add(self, estimate: Estimate) -> None:
        estimate = estimate.normalized()
        power = estimate.variances.sum(axis=2, dtype=np.float64).T
        shares = power / power.sum(axis=1, keepdims=True)
        overall = (shares * power.sum(axis=1, keepdims=True) ** 0.5).sum(axis=0)
        weights = (len(overall) * overall / overall.sum())[:, None, None] ** 2
        if self.total is None or self.weights is None:
            self.total, self.weights = weights * estimate.covariances, weights
        else:
            kept = _KEPT**weights
            self.total = kept * self.total + weights * estimate.covariances
            self.weights = kept * self.weights + weights

    def sharpen(self, prior: Array, kappa: float) -> tuple[Array, float]:
        """Give the prior and its weight for the next block."""
        if self.total is None or self.weights is None:
            return prior, kappa
        learned = (self.total + _PRIOR_SHARE * prior) / (self.weights + _PRIOR_SHARE)
        weight = kappa + _WEIGHT_IN_FRAMES
        return prior + _WEIGHT_IN_FRAMES / weight * (learned - prior), weight
