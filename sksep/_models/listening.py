"""What a stream knows of its background, its microphones and its turns, from the past alone."""

import math

import numpy as np

from .._basics.types import Array
from .._engine.spectra import Spectra
from .._engine.stft import Stft
from .._engine.threads import Threads
from .calibration import calibrate
from .tuning import Tuning

_SMOOTHED_SECONDS, _STRETCH_SECONDS = 0.1, 0.5
_N_STRETCHES, _N_RECENT = 10, 3
# Talk is heard by its onsets, so a turn lasts a little past the last. A blip is no turn.
_TAIL_SECONDS, _LEAST_TALK_SECONDS, _LONGEST_GAP = 0.15, 0.09, 0.5
_GAIN_BINS, _GAIN_FRAMES, _GAIN_STRIDE = 192, 64, 16
# Near and far microphones differ by up to about 25 dB.
_DIES_BELOW, _LIVES_ABOVE = 10 ** (-30 / 10), 10 ** (-15 / 10)


class Floor:
    """Follows the least smoothed power of each band, at the level of the audio."""

    def __init__(self, n_bands: int, hop_seconds: float, n_partial: int) -> None:
        self._kept = math.exp(-hop_seconds / _SMOOTHED_SECONDS)
        self._n_frames_a_stretch = max(round(_STRETCH_SECONDS / hop_seconds), 1)
        self._n_partial, self._n_heard, self._n_frames = n_partial, 0, 0
        self._smoothed = np.zeros(n_bands)
        self._least = np.full((_N_STRETCHES, n_bands), np.inf)

    def interrupt(self) -> None:
        """Note a frame of digital silence, which says nothing of the room."""
        self._n_heard = 0

    def update(self, power: Array) -> tuple[Array, Array]:
        """Give the floor of the last few seconds, and that of the last second or so."""
        self._n_heard += 1
        if self._n_heard <= self._n_partial:  # The window still holds some of the silence.
            self._smoothed = power
            if not self._n_frames:
                return np.zeros_like(power), power
        else:
            kept = min(self._kept, 1 - 1 / (1 + self._n_heard - self._n_partial))
            self._smoothed = kept * self._smoothed + (1 - kept) * power
            if self._n_frames % self._n_frames_a_stretch == 0:
                self._least[1:], self._least[0] = self._least[:-1], np.inf
            np.minimum(self._least[0], self._smoothed, out=self._least[0])
            self._n_frames += 1
        # Sound that is there from the start may be speech, until it has lasted.
        trust = min(self._n_frames / (_N_RECENT * self._n_frames_a_stretch), 1) ** 2
        return trust * self._least.min(axis=0), self._least[:_N_RECENT].min(axis=0)


def dead_channels(were_dead: Array, power: Array, *, is_sound: bool) -> Array:
    """Flag the channels that have gone deaf, from their power in one frame.

    In a pause, a dead microphone's hiss may be as loud as the room, so only sound revives it.
    """
    shares = power / (power.max() + 1e-30)
    return (shares < _DIES_BELOW) | (were_dead & ~(is_sound & (shares > _LIVES_ABOVE)))


class Gains:
    """Measures the microphones' gains against a prior from geometry, on a sample of the sound."""

    def __init__(self, expected: Array, stft: Stft) -> None:
        n_bins, _, n_channels, _ = expected.shape
        self._stride = max(n_bins // _GAIN_BINS, 1)
        self._expected = expected[:: self._stride].mean(axis=1, keepdims=True)
        self._bin_width = stft.bin_width * self._stride
        self._frames = np.zeros((len(self._expected), n_channels, _GAIN_FRAMES), np.complex64)
        self._n_seen, self._n_kept, self._dead = 0, 0, np.zeros(n_channels, bool)
        self._nearest = np.arange(n_bins) // self._stride

    def update(self, frame: Spectra, dead: Array, threads: Threads) -> Array | None:
        """Take a frame of sound. Now and then, give new gains, ``(n_bins, n_channels)``."""
        if (self._dead & ~dead).any():  # The sample holds nothing of a channel that is back.
            self._n_seen = self._n_kept = 0
        self._dead, self._n_seen = dead, self._n_seen + 1
        # The first frames are all kept, and the later ones stand for a longer time.
        if self._n_seen % min(1 + self._n_seen // _GAIN_FRAMES, _GAIN_STRIDE):
            return None
        self._frames[..., self._n_kept % _GAIN_FRAMES] = frame.values[:: self._stride, :, 0]
        self._n_kept += 1
        alive, n_frames = np.flatnonzero(~dead), min(self._n_kept, _GAIN_FRAMES)
        if (self._n_kept % 16 and self._n_kept not in (2, 4, 8)) or len(alive) < 2:
            return None
        sample = Spectra(self._frames[:, alive, :n_frames], n_frames, 1.0)
        expected = self._expected[..., alive[:, None], alive]
        found = calibrate(expected, sample, 1.0, self._bin_width, Tuning(mixture_share=0))
        gains = np.ones(self._frames.shape[:2])
        gains[:, alive] = np.sqrt(np.einsum("fjii->fi", found) / np.einsum("fjii->fi", expected))
        return gains[self._nearest]


class TurnKeeper:
    """Joins the frames in which each source talks into turns. Only with ``keep`` do they last."""

    def __init__(self, n_sources: int, stft: Stft, *, keep: bool) -> None:
        self._hop, self._n_frames = stft.hop_length / stft.sample_rate, 0
        self._first, self._last = np.full((2, n_sources), -np.inf)
        self._talk = np.zeros(n_sources)
        self._ended: list[tuple[int, float, float]] | None = [] if keep else None

    def update(self, talking: Array) -> None:
        """Take the flags of the next frame."""
        now, self._n_frames = self._n_frames * self._hop, self._n_frames + 1
        for j in np.flatnonzero(talking).tolist():
            if now - self._last[j] > _LONGEST_GAP:
                if self._ended is not None:
                    self._ended += self._latest(j)
                self._first[j], self._talk[j] = now - self._hop, 0
            self._last[j] = now
            self._talk[j] += self._hop

    @property
    def active(self) -> Array:
        """Whether each source is in a turn."""
        is_recent = self._n_frames * self._hop - self._last <= _LONGEST_GAP + self._hop
        return is_recent & (self._talk >= _LEAST_TALK_SECONDS)

    def _latest(self, j: int) -> list[tuple[int, float, float]]:
        span = j, round(max(self._first[j], 0.0), 3), round(self._last[j] + _TAIL_SECONDS, 3)
        return [span] if self._talk[j] >= _LEAST_TALK_SECONDS else []

    def spans(self, duration: float) -> list[tuple[int, float, float]]:
        """Give each turn so far as a source's number, a start and an end, in seconds."""
        if self._ended is None:
            raise ValueError("the stream has not kept its turns: open it with keep_turns=True")
        spans = [*self._ended, *(span for j in range(len(self._talk)) for span in self._latest(j))]
        return [(j, start, min(end, duration)) for j, start, end in spans if start < duration]
