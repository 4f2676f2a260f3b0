"""Runs of bins that share their variances.

Speech is smooth across high bins, so bands of a constant relative width separate as well
as single bins do, at a seventh of the cost of the products with the dictionary.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

from .._basics.types import Array


@dataclass(frozen=True)
class Bands:
    """Band b is the bins ``edges[b]:edges[b + 1]``."""

    edges: Array

    @classmethod
    @lru_cache
    def proportional(cls, n_bins: int, sharpness: int = 28, least: int = 1) -> Bands:
        """Make bands about ``1 / sharpness`` of their frequency wide, or else ``least`` bins."""
        edges = [0]
        while edges[-1] < n_bins:
            edges.append(min(edges[-1] + max(1 + edges[-1] // sharpness, least), n_bins))
        return cls(np.array(edges))

    @cached_property
    def widths(self) -> Array:
        return np.diff(self.edges)

    @property
    def limits(self) -> list[tuple[int, int]]:
        return list(pairwise(self.edges.tolist()))

    def mean(self, values: Array) -> Array:
        """Average the first axis from bins to bands."""
        sums = np.add.reduceat(values, self.edges[:-1])
        return (sums.T / self.widths.astype(values.dtype)).T

    def spread(self, variances: Array) -> Array:
        """Repeat the second axis from bands to bins."""
        return np.repeat(variances, self.widths, axis=1)

    def resample(self, atoms: Array, frequencies: Array, bin_width: float) -> Array:
        """Carry atoms, sampled at ``frequencies``, onto the bands that they cover.

        Gives float32 ``(n_covered, n_atoms)``. Each atom sums to one over the bins.
        """
        gaps = np.diff(frequencies)
        cells = np.r_[
            frequencies[0] - gaps[0] / 2,
            frequencies[:-1] + gaps / 2,
            frequencies[-1] + gaps[-1] / 2,
        ]
        limits = (self.edges - 0.5) * bin_width
        n_covered = max(int(((limits[:-1] + limits[1:]) / 2 <= cells[-1]).sum()), 1)
        limits = limits[: n_covered + 1]
        # The outer cells stretch to meet any band that reaches beyond them.
        cells[0], cells[-1] = min(cells[0], limits[0]), max(cells[-1], limits[-1])
        shared = np.minimum(limits[1:, None], cells[1:]) - np.maximum(limits[:-1, None], cells[:-1])
        masses = np.maximum(shared, 0) @ atoms
        masses += 1e-12 * masses.max(axis=0) + 1e-30
        return (masses / masses.sum(axis=0) / self.widths[:n_covered, None]).astype(np.float32)
