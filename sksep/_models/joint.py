"""The joint model: Duong's spatial covariances with Separake's dictionary."""

from dataclasses import dataclass, replace

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate
from .._engine.spectra import Spectra
from .._engine.threads import Threads
from .._kernels.passes import VARIANCE_FLOOR
from .._kernels.updates import Rule
from .bands import Bands
from .gaussian import BinRange, bin_ranges, fit_duong, fit_free_variances
from .sources import SourceModel

_N_ADAPTIVE_ATOMS = 8
# Speech changes little from one frame to the next, so an activation hears its neighbours.
_RULE = Rule(beside=0.4)
# A background is held at a multiple of each band's quietest frames: were it fitted, the talkers
# would take it over.
_BACKGROUND_QUANTILE, _BACKGROUND_MULTIPLE = 0.1, 3
# The adaptive atoms supply under 0.15 of speech, and over 0.3 of music or machines. Between
# these shares, the weight of Duong's own estimate rises. Hum and offsets do not count.
_FOREIGN_SHARES, _HEDGE_WEIGHTS = (0.2, 0.5), (0, 0.65)
_HEDGE_KAPPA, _HEDGE_ITERATIONS = 30, 20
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

    def fit(self, spectra: Spectra, prior: Array, kappa: float, threads: Threads) -> Estimate:
        """Fit from ``R = M``. A source of ``prior`` that has no atoms is a steady background.

        The last few iterations have free variances, and fit what atoms cannot.
        """
        shape = len(self.bands.widths), _N_ADAPTIVE_ATOMS
        adaptive = np.random.default_rng(self.seed).uniform(0.5, 1.5, shape)
        n_spare = prior.shape[1] - len(self.atoms)
        sources = SourceModel(spectra, self.bands, self.atoms, adaptive, n_spare=n_spare)
        if n_spare:
            power = self.bands.mean(spectra.power[:, : spectra.n_frames])
            quiet = np.quantile(power, _BACKGROUND_QUANTILE, axis=1, keepdims=True)
            sources.variances[-1] = _BACKGROUND_MULTIPLE * quiet + VARIANCE_FLOOR
        covariances, n_free = prior.copy(), min(self.n_iter // 6, 3)
        loss = _iterate(spectra, sources, covariances, prior, kappa, self.n_iter - n_free, threads)
        variances = self.bands.spread(sources.variances)
        last = fit_free_variances(
            spectra, variances, covariances, prior, kappa, n_free, threads, smooth=False
        )
        estimate = Estimate(variances, covariances, np.append(loss, last), prior)

        foreign = sources.adaptive_share(
            int(self.bands.edges.searchsorted(_HUM_HZ / self.bin_width))
        )
        weight = float(np.interp(foreign, _FOREIGN_SHARES, _HEDGE_WEIGHTS))
        is_broad = min(block.shape[1] for block in self.atoms) >= BROAD_DICTIONARY
        if weight and is_broad and len(self.atoms) > prior.shape[2]:
            return _hedge(spectra, estimate, prior, kappa, weight, threads)
        return estimate


def _iterate(
    spectra: Spectra,
    sources: SourceModel,
    covariances: Array,
    prior: Array,
    kappa: float,
    n_iter: int,
    threads: Threads,
) -> Array:
    """Update the activations and the covariances from the same pass, and give the loss.

    The covariances wait for a few iterations, until the variances have left their even start.
    """

    def step(part: BinRange) -> tuple[float, float]:
        fit = part.accumulate(sources.variances, covariances, statistics=sources.statistics)
        if not part.gradients.size:
            return fit, 0.0
        return fit, part.update_covariances(covariances, prior, kappa, free=False)

    n_waiting = min(n_iter // 6, 5)
    waiting, moving = (bin_ranges(spectra, n, sources.bands.edges) for n in (0, prior.shape[1]))
    terms = np.empty((n_iter, 2))
    for iteration in range(n_iter):
        parts = waiting if iteration < n_waiting else moving
        terms[iteration] = np.sum(threads.map(step, parts), axis=0)
        sources.update(_RULE, threads)
    terms[:n_waiting, 1] = terms[n_waiting, 1]
    return terms.sum(axis=1)


def _hedge(
    spectra: Spectra, joint: Estimate, prior: Array, kappa: float, weight: float, threads: Threads
) -> Estimate:
    """Blend in Duong's estimate, for sound that is not the dictionary's.

    With more sources than microphones, atoms that know nothing of the sound can give a whole
    note to the wrong source. Free variances share it out, which is the smaller error.
    """
    free = fit_duong(spectra, prior, kappa + _HEDGE_KAPPA, threads, n_iter=_HEDGE_ITERATIONS)
    joint, free = joint.normalized(), free.normalized()
    return replace(
        joint,
        variances=(1 - weight) * joint.variances + weight * free.variances,
        covariances=(1 - weight) * joint.covariances + weight * free.covariances,
    )
