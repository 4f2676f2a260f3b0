"""Learning the prior's degrees of freedom, m (Duong §4.1)."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from .._basics.types import Array
from .._engine.spectra import Spectra
from .._engine.threads import Threads
from .._kernels.hermitian import unpack
from .gaussian import fit_duong

_N_ITER = 3
_EXCESS_BOUNDS = np.log([1e-3, 1e4])


def image_covariances(spectra: Spectra, prior: Array, threads: Threads) -> Array:
    """Fit R to one clean image by maximum likelihood, from its M, ``(n_bins, 1, I, I)``."""
    return fit_duong(spectra, prior, 0, threads, n_iter=_N_ITER).covariances


def mismatch(covariances: Array, prior: Array) -> float:
    """Give the mean of ``log det(M R⁻¹) − I log tr(M R⁻¹)``: all that m's likelihood needs."""
    ratio = np.linalg.solve(unpack(covariances), unpack(prior))
    traces = np.einsum("...ii->...", ratio).real
    return float(np.mean(np.linalg.slogdet(ratio)[1] - ratio.shape[-1] * np.log(traces)))


def likeliest_degrees(mean_mismatch: float, n_channels: int) -> float:
    """Maximise eq. 17 with the scale of R integrated out.

    ::

        m · mismatch + ln Γ(m I) − Σ_{i=1..I} ln Γ(m − i + 1)
    """

    def cost(log_excess: float) -> float:
        m = n_channels - 1 + np.exp(log_excess)
        normalizer = gammaln(m * n_channels) - gammaln(m - np.arange(n_channels)).sum()
        return float(-m * mean_mismatch - normalizer)

    best = minimize_scalar(cost, bounds=_EXCESS_BOUNDS, method="bounded")
    return float(n_channels - 1 + np.exp(best.x))
