"""Who spoke when, from the places that the sound comes from.

One pass groups moments into candidate seats, and the next hears how much of each frame is each
seat's. The seats are then measured again where they are alone, and heard again.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from .._basics.types import Array
from .._engine.spectra import Spectra
from .._engine.stft import Stft
from .._engine.threads import Threads
from .._kernels.hermitian import pack, unpack
from . import acoustics
from .activity import leakage, smoothed, sure_runs
from .seats import SAME_SEAT, find_seats, likeness, merge_seats
from .signatures import FRAMES_A_MOMENT, Directions, Signatures
from .unity import unity
from .voices import SeatModel

type Reader = Callable[[Array, int], Iterable[Spectra]]
"""Gives blocks, of at most some length, of the frames that are flagged."""

_SAMPLE_FRAMES, _SAMPLE_RUN = 640, 8
_FRAMES_A_BLOCK, _BLOCKS_GROUPED = 240, 4
# So many blocks are kept between passes. A longer recording is read again.
_BLOCKS_KEPT = 12
# Evidence is the summed weight of points. A vowel well above the noise has some hundreds a frame.
_LEAST_EVIDENCE, _AUDIBLE, _PROOF = 8.0, 30.0, 100.0
# A talker is likely at these multiples of what leaks from the others and of what they have, and
# sure at these.
_LIKELY, _SURE = (1.6, 0.01), (7.0, 0.05)
_ECHO_LEAK = 0.2
# A person is heard alone for this many moments, with this much evidence in all.
_FEWEST_MOMENTS, _LEAST_WEIGHT = 3, 300.0
LIKELY_ONE, SURELY_ONE = 0.8, 0.9
"""The unity of people who take turns is nearly always above the first, and that of people who
all talk at once is seldom above the second."""
# The shares of the speech with one talker that answer to those two.
_ALONE_SHARES = (0.42, 0.6)
# Less speech than this, in seconds, is too little to be sure that one talker is not several.
_SURE_SECONDS = 5
_MOST_ROUNDS = 5
# The first groups are impure, and would chain neighbours together, so they must be this alike.
_SAME_GROUP = 0.65
# Over hours, a seat's overlaps and odd moments form groups beside it, with under this share of it.
_SATELLITE_SHARE = 0.15
# Seats that are less alike than this are plainly two.
_UNLIKE = 0.2
# A seat that talks mostly while a like one does is only that one's echoes or sway.
_SHADOW_SHARE = 0.8
_SHORTEST_OVERLAP_SECONDS = 1
_STRICTER = (0.6, 0.75)


@dataclass(frozen=True)
class Diarization:
    """The talkers of a recording, in order of first speech."""

    active: Array
    """``(n_sources, n_frames)``: who talks in each frame."""
    seats: Signatures
    directions: Directions
    stft: Stft
    unity: float = 1.0
    """How surely the people take turns, and what passes for one is not several at once."""

    def likeness_to(self, prior: Array) -> Array:
        """Give the cosine between each talker's signature and that of each source of a packed M."""
        directions, n_channels = self.directions, prior.shape[2]
        whitening = directions.whitening[:, None]
        white = pack(whitening @ unpack(prior[directions.bins]) @ whitening.conj().swapaxes(2, 3))
        expected = directions.bands.mean(acoustics.normalize(white, 0)) - np.eye(n_channels)
        expected = expected.reshape(*expected.shape[:2], -1)
        lengths = np.sqrt(self.seats.weights @ (expected**2).sum(axis=2)) + 1e-30
        return (
            np.einsum("sbk,bjk->sj", self.seats.sums, expected)
            / lengths
            / np.sqrt(self.seats.weights.sum(axis=1, keepdims=True))
        )


