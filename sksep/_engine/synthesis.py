"""From the frames of the images back to samples that sum to the mixture."""

import numpy as np

from .._basics.types import Array
from .._kernels.lanes import kernel
from .stft import Stft
from .threads import Threads, even_slices

_SAMPLES_A_TASK = 1 << 15
_TILE = 200


class Synthesizer:
    """Adds up consecutive frames, and carries their overlap from one call to the next.

    Whatever of the mixture the frames leave out, be it a background, a pause or only rounding,
    is the *remainder*. It becomes one more image if ``has_noise``, and is otherwise shared
    equally, which is the smallest error when nothing tells whose it is.
    """

    def __init__(self, stft: Stft, n_sources: int, n_channels: int, *, has_noise: bool) -> None:
        self.stft, self.n_images = stft, n_sources + has_noise
        self._overlap = stft.span - stft.hop_length
        self.position = -self._overlap
        """The first sample that is not finished."""
        self._tail = np.zeros((n_sources, n_channels, self._overlap), np.float32)
        self._scale = 1.0

    def add(self, values: Array, scale: float, threads: Threads) -> Array:
        """Take the next ``(n_sources, n_bins, n_channels, n)`` frames, and finish n hops."""
        signals = self.stft.overlap_add(values, threads)
        return self._finish(signals, values.shape[3], scale or self._scale)

    def skip(self, n_frames: int) -> Array:
        """Do as :meth:`add` would with frames of zeros."""
        length = n_frames * self.stft.hop_length + self._overlap
        signals = np.zeros((*self._tail.shape[:2], length), np.float32)
        return self._finish(signals, n_frames, self._scale)

    def _finish(self, signals: Array, n_frames: int, scale: float) -> Array:
        n_finished, overlap = n_frames * self.stft.hop_length, self._overlap
        signals[..., :overlap] += self._tail * np.float64(self._scale / scale)
        self._tail, self._scale = signals[..., n_finished : n_finished + overlap].copy(), scale
        self.position += n_finished
        return signals

    def images(self, signals: Array, lead: int, mixture: Array, threads: Threads) -> Array:
        """Give ``(n_images, n, n_channels)`` from the signals that were just finished.

        ``mixture`` is ``(n, n_channels)``, and starts ``lead`` samples into them.
        """
        images = np.empty((self.n_images, *mixture.shape), mixture.dtype)
        mixture = np.ascontiguousarray(mixture).view()
        mixture.flags.writeable = False  # numba would compile each kind apart.
        threads.map(
            lambda run: _interleave(
                signals, lead, self._scale, mixture, run.start, run.stop, images
            ),
            even_slices(len(mixture), min(threads.count, mixture.size // _SAMPLES_A_TASK)),
        )
        return images


@kernel
def _interleave(
    signals: Array, lead: int, scale: float, mixture: Array, start: int, stop: int, images: Array
) -> None:
    n_sources, n_channels, _ = signals.shape
    share = 1 / n_sources if len(images) == n_sources else 0.0
    # A tile is summed along time, which vectorises, and only then turned to channels last.
    spare, tile = np.empty((2, n_channels, _TILE))
    for first in range(start, stop, _TILE):
        count = min(_TILE, stop - first)
        for i in range(n_channels):
            rest, samples = spare[i], mixture[first:, i]
            for t in range(count):
                rest[t] = samples[t]
            for j in range(n_sources):
                signal = signals[j, i, lead + first :]
                for t in range(count):
                    rest[t] -= scale * signal[t]
        for j in range(len(images)):
            for i in range(n_channels * (j < n_sources)):
                own, rest, signal = tile[i], spare[i], signals[j, i, lead + first :]
                for t in range(count):
                    own[t] = scale * signal[t] + rest[t] * share
            found, image = tile if j < n_sources else spare, images[j, first:]
            for t in range(count):
                for i in range(n_channels):
                    image[t, i] = found[i, t]
