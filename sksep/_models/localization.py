"""Finding directions from the bins in which a sound has just begun.

Each onset, or *point*, has a likelihood for every direction, from the prior's own model
``a aᴴ + σ² Ω``. The sources are the few directions that together explain the points best,
so their peaks need not stand apart as they must on a map of steered power.
"""

import math
from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._engine.threads import Threads, even_slices
from . import acoustics, geometry
from .array_shape import ArrayShape
from .cover import extend_cover, greedy_cover
from .onsets import Onsets

WINDOW_SECONDS = 0.02
BAND = (200, 7500)
POINTS_A_BIN = 40
_LOADING = 0.15
_DIRECT_TO_DIFFUSE = 12.0
_COMMON = 0.05
_MOST_COUNTED = 8
_PHASE_STEP = 0.2
_LEAST_SHARE = 0.068
# A clap is one event, a few frames long. A source is heard more than once.
_FEWEST_EVENTS, _FRAMES_APART = 1.25, 15
# Directions this close, as the array hears them, are one to the separator.
_NEAR = math.radians(8)


class DirectionModel:
    """The likelihood of each onset, for a source in any direction."""

    def __init__(
        self, onsets: Onsets, frequencies: Array, microphones: Array, distance: float, speed: float
    ) -> None:
        self.shape = ArrayShape.of(microphones)
        self.offsets = microphones - microphones.mean(axis=0)
        self.frequencies, self.distance, self.speed = frequencies, distance, speed
        spacing = geometry.distances(microphones, microphones) / speed
        self.aperture = float(spacing.max())
        diffuse = acoustics.diffuse_coherence(spacing, self.frequencies)
        roots = np.linalg.cholesky(diffuse + _LOADING * np.eye(len(microphones)))
        self.whitening = np.linalg.inv(roots).astype(np.complex64)
        phases = onsets.phases
        if self.shape.rank > 1:
            # No direction gives every microphone one phase, but noise in the wiring does.
            is_common = (
                abs(phases.mean(axis=1)) > 1 - _COMMON * (1 - diffuse.mean(axis=(1, 2)))[:, None]
            )
            phases = phases * ~is_common[:, None]
        white = self.whitening @ phases
        lengths = np.linalg.norm(white, axis=1, keepdims=True)
        self.points = white / (lengths + np.float32(1e-30))
        self.frames = onsets.frames.ravel()

    def paths(self, places: Array) -> Array:
        """Give the way from ``(n, 3)`` places to each microphone, less its mean, in metres."""
        paths = geometry.distances(places, self.offsets)
        return paths - paths.mean(axis=1, keepdims=True)

    def evidence(self, angles: Array, bins: slice) -> Array:
        """Give ``(n_angles, points)``: the log of how much likelier than diffuse sound, or 0.

        With a and u whitened by Ω, and ``s = |a|² / σ²``, that is
        ``−log(1 + s) − I log(1 − cos²(a, u) · s / (1 + s))``, here divided by ``I − 1``.
        """
        n_channels = len(self.offsets)
        turns = self.paths(self.distance * self.shape.vectors(angles)).T * (2 * np.pi / self.speed)
        phase = self.frequencies[bins, None, None].astype(np.float32) * turns.astype(np.float32)
        steering = np.empty(phase.shape, np.complex64)
        steering.real, steering.imag = np.cos(phase), np.sin(phase)
        steering = (self.whitening[bins] @ steering).transpose(0, 2, 1)
        ratio = np.float32(_DIRECT_TO_DIFFUSE / (n_channels - 1) ** 1.5)
        strength = 1 + ratio * (steering.real**2 + steering.imag**2).sum(axis=2, keepdims=True)
        match = (steering * np.sqrt(ratio / strength)) @ self.points[bins]
        values = np.log(1 - (match.real**2 + match.imag**2))
        values *= -n_channels / (n_channels - 1)
        values -= np.log(strength) / (n_channels - 1)
        return np.maximum(values, 0, out=values).swapaxes(0, 1).reshape(len(angles), -1)


@dataclass(frozen=True)
class Found:
    """Directions, as unit vectors in the scene, and what each explains."""

    vectors: Array
    shares: Array
    """The share of the evidence that each direction alone supplies."""

    @property
    def n_audible(self) -> int:
        """How many of the directions are sources, and not echoes or strays."""
        return int((self.shares * math.sqrt(len(self.shares)) > _LEAST_SHARE).sum())


