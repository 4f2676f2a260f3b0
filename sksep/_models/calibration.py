"""Fitting a prior from geometry to the microphones that really made a recording."""

import numpy as np

from .._basics.types import Array
from .._engine.spectra import Spectra
from .._kernels import hermitian
from . import acoustics
from .tuning import Tuning

_GAIN_BAND_HZ = 1000
_BINS_A_GAIN_BAND = 24
_GAIN_STEPS = 8
_LEAST_EXPLAINED = 0.05
_LEAST_LOADING = 1e-6


def direction_error(kappa: float, tuning: Tuning) -> float:
    """Give the error to expect in a source's direction, in degrees: less as κ trusts it more.

    On a wide array, a few degrees turn the phase at high frequencies far enough to point at
    another source. It is better for M to say nothing there.
    """
    return tuning.direction_error / (1 + kappa / tuning.halving_kappa)


def _channel_gains(prior: Array, observed: Array, bin_width: float) -> Array:
    """Give the gains, ``(n_bins, n_channels)``, that best match the prior to the mixture.

    With M̄ the mean of M over the sources and D the inverse gains of a wide band, Newton's
    method lowers ``Σ_f [I log tr(M̄⁻¹ D C D) − 2 log det D]``. The channels' powers alone give
    the start: they are not exact enough to keep the nulls of a compact array.
    """
    n_bins, n_channels, _ = observed.shape
    n_bands = max(round(n_bins * bin_width / _GAIN_BAND_HZ), 1)
    picked = np.linspace(1, n_bins - 1, n_bands * _BINS_A_GAIN_BAND, dtype=int).reshape(n_bands, -1)
    expected, found = prior[picked].mean(axis=2), observed[picked]
    form = (np.linalg.inv(hermitian.unpack(expected)) * hermitian.unpack(found).conj()).real
    inverse = np.sqrt(np.einsum("bfii->bi", expected) / np.einsum("bfii->bi", found))
    for _ in range(_GAIN_STEPS):
        scaled = form * (inverse[:, :, None] * inverse[:, None, :])[:, None]
        pooled_form = n_channels * (scaled / scaled.sum(axis=(2, 3), keepdims=True)).mean(axis=1)
        step = np.linalg.solve(pooled_form + np.eye(n_channels), np.full((n_channels, 1), 2.0))
        inverse *= np.clip(step[..., 0], 0.5, 2)
    # A gain that explains little has only soaked up the room's own level differences.
    before, after = form.sum(axis=(2, 3)), np.einsum("bfik,bi,bk->bf", form, inverse, inverse)
    explained = np.log(before / after).mean(axis=1) + 2 * np.log(inverse).mean(axis=1)
    inverse[explained < _LEAST_EXPLAINED] = 1
    gains = inverse.min(axis=1, keepdims=True) / inverse
    return gains[np.arange(n_bins) * n_bands // n_bins]


def calibrate(
    prior: Array, spectra: Spectra, kappa: float, bin_width: float, tuning: Tuning
) -> Array:
    """Allow a prior from geometry for what geometry cannot know of real microphones.

    At low frequencies a compact array's M is nearly singular, so a gain that is 1 dB off, or
    a little sensor noise, lies where M says that nothing can be, and spoils the separation.
    So M takes on the channels' measured gains, and a share of the mixture's own covariance
    stands in for its fixed diagonal loading. The recording is trusted ``N / (N + κ)``.
    """
    n_channels = prior.shape[2]
    trust = spectra.n_frames / (spectra.n_frames + kappa)
    observed = acoustics.normalize(hermitian.pack(spectra.directions), 1e-12)
    gains = _channel_gains(prior, observed, bin_width) ** (trust * tuning.fits_gains)

    calibrated = prior - trust * acoustics.DIAGONAL_LOADING * np.eye(n_channels)
    calibrated *= (gains[:, :, None] * gains[:, None, :])[:, None]
    calibrated += trust * tuning.mixture_share * observed[:, None]
    return acoustics.normalize(calibrated, trust * _LEAST_LOADING)
