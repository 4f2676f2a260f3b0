"""Variances from a dictionary, ``v_j = D_j Z_j``."""

from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._engine.spectra import Spectra
from .._engine.threads import Threads
from .._kernels.passes import VARIANCE_FLOOR
from .._kernels.updates import Rule, update_source
from .bands import Bands
from .learning import even_activations
from .sketch import Sketch


@dataclass
class _Source:
    """One source's factors, and its rows of the model's variances and statistics."""

    atoms: Array
    activations: Array
    variances: Array
    statistics: Array
    sums: Array
    work: Array


class SourceModel:
    """The variances of all sources on some bands, with the statistics that update them.

    Parameters
    ----------
    atoms
        For each source, ``(n_covered, n_atoms)`` from :meth:`Bands.resample`. The bands
        above ``n_covered`` have free variances.
    adaptive
        ``(n_bands, n)`` noise around 1. Each source gains n atoms that are learned from the
        recording, and start as its mean spectrum times this.
    adaptive_start
        Their first power, over that of the other atoms.
    n_spare
        The number of last sources with no atoms. Their variances start at 1, and are the
        caller's to update.
    gates
        ``(n_sources, padded frames)``: 0 where a source is silent, and otherwise 1.
    sizes
        For each source, how many atoms each of ``atoms`` stands for, if they are a sketch.
    """

    def __init__(
        self,
        spectra: Spectra,
        bands: Bands,
        atoms: list[Array],
        adaptive: Array | None = None,
        *,
        adaptive_start: float = 0.0,
        n_spare: int = 0,
        gates: Array | None = None,
        sizes: list[Array] | None = None,
    ) -> None:
        self.bands, self.counted, self.gates = bands, spectra.counted, gates
        power = bands.mean(spectra.power) + np.float32(VARIANCE_FLOOR)
        n_sources = len(atoms) + n_spare
        self.variances = np.tile(power / np.float32(len(atoms)), (n_sources, 1, 1))
        self.statistics = np.empty((len(atoms), len(power), 2, power.shape[1]), np.float32)
        self.variances[len(atoms) :] = 1
        if gates is not None:
            self.variances[: len(atoms)] *= gates[:, None] + np.float32(1e-6)

        self.n_adaptive = 0 if adaptive is None else adaptive.shape[1]
        self.sources: list[_Source] = []
        for own, variances, statistics in zip(atoms, self.variances, self.statistics, strict=False):
            widths = bands.widths[: len(own), None].astype(np.float32)
            frame_power = (variances[: len(own)] * widths).sum(axis=0)
            blocks = [(own, frame_power)]
            if adaptive is not None:
                learned = (power.mean(axis=1)[:, None] * adaptive)[: len(own)].astype(np.float32)
                blocks.append(
                    (learned / (learned * widths).sum(axis=0), adaptive_start * frame_power)
                )
            d = np.hstack([block for block, _ in blocks])
            z = np.vstack([even_activations(block * widths, level) for block, level in blocks])
            if sizes is not None:
                own_sizes = sizes[len(self.sources)]
                z[: len(own_sizes)] *= (own_sizes / own_sizes.mean())[:, None]
            variances[: len(d)] = d @ z + np.float32(VARIANCE_FLOOR)
            sums = np.empty((len(z), 2, z.shape[1]), np.float32)
            work = np.zeros((2, spectra.n_frames + 2), np.float32)
            self.sources.append(_Source(d, z, variances, statistics, sums, work))

    def update(self, rule: Rule, threads: Threads) -> None:
        """Take one step from the statistics of the last pass, and refresh the variances."""
        if self.gates is not None:
            self.statistics[: len(self.gates), :, 0] *= self.gates[:, None]

        def step(source: _Source) -> None:
            update_source(
                source.atoms,
                source.activations,
                self.n_adaptive,
                source.statistics,
                source.variances,
                self.bands.edges,
                self.counted,
                *rule,
                source.sums,
                source.work,
            )

        threads.map(step, self.sources)

    def spread(self, sketches: list[Sketch]) -> None:
        """Go on with whole dictionaries, from sketches. A group's atoms share its activation."""
        for source, sketch in zip(self.sources, sketches, strict=True):
            own, n_groups, z = sketch.whole, len(sketch.sizes), source.activations
            if len(z) - self.n_adaptive == own.shape[1]:
                continue
            shares = z[:n_groups] / sketch.sizes[:, None]
            source.atoms = np.hstack([own, source.atoms[:, n_groups:]])
            source.activations = np.vstack([shares[sketch.groups], z[n_groups:]])
            source.sums = np.empty((len(source.activations), *source.sums.shape[1:]), np.float32)
            source.variances[: len(own)] = source.atoms @ source.activations + VARIANCE_FLOOR

    def adaptive_share(self, first_band: int) -> float:
        """Give the share of the variance, from one band up, that the adaptive atoms supply."""
        learned = every = 1e-30
        for source in self.sources:
            widths = self.bands.widths[first_band : len(source.atoms)]
            masses = (widths @ source.atoms[first_band:]) * (source.activations @ self.counted)
            learned += masses[len(masses) - self.n_adaptive :].sum()
            every += masses.sum()
        return float(learned / every)

    def total_activation(self) -> float:
        """Give the L1 norm of the activations."""
        return sum(float((s.activations @ self.counted).sum(dtype=float)) for s in self.sources)
