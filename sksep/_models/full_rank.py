"""The full-rank model of one recording: from its prior to an estimate, block after block."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate, Model
from .._engine.spectra import Spectra
from .._engine.stft import Stft
from .._engine.threads import Threads
from . import acoustics, blind
from .calibration import background_prior, calibrate
from .memory import SpatialMemory
from .refine import Network, refine

Fit: TypeAlias = Callable[[Spectra, Array, float, Threads], Estimate]
"""Fits spectra, given M and its weight κ."""


@dataclass(frozen=True)
class FullRankModel(Model):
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

    def step(
        self, state: SpatialMemory | None, frames: Spectra, threads: Threads
    ) -> tuple[SpatialMemory, Estimate]:
        mode, kappa = self._mode(state, frames, threads), self.kappa
        if self.background is not None:
            mode = np.concatenate([mode, background_prior(self.background, frames)[:, None]], 1)
        if state is not None:
            mode, kappa = state.sharpen(mode, kappa)
        estimate = self.fit(frames, mode, kappa, threads)
        estimate = replace(estimate, has_background=self.background is not None)
        if self.prior is None and state is None:
            estimate = blind.align_estimate(estimate, self.n_sources, self.stft)
        if self.network is not None:
            estimate = refine(self.network(threads.count), frames, estimate, threads)
        return SpatialMemory.after(state, estimate), estimate

    def _mode(self, state: SpatialMemory | None, frames: Spectra, threads: Threads) -> Array:
        if self.prior is None:
            if state is None:
                return blind.initial_covariances(frames, self.n_sources, self.stft, threads)
            return acoustics.normalize(state.latest[:, : self.n_sources].copy())
        if self.calibrated:
            return calibrate(self.prior, frames, self.kappa, self.stft.bin_width, threads)
        return self.prior
