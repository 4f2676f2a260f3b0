"""Finding directions from the bins in which a sound has just begun.

At an onset the direct path has arrived and the echoes have not, and one source rules the
bin. Each such *point* has a likelihood for every direction, from the prior's own model
``a aᴴ + σ² Ω``. The sources are the few directions that together explain the points best,
so their peaks need not stand apart as they must on a map of steered power.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._engine.stft import Stft
from .._engine.threads import Threads, even_slices
from . import acoustics, geometry
from .array_shape import ArrayShape

WINDOW_SECONDS = 0.02
_BAND = (200, 7500)
_POINTS_A_BIN = 40
_ONSET_FLOOR = 0.01
_LEAST_ONSET = 3.0
_EMPTY_BIN = 1e-7
_LOADING = 0.15
_DIRECT_TO_DIFFUSE = 12.0
_PHASE_STEP = 0.2
_LEAST_SHARE = 0.068


@dataclass(frozen=True)
class Onsets:
    """The sharpest onsets in each bin."""

    frequencies: Array
    phases: Array
    """``(n_bins, n_channels, n_points)`` of modulus 1, so that gains do not matter; 0 in a
    place that no onset fills."""
    frames: Array
    """The frame of each point, ``(n_bins * n_points,)``."""

    @classmethod
    def find(cls, chunks: Iterable[Array], stft: Stft, threads: Threads) -> "Onsets":
        """Keep the best points of all the chunks of a recording."""
        band = slice(*np.searchsorted(stft.frequencies, _BAND))
        kept: list[tuple[Array, ...]] = []
        n_frames = 0
        for n_chunks, chunk in enumerate(chunks, 1):
            spectra = stft.analyze(chunk, threads)
            power = spectra.power[band, None, : spectra.n_frames]
            before = np.pad(power, ((0, 0), (0, 0), (2, 0)), mode="edge")
            floor = _ONSET_FLOOR * power.mean(axis=2, keepdims=True) + _EMPTY_BIN
            rise = power / (before[..., :-2] + before[..., 1:-1] + floor)
            rise[..., :2] = 0  # The start of a chunk is no onset.
            frames = np.broadcast_to(n_frames + np.arange(spectra.n_frames), rise.shape)
            n_frames += spectra.n_frames
            kept.append((rise, frames, spectra.values[band, :, : spectra.n_frames]))
            joined = [np.concatenate(parts, axis=2) for parts in zip(*kept, strict=True)]
            # A longer recording keeps more points, so that its rarer talkers are among them.
            n_points = min(round(_POINTS_A_BIN * min(n_chunks, 64) ** 0.5), joined[0].shape[2])
            best = np.argpartition(-joined[0], n_points - 1)[..., :n_points]
            kept = [tuple(np.take_along_axis(part, best, axis=2) for part in joined)]
        [(rise, frames, values)] = kept
        phases = values / (abs(values) + np.float32(1e-30)) * (rise > _LEAST_ONSET)
        return cls(stft.frequencies[band], phases, frames.ravel())


class DirectionModel:
    """The likelihood of each onset, for a source in any direction."""

    def __init__(self, onsets: Onsets, microphones: Array, distance: float, speed: float) -> None:
        self.shape = ArrayShape.of(microphones)
        self.offsets = microphones - microphones.mean(axis=0)
        self.frequencies, self.distance, self.speed = onsets.frequencies, distance, speed
        spacing = geometry.distances(microphones, microphones) / speed
        self.aperture = float(spacing.max())
        diffuse = acoustics.diffuse_coherence(spacing, self.frequencies)
        roots = np.linalg.cholesky(diffuse + _LOADING * np.eye(len(microphones)))
        self.whitening = np.linalg.inv(roots).astype(np.complex64)
        white = self.whitening @ onsets.phases
        lengths = np.linalg.norm(white, axis=1, keepdims=True)
        self.points = white / (lengths + np.float32(1e-30))
        self.frames = np.unique(onsets.frames, return_inverse=True)[1]

    def evidence(self, angles: Array, bins: slice) -> Array:
        """Give ``(n_angles, points)``: the log of how much likelier than diffuse sound, or 0.

        With a and u whitened by Ω, and ``s = |a|² / σ²``, that is
        ``−log(1 + s) − I log(1 − cos²(a, u) · s / (1 + s))``, here divided by ``I − 1``.
        """
        n_channels = len(self.offsets)
        paths = geometry.distances(self.offsets, self.distance * self.shape.vectors(angles))
        turns = (paths - self.distance) * (2 * np.pi / self.speed)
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

    def __init__(self, model: DirectionModel, threads: Threads) -> None:
        self.model, self.threads = model, threads
        finest = math.degrees(_PHASE_STEP / (model.aperture * _BAND[1]))
        least, most = {1: (0.7, 2), 2: (6, 8), 3: (10, 12)}[model.shape.rank]
        self.step = float(np.clip(finest, least, most))
        # Where the grid is too coarse for the high bins, their lobes would fall between.
        top = _BAND[1] * 2 * finest / self.step
        n_bins = max(int(np.searchsorted(model.frequencies, top)), min(24, len(model.frequencies)))
        self.grid = model.shape.grid(self.step)
        stride = math.ceil(n_bins * model.points.shape[2] * len(self.grid) / 1.5e6)
        used = range(0, n_bins, stride)
        runs = [
            slice(used[run].start, used[run].stop, stride) for run in even_slices(len(used), 16)
        ]
        self.table = np.hstack(threads.map(lambda bins: model.evidence(self.grid, bins), runs))

    def _best_beside(self, others: list[int]) -> int:
        covered = self.table[others].max(axis=0, initial=0)
        totals = self.threads.map(
            lambda rows: np.maximum(self.table[rows], covered).sum(axis=1),
            even_slices(len(self.table), 8),
        )
        worth = np.concatenate(totals)
        worth[others] = -1
        return int(worth.argmax())

    def extend(self, chosen: list[int]) -> list[int]:
        """Add the direction that explains the most, then let each earlier one move."""
        chosen = [*chosen, self._best_beside(chosen)]
        for _ in range(len(chosen) if len(chosen) > 1 else 0):
            chosen = [*chosen[1:], self._best_beside(chosen[1:])]
        return chosen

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

    def find(self, n_sources: int) -> Found:
        """Give a set number of directions."""
        chosen: list[int] = []
        for _ in range(n_sources):
            chosen = self.extend(chosen)
        return self.refine(chosen)

    def count(self, most: int) -> Found:
        """Add directions until one of them is not a source."""
        chosen = self.extend([])
        found = self.refine(chosen)
        while len(chosen) < most:
            chosen = self.extend(chosen)
            if (more := self.refine(chosen)).n_audible < len(chosen):
                break
            found = more
        return found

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
    votes = np.array([np.bincount(frames, row) for row in rows])
    others = [np.delete(votes, j, axis=0).max(axis=0, initial=0) for j in range(len(votes))]
    return np.maximum(votes - others, 0).sum(axis=1) / (votes.max(axis=0).sum() + 1e-30)
