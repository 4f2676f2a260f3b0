"""The joint model: Duong's spatial covariances with Separake's dictionary."""

from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate
from .._engine.spectra import Spectra
from .._engine.threads import Threads
from .._kernels.updates import Rule
from .background import Background
from .bands import Bands
from .gaussian import BinRange, bin_ranges, fit_duong, fit_free_variances
from .sources import SourceModel
from .tuning import Tuning

# Hum and offsets do not count as sound that the dictionary lacks.
_HUM_HZ = 80
# With fewer atoms than this, the adaptive ones supply much of any sound.
BROAD_DICTIONARY = 256


@dataclass(frozen=True)
class JointModel:
    """Each source's atoms, on some bands, and how long to fit them."""

    bands: Bands
    atoms: list[Array]
    bin_width: float
    n_iter: int
    seed: int
    tuning: Tuning

    def __call__(
        self,
        spectra: Spectra,
        prior: Array,
        kappa: float,
        background: Background | None,
        threads: Threads,
        gates: Array | None = None,
    ) -> Estimate:
        """Fit from ``R = M``, beside a background that is held as it was measured.

        Were the background fitted too, the sources would take it over. The last few iterations
        have free variances, and fit what atoms cannot.
        """
        assert background is not None
        tuning, bands = self.tuning, self.bands
        shape = len(bands.widths), tuning.n_adaptive
        adaptive = np.random.default_rng(self.seed).uniform(0.5, 1.5, shape)
        sources = SourceModel(
            spectra,
            bands,
            self.atoms,
            adaptive if adaptive.size else None,
            adaptive_start=tuning.adaptive_start,
            n_spare=1,
            gates=gates,
        )
        # A band has one variance, so the lines of a hum within it go into the covariances.
        sources.variances[-1] = (level := bands.mean(background.power))[:, None]
        lines = (background.power / np.repeat(level, bands.widths))[:, None, None]
        prior = np.concatenate([prior, (lines * background.covariance)[:, None]], axis=1)
        covariances, n_free = prior.copy(), min(self.n_iter // 6, tuning.n_free)
        loss = _iterate(
            spectra, sources, covariances, prior, kappa, self.n_iter - n_free, tuning, threads
        )
        variances = bands.spread(sources.variances)
        last = fit_free_variances(
            spectra, variances, covariances, prior, kappa, n_free, threads, smooth=False
        )
        prior[:, -1] = background.covariance
        estimate = Estimate(
            variances, covariances, np.append(loss, last), prior, has_background=True
        )

        above_hum = int(self.bands.edges.searchsorted(_HUM_HZ / self.bin_width))
        foreign = sources.adaptive_share(above_hum)
        weight = float(np.interp(foreign, tuning.foreign_shares, (0, tuning.hedge)))
        is_broad = min(block.shape[1] for block in self.atoms) >= BROAD_DICTIONARY
        if weight and gates is None and is_broad and len(self.atoms) > spectra.values.shape[1]:
            return _hedge(spectra, estimate, kappa, weight, tuning, threads)
        return estimate


def _iterate(
    spectra: Spectra,
    sources: SourceModel,
    covariances: Array,
    prior: Array,
    kappa: float,
    n_iter: int,
    tuning: Tuning,
    threads: Threads,
) -> Array:
    """Update the activations and the covariances from the same pass, and give the loss.

    The covariances wait for a few iterations, until the variances have left their even start.
    """

    def step(part: BinRange) -> tuple[float, float]:
        fit = part.accumulate(sources.variances, covariances, statistics=sources.statistics)
        if not part.gradients.size:
            return fit, 0.0
        loss = part.update_covariances(covariances, prior, kappa, free=False)
        covariances[part.bins, -1] = prior[part.bins, -1]
        return fit, loss

    n_waiting = min(n_iter // 6, tuning.n_waiting)
    waiting, moving = (bin_ranges(spectra, n, sources.bands.edges) for n in (0, prior.shape[1]))
    terms = np.empty((n_iter, 2))
    for iteration in range(n_iter):
        parts = waiting if iteration < n_waiting else moving
        terms[iteration] = np.sum(threads.map(step, parts), axis=0)
        sources.update(Rule(beside=tuning.beside), threads)
    terms[:n_waiting, 1] = terms[n_waiting, 1]
    return terms.sum(axis=1)


def _hedge(
    spectra: Spectra, joint: Estimate, kappa: float, weight: float, tuning: Tuning, threads: Threads
) -> Estimate:
    """Blend in Duong's estimate, for sound that is not the dictionary's.

    With more sources than microphones, atoms that know nothing of the sound can give a whole
    note to the wrong source. Free variances share it out, which is the smaller error.
    """
    assert joint.prior is not None
    prior, kappa = np.ascontiguousarray(joint.prior[:, :-1]), kappa + tuning.hedge_kappa
    free = fit_duong(spectra, prior, kappa, threads, n_iter=tuning.hedge_iterations).normalized()
    blend = joint.normalized()
    blend.variances[:-1] += weight * (free.variances - blend.variances[:-1])
    blend.covariances[:, :-1] += weight * (free.covariances - blend.covariances[:, :-1])
    return blend
