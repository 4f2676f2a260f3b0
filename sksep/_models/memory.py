"""What the earlier blocks of a long recording have taught about each source's place."""

from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate
from .tuning import Tuning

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
    def after(
        cls, memory: SpatialMemory | None, estimate: Estimate, tuning: Tuning
    ) -> SpatialMemory:
        """Give what is remembered once a block has been fitted."""
        covariances = estimate.covariances[:, : estimate.n_sources]
        levels = np.einsum("fjii->fj", covariances) / covariances.shape[2] + 1e-30
        covariances = covariances / levels[..., None, None]
        power = estimate.variances[: estimate.n_sources].sum(axis=2, dtype=np.float64).T * levels
        shares = power / power.sum(axis=1, keepdims=True)
        overall = (shares * power.sum(axis=1, keepdims=True) ** 0.5).sum(axis=0)
        weights = (len(overall) * overall / overall.sum())[:, None, None] ** 2
        if memory is None:
            return cls(weights * covariances, weights, covariances)
        kept = tuning.memory_kept**weights
        total = kept * memory.total + weights * covariances
        return cls(total, kept * memory.weights + weights, covariances)

    def sharpen(self, prior: Array, kappa: float, tuning: Tuning) -> tuple[Array, float]:
        """Give the prior and its weight for the next block."""
        learned = (self.total + _PRIOR_SHARE * prior) / (self.weights + _PRIOR_SHARE)
        weight = kappa + tuning.memory_weight
        return prior + tuning.memory_weight / weight * (learned - prior), weight
