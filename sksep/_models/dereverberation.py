"""Taking out late reverberation by weighted prediction error (WPE).

Nakatani, Yoshioka, Kinoshita, Miyoshi and Juang (2010) predict each frame from earlier ones. Speech
changes too fast to be predicted across the delay, so what can be predicted is the room's.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from .._basics.types import Array
from .._engine.samples import Samples, Tape
from .._engine.spectra import consecutive, mean_power
from .._engine.stft import Stft
from .._engine.synthesis import Synthesizer
from .._engine.threads import Threads, even_slices
from .._kernels.prediction import predict
from .geometry import spread_out
from .microphones import COPY, Health
from .pauses import Pauses
from .survey import Survey

WINDOW_SECONDS = 0.048
# Across a shorter delay, more of the room is taken out, which saves words but costs early SDR.
DELAY_SECONDS = 0.048
# The cost grows as the square of the terms: predicting channels times taps. More channels need
# fewer taps, and past eight they add little.
_REACH_SECONDS, _USUAL_TERMS, _MOST_PREDICTORS = 0.32, 40, 8
# Reverberation is shorter and weaker at high frequencies: the share of the taps at each.
_TAPER_HZ, _TAPER = (1000, 5000), (1, 0.5)
# Below the speech are an offset and hum, which would come and go with the pauses if predicted.
_LOWEST_HZ, _HIGHEST_HZ = 75, 8000
# With fewer frames than this for each term, a filter fits the speech as well as the room.
_FRAMES_A_TERM = 16
_BRIEF_SECONDS = 4
# Each iteration sees one frame in three, so three cost as much as one. Older sums fade, since
# their weights were worse.
_STRIDE, _MEMORY = 3, 0.7
# No frame's variance is taken to be below this share of the mean power around it. Otherwise the
# quietest frames, which are mostly noise, would decide the filter.
_FLOOR, _FLOOR_SECONDS, _LEAST = 0.3, 2.0, 0.01
# Keeps float32 stable where close microphones hear nearly the same low frequencies.
_LOADING = 1e-5
# A prediction that is much louder than the frame is wrong: the sound was cut, or someone moved.
_LIMIT = 1.5
# Even in a dry room, up to this share of a typical bin's power is predicted, and more for each
# term per frame. A prediction counts for nothing at that share, and in full at twice it.
_DRY_SHARE, _CHANCE_SHARE, _JUDGED_HZ = 0.008, 0.35, (250, 3000)
# A held note is as predictable as an echo. A block is treated in full if under the first share of
# its power is in held notes, and not at all if over the second.
_HELD_SHARES, _HELD_SECONDS, _HELD_COHERENCE, _NOTES_HZ = (0.25, 0.4), 0.16, 0.95, (90, 4000)
_TINY = np.float32(1e-20)
_BYTES_A_BLOCK, _SAMPLES_A_PIECE, _BINS_A_TASK = 256 << 20, 1 << 19, 16


@dataclass(frozen=True)
class Wpe:
    """The settings of the prediction. ``delay`` and ``taps`` are in frames."""

    stft: Stft
    taps: int | None
    delay: int
    n_iter: int
    block_duration: float

    @property
    def n_bins(self) -> int:
        """The number of bins that are treated. Those above the speech are left as they are."""
        return int(np.searchsorted(self.stft.frequencies, _HIGHEST_HZ, "right"))

    @property
    def frame_rate(self) -> float:
        return self.stft.sample_rate / self.stft.hop_length

    @property
    def lead(self) -> int:
        """How many frames back the filter can reach."""
        return self.delay + self.order(1, math.inf)[1] - 1

    def order(self, n_channels: int, n_frames: float) -> tuple[int, int]:
        """Give the predicting channels and the taps that ``n_frames`` of sound can support."""
        n_predictors, reach = min(n_channels, _MOST_PREDICTORS), _REACH_SECONDS * self.frame_rate
        taps = self.taps or max(round(min(reach, _USUAL_TERMS / n_predictors)), 1)
        n_terms = n_frames / _FRAMES_A_TERM
        n_predictors = int(np.clip(n_terms / 3, 1, n_predictors))
        return n_predictors, int(min(taps, n_terms / n_predictors))

    def late(self, values: Array, sounding: Array, threads: Threads) -> float:
        """Replace ``(n_bins, n_channels, n_frames)`` by their prediction, and give its gain.

        Frames that are not ``sounding`` serve only as the past. The first channels predict all.
        """
        # Frames that overlap by more than half tell little that is new.
        n_frames = sounding.sum() * min(2 * self.stft.hop_length / self.stft.n_fft, 1)
        n_predictors, most = self.order(values.shape[1], n_frames)
        unlike_music = most and np.interp(self._held_share(values), _HELD_SHARES, (1, 0))
        if not unlike_music:
            return 0.0
        taper = np.interp(self.stft.frequencies[: len(values)], _TAPER_HZ, _TAPER)
        taps = np.maximum(np.rint(most * taper), 1).astype(np.int64)
        # Across the usual delay, a filter that is fitted to so little can take out speech too.
        delay = self.delay + int(sounding.sum() < _BRIEF_SECONDS * self.frame_rate)
        stride, width = min(self.n_iter, _STRIDE), round(_FLOOR_SECONDS * self.frame_rate) | 1
        least = np.where(sounding, _LEAST, np.inf).astype(np.float32)

        def predict_bins(bins: slice) -> Array:
            part = values[bins]
            power = mean_power(part)
            floors = _FLOOR * abs(uniform_filter1d(power, width))
            floors += least * (power.mean(axis=1, keepdims=True) + _TINY)
            settings = delay, self.n_iter, stride, _MEMORY, _LOADING, _LIMIT
            predict(part, floors, taps[bins], n_predictors, *settings)
            # Levels are evened out, or one loud sound would speak for the whole block.
            evenness = 1 / floors
            predicted = np.vecdot(mean_power(part), evenness)
            return predicted / (np.vecdot(power, evenness) + _TINY)

        tasks = even_slices(len(values), len(values) // _BINS_A_TASK)
        shares = np.concatenate(threads.map(predict_bins, tasks))
        values[: np.searchsorted(self.stft.frequencies, _LOWEST_HZ)] = 0
        low, high = np.searchsorted(self.stft.frequencies, _JUDGED_HZ)
        by_chance = _DRY_SHARE + _CHANCE_SHARE * n_predictors * most / n_frames
        unlike_dry = np.clip(np.median(shares[low : high + 1]) / by_chance - 1, 0, 1)
        return float(unlike_dry * unlike_music)

    def _held_share(self, values: Array) -> float:
        """Give the share of the first channel's power whose phase turns evenly for a while."""
        lag = -(-self.stft.n_fft // self.stft.hop_length)
        width = max(round(_HELD_SECONDS * self.frame_rate), 2 * lag)
        heard = values[slice(*np.searchsorted(self.stft.frequencies, _NOTES_HZ)), 0]
        turns = heard[:, lag:] * heard[:, :-lag].conj()
        power, steady = _moving_sum(abs(turns), width), abs(_moving_sum(turns, width))
        return float(power.sum(where=steady > _HELD_COHERENCE * power) / (power.sum() + _TINY))


def _moving_sum(values: Array, width: int) -> Array:
    """Add up each ``width`` neighbours along the rows."""
    length = max(values.shape[1] - width + 1, 0)
    return np.asarray(sum(values[:, start : start + length] for start in range(width)))


@dataclass(frozen=True)
class Plan:
    """Which channels and frames of a recording to treat."""

    wpe: Wpe
    channels: Array
    """The healthy channels. The first few are spread over the array, since they predict."""
    copies: dict[int, tuple[int, float]]
    """The channel that each copy repeats, and its gain."""
    sounding: Array
    """A flag for each frame."""

    @classmethod
    def of(cls, samples: Samples, wpe: Wpe, threads: Threads) -> Plan:
        """Look the audio over. Bad channels are left as they are, for later steps to find."""
        survey = Survey.of(samples, int(wpe.stft.sample_rate), threads)
        health = Health.of(survey, None)
        channels = np.array([i for i in health.channels if i not in health.faults], int)
        if not len(channels):
            return cls(wpe, channels, {}, np.zeros(wpe.stft.n_frames(samples.n_times), bool))
        spread = np.concatenate([spread_out(len(channels))[first::4] for first in (0, 2, 1, 3)])
        order = dict.fromkeys([*spread, *range(len(channels))])
        copies, gram = {}, survey.gram
        for i in (i for i, fault in health.faults.items() if fault == COPY):
            j = int(np.argmax(gram[i, :i] ** 2 / (gram.diagonal()[:i] + 1e-300)))
            copies[i] = j, gram[i, j] / gram[j, j]
        pauses = Pauses.of(survey, channels)
        # The margin holds the end of each decay, so the prediction stops where it is already faint.
        sounding = pauses.on(wpe.stft, samples.n_times, maximum_filter1d(pauses.changing, 9))
        return cls(wpe, channels[list(order)], copies, sounding)

    def run(self, samples: Samples, threads: Threads) -> Iterator[Array]:
        """Yield the audio less its late reverberation, as ``(n, n_channels)`` arrays."""
        stft, tape, n_channels = self.wpe.stft, Tape.of(samples), samples.n_channels
        # The late part is synthesized, and the remainder kept. So what is not treated is exact.
        synthesizer = Synthesizer(stft, 1, n_channels, has_noise=True)
        longest = self._piece(n_channels)

        def finish(first: int, signals: Array) -> Array:
            start, stop = np.clip([first, synthesizer.position], 0, samples.n_times).tolist()
            mixture = tape.read(start, stop)
            return synthesizer.images(signals, start - first, mixture, threads)[1]

        def pause_until(frame: int) -> Iterator[Array]:
            while gap := frame - (synthesizer.position + stft.overlap) // stft.hop_length:
                yield finish(synthesizer.position, synthesizer.skip(min(gap, longest)))

        for frames, values, scale in self._predictions(samples, threads):
            for run in self._pieces(frames, n_channels):
                yield from pause_until(frames[run.start])
                late = np.zeros((1, len(values), n_channels, run.stop - run.start), np.complex64)
                late[0][:, self.channels] = values[..., run]
                for i, (j, gain) in self.copies.items():
                    late[0, :, i] = gain * late[0, :, j]
                yield finish(synthesizer.position, synthesizer.add(late, scale, threads))
            del values  # Or two blocks would be in memory at once.
        yield from pause_until(len(self.sounding))

    def _piece(self, n_channels: int) -> int:
        """Give the most frames to transform at once."""
        return max(_SAMPLES_A_PIECE // (self.wpe.stft.hop_length * n_channels), 8)

    def _pieces(self, frames: Array, n_channels: int) -> Iterator[slice]:
        """Cut rising frames into short runs with no gap."""
        longest = self._piece(n_channels)
        for run in consecutive(frames):
            for start in range(run.start, run.stop, longest):
                yield slice(start, min(start + longest, run.stop))

    def _predictions(
        self, samples: Samples, threads: Threads
    ) -> Iterator[tuple[Array, Array, float]]:
        """Yield each block's frame numbers, its late reverberation, and the scale of that."""
        wpe, lead, tape = self.wpe, self.wpe.lead, Tape.of(samples)
        # Each stretch of sound is read with the frames before it, which are its past.
        ahead = np.append(np.flatnonzero(self.sounding), np.iinfo(int).max)
        everything = np.arange(len(self.sounding))
        wanted = everything[ahead[np.searchsorted(ahead, everything)] - everything <= lead]
        if not len(wanted):
            return
        shape = wpe.n_bins, len(self.channels)
        longest = min(wpe.block_duration * wpe.frame_rate, _BYTES_A_BLOCK / (8 * math.prod(shape)))
        longest += wpe.stft.n_fft / wpe.stft.hop_length
        past, past_scale = np.zeros((*shape, lead), np.complex64), 0.0
        for block in even_slices(len(wanted), math.ceil(len(wanted) / longest)):
            frames = wanted[block]
            values = np.empty((*shape, lead + len(frames)), np.complex64)
            scales = np.full(values.shape[2], past_scale)
            values[..., :lead] = past
            for run in self._pieces(frames, samples.n_channels):
                piece = wpe.stft.read(tape, frames[run], threads)
                own = slice(lead + run.start, lead + run.stop)
                for row, i in enumerate(self.channels):
                    values[:, row, own] = piece.values[: shape[0], i, : piece.n_frames]
                scales[own] = piece.scale
            past_scale = scale = float(scales.max())
            values.view(np.float32)[...] *= np.repeat(scales / (scale or 1), 2).astype(np.float32)
            past = values[..., -lead:].copy()
            sounding = np.append(np.zeros(lead, bool), self.sounding[frames])
            if gain := wpe.late(values, sounding, threads):
                yield frames, values[..., lead:], gain * scale
            del values
