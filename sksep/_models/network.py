"""Sharpening the variances with a network."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate
from .._engine.spectra import Spectra
from .._engine.stft import Stft
from .._engine.threads import Threads
from .._kernels.passes import VARIANCE_FLOOR
from .features import Evidence, View


@dataclass(frozen=True)
class Network:
    """A trained network."""

    view: View
    run: Callable[[Array], Array]
    """Maps features to ``(n_sources, n_rows, n_frames)`` changes of the log shares."""


@dataclass(frozen=True)
class NetworkRefiner:
    """Deals the variance out anew. Each round is shown the images of the one before.

    R stays: fitting it again, even to the true variances, adds only 0.1 to 0.2 dB.
    """

    load: Callable[[int], Network]
    """Gives the network for a number of threads."""
    stft: Stft
    dry: bool
    """Whether late reverberation is to go to the background."""

    def __call__(self, frames: Spectra, estimate: Estimate, threads: Threads) -> Estimate:
        """Refine an estimate in place."""
        network, n_sources = self.load(threads.count), estimate.n_sources
        view = network.view
        if not estimate.has_background:
            view = replace(view, has_background=False)
        if n_sources == 1 and not view.has_background:
            return estimate
        evidence = Evidence.of(view, frames, _with_background(estimate), self.stft, self.dry)
        trust = np.float32(view.trust[frames.values.shape[1] > n_sources])
        shown = evidence.narrowed()
        change: Array = np.zeros((), np.float32)
        # Later rounds settle disputes between sources, and gain a lone one nothing.
        for round_ in range(view.n_rounds if n_sources > 1 else 1):
            variances = shown.changed(change) if round_ else shown.estimate.variances
            change = change + trust * network.run(shown.features(variances, threads))
        variances = evidence.changed(change)
        n, n_bins = len(estimate.variances), variances.shape[1]
        estimate.variances[:, :n_bins] = variances[:n]
        estimate.covariances[:n_bins] = evidence.estimate.covariances[:, :n]
        return estimate


def _with_background(estimate: Estimate) -> Estimate:
    """Give an estimate that has none a background of nothing."""
    if estimate.has_background:
        return estimate
    nothing = np.full_like(estimate.variances[:1], VARIANCE_FLOOR)
    return replace(
        estimate,
        variances=np.concatenate([estimate.variances, nothing]),
        covariances=np.hstack([estimate.covariances, estimate.covariances[:, :1]]),
        has_background=True,
    )
