"""The SDR after the Wiener filter, and its gradient in the variances."""

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate, wiener_filter
from .._engine.spectra import Spectra
from .._engine.threads import Threads
from .._kernels.hermitian import unpack

# Errors this far below a source, or below the mean source, are not worth more effort.
_OWN_FLOOR, _COMMON_FLOOR = 1e-3, 3e-3


def sdr_and_gradient(
    spectra: Spectra, estimate: Estimate, references: Array
) -> tuple[float, Array]:
    """Give the mean SDR in dB, and the gradient of its negative in ``log v``.

    With ``ĉ_j = v_j R_j P x``, weighted errors ``e_j = w_j (ĉ_j − c_j)`` and
    ``z = P Σ_j v_j R_j e_j``, the gradient in ``log v_j`` is ``2 Re[(e_j − z)ᴴ ĉ_j]``.
    """
    images = wiener_filter(spectra, estimate, Threads())
    errors = images - references
    energy, noise = (
        np.array([np.vdot(part, part).real for part in parts]) for parts in (references, errors)
    )
    floor = _COMMON_FLOOR * energy.mean() + 1e-9
    noise += _OWN_FLOOR * energy + floor
    errors *= (10 / np.log(10) / len(noise) / noise).astype(np.float32)[:, None, None, None]

    variances = estimate.variances[:, :, None]
    pulled = (variances * (unpack(estimate.covariances).swapaxes(0, 1) @ errors)).sum(axis=0)
    # The Wiener filter of one more source, with R = I and a vanishing variance, applies P.
    n_bins, _, n_channels, _ = estimate.covariances.shape
    vanishing = 1e-12 * estimate.variances.sum(axis=0, keepdims=True)
    identity = np.broadcast_to(np.eye(n_channels), (n_bins, 1, n_channels, n_channels))
    probe = Estimate(
        np.concatenate([estimate.variances, vanishing]),
        np.concatenate([estimate.covariances, identity], axis=1),
        estimate.loss,
    )
    pulled_spectra = Spectra(pulled.astype(np.complex64), spectra.n_frames, 1.0)
    errors -= wiener_filter(pulled_spectra, probe, Threads())[-1] / vanishing[0][:, None]
    gradient = 2 * (errors.real * images.real + errors.imag * images.imag).sum(axis=2)
    return float(np.mean(10 * np.log10((energy + floor) / noise))), gradient
