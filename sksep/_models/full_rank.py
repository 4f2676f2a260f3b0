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
from .background import Background
from .calibration import calibrate
from .gaussian import fit_duong
from .memory import SpatialMemory
from .places import Places
from .tuning import Tuning

Fit: TypeAlias = Callable[[Spectra, Array, float, Background | None, Threads], Estimate]
"""Fits spectra, given M, its weight κ, and any background."""
Refiner: TypeAlias = Callable[[Spectra, Estimate, Threads], Estimate]


@dataclass(frozen=True)
class FreeVariances:
    """Duong's own fit. Any background is one more source, as free as the others."""

    n_iter: int

    def __call__(
        self,
        frames: Spectra,
        prior: Array,
        kappa: float,
        background: Background | None,
        threads: Threads,
    ) -> Estimate:
        if background is not None:
            prior = np.concatenate([prior, background.covariance[:, None]], axis=1)
        estimate = fit_duong(frames, prior, kappa, threads, n_iter=self.n_iter)
        return replace(estimate, has_background=background is not None)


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
    has_background: bool
    places: Places | None
    """Where the sources are, to tell a steady one from the background."""
    refiner: Refiner | None
    tuning: Tuning

    def step(
        self, state: SpatialMemory | None, frames: Spectra, threads: Threads
    ) -> tuple[SpatialMemory, Estimate]:
        mode, kappa = self._mode(state, frames, threads), self.kappa
        if state is not None:
            mode, kappa = state.sharpen(mode, kappa, self.tuning)
        background = None
        if self.has_background:
            background = Background.of(frames, self.places, self.stft.bin_width, self.tuning)
        estimate = self.fit(frames, mode, kappa, background, threads)
        if self.prior is None and state is None:
            estimate = blind.align_estimate(estimate, self.n_sources, self.stft)
        if self.refiner is not None:
            estimate = self.refiner(frames, estimate, threads)
        return SpatialMemory.after(state, estimate, self.tuning), estimate

    def _mode(self, state: SpatialMemory | None, frames: Spectra, threads: Threads) -> Array:
        if self.prior is None:
            if state is None:
                return blind.initial_covariances(frames, self.n_sources, self.stft, threads)
            return acoustics.normalize(state.latest[:, : self.n_sources].copy())
        if self.calibrated:
            return calibrate(
                self.prior, frames, self.kappa, self.stft.bin_width, self.tuning, threads
            )
        return self.prior
