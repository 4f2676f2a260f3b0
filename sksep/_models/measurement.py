"""Spatial covariances from measured sound, on the bins of any STFT."""

import numpy as np
from scipy.interpolate import make_interp_spline

from .._basics.types import Array
from .._engine.stft import Stft
from .._kernels import hermitian


def measure(audio: Array, sample_rate: int, stft: Stft) -> Array:
    """Give the mean of ``x xᴴ`` in windows as long as those of ``stft``, on its bins."""
    own = Stft.at(sample_rate, max(2 * round(stft.n_fft * sample_rate / stft.sample_rate / 2), 2))
    values = own.analyze(audio).values.astype(np.complex128)
    return regrid(
        hermitian.pack(values @ values.conj().swapaxes(1, 2)) / values.shape[2], own, stft
    )


def regrid(moments: Array, old: Stft, new: Stft) -> Array:
    """Interpolate along the first axis. Above the old band, nothing is known of direction."""
    regridded = make_interp_spline(old.frequencies, moments, k=1)(new.frequencies)
    above = new.frequencies > old.frequencies[-1] * (1 + 1e-9)
    regridded[above] = moments[-1] * np.eye(moments.shape[-1])
    return regridded
