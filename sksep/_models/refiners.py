"""The way in for a user's own network or masks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate, Layout, Model
from .._engine.spectra import Spectra
from .._engine.threads import Threads
from .._kernels.hermitian import unpack
from .supplied import check_variances, share_out


@dataclass(frozen=True, eq=False)
class BlockEstimate:
    """What a ``refiner`` of your own is told of one block, beside its spectra.

    Attributes
    ----------
    variances : ndarray of shape (n_images, n_bins, n_frames)
        The power of each image, at the level of the spectra.
    covariances : complex ndarray of shape (n_images, n_bins, n_channels, n_channels)
        Each with a trace of ``n_channels``.
    names : tuple of str
        One for each image. With ``noise=True`` the last is the background.
    frames : ndarray of shape (n_frames,)
        The number of each frame in :meth:`Stft.forward` of the whole recording. Pauses leave gaps.
    """

    variances: Array
    covariances: Array
    names: tuple[str, ...]
    frames: Array


@dataclass(frozen=True)
class SuppliedRefiner(Model):
    """Deals a model's variance out among the images anew, in the ratios that a function gives."""

    model: Model
    function: Callable[[Array, BlockEstimate], Any]
    layout: Layout
    n_frames: int
    """Those of the whole recording. The function may answer for them all."""

    def step(self, state: Any, frames: Spectra, threads: Threads) -> tuple[Any, Estimate]:
        state, estimate = self.model.step(state, frames, threads)
        estimate, n = estimate.normalized(), len(self.layout.names)
        shown = BlockEstimate(
            estimate.variances[:n, :, : frames.n_frames] * np.float64(frames.scale) ** 2,
            unpack(estimate.covariances[:, :n]).swapaxes(0, 1),
            self.layout.names,
            frames.index.copy(),
        )
        found = np.asarray(self.function(frames.at_true_level(), shown))
        if found.ndim == 3 and found.shape[2] == self.n_frames:
            found = found[..., frames.index]
        weights = check_variances("the refiner", found, n, frames)
        variances = estimate.variances.copy()
        variances[:n] = share_out(weights, variances[:n].sum(axis=0))
        return state, replace(estimate, variances=variances)

    def render(self, frames: Spectra, estimate: Estimate, threads: Threads) -> Array:
        return self.model.render(frames, estimate, threads)
