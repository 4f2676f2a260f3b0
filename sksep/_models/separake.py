"""Separake's two solvers. Each is the Gaussian model with a constraint on R.

MU sees only the power at each microphone, so its R is diagonal. EM has ``R = h hᴴ``, and one
more source for white noise. Transfer functions are ``(n_bins, n_sources, n_channels)``.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate, Model, wiener_filter
from .._engine.spectra import Spectra
from .._engine.threads import Threads
from .._kernels.hermitian import packed_outer, principal, unpack
from .._kernels.passes import COVARIANCE_FLOOR
from .._kernels.updates import Rule
from .bands import Bands
from .gaussian import BinRange, bin_ranges
from .sources import SourceModel

_POWER_FLOOR = 1e-9


@dataclass(frozen=True)
class SeparakeModel(Model):
    """Either solver. The state is the transfer functions, which change only if ``learn``."""

    is_em: bool
    bands: Bands
    atoms: list[Array]
    transfer: Array
    learn: bool
    l1: float
    noise_level: float
    n_iter: int

    def step(
        self, state: Array | None, frames: Spectra, threads: Threads
    ) -> tuple[Array | None, Estimate]:
        estimate = (fit_em if self.is_em else fit_mu)(
            frames,
            SourceModel(frames, self.bands, self.atoms, n_spare=self.is_em),
            self.transfer if state is None else state,
            self.l1,
            self.n_iter,
            threads,
            learn=self.learn,
            noise_level=self.noise_level,
        )
        if self.learn:
            known = estimate.covariances[:, : estimate.n_sources]
            state = principal(unpack(known)) if self.is_em else np.einsum("fjii->fji", known) ** 0.5
        return state, estimate

    def render(self, frames: Spectra, estimate: Estimate, threads: Threads) -> Array:
        """Share EM's noise out by power: it is mostly the sources' own reverberation."""
        images = wiener_filter(frames, estimate, threads)
        if not estimate.has_background:
            return images
        powers = estimate.normalized().variances[:-1] + np.float32(1e-30)
        for image, share in zip(images, powers / powers.sum(axis=0), strict=False):
            image += share[:, None] * images[-1]
        return images[:-1]


def _iterate(
    sources: SourceModel,
    parts: list[BinRange],
    step: Callable[[BinRange], float],
    rule: Rule,
    n_iter: int,
    threads: Threads,
) -> Array:
    loss = np.empty(n_iter)
    for iteration in range(n_iter):
        penalty = rule.l1 * sources.total_activation() if rule.l1 else 0
        loss[iteration] = sum(threads.map(step, parts)) + penalty
        sources.update(rule, threads)
    return loss


def fit_mu(
    spectra: Spectra,
    sources: SourceModel,
    transfer: Array,
    l1: float,
    n_iter: int,
    threads: Threads,
    *,
    learn: bool,
    noise_level: float,
) -> Estimate:
    """Lower the Itakura-Saito divergence of ``V̂_i = Σ_j Q_ij v_j`` from ``V_i = |x_i|²``.

    ::

        Q = |H|² / max_f |H|²        to learn it:  Q' = Q · Σ_n(v V / V̂²) / Σ_n(v / V̂)

    ``|H|²`` first gains ``noise_level`` times its mean: later echoes fill a real room's notches.
    """
    covariances = np.zeros((*transfer.shape, transfer.shape[2]))
    gains = np.einsum("fjii->fji", covariances)
    gains[:] = abs(transfer) ** 2
    gains += noise_level * gains.mean(axis=0)
    gains[:] = gains / (gains.max(axis=0) + 1e-300) + COVARIANCE_FLOOR

    def step(part: BinRange) -> float:
        if learn:
            v = np.repeat(sources.variances[:, part.bands], np.diff(part.edges), axis=1)
            v = v.swapaxes(0, 1)[..., : spectra.n_frames].astype(np.float64)
            power = abs(spectra.values[part.bins, :, : spectra.n_frames]).swapaxes(1, 2) ** 2
            inverse = 1 / (v.swapaxes(1, 2) @ gains[part.bins])
            ratio = (v @ (power * inverse**2)) / (v @ inverse)
            gains[part.bins] = np.maximum(gains[part.bins] * ratio, COVARIANCE_FLOOR)
        return part.accumulate(sources.variances, covariances, statistics=sources.statistics)

    parts = bin_ranges(spectra, 0, sources.bands.edges)
    loss = _iterate(sources, parts, step, Rule(False, float(l1)), n_iter, threads)
    return Estimate(sources.bands.spread(sources.variances), covariances, loss)


def fit_em(
    spectra: Spectra,
    sources: SourceModel,
    transfer: Array,
    l1: float,
    n_iter: int,
    threads: Threads,
    *,
    learn: bool,
    noise_level: float,
) -> Estimate:
    """Run EM with rank-1 sources. ``sources`` has one spare source, for the noise."""
    n_bins, n_sources, n_channels = transfer.shape
    transfer = transfer / np.sqrt(np.mean(abs(transfer) ** 2, axis=(0, 2), keepdims=True) + 1e-300)
    noise = noise_level * spectra.power.sum(axis=1, dtype=float) / spectra.n_frames + _POWER_FLOOR
    covariances = np.empty((n_bins, n_sources + 1, n_channels, n_channels))
    covariances[:, :-1] = packed_outer(transfer)
    covariances[:, -1] = noise[:, None, None] * np.eye(n_channels)
    v = sources.variances
    pairs = np.empty((n_sources * len(v) if learn else 0, *v.shape[1:]), np.float32)

    def step(part: BinRange) -> float:
        if not learn:
            return part.accumulate(v, covariances, statistics=sources.statistics)
        own = v[:, part.bands]
        pairs[:, part.bands] = (own[:-1, None] * own).reshape(len(pairs), *own.shape[1:])
        loss = part.accumulate(v, covariances, statistics=sources.statistics, weights=pairs)
        sums = np.repeat(own[:-1] @ spectra.counted.astype(float), np.diff(part.edges), axis=1).T
        gradients = part.gradients.reshape(-1, n_sources, len(v), n_channels, n_channels)
        transfer[part.bins] = _next_transfer(transfer[part.bins], noise[part.bins], gradients, sums)
        covariances[part.bins, :-1] = packed_outer(transfer[part.bins])
        return loss

    parts = bin_ranges(spectra, len(pairs), sources.bands.edges)
    loss = _iterate(sources, parts, step, Rule(True, float(l1)), n_iter, threads)
    return Estimate(sources.bands.spread(v), covariances, loss, has_background=True)


def _next_transfer(h: Array, noise: Array, gradients: Array, sums: Array) -> Array:
    """Give ``H' = R_xs R_ss⁻¹`` from ``Γ_jk = Σ_n v_j v_k G`` and ``Σ_n v_j``.

    The last k is the noise, whose v is 1::

        R_ss[k, j] = h_kᴴ Γ_jk h_j + δ_jk Σ_n v_j
        R_xs[:, j] = Σ_k h_k R_ss[k, j] + σ² Γ_j,noise h_j
    """
    pulled = np.einsum("fjkab,fjb->fjka", unpack(gradients), h)
    transposed = np.einsum("fka,fjka->fjk", h.conj(), pulled[:, :, :-1])
    np.einsum("fjj->fj", transposed)[:] += sums * (1 + 1e-9)
    return h + np.linalg.solve(transposed, noise[:, None, None] * pulled[:, :, -1])
