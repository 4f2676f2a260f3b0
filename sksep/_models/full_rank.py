"""The full-rank model of one recording: from its prior to an estimate, block after block."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from .._basics.types import Array
from .._engine.stft import Spectra, Stft
from .._engine.threads import Threads
from . import acoustics, blind
from .calibration import background_prior, calibrate
from .gaussian import Estimate
from .memory import SpatialMemory
from .refine import Network, refine

Fit: TypeAlias = Callable[[Spectra, Array, float, Threads], Estimate]
"""Fits spectra, given M and its weight κ."""


@dataclass
class FullRankModel:
    """Chooses each block's M, fits the block, and refines the result."""

    fit: Fit
    stft: Stft
    n_sources: int
    kappa: float
    prior: Array | None
    """M, or None to start blind."""
    calibrated: bool
    """Whether M is fitted to the microphones first."""
    background: Array | None
    """The coherence of a last source that comes from all around, if there is one."""
    network: Callable[[int], Network] | None
    """Gives the refiner's network for a number of threads."""
    _memory: SpatialMemory = field(default_factory=SpatialMemory)

    def __call__(self, spectra: Spectra, previous: Estimate | None, threads: Threads) -> Estimate:
        mode = self._mode(spectra, previous, threads)
        if self.background is not None:
            mode = np.concatenate([mode, background_prior(self.background, spectra)[:, None]], 1)
        if previous is not None:
            self._memory.add(previous)
        estimate = self.fit(spectra, *self._memory.sharpen(mode, self.kappa), threads)
        if self.prior is None and previous is None:
            estimate = blind.align_estimate(estimate, self.n_sources, self.stft)
        if self.network is not None:
            estimate = refine(self.network(threads.count), spectra, estimate, threads)
        return estimate

    def _mode(self, spectra: Spectra, previous: Estimate | None, threads: Threads) -> Array:
        if self.prior is None and previous is None:
            return blind.initial_covariances(spectra, self.n_sources, self.stft, threads)
        if self.prior is None:
            assert previous is not None
            return acoustics.normalize(previous.covariances[:, : self.n_sources].copy())
        if self.calibrated:
            return calibrate(self.prior, spectra, self.kappa, self.stft.bin_width, threads)
        return self.prior
