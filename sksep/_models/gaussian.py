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
from .._kernels.lanes import WIDTH, aligned_zeros, padded

_NOT_SMOOTHED = np.empty((0, 0, 0, 0))
_NO_STATISTICS = np.empty((0, 0, 0, 0), np.float32)


# float32 inverts Σ only if R's smallest eigenvalue is at least about this share of its trace.
SINGLE_FLOOR = 1e-6


class BinRange:
    """One thread's share of a pass: some consecutive bands, and the sums over their frames.

    Each bin of a band ``stands_for`` so many. White spectra are passed over in float32.
    """

    def __init__(
        self, spectra: Spectra, edges: Array, bands: slice, n_weights: int, stands_for: Array
    ) -> None:
        self.spectra, self.bands, self.stands_for = spectra, bands, stands_for[bands]
        self.edges = edges[bands.start : bands.stop + 1]
        self.bins = slice(int(self.edges[0]), int(self.edges[-1]))
        n_bins, n_channels = self.bins.stop - self.bins.start, spectra.values.shape[1]
        self.gradients = np.empty((n_bins, n_weights, n_channels**2))
        self._n_frames = np.full(padded(n_bins * n_weights), float(spectra.n_frames))
        self._counts = self._n_frames.copy()
        self._counts_by_bin = self._counts[: n_bins * n_weights].reshape(n_bins, n_weights)
        dtype = np.float32 if spectra.is_white else np.float64
        self._channels = (dtype(0),) * n_channels
        self._floor = SINGLE_FLOOR if spectra.is_white else passes.COVARIANCE_FLOOR
        self._sums = aligned_zeros((n_weights, (n_channels**2 + 1) * 2 * WIDTH), dtype)
        self._rows, self._work = np.empty((2, WIDTH), np.intp), np.empty((n_channels**2 + 2, WIDTH))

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
            self._channels,
            self.spectra.values,
            smoothed,
            self.spectra.counted,
            self.edges,
            self.bands.start,
            self.stands_for,
            variances,
            covariances,
            variances if weights is None else weights,
            statistics,
            self.gradients,
            self._counts_by_bin,
            np.empty(covariances.shape[1:], self._sums.dtype),
            self._sums,
        )

    def update_covariances(
        self,
        covariances: Array,
        prior: Array,
        kappa: float,
        inertia: tuple[float, float] | None = None,
        damping: float = 0.0,
    ) -> float:
        """Take the MAP step from the last pass, in place, and give the prior's loss before it.

        After a pass with free variances, this is Duong's eq. 16. With ``inertia``, (a, b), it is::

            R' = (κ M + c R + R [Σ_n v G] R) / (κ + c)        c = a + b Σ_n min(1, v B)

        EM has N for c. The fixed points are the same, but frames in which a source is not heard
        no longer hold its covariance back.
        """
        if inertia is not None:
            self._counts_by_bin *= inertia[1]
            self._counts_by_bin += inertia[0]
        return passes.update_covariances(
            (0,) * len(self._channels),
            covariances[self.bins],
            prior[self.bins],
            self.gradients,
            self._counts,
            self._n_frames if inertia is None else self._counts,
            float(kappa),
            float(damping),
            self._floor,
            self._rows,
            self._work,
        )


def bin_ranges(
    spectra: Spectra, n_weights: int, edges: Array | None = None, widths: Array | None = None
) -> list[BinRange]:
    """Cut the bands into tasks of about equal work. Without ``edges``, a band is a bin.

    If the spectra hold only a sample of each band's bins, ``widths`` are the bands' true ones.
    """
    edges = np.arange(len(spectra.values) + 1) if edges is None else edges
    stands_for = np.ones(len(edges) - 1) if widths is None else widths / np.diff(edges)
    work = edges + 0.2 * np.arange(len(edges))
    cuts = np.unique(np.searchsorted(work, np.linspace(0, work[-1], n_tasks(spectra) + 1))).tolist()
    return [
        BinRange(spectra, edges, slice(*pair), n_weights, stands_for) for pair in pairwise(cuts)
    ]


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
            + part.update_covariances(covariances, prior, kappa)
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
