"""The joint model, one frame at a time, from the past alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate, Model
from .._engine.spectra import Spectra
from .._engine.stft import Stft
from .._engine.threads import Threads
from .._kernels import frame as kernels
from .._kernels.lanes import padded
from .._kernels.passes import VARIANCE_FLOOR
from .bands import Bands
from .geometry import FEW_CHANNELS, spread_out
from .listening import Floor, Gains, dead_channels
from .live_tuning import LiveTuning
from .running import RunningCovariances
from .tracking import Compass, Tracker

_SPEECH_HZ, _ONSET_HZ = (120, 4000), 500
_DEAF, _LOUDEST_FLOOR = 1e9, 1e6
_GATE_SLOPE, _LEAST_SUPPORT = 3, 0.1
_ONSET_SECONDS, _TREND_SECONDS, _VOICES_SECONDS = 0.046, 0.25, 5.0


@dataclass(frozen=True, eq=False)
class Seats:
    """What is known of the sources before any sound."""

    expected: Array
    """M of each source and then of the background: packed, with the bins first."""
    kappa: float
    """Its weight, in seconds."""
    azimuth: Array
    """In degrees, or NaN."""
    are_free: bool = False
    """Whether the sources are only places, for new talkers to take."""
    is_geometric: bool = False
    """Whether M knows nothing of the real microphones."""
    compass: Compass | None = None
    expected_at: Callable[[int, float], Array] | None = None
    """Gives M of a source that has moved to another azimuth."""


@dataclass
class OnlineState:
    """All that is remembered. Powers are at the level of the audio."""

    places: RunningCovariances
    floor: Floor
    gains: Gains | None
    tracker: Tracker | None
    activations: Array
    evidence: Array
    """How much each source has been heard in the last moment."""
    dead: Array
    n_taken: int
    """The first free place listens for a newcomer, and the later ones are not computed."""
    before: Array
    """The power of each band in the last moment."""
    settled: Array
    """The seconds of onsets that each source has had."""
    proof: float = 0.0
    """That a newcomer is talking."""
    voices: Array = field(default_factory=lambda: np.zeros(2))
    """The weighted sum of the amplitudes of late onsets, and the sum of the weights."""
    n_sounding: int = 0


@dataclass(frozen=True)
class FrameEstimate(Estimate):
    """One frame's. The covariances and the azimuth are the state's own, until the next step."""

    lanes: tuple[Array, ...] = ()
    """The frame, the deafness, the variances and the covariances, as the kernels take them."""
    n_taken: int = 0
    talking: Array = field(default_factory=lambda: np.empty(0, bool))
    dead: Array = field(default_factory=lambda: np.empty(0, bool))
    azimuth: Array = field(default_factory=lambda: np.empty(0))

    def first_live(self) -> int:
        """Give the first channel that is not dead."""
        return int(self.dead.argmin())


@dataclass(frozen=True, eq=False)
class OnlineModel(Model):
    """Fits each frame's activations with R fixed, shuts the silent sources, and then teaches R.

    ``atoms`` is ``(n_covered, n_atoms)``, from :meth:`Bands.resample`, and serves every source.
    """

    stft: Stft
    bands: Bands
    atoms: Array
    seats: Seats
    has_noise: bool
    tuning: LiveTuning

    @cached_property
    def _dictionary(self) -> tuple[Array, Array]:
        """D with its bands weighted, and Dᵀ. A band that the atoms miss has an atom of its own.

        The bins of a wide band tell much the same, so it counts by the root of its width.
        """
        widths = self.bands.widths
        own = np.diag(1 / widths)[:, len(self.atoms) :]
        atoms = np.hstack([np.pad(self.atoms, ((0, own.shape[1]), (0, 0))), own])
        weighted = atoms / np.sqrt(widths)[:, None]
        return weighted.astype(np.float32), atoms.T.astype(np.float32, "C")

    @cached_property
    def _speech(self) -> slice:
        low, high = np.searchsorted(self.stft.frequencies, _SPEECH_HZ).tolist()
        return slice(min(low, self.stft.n_bins // 2), high)

    @cached_property
    def _onset_weights(self) -> Array:
        """How much each bin of speech tells of who has begun to talk. They sum to 1."""
        weights = (1 + self.stft.frequencies[self._speech] / _ONSET_HZ) ** -0.5
        return (weights / weights.sum()).astype(np.float32)

    @cached_property
    def _band_of(self) -> Array:
        """The band of each padded bin. The padding has one of its own, after the last."""
        bins = np.arange(padded(self.stft.n_bins))
        return np.searchsorted(self.bands.edges, bins, side="right") - 1

    @property
    def _hop(self) -> float:
        return self.stft.hop_length / self.stft.sample_rate

    def _start(self) -> OnlineState:
        stft, seats, n_bands = self.stft, self.seats, len(self.bands.widths)
        n_sources, n_channels = len(seats.azimuth), seats.expected.shape[2]
        return OnlineState(
            RunningCovariances(seats.expected, seats.kappa, stft, self.tuning),
            Floor(n_bands, self._hop, stft.n_frames(0)),
            Gains(seats.expected[:, :-1], stft) if seats.is_geometric else None,
            Tracker(seats.compass, seats.azimuth, stft, self.tuning) if seats.compass else None,
            np.zeros((n_sources, len(self._dictionary[1])), np.float32),
            np.zeros(n_sources),
            np.zeros(n_channels, bool),
            0 if seats.are_free else n_sources,
            np.zeros(n_bands),
            np.zeros(n_sources),
        )

    def step(self, state: Any, frames: Spectra, threads: Threads) -> tuple[Any, Estimate]:
        """Fit one frame. The state is changed in place."""
        state, n_bins = state or self._start(), self.stft.n_bins
        n_sources, covariances = len(state.evidence), state.places.covariances
        x = np.zeros(covariances.shape[2:], np.complex64)
        x[:, :n_bins] = frames.values[..., 0].T
        variances = np.full((n_sources + 1, x.shape[1]), VARIANCE_FLOOR, np.float32)
        talking = np.zeros(n_sources, bool)
        if frames.scale:
            talking = self._fit(state, frames, x, variances, threads)
        else:
            state.floor.interrupt()
        return state, FrameEstimate(
            variances[:, :n_bins, None],
            covariances.transpose(3, 0, 1, 2)[:n_bins],
            has_background=True,
            lanes=(x, _DEAF * state.dead, variances, covariances),
            n_taken=state.n_taken,
            talking=talking,
            dead=state.dead,
            azimuth=(state.tracker or self.seats).azimuth,
        )

    def _fit(
        self, state: OnlineState, frames: Spectra, x: Array, variances: Array, threads: Threads
    ) -> Array:
        """Set the variances, learn from the frame, and tell who talks in it."""
        tuning, speech, n_sources = self.tuning, self._speech, len(state.evidence)
        each = np.square(abs(x))
        power, level = each.sum(axis=0) / np.float32(len(x)), np.float64(frames.scale) ** 2
        background, audible, onsets = self._listen(state, power, level)
        variances[-1] += background
        is_sound = audible[speech].sum() > tuning.least_sound * (speech.stop - speech.start)
        state.dead = dead_channels(state.dead, each[:, speech].sum(axis=1), is_sound=is_sound)

        lanes = x, _DEAF * state.dead, variances, state.places.covariances
        few = self._blunted(state, lanes)
        sources = variances[: min(state.n_taken + 1, n_sources)]
        statistics = np.empty((2, *sources.shape), np.float32)
        self._fit_activations(state, few, statistics, power, tuning.n_iter if is_sound else 2)
        masks = sources / variances.sum(axis=0)
        loudness = masks[:, speech] @ power[speech] ** tuning.compression
        gates = self._gates(state, loudness * level**tuning.compression)
        sources *= gates[:, None]
        kernels.weigh((0,) * len(few[0]), *few, statistics)
        sources *= np.maximum(1 + sources * (statistics[0] - statistics[1]) / len(few[0]), 0.01)

        weights, talking = np.zeros_like(variances), np.zeros(n_sources, bool)
        if not is_sound:
            weights[-1, : self.stft.n_bins] = audible[: self.stft.n_bins] == 0
            state.places.learn(*lanes[:3], weights, np.array([n_sources]))
            return talking
        rows = np.flatnonzero(gates > tuning.least_gate)
        weights[: len(gates)] = (gates * self._may_learn(state, x, onsets))[:, None] * audible
        state.places.learn(*lanes[:3], weights, rows)
        begun = masks[:, speech] @ (onsets[speech] * self._onset_weights)
        state.settled[: len(gates)] += self._hop * gates * begun
        state.n_sounding += 1
        if self.seats.are_free:
            state.places.hear_room(x, audible, state.dead)
            self._seat_newcomers(state, begun, float(power[speech].sum() * level) ** 0.5, rows)
        elif state.gains and (gains := state.gains.update(frames, state.dead, threads)) is not None:
            state.places.calibrate(gains)
        talking[: state.n_taken] = (gates * begun > tuning.talking)[: state.n_taken]
        if state.tracker and not state.dead.any():
            for j in rows[(rows < state.n_taken) & (gates[rows] > 0.5)].tolist():
                if degrees := state.tracker.update(x, masks[j] ** 2 * onsets, j):
                    at = self.seats.expected_at
                    state.places.move(j, degrees, at and at(j, state.tracker.azimuth[j]))
        return talking

    def _blunted(self, state: OnlineState, lanes: tuple[Array, ...]) -> tuple[Array, ...]:
        """Give the model that fits the variances: on a few channels, and with shallow nulls.

        A place that has been learned has deep nulls where the room is quiet, the more so with
        each channel. By them alone it would win every voice from a place that has not.
        """
        tuning, (x, deafness, variances, covariances) = self.tuning, lanes
        most = tuning.seat_channels if self.seats.is_geometric else FEW_CHANNELS
        # Dead channels only make up the number, for which the kernels are compiled.
        usable = np.argsort(state.dead, kind="stable")[: max(most, len(x) - state.dead.sum())]
        few = usable[spread_out(len(usable), most)]
        covariances = np.ascontiguousarray(covariances[:, few[:, None], few])
        if len(few) > 2:  # A pair has but one null, and needs it.
            youth = 1 / (1 + state.settled.min() / tuning.blunt_seconds)
            np.einsum("jiif->jif", covariances)[:] += np.float32(tuning.bluntness * youth)
        return x[few], deafness[few], variances, covariances

    def _listen(self, state: OnlineState, power: Array, level: np.float64) -> Array:
        """Give the background's variance, and two weights from 0 to 1, as three rows of bins.

        The first weight is how far a point stands above the background, and the second how much
        of that has just begun.
        """
        tuning = self.tuning
        banded = (self.bands.mean(power[: self.stft.n_bins]) + VARIANCE_FLOOR) * level + 1e-300
        floor, recent = state.floor.update(banded)
        rows = np.zeros((3, len(banded) + 1), np.float32)
        rows[0, :-1] = np.minimum(tuning.floor * floor, _LOUDEST_FLOOR * level) / (level + 1e-300)
        rows[1, :-1] = np.maximum(banded - tuning.audible * recent, 0) / banded
        rows[2, :-1] = rows[1, :-1] * np.maximum(banded - state.before, 0) / banded
        state.before = banded + math.exp(-self._hop / _ONSET_SECONDS) * (state.before - banded)
        return rows.take(self._band_of, axis=1)

    def _fit_activations(
        self,
        state: OnlineState,
        lanes: tuple[Array, ...],
        statistics: Array,
        power: Array,
        n_iter: int,
    ) -> None:
        """Take multiplicative steps, from the last frame's activations and an even share."""
        n, channels, edges = statistics.shape[1], (0,) * len(lanes[0]), self.bands.edges
        (atoms, transposed), variances = self._dictionary, lanes[2]
        activations, total, carried = state.activations[:n], float(power.sum()), self.tuning.carried
        activations *= carried * total / (float(activations.sum()) + 1e-20)
        activations += (1 - carried) * total / activations.size
        rows, banded = statistics.reshape(2 * n, -1), np.empty((2 * n, len(atoms)), np.float32)
        for _ in range(n_iter):
            kernels.spread(activations @ transposed, edges, variances)
            kernels.weigh(channels, *lanes, statistics)
            kernels.gather(rows, edges, banded)
            sums = banded @ atoms
            ratios = sums[:n] / sums[n:]
            activations *= ratios * np.sqrt(ratios)  # A longer step does the work of more.
            np.maximum(activations, 1e-12, out=activations)
        kernels.spread(activations @ transposed, edges, variances)

    def _gates(self, state: OnlineState, loudness: Array) -> Array:
        """Give 1 to the sources that are heard, and nearly 0 to those that only take up echoes."""
        tuning, evidence = self.tuning, state.evidence[: len(loudness)]
        evidence *= math.exp(-self._hop / tuning.gate_seconds)
        evidence += loudness ** (1 / tuning.compression)
        opening = (evidence / (evidence.max() + 1e-300)) ** (_GATE_SLOPE * tuning.compression)
        return (opening / (opening + tuning.gate_share**_GATE_SLOPE) + 1e-6).astype(np.float32)

    def _may_learn(self, state: OnlineState, x: Array, onsets: Array) -> Array | float:
        """Keep the other sources from learning what comes from a seat that is not yet learned.

        A place that has been learned fits anyone in the room better than geometry does.
        """
        youth = np.maximum(1 - state.settled / self.tuning.settling, 0)
        if not (state.tracker and self.seats.expected_at and youth.any()) or state.dead.any():
            return 1.0
        support = state.tracker.support(x, onsets)
        return (_LEAST_SUPPORT + (1 - _LEAST_SUPPORT) * support) ** (4 * youth[support.argmax()])

    def _seat_newcomers(
        self, state: OnlineState, begun: Array, amplitude: float, rows: Array
    ) -> None:
        """Give the first free place to a talker whom it fits better than the taken ones do.

        A fan or a creak fits no taken place either, so sound far below the talkers' does not count.
        """
        tuning, places, free = self.tuning, state.places, state.n_taken
        if free < len(begun):
            state.proof *= math.exp(-self._hop / tuning.newcomer_seconds)
            excess = float(begun[free] - tuning.strange_share * begun.sum())
            state.voices *= math.exp(-self._hop / _VOICES_SECONDS)
            state.voices += begun.sum() * np.array([amplitude, 1])
            over_faint = amplitude * state.voices[1] / (tuning.faint * state.voices[0] + 1e-300)
            state.proof = max(state.proof + self._hop * excess * min(max(over_faint - 1, 0), 1), 0)
            if state.proof > tuning.newcomer_proof:
                state.n_taken, state.proof = free + 1, 0
            else:
                places.keep_free(free, forget=not state.proof)
        period = max(round(_TREND_SECONDS / self._hop), 1)
        if state.n_sounding < period or state.n_sounding % period == 0 or state.n_taken != free:
            places.follow_trends(state.n_taken, rows)

    def render(self, frames: Spectra, estimate: Estimate, threads: Threads) -> Array:
        """Give the images. A free place is silent, and a dead channel is all background."""
        assert isinstance(estimate, FrameEstimate)
        x, deafness, *_ = estimate.lanes
        images = np.zeros((estimate.n_sources, *x.shape), np.complex64)
        taken = images[: estimate.n_taken]
        kernels.wiener((0,) * len(x), *estimate.lanes, taken)
        taken[:, deafness > 0] = 0
        if not self.has_noise and len(taken) < len(images):
            sharing = images[: max(len(taken), 1)]
            sharing += (x - taken.sum(axis=0)) / len(sharing)
        return images[..., : self.stft.n_bins, None].swapaxes(1, 2)
