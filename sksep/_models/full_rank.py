"""The full-rank model of one recording: from its prior to an estimate, block after block."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate, Model
from .._engine.spectra import Spectra
from .._engine.stft import Stft
from .._engine.threads import Threads
from . import acoustics, blind
from .background import Background
from .gaussian import fit_duong
from .memory import SpatialMemory
from .places import Places
from .tuning import Tuning


class Fit(Protocol):
    """Fits frames, given M, its weight κ and any background.

    ``gates``, ``(n_sources, padded frames)``, is 0 where a source is known to be silent.
    """

    def __call__(
        self,
        frames: Spectra,
        prior: Array,
        kappa: float,
        background: Background | None,
        threads: Threads,
        gates: Array | None = None,
        /,
    ) -> Estimate: ...


type Refiner = Callable[[Spectra, Estimate, Threads], Estimate]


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
        gates: Array | None = None,
    ) -> Estimate:
        if background is not None:
            prior = np.concatenate([prior, background.covariance[:, None]], axis=1)
        estimate = fit_duong(frames, prior, kappa, threads, n_iter=self.n_iter, gates=gates)
        return replace(estimate, has_background=background is not None)


@dataclass(frozen=True)
class FullRankModel(Model):
    """Chooses each block's M, fits the block, and refines the result."""

    fit: Fit
    stft: Stft
    n_sources: int
    kappa: float
    prior: Callable[[Spectra], Array] | None
    """Gives a block's M. Without it the start is blind."""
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
        return self.prior(frames)
