"""The short-time Fourier transform with a sine window, and its exact inverse."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from .._basics.checks import check_audio, check_integer
from .._basics.limits import MAX_FFT, MAX_OVERLAP, MIN_FFT
from .._basics.types import Array
from .._kernels.lanes import WIDTH, padded
from .samples import InMemory, Tape
from .spectra import Spectra, consecutive
from .threads import Threads, even_slices

_DEFAULT_HOP_SECONDS = 0.064
_SAMPLES_A_TASK = 1 << 16


@dataclass(frozen=True)
class Stft:
    """The short-time Fourier transform that every separator uses.

    Its window is a sine, and frame n ends at sample ``(n + 1) * hop_length``. Make one with
    :meth:`at`, which fills in the defaults.

    Examples
    --------
    >>> import numpy as np
    >>> from sksep import Stft
    >>> stft, audio = Stft.at(16000), np.ones((8000, 2))
    >>> spectra = stft.forward(audio)
    >>> spectra.shape
    (1025, 9, 2)
    >>> np.allclose(stft.inverse(spectra, n_times=8000), audio)
    True
    """

    sample_rate: float
    n_fft: int
    hop_length: int

    @classmethod
    def at(
        cls, sample_rate: float, n_fft: int | None = None, hop_length: int | None = None
    ) -> Stft:
        """Fill in the defaults: a window of about 128 ms, and a hop of half the window."""
        if n_fft is None:
            half = max(round(_DEFAULT_HOP_SECONDS * sample_rate), 8)
            n_fft = 2 * scipy.fft.next_fast_len(half, real=True)
        return cls(sample_rate, int(n_fft), int(hop_length or n_fft // 2))

    @property
    def n_bins(self) -> int:
        """The number of frequencies."""
        return self.n_fft // 2 + 1

    @property
    def overlap(self) -> int:
        """The samples that neighbouring frames share, and the zeros before the first."""
        return self.n_fft - self.hop_length

    @property
    def span(self) -> int:
        """The last samples of a frame that the inverse uses."""
        return self.n_fft

    @property
    def bin_width(self) -> float:
        """In Hz."""
        return self.sample_rate / self.n_fft

    @cached_property
    def frequencies(self) -> Array:
        """Of each bin, in Hz."""
        return scipy.fft.rfftfreq(self.n_fft, 1 / self.sample_rate)

    @cached_property
    def window(self) -> Array:
        """The window of the analysis."""
        return np.sin(np.pi * (np.arange(self.n_fft) + 0.5) / self.n_fft).astype(np.float32)

    @cached_property
    def dual_window(self) -> Array:
        """The window of the inverse, which makes it exact at any hop."""
        phase = np.arange(self.n_fft) % self.hop_length
        return (self.window / np.bincount(phase, self.window**2)[phase]).astype(np.float32)

    def n_frames(self, n_times: int) -> int:
        """Count the frames that touch any of ``n_times`` samples."""
        return -(-(n_times + self.overlap) // self.hop_length)

    def times(self, frames: Array) -> Array:
        """Give the centre of each of some frames, in seconds."""
        return ((frames + 1) * self.hop_length - self.n_fft / 2) / self.sample_rate

    def forward(self, audio: ArrayLike) -> Array:
        """Turn ``(n_times, n_channels)`` samples into ``(n_bins, n_frames, n_channels)``."""
        return self.analyze(check_audio("the audio", audio)).at_true_level()

    def inverse(self, spectra: ArrayLike, n_times: int) -> Array:
        """Turn ``(..., n_bins, n_frames, n_channels)`` back into ``(..., n_times, n_channels)``."""
        values, expected = np.asarray(spectra), (self.n_bins, self.n_frames(n_times))
        if values.shape[-3:-1] != expected:
            raise ValueError(
                f"the spectra of {n_times} samples have shape (..., {expected[0]}, {expected[1]}, "
                f"n_channels), got {values.shape}"
            )
        signals = self.overlap_add(values.reshape(-1, *values.shape[-3:]).swapaxes(2, 3), Threads())
        samples = signals[..., self.span - self.hop_length :][..., :n_times].swapaxes(1, 2)
        return samples.reshape(*values.shape[:-3], n_times, -1)

    def analyze(self, audio: Array, threads: Threads | None = None) -> Spectra:
        """Give all the frames of ``(n_times, n_channels)`` samples, as the kernels take them."""
        frames = np.arange(self.n_frames(len(audio)))
        return self.read(Tape.of(InMemory(audio)), frames, threads or Threads())

    def read(
        self, tape: Tape, frames: Array, threads: Threads, pauses: Array | None = None
    ) -> Spectra:
        """Give some rising frames of a tape, and beside them any frames of its pauses."""
        pauses = frames[:0] if pauses is None else pauses
        spans = sorted(
            (int(numbers[run.start]), kind, run.start, run.stop)
            for kind, numbers in enumerate([frames, pauses])
            for run in consecutive(numbers)
        )
        hop = self.hop_length
        audio = [
            tape.read(first * hop - self.overlap, (first + stop - start) * hop)
            for first, _, start, stop in spans
        ]
        peak = max(float(max(part.max(), -part.min())) for part in audio)
        shape = self.n_bins, audio[0].shape[1]
        outputs = [np.zeros((*shape, n), np.complex64) for n in (padded(len(frames)), len(pauses))]

        def transform(task: tuple[int, slice]) -> float:
            span, run = task
            _, kind, start, _ = spans[span]
            samples = audio[span][run.start * hop : run.stop * hop + self.overlap]
            signals = np.empty(samples.shape[::-1], np.float32)
            np.divide(samples.T, peak or 1.0, out=signals, casting="same_kind")
            windows = sliding_window_view(signals, self.n_fft, axis=1)[:, ::hop]
            spectrum = scipy.fft.rfft(windows * self.window)
            outputs[kind][..., start + run.start : start + run.stop] = spectrum.transpose(2, 0, 1)
            return 0.0 if kind else float(np.vdot(spectrum, spectrum).real)

        tasks = [
            (span, run)
            for span, (_, _, start, stop) in enumerate(spans)
            for run in self._runs(stop - start, shape[1])
        ]
        level = (sum(threads.map(transform, tasks)) / (shape[0] * shape[1] * len(frames))) ** 0.5
        for values in outputs:
            values.view(np.float32)[...] *= np.float32(1 / (level or 1.0))
        return Spectra(outputs[0], len(frames), peak * level, frames, outputs[1])

    def overlap_add(self, values: Array, threads: Threads) -> Array:
        """Turn consecutive frames, ``(n, n_bins, n_channels, n_frames)``, into signals.

        They are ``(n, n_channels, samples)``, from the start of the first frame's span on.
        """
        n_signals, _, n_channels, n_frames = values.shape
        if n_frames == 1:
            return np.ascontiguousarray(self.windowed_inverse(values[..., 0].swapaxes(1, 2)))
        hop, n_hops = self.hop_length, -(-self.span // self.hop_length)
        shape = n_signals, n_channels, n_frames + n_hops - 1, hop
        signals = np.zeros(shape, np.result_type(values.real, np.float32))

        def invert(task: tuple[int, ...]) -> None:
            j, i = task
            for run in self._runs(n_frames):
                # In a conversation most images are silent, which one bin shows cheaply.
                if not (values[j, 1, i, run].any() or values[j, :, i, run].any()):
                    continue
                frames = self.windowed_inverse(values[j, :, i, run].T)
                for shift in range(n_hops):
                    part = frames[:, shift * hop : (shift + 1) * hop]
                    signals[j, i, run.start + shift : run.stop + shift, : part.shape[1]] += part

        threads.map(invert, list(np.ndindex(n_signals, n_channels)))
        return signals.reshape(n_signals, n_channels, -1)

    def windowed_inverse(self, values: Array) -> Array:
        """Turn ``(..., n_bins)`` into the ``(..., span)`` samples that each frame adds."""
        frames = scipy.fft.irfft(values, self.n_fft)[..., -self.span :]
        frames *= self.dual_window
        return frames

    def _runs(self, n_frames: int, n_channels: int = 1) -> list[slice]:
        """Cut frames into runs that stay in a core's cache."""
        longest = max(_SAMPLES_A_TASK // (self.n_fft * n_channels), WIDTH)
        return even_slices(n_frames, -(-n_frames // longest))


@dataclass(frozen=True)
class LowDelayStft(Stft):
    """Analyses with a long window, and synthesises from only its last two hops.

    The window rises slowly and falls within one hop. Its product with the dual window is a Hann
    window two hops long, so the inverse is exact, and waits for no more than that.
    """

    @classmethod
    def within(cls, sample_rate: float, latency: float, n_fft: int | None = None) -> LowDelayStft:
        """Give the longest hop whose delay is at most ``latency`` seconds."""
        n_fft = Stft.at(sample_rate, n_fft).n_fft
        return cls(sample_rate, n_fft, min(int(latency * sample_rate + 1), n_fft) // 2)

    @property
    def span(self) -> int:
        return 2 * self.hop_length

    @property
    def delay(self) -> int:
        """The most samples that must follow a sample before it is finished."""
        return self.span - 1

    @cached_property
    def window(self) -> Array:
        rise, fall = ((np.arange(n) + 0.5) / n for n in (self.overlap, self.hop_length))
        return np.sin(np.pi / 2 * np.r_[rise, 1 + fall]).astype(np.float32)

    @cached_property
    def dual_window(self) -> Array:
        hann = np.sin(np.pi * (np.arange(self.span) + 0.5) / self.span) ** 2
        return (hann / self.window[-self.span :]).astype(np.float32)

    def frame(self, tape: Tape, number: int) -> Spectra:
        """Give one frame of a tape. It has no padding, as its kernels run over the bins."""
        stop = (number + 1) * self.hop_length
        audio = tape.read(stop - self.n_fft, stop).T.astype(np.float64, order="C")
        peak = float(abs(audio).max())
        values = scipy.fft.rfft((audio / (peak or 1.0)).astype(np.float32) * self.window)
        level = (float(np.vdot(values, values).real) / values.size) ** 0.5
        values *= np.float32(1 / (level or 1.0))
        return Spectra(values.T[..., None], 1, peak * level, np.array([number]))


def check_stft(sample_rate: int, n_fft: Any, hop_length: Any) -> Stft:
    """Give the STFT that an estimator's ``n_fft`` and ``hop_length`` mean at one rate."""
    if n_fft is not None:
        check_integer("n_fft", n_fft, MIN_FFT, MAX_FFT)
    if hop_length is not None:
        n = Stft.at(sample_rate, n_fft).n_fft
        name = f"hop_length, with a window of {n} samples,"
        check_integer(name, hop_length, -(-n // MAX_OVERLAP), 3 * n // 4)
    return Stft.at(sample_rate, n_fft, hop_length)
