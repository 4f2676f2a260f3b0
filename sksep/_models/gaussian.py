"""The local Gaussian model on whole spectra: buffers and threads around the kernels.

Throughout the models, ``variances`` are float32 ``(n_sources, n_bands, padded frames)`` and
``covariances`` are packed float64 ``(n_bins, n_sources, n_channels, n_channels)``. A band is
a run of bins that share their variances; often it is one bin.
"""

from itertools import pairwise

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate, n_tasks
from .._engine.spectra import Spectra
from .._engine.threads import Threads
from .._kernels import passes
from .._kernels.lanes import WIDTH, padded

_NOT_SMOOTHED = np.empty((0, 0, 0, 0))
_NO_STATISTICS = np.empty((0, 0, 0, 0), np.float32)


class BinRange:
    """One thread's share of a pass: some consecutive bands, and the sums over their frames."""

    def __init__(self, spectra: Spectra, edges: Array, bands: slice, n_weights: int) -> None:
        self.spectra, self.bands = spectra, bands
        self.edges = edges[bands.start : bands.stop + 1]
        self.bins = slice(int(self.edges[0]), int(self.edges[-1]))
        n_bins, n_channels = self.bins.stop - self.bins.start, spectra.values.shape[1]
        n_matrices = n_bins * n_weights
        self.channels = (0,) * n_channels
        self.gradients = np.empty((n_bins, n_weights, n_channels**2))
        self._n_frames = np.full(padded(n_matrices), float(spectra.n_frames))
        self._counts = self._n_frames.copy()
        self._counts_by_bin = self._counts[:n_matrices].reshape(n_bins, n_weights)
        self._counted = (np.arange(padded(n_matrices)) < n_matrices).astype(np.float32)
        self._sums = np.zeros((n_weights, (n_channels**2 + 1) * WIDTH))
        self._work = np.empty((n_channels**2 + 1, WIDTH))

    def smoothed(self) -> Array:
        """Give Ŝ as ``x xᴴ`` averaged over neighbouring bins and frames."""
        _, n_channels, n_padded = self.spectra.values.shape
        out = np.empty((len(self.gradients), n_channels, n_channels, n_padded))
        row = np.zeros(n_padded + 2)
        passes.smooth(self.spectra.values, self.bins.start, self.spectra.n_frames, out, row)
        return out

    def accumulate(
        self,
        variances: Array,
        covariances: Array,
        *,
        statistics: Array = _NO_STATISTICS,
        weights: Array | None = None,
        smoothed: Array = _NOT_SMOOTHED,
    ) -> float:
        """Run :func:`passes.accumulate`. The weights are the variances unless given."""
        return passes.accumulate(
            self.channels,
            self.spectra.values,
            smoothed,
            self.spectra.counted,
            self.edges,
            self.bands.start,
            variances,
            covariances,
            variances if weights is None else weights,
            statistics,
            self.gradients,
            self._counts_by_bin,
            self._sums,
        )

    def update_covariances(
        self, covariances: Array, prior: Array, kappa: float, *, free: bool
    ) -> float:
        """Take the MAP step from the last pass, in place, and give the prior's loss.

        After a pass with ``free`` variances, this is Duong's eq. 16. Otherwise it is::

            R' = (κ M + c R + R [Σ_n v G] R) / (κ + c)        c = 1 + Σ_n min(1, v B)

        EM has N for c. The fixed points are the same and R stays positive definite, but
        frames in which a source is not heard no longer hold its covariance back.
        """
        if not free:
            self._counts_by_bin += 1
        rows = (-1, len(self.channels) ** 2)
        return passes.update_covariances(
            self.channels,
            covariances[self.bins].reshape(rows),
            prior[self.bins].reshape(rows),
            self.gradients.reshape(rows),
            self._counts,
            self._n_frames if free else self._counts,
            self._counted,
            float(kappa),
            self._work,
        )


def bin_ranges(spectra: Spectra, n_weights: int, edges: Array | None = None) -> list[BinRange]:
    """Cut the bands into tasks of about equal work. Without ``edges``, a band is a bin."""
    if edges is None:
        edges = np.arange(len(spectra.values) + 1)
    work = edges + np.arange(len(edges))
    cuts = np.unique(np.searchsorted(work, np.linspace(0, work[-1], n_tasks(spectra) + 1)))
    return [BinRange(spectra, edges, slice(*pair), n_weights) for pair in pairwise(cuts.tolist())]


def fit_free_variances(
    spectra: Spectra,
    variances: Array,
    covariances: Array,
    prior: Array,
    kappa: float,
    n_iter: int,
    threads: Threads,
    *,
    smooth: bool,
    gates: Array | None = None,
) -> Array:
    """Run Duong's EM (eqs. 12 to 16) in place, and give the loss before each iteration.

    ::

        v' = v + v² (A − B) / I
        R' = (κ M + R Σ_n v/v' + R [Σ_n (v²/v') G] R) / (κ + N)

    With ``smooth``, Ŝ is smoothed and ``variances`` first receives ``tr(Ŝ) / (I J)``,
    or next to nothing where the ``gates`` of the first sources are 0.
    """
    n_sources, n_channels = covariances.shape[1:3]

    def fit(part: BinRange) -> list[float]:
        smoothed = _NOT_SMOOTHED
        if smooth:
            smoothed = part.smoothed()
            power = np.einsum("fiin->fn", smoothed) / (n_channels * n_sources)
            variances[:, part.bins] = power
            if gates is not None:
                variances[: len(gates), part.bins] *= gates[:, None]
            variances[:, part.bins] += passes.VARIANCE_FLOOR
        return [
            part.accumulate(variances, covariances, smoothed=smoothed)
            + part.update_covariances(covariances, prior, kappa, free=True)
            for _ in range(n_iter)
        ]

    return np.sum(threads.map(fit, bin_ranges(spectra, n_sources)), axis=0)


def fit_duong(
    spectra: Spectra,
    prior: Array,
    kappa: float,
    threads: Threads,
    *,
    n_iter: int,
    gates: Array | None = None,
) -> Estimate:
    """Run Duong's algorithm from ``R = M``, on the smoothed Ŝ."""
    n_bins, _, n_padded = spectra.values.shape
    variances, covariances = np.empty((prior.shape[1], n_bins, n_padded), np.float32), prior.copy()
    loss = fit_free_variances(
        spectra, variances, covariances, prior, kappa, n_iter, threads, smooth=True, gates=gates
    )
    return Estimate(variances, covariances, loss, prior)
