"""Driving a model over audio as it arrives, one frame at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._basics.types import Array
from .._kernels.lanes import padded
from .blocks import Piece
from .model import Estimate, Layout, Model
from .samples import Samples, Tape
from .spectra import Spectra
from .stft import LowDelayStft
from .synthesis import Synthesizer
from .threads import Threads

_FRAMES_A_PIECE = 256


class FrameDriver:
    """Takes any number of samples, and gives as many of the images, ``stft.delay`` samples late.

    Samples wait in a buffer until they fill a hop, and each frame is stepped alone. So the way in
    which the audio is cut into chunks changes no bit of the images.

    With ``reference``, the images are mono, at the channel that it picks for each estimate.
    """

    def __init__(
        self,
        stft: LowDelayStft,
        model: Model,
        layout: Layout,
        n_channels: int,
        dtype: Any,
        reference: Callable[[Any], int] | None = None,
    ) -> None:
        self.stft, self.model = stft, model
        self.state: Any = None
        self._reference, self._tape = reference, Tape((), n_channels, dtype)
        n_kept = 1 if reference else n_channels
        self._synthesizer = Synthesizer(
            stft, len(layout.sources), n_kept, has_noise=layout.noise is not None
        )
        self._hop, self._n_filled = np.empty((stft.hop_length, n_channels), dtype), 0
        self._last_hop, self._n_frames = np.zeros_like(self._hop), 0
        self._waiting = np.zeros((len(layout.names), stft.hop_length - 1, n_kept), dtype)

    def push(
        self,
        chunk: Array,
        threads: Threads,
        watch: Callable[[Spectra, Estimate], object] | None = None,
    ) -> Array:
        """Turn ``(n, n_channels)`` into ``(n_images, n, n_channels)``. ``watch`` sees each fit."""
        n_images, _, n_kept = self._waiting.shape
        images, start = np.empty((n_images, len(chunk), n_kept), self._hop.dtype), 0
        while start < len(chunk):
            part = chunk[start : start + len(self._hop) - self._n_filled]
            self._hop[self._n_filled : self._n_filled + len(part)] = part
            self._n_filled += len(part)
            if self._n_filled == len(self._hop):
                self._waiting = np.concatenate([self._waiting, self._step(threads, watch)], axis=1)
            images[:, start : start + len(part)] = self._waiting[:, : len(part)]
            self._waiting, start = self._waiting[:, len(part) :], start + len(part)
        return images

    def _step(self, threads: Threads, watch: Callable[[Spectra, Estimate], object] | None) -> Array:
        """Take in the full hop, and give the images of the one before it."""
        mixture, self._last_hop = self._last_hop, self._hop
        self._tape.append(self._hop)
        self._hop, self._n_filled = np.empty_like(self._hop), 0
        frame = self.stft.frame(self._tape, self._n_frames)
        self.state, estimate = self.model.step(self.state, frame, threads)
        channels = slice(None)
        if self._reference:
            channels = slice(i := self._reference(estimate), i + 1)
        if frame.scale:
            values = self.model.render(frame, estimate, threads)[:, :, channels]
            signals = self._synthesizer.add(values, frame.scale, threads)
        else:
            signals = self._synthesizer.skip(1)
        images = self._synthesizer.images(signals, 0, mixture[:, channels], threads)
        if not self._n_frames:
            images[...] = 0  # The filters ring before the first sample.
        self._n_frames += 1
        if watch:
            watch(frame, estimate)
        return images


def separate_frames(samples: Samples, driver: FrameDriver, threads: Threads) -> Iterator[Piece]:
    """Push a whole recording through a driver, and yield the images with the delay taken off."""
    tape, delay = Tape.of(samples), driver.stft.delay
    n_pushed, length = samples.n_times + delay, _FRAMES_A_PIECE * driver.stft.hop_length
    for start in range(0, n_pushed, length):
        seen: list[tuple[Spectra, Estimate]] = []
        chunk = tape.read(start, min(start + length, n_pushed))
        images = driver.push(chunk, threads, lambda *fit, seen=seen: seen.append(fit))
        yield Piece(max(start - delay, 0), images[:, max(delay - start, 0) :], _joined(seen))


def _joined(seen: list[tuple[Spectra, Estimate]]) -> tuple[Spectra, Estimate] | None:
    """Make one block of some frames, with the covariances of the last."""
    if not seen:
        return None
    (frame, last), n_padded = seen[-1], padded(len(seen))
    scale = max(frame.scale for frame, _ in seen)
    values = np.zeros((n_padded, *frame.values.shape[:2]), np.complex64)
    variances = np.zeros((n_padded, *last.variances.shape[:2]), np.float32)
    for n, (frame, estimate) in enumerate(seen):
        gain = frame.scale / (scale or 1)
        values[n], variances[n] = gain * frame.values[..., 0], gain**2 * estimate.variances[..., 0]
    index = np.concatenate([frame.index for frame, _ in seen])
    estimate = Estimate(
        np.moveaxis(variances, 0, -1),
        last.covariances.astype(float),
        has_background=last.has_background,
    )
    return Spectra(np.moveaxis(values, 0, -1), len(seen), scale, index), estimate
