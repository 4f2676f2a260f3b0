"""The joint model: Duong's spatial covariances with Separake's dictionary."""

from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate
from .._engine.spectra import Spectra
from .._engine.threads import Threads
from .._kernels.updates import Rule, add_tails
from .background import Background
from .bands import Bands
from .excerpt import Excerpt
from .gaussian import BinRange, fit_duong, fit_free_variances
from .sketch import Sketch
from .sources import SourceModel
from .stages import Stage, stages
from .tuning import Tuning
from .whitening import Whitening

# Below this, hum or a boomy voice would count as sound that the dictionary lacks.
_TELLING_HZ = 800
# With fewer atoms than this, the adaptive ones supply much of any sound.
BROAD_DICTIONARY = 256


@dataclass(frozen=True)
class JointModel:
    """Each source's atoms, on some bands, and how long to fit them."""

    bands: Bands
    sketches: list[Sketch]
    """Each source's dictionary."""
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

        Were the background fitted too, the sources would take it over. The last iteration
        has free variances, and fits what atoms cannot.
        """
        assert background is not None
        tuning, bands = self.tuning, self.bands
        shape = len(bands.widths), tuning.n_adaptive
        adaptive = np.random.default_rng(self.seed).uniform(0.5, 1.5, shape)
        sources = SourceModel(
            spectra,
            bands,
            [sketch.atoms for sketch in self.sketches],
            adaptive if adaptive.size else None,
            adaptive_start=tuning.adaptive_start,
            n_spare=1,
            gates=gates,
            sizes=[sketch.sizes for sketch in self.sketches],
        )
        # A band has one variance, so the lines of a hum within it go into the covariances.
        sources.variances[-1] = (level := bands.mean(background.power))[:, None]
        lines = (background.power / np.repeat(level, bands.widths))[:, None, None]
        prior = np.concatenate([prior, (lines * background.covariance)[:, None]], axis=1)
        whitening = Whitening.of(spectra, prior[:, :-1], threads)
        white, mode = whitening.frames(spectra, threads), whitening.covariances(prior, threads)
        course = stages(self.n_iter, spectra, bands, len(self.sketches), tuning)
        variances, covariances, loss = self._fit_white(course, white, sources, mode, kappa, threads)
        prior[:, -1] = background.covariance
        covariances = whitening.restore(covariances, threads)
        add_tails(variances[:-1], np.einsum("fjii->fj", covariances), *tuning.tails)
        estimate = Estimate(variances, covariances, loss, prior, has_background=True)

        lowest = min(_TELLING_HZ / self.bin_width, bands.edges[-1] / 4)
        foreign = sources.adaptive_share(int(bands.edges.searchsorted(lowest)))
        weight = float(np.interp(foreign, tuning.foreign_shares, (0, tuning.hedge)))
        is_broad = min(len(sketch.groups) for sketch in self.sketches) >= BROAD_DICTIONARY
        if weight and gates is None and is_broad and len(self.sketches) > spectra.values.shape[1]:
            return _hedge(spectra, estimate, kappa, weight, tuning, threads)
        return estimate

    def _fit_white(
        self,
        course: list[Stage],
        spectra: Spectra,
        sources: SourceModel,
        prior: Array,
        kappa: float,
        threads: Threads,
    ) -> tuple[Array, Array, Array]:
        """Give the variances, the covariances and the loss."""
        covariances, losses = prior.copy(), []
        for stage in course:
            if stage.is_fine:
                sources.spread(self.sketches)
            excerpt = Excerpt.of(spectra, self.bands, *stage.extent, covariances, prior)
            # κ grows with the channels, and an excerpt has fewer.
            weight = kappa * excerpt.prior.shape[2] / prior.shape[2]
            losses.append(self._iterate(stage, excerpt, sources, weight, threads))
            excerpt.put_back(covariances, stage.n_moving)
        variances = self.bands.spread(sources.variances)
        if n_free := self.n_iter - sum(stage.n_iter for stage in course):
            own = excerpt.spectra, variances, excerpt.covariances, excerpt.prior
            losses.append(fit_free_variances(*own, weight, n_free, threads, smooth=False))
            excerpt.put_back(covariances, len(variances))
        return variances, covariances, _joined(losses)

    def _iterate(
        self, stage: Stage, excerpt: Excerpt, sources: SourceModel, kappa: float, threads: Threads
    ) -> Array:
        """Update the activations and the covariances from the same passes, and give the loss."""
        tuning, covariances, parts = self.tuning, excerpt.covariances, excerpt.parts(stage.n_moving)

        def step(part: BinRange) -> float:
            loss = part.accumulate(sources.variances, covariances, statistics=sources.statistics)
            if stage.n_moving:
                fixed = excerpt.prior, kappa, tuning.inertia, stage.damping
                loss += part.update_covariances(covariances, *fixed)
            return loss

        losses = np.empty(stage.n_iter)
        for iteration in range(stage.n_iter):
            losses[iteration] = sum(threads.map(step, parts))
            if iteration >= stage.n_catching_up:
                sources.update(Rule(beside=tuning.beside, haste=tuning.haste), threads)
        return losses


def _joined(losses: list[Array]) -> Array:
    """Join the losses of stages, which differ by constants, as each has its own excerpt.

    The step between two stages is not measured, and is taken to be like the one before it.
    """
    steps = np.concatenate([np.append(np.diff(loss), np.diff(loss[-2:]).sum()) for loss in losses])
    return losses[-1][-1] - np.append(np.cumsum(steps[-2::-1])[::-1], 0)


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
