"""Separating people who take turns, given who may be heard in each frame.

Most of a conversation has one talker, and needs only the background taken off. Those stretches
show where each person is, turn by turn, so a head may sway and a person may change seat. The full
model then runs on the overlaps alone, with just the people who are in them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate, Model, Part
from .._engine.spectra import Spectra, consecutive, direction_covariance, put_frames
from .._engine.stft import Stft
from .._engine.threads import Threads
from .._kernels.hermitian import pack
from .._kernels.passes import VARIANCE_FLOOR
from . import acoustics
from .background import Background
from .beamformer import beamform
from .full_rank import Fit, Refiner
from .gaussian import fit_free_variances
from .tuning import Tuning

_LOADING = 1e-6
# Overlaps count this much toward a person's place, so that one who is never alone has one.
_OVERLAP_WEIGHT = 1e-3
_HIGHEST_HZ = 8000  # A recogniser hears no higher.


@dataclass(frozen=True)
class Seating:
    """Where each person is, over a whole recording."""

    covariances: Array
    """Packed ``(n_bins, n_sources, n_channels, n_channels)``."""
    sureness: Array
    """For each, from 0 if they are never heard alone to 1 if that is enough to place them."""

    @classmethod
    def of(
        cls, blocks: Iterable[Spectra], talking: Array, stft: Stft, tuning: Tuning, threads: Threads
    ) -> Seating:
        """Average the directions of each person's loud points, where they talk alone.

        ``talking`` is ``(n_sources, n_frames)``.
        """
        total: Array = np.zeros(())
        n_alone = np.zeros(len(talking))
        for frames in blocks:
            own, power = talking[:, frames.index], frames.power[:, : frames.n_frames]
            is_alone = own.sum(axis=0) == 1
            floor = np.quantile(power, tuning.floor_quantile, axis=1, keepdims=True) + 1e-20
            weights = np.log1p(power / (tuning.seat_snr * floor)) ** 2
            weights *= np.where(is_alone, 1, _OVERLAP_WEIGHT)
            each = threads.map(partial(_scatter, frames, weights), list(own))
            total = total + np.stack(each, axis=1)
            n_alone += (own & is_alone).sum(axis=1)
        seconds = n_alone * stft.hop_length / stft.sample_rate
        sureness = np.minimum(seconds / tuning.seat_seconds, 1)
        return cls(acoustics.normalize(total, _LOADING), sureness)


def _scatter(frames: Spectra, weights: Array, heard: Array) -> Array:
    chosen = np.flatnonzero(heard)
    return pack(direction_covariance(frames.values[..., chosen], weights[:, None, chosen]))


class _Stretch(NamedTuple):
    """Some frames of a block, and the estimate of the sources that sound in them."""

    frames: Array
    estimate: Estimate


@dataclass(frozen=True)
class ConversationModel(Model):
    """The state is each person's covariances in their latest turn."""

    fit: Callable[[Array], Fit]
    """Gives the fit of an overlap among some of the sources."""
    stft: Stft
    audible: Array
    """``(n_sources, n_frames)``: the turns, with the reverberation after each."""
    seating: Seating
    prior: Callable[[Spectra], Array] | None
    """Gives a block's M from a scene or a measurement, for those who are seldom alone."""
    kappa: float
    """The weight of what is known of a person's place against one turn or overlap."""
    refiner: Refiner | None
    has_noise: bool
    dry: bool
    """Whether the images are for a recogniser, and need not hold all of their people's sound."""
    tuning: Tuning

    def step(
        self, state: Array | None, frames: Spectra, threads: Threads
    ) -> tuple[Array, Estimate]:
        audible = self.audible[:, frames.index]
        background = Background.of(frames, None, self.stft.bin_width, self.tuning)
        usual = self._usual_places(frames)
        latest = (usual if state is None else state).copy()
        expected = usual + self.tuning.latest_share * (latest - usual)

        turns = self._turns(frames)
        is_alone = audible.sum(axis=0) == 1
        solos = threads.map(
            partial(self._fit_solo, frames, expected, background),
            [(j, turn[is_alone[turn]]) for j, turn in turns],
        )
        turn_at = np.zeros(audible.shape, int)
        for number, ((j, turn), solo) in enumerate(zip(turns, solos, strict=True)):
            turn_at[j, turn] = number
            latest[:, j] = solo.estimate.covariances[:, 0]

        crowded = np.flatnonzero(~is_alone)
        runs = [crowded[run] for run in consecutive(frames.index[crowded])]
        fit = partial(self._fit_overlap, frames, solos, turn_at, background)
        overlaps = threads.map_nested(fit, sorted(runs, key=len, reverse=True))
        summary = np.concatenate([latest, background.covariance[:, None]], axis=1)
        return latest, _assemble(frames, solos, overlaps, summary)

    def _turns(self, frames: Spectra) -> list[tuple[int, Array]]:
        """Give each turn's source, and its frames among those of a block."""
        return [
            (j, own[run])
            for j, own in enumerate(map(np.flatnonzero, self.audible[:, frames.index]))
            for run in consecutive(frames.index[own])
        ]

    def _usual_places(self, frames: Spectra) -> Array:
        seating = self.seating
        if self.prior is None or (seating.sureness == 1).all():
            return seating.covariances
        prior = self.prior(frames)
        return prior + seating.sureness[:, None, None] * (seating.covariances - prior)

    def _fit_solo(
        self, frames: Spectra, expected: Array, background: Background, task: tuple[int, Array]
    ) -> _Stretch:
        """Fit the frames of one turn in which no one else is heard, with free variances."""
        j, alone = task
        prior, own = np.stack([expected[:, j], background.covariance], axis=1), frames.take(alone)
        variances, covariances = np.empty((2, *own.power.shape), np.float32), prior.copy()
        variances[1] = background.power[:, None]
        variances[0] = np.maximum(own.power - variances[1], self.tuning.least_solo * variances[1])
        variances[0] += VARIANCE_FLOOR
        if len(alone):
            n_iter = self.tuning.solo_iterations
            fit_free_variances(
                own, variances, covariances, prior, self.kappa, n_iter, Threads(), smooth=False
            )
        estimate = Estimate(
            variances, covariances, prior=prior, has_background=True, sources=np.array([j])
        )
        if self.refiner is not None and len(alone):
            estimate = self.refiner(own, estimate, Threads())
        return _Stretch(alone, estimate.normalized())

    def _fit_overlap(
        self,
        frames: Spectra,
        solos: list[_Stretch],
        turn_at: Array,
        background: Background,
        together: Array,
        threads: Threads,
    ) -> _Stretch:
        """Fit one run of frames in which several are heard, from the places of their turns."""
        audible, reach = self.audible[:, frames.index], self.tuning.overlap_context
        is_in = audible[:, together].any(axis=1)
        around = np.arange(
            max(together[0] - reach, 0), min(together[-1] + 1 + reach, frames.n_frames)
        )
        around, sources = around[~audible[~is_in][:, around].any(axis=0)], np.flatnonzero(is_in)
        own = frames.take(around)
        gates = np.zeros((len(sources), len(own.counted)), np.float32)
        gates[:, : len(around)] = audible[np.ix_(sources, around)]
        places = [
            np.mean([solos[turn].estimate.covariances[:, 0] for turn in np.unique(turns[heard])], 0)
            for turns, heard in zip(
                *(part[np.ix_(sources, together)] for part in (turn_at, audible)), strict=True
            )
        ]
        kappa = 1 + self.kappa * float(self.seating.sureness[sources].min())
        estimate = self.fit(sources)(
            own, np.stack(places, axis=1), kappa, background, threads, gates
        )
        estimate = replace(estimate, sources=sources)
        if self.refiner is not None:
            estimate = self.refiner(own, estimate, threads)
        estimate = estimate.normalized()
        estimate.variances[:-1] *= gates[:, None]
        variances = estimate.variances[..., np.searchsorted(around, together)]
        return _Stretch(together, replace(estimate, variances=variances))

    def render(self, frames: Spectra, estimate: Estimate, threads: Threads) -> Array:
        """With no image for the background, leave it to those who talk, and the others silent."""
        images = super().render(frames, estimate, threads)
        if self.dry:
            threads.map(partial(self._steady, frames, images), self._turns(frames))
        if not self.has_noise:
            rest, audible = frames.values - images.sum(axis=0), self.audible[:, frames.index]
            for image, share in zip(images, audible / audible.sum(axis=0), strict=True):
                image[..., : frames.n_frames] += np.float32(share) * rest[..., : frames.n_frames]
        return images

    def _steady(self, frames: Spectra, images: Array, turn: tuple[int, Array]) -> None:
        """Draw one turn of an image toward its beamformer's, in place."""
        j, own = turn
        where = np.s_[: int(_HIGHEST_HZ / self.stft.bin_width), :, own[0] : own[-1] + 1]
        image = images[j][where]
        image += np.float32(self.tuning.beamformed) * (
            beamform(frames.values[where], image) - image
        )


def _assemble(
    frames: Spectra, solos: list[_Stretch], overlaps: list[_Stretch], summary: Array
) -> Estimate:
    """Put the stretches of a block together."""
    variances, parts = np.zeros((summary.shape[1], *frames.power.shape), np.float32), []
    for where, estimate in (*solos, *overlaps):
        if len(where) and estimate.sources is not None:
            rows = np.append(estimate.sources, len(variances) - 1)
            for row, found in zip(rows, estimate.variances, strict=True):
                put_frames(variances[row], where, found)
            parts.append(Part(where, rows, estimate.covariances))
    loss = (
        np.sum([overlap.estimate.loss for overlap in overlaps], axis=0) if overlaps else np.empty(0)
    )
    return Estimate(variances, summary, loss, has_background=True, parts=tuple(parts))