class Diarizing:
    """The passes over one recording."""

    def __init__(self, read: Reader, sounding: Array, stft: Stft, threads: Threads) -> None:
        self.read, self.sounding, self.stft, self.threads = read, sounding, stft, threads
        rank = np.cumsum(sounding) // _SAMPLE_RUN
        sample = sounding & (rank % (sounding.sum() // _SAMPLE_FRAMES + 1) == 0)
        self.directions = Directions.of(next(iter(read(sample, 2 * _SAMPLE_FRAMES))), stft)
        is_short = sounding.sum() <= _BLOCKS_KEPT * _FRAMES_A_BLOCK
        self._kept = list(self._fresh_blocks()) if is_short else None

    def _fresh_blocks(self) -> Iterator[tuple[Array, Array, Array, Signatures]]:
        """Yield the frames' numbers, their directions and weights, and the moments' signatures."""
        for frames in self.read(self.sounding, _FRAMES_A_BLOCK):
            points, weights = self.directions(frames)
            moments = Signatures.of(points, weights, self.directions.bands)
            yield frames.index, points, weights, moments

    def _blocks(self) -> Iterator[tuple[Array, Array, Array, Signatures]]:
        return iter(self._kept or self._fresh_blocks())

    def _minutes(self) -> Iterator[Signatures]:
        moments = (block[-1] for block in self._blocks())
        while some := list(islice(moments, _BLOCKS_GROUPED)):
            yield Signatures.joined(some)

    def hear(self, seats: Signatures) -> Array:
        """Tell in which frames each seat talks."""
        model = SeatModel.of(seats, self.directions.bands)
        evidence = np.zeros((len(seats) + 1, len(self.sounding)), np.float32)
        for index, points, weights, _ in self._blocks():
            evidence[:, index] = model.hear(points, weights, self.threads)[:, : len(index)]
        *rows, echoes = smoothed(evidence, self.stft)
        own = np.array(rows)
        leaked, others = leakage(own, _AUDIBLE) + _ECHO_LEAK * echoes, own.sum(axis=0) - own
        likely, proof = (
            own - a * leaked - b * others - _LEAST_EVIDENCE for a, b in (_LIKELY, _SURE)
        )
        return sure_runs(likely > 0, proof, _PROOF, self.stft)

    def measure(self, active: Array) -> Signatures:
        """Give each talker's signature over the moments in which they alone talk."""
        totals = []
        for index, _, _, moments in self._blocks():
            own = np.zeros((len(active), len(moments) * FRAMES_A_MOMENT), bool)
            own[:, : len(index)] = active[:, index]
            counts = own.reshape(len(active), -1, FRAMES_A_MOMENT).sum(axis=2)
            is_alone = ((counts > 0).sum(axis=0) == 1) & (2 * counts.max(axis=0) >= FRAMES_A_MOMENT)
            totals.append(
                moments.grouped(np.where(is_alone, counts.argmax(axis=0), -1), len(active))
            )
            totals = [
                Signatures.joined(totals).grouped(np.tile(np.arange(len(active)), len(totals)))
            ]
        return totals[0]

    def find(self, count: int | None) -> Diarization | None:
        """Find the talkers, if there are any. With a ``count``, split seats until it is reached."""
        found = self._attempt(SAME_SEAT, count)
        for same_seat in _STRICTER:
            if found is None or len(found.active) >= (count or 0):
                break
            found = self._attempt(same_seat, count) or found
        return found and replace(found, unity=self._unity(found.active))

    def _unity(self, active: Array) -> float:
        n_talking = active.sum(axis=0)
        if len(active) > 1:
            alone = (n_talking == 1).sum() / np.count_nonzero(n_talking)
            return float(np.interp(alone, (0, *_ALONE_SHARES, 1), (0, LIKELY_ONE, SURELY_ONE, 1)))
        index, points, weights, _ = max(
            islice(self._blocks(), _BLOCKS_KEPT), key=lambda block: active[0, block[0]].sum()
        )
        own = np.flatnonzero(active[0, index])
        is_brief = active.sum() * self.stft.hop_length < _SURE_SECONDS * self.stft.sample_rate
        return min(unity(points[..., own], weights[:, own]), LIKELY_ONE if is_brief else 1)

    def _measured_again(self, seats: Signatures, active: Array) -> Signatures:
        """Measure each seat where it is alone, and drop those that only shadow another.

        One who only ever talks over others stays as they were, if they are like no one else.
        """
        alone, fingerprint = self.measure(active), self.directions.fingerprint
        is_sure, n_frames = _is_well_heard(alone), active.sum(axis=1)
        if not is_sure.any():
            return alone
        stays = ~is_sure & (likeness(seats, alone[is_sure], fingerprint).max(axis=1) < _UNLIKE)
        stays &= n_frames * self.stft.hop_length > _SHORTEST_OVERLAP_SECONDS * self.stft.sample_rate
        within = active.astype(np.float32) @ active.T / (n_frames[:, None] + 1)
        shadows = (within > _SHADOW_SHARE) & (within > within.T)
        is_real = ~(shadows & (likeness(seats, seats, fingerprint) > _UNLIKE)).any(axis=1)
        return Signatures.joined([alone[~stays & is_real], seats[stays & is_real]])

    def _attempt(self, same_seat: float, most: int | None) -> Diarization | None:
        """Find the talkers, if there are any. Seats with ``same_seat`` likeness are one."""
        fingerprint = self.directions.fingerprint
        seats = _well_heard(find_seats(self._minutes(), fingerprint, max(same_seat, _SAME_GROUP)))
        if seats is None:
            return None
        is_far_smaller = seats.counts[:, None] < _SATELLITE_SHARE * seats.counts
        is_satellite = is_far_smaller & (likeness(seats, seats, fingerprint) > same_seat)
        seats = seats[np.flatnonzero(~is_satellite.any(axis=1))]
        active = self.hear(seats)
        for _ in range(_MOST_ROUNDS):
            if (alone := _well_heard(self._measured_again(seats, active))) is None:
                break
            n_before = len(seats)
            seats = alone.grouped(merge_seats(alone, fingerprint, same_seat, most))
            active = self.hear(seats)
            if len(seats) == n_before and active.any(axis=1).all():
                break
        order = np.argsort(active.argmax(axis=1), kind="stable")
        order = order[active[order].any(axis=1)]
        if not len(order):
            return None
        return Diarization(active[order], seats[order], self.directions, self.stft)


def _is_well_heard(seats: Signatures) -> Array:
    """Scraps of the background can group too, but are not worth one ordinary moment in all."""
    weights = seats.weights.sum(axis=1)
    least = max(_LEAST_WEIGHT, weights.sum() / max(seats.counts.sum(), 1))
    return (seats.counts >= _FEWEST_MOMENTS) & (weights >= least)


def _well_heard(seats: Signatures | None) -> Signatures | None:
    if seats is None:
        return None
    kept = _is_well_heard(seats)
    return seats[kept] if kept.any() else None
