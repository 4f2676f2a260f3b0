"""Statistical room acoustics: what geometry predicts of a source's spatial covariance."""

import math

import numpy as np

from .._basics.types import Array
from .._engine.stft import Stft

SPEED_OF_SOUND = 343.0
_EYRING = 13.82
DIAGONAL_LOADING = 1e-4
# Duong's Table 1, for two channels: T60 in seconds, and the learned m less 2.
_TABLE_T60 = (0.05, 0.13, 0.25, 0.5)
_TABLE_EXCESS = (0.1, 0.8, 2.2, 4.4)


def absorption_from_t60(t60: float, area: float, volume: float, speed: float) -> float:
    """Give ``1 − β²`` by Eyring's formula (Duong's eq. 11)."""
    return -math.expm1(-4 * _EYRING * volume / (area * speed * t60))


def t60_from_absorption(absorption: float, area: float, volume: float, speed: float) -> float:
    """Undo :func:`absorption_from_t60`."""
    if absorption == 1:
        return 0.0
    return -4 * _EYRING * volume / (area * speed * math.log1p(-absorption))


def diffuse_power(absorption: float, area: float) -> float:
    """Give σ², the mean power of echoes and reverberation (Duong's eq. 10)."""
    return 4 * (1 - absorption) / (area * absorption)


def spreading(distances: Array) -> Array:
    """Give the amplitude of a spherical wave, whose power falls as ``1 / (4π r²)``."""
    return 1 / (math.sqrt(4 * math.pi) * distances)


def degrees_of_freedom(t60: float, n_channels: int) -> float:
    """Give the m that Duong's Table 1 suggests."""
    return n_channels + float(np.interp(t60, _TABLE_T60, _TABLE_EXCESS))


def transfer_functions(delays: Array, gains: Array, stft: Stft) -> Array:
    """Give ``Σ_k g_k exp(−2πi f τ_k)``, ``(..., n_bins)``, for paths ``(..., n_paths)``."""
    # Bin a·n + b has the phase of bin a·n times that of bin b: few exponentials are needed.
    n = math.isqrt(stft.n_bins) + 1
    angles = -2j * np.pi * stft.bin_width * delays[..., None] * np.arange(n)
    coarse = gains[..., None] * np.exp(n * angles)
    transfer = coarse.swapaxes(-1, -2) @ np.exp(angles)
    return transfer.reshape(*delays.shape[:-1], -1)[..., : stft.n_bins]


def diffuse_coherence(spacing: Array, frequencies: Array) -> Array:
    """Give Ω, ``(n_bins, n_channels, n_channels)``, for spacings in seconds (Duong's eq. 9)."""
    distinct, index = np.unique(spacing, return_inverse=True)
    return np.sinc(2 * frequencies[:, None] * distinct)[:, index.reshape(spacing.shape)]


def blurred_coherence(spacing: Array, frequencies: Array, degrees: float) -> Array:
    """Give the coherence that a path keeps if its direction has this standard deviation.

    The arguments and the shape are those of :func:`diffuse_coherence`.
    """
    return np.exp(
        -0.5 * (2 * np.pi * math.radians(degrees) * frequencies[:, None, None] * spacing) ** 2
    )


def normalize(covariances: Array, loading: float = DIAGONAL_LOADING) -> Array:
    """Scale packed matrices to trace ``n_channels``, then load their diagonals, in place.

    A matrix of zeros tells nothing of direction, and becomes the identity.
    """
    diagonal = np.einsum("...ii->...i", covariances)
    diagonal += np.finfo(float).tiny ** 0.5
    covariances /= np.einsum("...i->...", diagonal)[..., None, None] / diagonal.shape[-1]
    diagonal += loading
    return covariances
