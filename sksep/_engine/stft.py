"""The short-time Fourier transform with a sine window, and its exact inverse."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from .._basics.checks import check_integer
from .._basics.limits import MAX_FFT, MAX_OVERLAP, MIN_FFT
from .._basics.types import Array
from .._kernels.lanes import kernel, padded
from .threads import Threads, even_slices

_DEFAULT_HOP_SECONDS = 0.064
_SAMPLES_A_TASK = 1 << 16


@dataclass(frozen=True)
class Spectra:
    """An STFT scaled to unit mean power, so that floors mean the same at any level."""

    values: Array
    """complex64 ``(n_bins, n_channels, padded frames)``, zero in the padding."""
    n_frames: int
    scale: float
    """The factor that restores the level of the audio; 0 for silence."""

    @cached_property
    def power(self) -> Array:
        """The mean of ``|x|²`` over the channels, float32 ``(n_bins, padded frames)``."""
        parts = self.values.view(np.float32)
        squares = np.einsum("fin,fin->fn", parts, parts)
        return (squares[:, ::2] + squares[:, 1::2]) / np.float32(self.values.shape[1])

    @cached_property
    def counted(self) -> Array:
        """1 on real frames and 0 on the padding."""
        return (np.arange(self.values.shape[2]) < self.n_frames).astype(np.float32)


@dataclass(frozen=True)
class Stft:
    """The settings of an STFT. Frame n ends at sample ``(n + 1) * hop_length``."""

    sample_rate: float
    n_fft: int
    hop_length: int

    @classmethod
    def at(
        cls, sample_rate: float, n_fft: int | None = None, hop_length: int | None = None
    ) -> "Stft":
        """Fill in the defaults: a window of about 128 ms, and a hop of half the window."""
        if n_fft is None:
            half = max(round(_DEFAULT_HOP_SECONDS * sample_rate), 8)
            n_fft = 2 * scipy.fft.next_fast_len(half, real=True)
        return cls(sample_rate, int(n_fft), int(hop_length or n_fft // 2))

    @property
    def n_bins(self) -> int:
        return self.n_fft // 2 + 1

    @property
    def overlap(self) -> int:
        """The samples that neighbouring frames share, and the zeros before the first."""
        return self.n_fft - self.hop_length

    @property
    def bin_width(self) -> float:
        return self.sample_rate / self.n_fft

    @cached_property
    def frequencies(self) -> Array:
        return scipy.fft.rfftfreq(self.n_fft, 1 / self.sample_rate)

    @cached_property
    def window(self) -> Array:
        return np.sin(np.pi * (np.arange(self.n_fft) + 0.5) / self.n_fft).astype(np.float32)

    @cached_property
    def _dual_window(self) -> Array:
        phase = np.arange(self.n_fft) % self.hop_length
        return (self.window / np.bincount(phase, self.window**2)[phase]).astype(np.float32)

    def n_frames(self, n_times: int) -> int:
        """Count the frames that touch any of ``n_times`` samples."""
        return -(-(n_times + self.overlap) // self.hop_length)

    def analyze(self, audio: Array, threads: Threads | None = None) -> Spectra:
        """Transform ``(n_times, n_channels)`` samples."""
        threads = threads or Threads()
        n_times, n_channels = audio.shape
        n_frames = self.n_frames(n_times)
        peak = float(max(audio.max(), -audio.min()))
        signals = np.zeros((n_channels, n_frames * self.hop_length + self.overlap), np.float32)
        inner = signals[:, self.overlap : self.overlap + n_times]
        np.divide(audio.T, peak or 1.0, out=inner, casting="same_kind")
        frames = sliding_window_view(signals, self.n_fft, axis=1)[:, :: self.hop_length]
        values = np.zeros((self.n_bins, n_channels, padded(n_frames)), np.complex64)

        def transform(task: tuple[int, slice]) -> float:
            spectrum = scipy.fft.rfft(frames[task] * self.window)
            values[:, task[0], task[1]] = spectrum.T
            return float(np.vdot(spectrum, spectrum).real)

        runs = self._runs(n_frames)
        energy = sum(threads.map(transform, [(i, run) for i in range(n_channels) for run in runs]))
        level = (energy / (self.n_bins * n_channels * n_frames)) ** 0.5
        values.view(np.float32)[...] *= np.float32(1 / (level or 1.0))
        return Spectra(values, n_frames, peak * level)

    def synthesize(self, values: Array, mixture: Array, scale: float, threads: Threads) -> Array:
        """Turn the images of a mixture back into samples, ``(n_sources, n_times, n_channels)``.

        ``values`` is ``(n_sources, n_bins, n_channels, padded frames)``. The sources share
        whatever rounding leaves over, so they sum to ``mixture`` in its own precision.
        """
        n_sources, (n_times, n_channels) = len(values), mixture.shape
        n_frames, hop = self.n_frames(n_times), self.hop_length
        n_hops = -(-self.n_fft // hop)
        signals = np.zeros((n_sources, n_channels, n_frames + n_hops - 1, hop), np.float32)

        def invert(task: tuple[int, int]) -> None:
            j, i = task
            for run in self._runs(n_frames):
                frames = scipy.fft.irfft(values[j, :, i, run].T, self.n_fft)
                frames *= self._dual_window
                for shift in range(n_hops):
                    part = frames[:, shift * hop : (shift + 1) * hop]
                    signals[j, i, run.start + shift : run.stop + shift, : part.shape[1]] += part

        threads.map(invert, [(j, i) for j in range(n_sources) for i in range(n_channels)])
        images = np.empty((n_sources, n_times, n_channels), mixture.dtype)
        flat = signals.reshape(n_sources, n_channels, -1)
        mixture = np.ascontiguousarray(mixture).view()
        mixture.flags.writeable = False  # numba would compile each kind apart.
        threads.map(
            lambda run: _interleave(
                flat, self.overlap, scale, mixture, run.start, run.stop, images
            ),
            even_slices(n_times, threads.count),
        )
        return images

    def _runs(self, n_frames: int) -> list[slice]:
        return even_slices(n_frames, -(-n_frames * self.n_fft // _SAMPLES_A_TASK))


def check_stft(sample_rate: int, n_fft: Any, hop_length: Any) -> Stft:
    """Give the STFT that an estimator's ``n_fft`` and ``hop_length`` mean at one rate."""
    if n_fft is not None:
        check_integer("n_fft", n_fft, MIN_FFT, MAX_FFT)
    if hop_length is not None:
        n = Stft.at(sample_rate, n_fft).n_fft
        name = f"hop_length, with a window of {n} samples,"
        check_integer(name, hop_length, -(-n // MAX_OVERLAP), 3 * n // 4)
    return Stft.at(sample_rate, n_fft, hop_length)


@kernel
def _interleave(
    signals: Array, lead: int, scale: float, mixture: Array, start: int, stop: int, images: Array
) -> None:
    n_sources, n_channels, _ = signals.shape
    spare = np.empty(256)
    for first in range(start, stop, len(spare)):
        count = min(len(spare), stop - first)
        for i in range(n_channels):
            samples = mixture[first:]
            for t in range(count):
                spare[t] = samples[t, i]
            for j in range(n_sources):
                signal = signals[j, i, lead + first :]
                for t in range(count):
                    spare[t] -= scale * signal[t]
            for j in range(n_sources):
                signal, image = signals[j, i, lead + first :], images[j, first:]
                for t in range(count):
                    image[t, i] = scale * signal[t] + spare[t] * (1 / n_sources)
