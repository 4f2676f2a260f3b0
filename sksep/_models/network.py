"""Sharpening the variances with a network: its inputs, which training shares, and its use.

No input depends on the array, so one network serves them all. It sees the lowest ``N_BINS``
bins of a window of about 128 ms, which is up to 3 kHz, where speech has its energy.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate, wiener_filter
from .._engine.spectra import Spectra, real_dot
from .._engine.threads import Threads, even_slices
from .._kernels.passes import VARIANCE_FLOOR
from .density import DirectionDensity, softmax
from .tuning import Tuning

Network: TypeAlias = Callable[[Array], Array]
"""Maps features, ``(n_sources, N_FEATURES, N_BINS, n_frames)``, to the logarithm of each
source's share of the variance up to a constant, ``(n_sources, N_BINS, n_frames)``."""

N_BINS = 384
N_FEATURES = 10
SHARE_FEATURE, SHARE_SCALE = 0, 4.0
"""The feature that holds the logarithm of the present share, and what it is divided by."""
_TINY = np.float32(1e-12)


@dataclass(frozen=True)
class LowBand:
    """The bins that the network sees, with each R scaled to a trace of ``n_channels``."""

    spectra: Spectra
    estimate: Estimate

    @classmethod
    def of(cls, spectra: Spectra, estimate: Estimate) -> "LowBand":
        assert estimate.prior is not None
        low = Estimate(
            estimate.variances[:, :N_BINS],
            estimate.covariances[:N_BINS],
            estimate.loss,
            estimate.prior[:N_BINS],
            estimate.has_background,
        )
        return cls(replace(spectra, values=spectra.values[:N_BINS]), low.normalized())

    def features(self, threads: Threads) -> Array:
        """Give the network's input for the sources, over the padded frames."""
        estimate, power = self.estimate, self.spectra.power
        images = wiener_filter(self.spectra, estimate, threads, estimate.n_sources)
        out = np.empty((len(images), N_FEATURES, *power.shape), np.float32)
        level = power.sum() / np.float32(N_BINS * self.spectra.n_frames) + _TINY

        def fill(bins: slice) -> None:
            assert estimate.prior is not None
            x, variances = self.spectra.values[bins], estimate.variances[:, bins]
            energy = power[bins] * np.float32(x.shape[1]) + _TINY
            total = variances.sum(axis=0)
            own = out[:, :, bins]
            own[:, SHARE_FEATURE] = (
                np.log(variances[: len(images)] / total + np.float32(1e-4)) / SHARE_SCALE
            )
            own[:, 1] = np.log(real_dot(images[:, bins], images[:, bins]) / energy + 1e-4) / 4
            own[:, 2] = np.clip(real_dot(images[:, bins], x) / energy, -1, 2) * 2
            own[:, 3] = np.log(power[bins] / level + 1e-6) / 4 + 1
            own[:, 4] = np.log((power[bins] + 1e-6 * level) / (total + 1e-6 * level)) / 2
            own[:, 5] = np.log2(np.arange(bins.start, bins.stop) + 8)[:, None] / 2 - 3
            for k, covariances in (6, estimate.covariances), (8, estimate.prior):
                # How much likelier the direction is under each source than under their mean.
                each = covariances[bins, : len(images)]
                every = np.concatenate([each, each.mean(axis=1, keepdims=True)], axis=1)
                densities = DirectionDensity.of(every)(x)
                likelihood = densities[:-1] - densities[-1]
                own[:, k] = np.clip(likelihood / x.shape[1], -4, 4) * 1.5
                own[:, k + 1] = softmax(likelihood) * 2

        threads.map(fill, even_slices(N_BINS, 8))
        return out


@dataclass(frozen=True)
class NetworkRefiner:
    """Deals the low band's variance out among the sources anew. The background keeps its own.

    One round is all that pays: R fitted again to the new variances, or even to the true
    ones, adds only 0.1 to 0.2 dB.
    """

    load: Callable[[int], Network]
    """Gives the network for a number of threads."""
    tuning: Tuning

    def __call__(self, frames: Spectra, estimate: Estimate, threads: Threads) -> Estimate:
        """Refine an estimate in place."""
        band, n = LowBand.of(frames, estimate), estimate.n_sources
        features, variances = band.features(threads), band.estimate.variances
        has_spare_channels = frames.values.shape[1] > n
        trust = self.tuning.spare_trust if has_spare_channels else self.tuning.trust
        before = SHARE_SCALE * features[:, SHARE_FEATURE]
        shares = softmax(before + trust * (self.load(threads.count)(features) - before))
        variances[:n] = shares * variances[:n].sum(axis=0) + VARIANCE_FLOOR
        estimate.variances[:, :N_BINS] = variances
        estimate.covariances[:N_BINS] = band.estimate.covariances
        return estimate