class Search:
    """Picks directions on a coarse grid, then refines them on the whole band."""

    def __init__(self, model: DirectionModel, threads: Threads, coarseness: float = 1) -> None:
        self.model, self.threads = model, threads
        finest = math.degrees(_PHASE_STEP / (model.aperture * BAND[1]))
        least, most = {1: (0.7, 2), 2: (6, 8), 3: (10, 12)}[model.shape.rank]
        self.step = coarseness * float(np.clip(finest, least, most))
        # Where the grid is too coarse for the high bins, their lobes would fall between.
        top = BAND[1] * 2 * finest / self.step
        n_bins = max(int(np.searchsorted(model.frequencies, top)), min(24, len(model.frequencies)))
        self.grid = model.shape.grid(self.step)
        stride = math.ceil(n_bins * model.points.shape[2] * len(self.grid) / 1.5e6)
        used = range(0, n_bins, stride)
        runs = [
            slice(used[run].start, used[run].stop, stride)
            for run in even_slices(
                len(used), len(used) * model.points.shape[2] * len(self.grid) // 100_000
            )
        ]
        self.table = np.hstack(threads.map(lambda bins: model.evidence(self.grid, bins), runs))

    def refine(self, chosen: list[int]) -> Found:
        """Climb from the grid's directions, with a shrinking step."""
        model, everything = self.model, slice(None)
        angles = self.grid[chosen]
        rows = model.evidence(angles, everything)
        step = self.step
        while step > 0.4:
            nearby = [model.shape.around(one, step) for one in angles]
            tables = self.threads.map(lambda some: model.evidence(some[1:], everything), nearby)
            for j, table in enumerate(tables):
                table = np.vstack([rows[j], table])
                covered = np.delete(rows, j, axis=0).max(axis=0, initial=0)
                best = np.maximum(table, covered).sum(axis=1).argmax()
                angles[j], rows[j] = nearby[j][best], table[best]
            step *= 0.6
        return Found(model.shape.vectors(angles), _shares(rows, model.frames))

    def choose(self, count: int | None) -> Found:
        """Give a set number of directions, or as many as are sources."""
        if count is None:
            return self._count()
        chosen: list[int] = []
        for _ in range(count):
            chosen = extend_cover(self.table, chosen)
        return self.refine(chosen)

    def _count(self) -> Found:
        """Add directions until one of them is not a source."""
        chosen = extend_cover(self.table, [])
        found = self.refine(chosen)
        while len(chosen) < _MOST_COUNTED:
            chosen = extend_cover(self.table, chosen)
            if (more := self.refine(chosen)).n_audible < len(chosen):
                break
            found = more
        return found

    def agreement(self, sources: Array) -> float:
        """Give the evidence for about these ``(n, 3)`` places, over that for the best n of all."""
        model = self.model
        grid = model.paths(model.distance * model.shape.vectors(self.grid))
        gaps = geometry.distances(model.paths(sources), grid)
        near = gaps <= gaps.min(axis=1, keepdims=True) + _NEAR * np.linalg.norm(model.offsets, 2)
        covers = []
        for allowed in near, np.ones_like(near):
            chosen = greedy_cover(self.table, allowed)
            covers.append(self.table[chosen].max(axis=0).sum() + 1e-30)
        return float(covers[0] / covers[1])

    def profile(self) -> tuple[Array, Array]:
        """Give the grid's directions, and the share of the points that each explains best."""
        best = self.table.argmax(axis=0)[self.table.any(axis=0)]
        votes = np.bincount(best, minlength=len(self.grid)) / max(len(best), 1)
        return self.model.shape.vectors(self.grid), votes


def _shares(rows: Array, frames: Array) -> Array:
    """Give the share of all the evidence that would be lost without each direction.

    Each frame votes as a whole. A talker wins whole frames, and a direction that only gathers
    echoes and strays wins a point here and there.
    """
    times, frames = np.unique(frames, return_inverse=True)
    votes = np.array([np.bincount(frames, row) for row in rows])
    others = [np.delete(votes, j, axis=0).max(axis=0, initial=0) for j in range(len(votes))]
    leads = np.maximum(votes - others, 0)
    is_heard = [count_events(times, lead) >= _FEWEST_EVENTS for lead in leads]
    return is_heard * leads.sum(axis=1) / (votes.max(axis=0).sum() + 1e-30)


def count_events(frames: Array, weights: Array) -> float:
    """Give the weight of some frames over that of their weightiest moment."""
    totals = np.r_[0, np.cumsum(weights)]
    ends = np.searchsorted(frames, frames + _FRAMES_APART)
    return float(totals[-1] / ((totals[ends] - totals[:-1]).max(initial=0) + 1e-30))
