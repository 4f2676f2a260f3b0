"""Telling whether a sound comes from the sources' places, or from somewhere else."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from .._basics.types import Array
from .._engine.stft import Stft
from .._kernels.hermitian import pack, unit_diagonal, unpack
from . import acoustics, geometry
from .array_shape import ArrayShape

_BAND_HZ, _N_BINS = (200, 6000), 96
# Between neighbouring directions the phase must turn little, so a wide array uses low bins alone.
_GRID_DEGREES, _WAVELENGTHS_ACROSS = {1: 6, 2: 12, 3: 18}, 2.5
_PRICE = 0.02
_NEAR = np.radians(15)


@dataclass(frozen=True)
class Places:
    """The coherence that sound would have from each of many places, some of them the sources'."""

    bins: Array
    channels: Array
    templates: Array
    """``(n_templates, n_bins * n_pairs)``"""
    kinds: Array
    """For each template: 1 at a source, -1 at another place, and 0 for sound from all around."""

    @classmethod
    def of_scene(cls, microphones: Array, sources: Array, speed: float, stft: Stft) -> Places:
        """Put a grid of places around an array, as far away as its sources are."""
        channels = geometry.spread_out(len(microphones))
        microphones = microphones[channels]
        center, shape = microphones.mean(axis=0), ArrayShape.of(microphones)
        distance = np.median(np.linalg.norm(sources - center, axis=1))
        grid = center + distance * shape.vectors(shape.grid(_GRID_DEGREES[shape.rank]))
        paths = geometry.distances(np.vstack([sources, grid]), microphones)
        paths -= paths.mean(axis=1, keepdims=True)
        # Measured by their delays, directions that the array confuses are near each other.
        reach = np.linalg.norm(microphones - center, 2)
        is_near = geometry.distances(paths, paths[: len(sources)]).min(axis=1) < _NEAR * reach
        spacing = geometry.distances(microphones, microphones) / speed
        bins = _telling_bins(stft, _WAVELENGTHS_ACROSS / spacing.max())
        frequencies = stft.frequencies[bins]
        waves = np.exp(-2j * np.pi / speed * frequencies[:, None] * paths[:, None])
        placed = pack(waves[..., None] * waves[..., None, :].conj())
        around = acoustics.diffuse_coherence(spacing, frequencies)
        return cls._of(bins, channels, placed, np.where(is_near, 1, -1), around)

    @classmethod
    def of_prior(cls, expected: Array, stft: Stft) -> Places:
        """Use M alone. Sound from all around is then what the sources have in common."""
        bins, channels = _telling_bins(stft), geometry.spread_out(expected.shape[2])
        placed = pack(unit_diagonal(unpack(expected[bins][..., channels[:, None], channels])))
        around = placed.mean(axis=1) * (1 + 1e-3)  # A little stronger, so that it wins a tie.
        return cls._of(bins, channels, placed.swapaxes(0, 1), np.ones(placed.shape[1]), around)

    @classmethod
    def _of(
        cls, bins: Array, channels: Array, placed: Array, kinds: Array, around: Array
    ) -> Places:
        templates = _pairs(np.concatenate([placed, around[None]]))
        return cls(bins, channels, templates.reshape(len(templates), -1), np.append(kinds, 0))

    @cached_property
    def _root(self) -> Array:
        gram = self.templates @ self.templates.T
        return np.linalg.cholesky(gram + 1e-6 * gram.max() * np.eye(len(gram)))

    def shares(self, covariances: Array) -> tuple[float, float]:
        """Give the shares of a sound that come from the sources' places and from other places.

        ``covariances`` is complex, in ``bins`` and at all the channels. The rest of the sound is
        diffuse, or the microphones' own.
        """
        found = _pairs(pack(unit_diagonal(covariances[:, self.channels[:, None], self.channels])))
        # Places on every side add up to a diffuse field, so each must pay for its share.
        matches = self.templates @ found.ravel() - _PRICE * found.size * (self.kinds != 0)
        target = solve_triangular(self._root, matches, lower=True)
        weights = nnls(self._root.T, target, maxiter=100 * len(target))[0]
        return float(weights[self.kinds > 0].sum()), float(weights[self.kinds < 0].sum())

    def owns(self, covariances: Array) -> bool:
        """Tell whether a sound, given as for :meth:`shares`, is that of the sources."""
        own, other = self.shares(covariances)
        return own > 0.15 and own > 1.5 * other


def _pairs(matrices: Array) -> Array:
    return matrices[..., ~np.eye(matrices.shape[-1], dtype=bool)]


def _telling_bins(stft: Stft, highest: float = np.inf) -> Array:
    hertz = np.geomspace(_BAND_HZ[0], _BAND_HZ[1], _N_BINS)
    hertz = hertz[: max(np.searchsorted(hertz, min(highest, 0.45 * stft.sample_rate)), 8)]
    return np.unique((hertz / stft.bin_width).round().astype(int))
