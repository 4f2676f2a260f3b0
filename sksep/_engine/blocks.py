"""Driving a model over a recording of any length, a block of frames at a time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .._basics.types import Array
from .model import Estimate, Layout, Model
from .samples import Samples, Tape
from .spectra import Spectra, consecutive
from .stft import Stft
from .synthesis import Synthesizer
from .threads import Threads, even_slices

_LONGEST_SECONDS = 30
_BYTES_A_BLOCK = 300 << 20
_FEWEST_FRAMES = 32
# A block is shown up to this many frames of the pauses around it, which are enough to measure them.
_PAUSE_FRAMES = 96
_SAMPLES_A_PAUSE_PIECE = 1 << 18


@dataclass(frozen=True)
class Piece:
    """A finished stretch of the images."""

    start: int
    images: Array
    """``(n_images, n, n_channels)``: the samples from ``start`` on."""
    fit: tuple[Spectra, Estimate] | None = None
    """The frames of a block and their estimate, which come with the block's first piece."""


def block_frames(stft: Stft, n_channels: int, n_sources: int, seconds: float | None) -> float:
    """Give the longest block in frames: ``seconds`` long, or by default what fits in memory."""
    n_frames = (seconds or _LONGEST_SECONDS) * stft.sample_rate / stft.hop_length
    if seconds is None:
        frame_bytes = stft.n_bins * (n_sources + 1) * (20 * n_channels + 12)
        n_frames = max(min(n_frames, _BYTES_A_BLOCK / frame_bytes), _FEWEST_FRAMES)
    return n_frames + stft.n_fft / stft.hop_length


def read_blocks(
    samples: Samples,
    stft: Stft,
    fitted: Array,
    longest: float,
    threads: Threads,
    n_pauses: int = _PAUSE_FRAMES,
) -> Iterator[Spectra]:
    """Cut the frames where ``fitted`` is true into equal blocks of at most ``longest`` frames.

    A pause of any length therefore changes neither where blocks begin nor what they hold.
    """
    frames, tape = np.flatnonzero(fitted), Tape.of(samples)
    if not len(frames):
        return
    runs = even_slices(len(frames), math.ceil(len(frames) / longest))
    limits = [0, *(frames[run.start] for run in runs[1:]), len(fitted)]
    for run, (first, last) in zip(runs, pairwise(limits), strict=True):
        pauses = first + np.flatnonzero(~fitted[first:last])
        pauses = pauses[:: len(pauses) // (n_pauses or 1) + 1][:n_pauses]
        yield stft.read(tape, frames[run], threads, pauses)


def separate_blocks(
    samples: Samples,
    blocks: Iterable[Spectra],
    stft: Stft,
    model: Model,
    layout: Layout,
    threads: Threads,
    channels: slice = slice(None),
) -> Iterator[Piece]:
    """Step a model through blocks of some samples, and yield the images at some channels.

    In frames that no block holds, the whole mixture is background.
    """
    tape, n_times = Tape.of(samples), samples.n_times
    n_channels = len(range(samples.n_channels)[channels])
    synthesizer = Synthesizer(
        stft, len(layout.sources), n_channels, has_noise=layout.noise is not None
    )

    def finish(first: int, signals: Array, fit: tuple[Spectra, Estimate] | None = None) -> Piece:
        start, stop = np.clip([first, synthesizer.position], 0, n_times).tolist()
        mixture = tape.read(start, stop)[:, channels]
        return Piece(start, synthesizer.images(signals, start - first, mixture, threads), fit)

    def pause_until(frame: int) -> Iterator[Piece]:
        while gap := frame - (synthesizer.position + stft.overlap) // stft.hop_length:
            n_frames = min(gap, -(-_SAMPLES_A_PAUSE_PIECE // stft.hop_length))
            yield finish(synthesizer.position, synthesizer.skip(n_frames))

    state = None
    for frames in blocks:
        state, estimate = model.step(state, frames, threads)
        values = model.render(frames, estimate, threads)[:, :, channels]
        for run in consecutive(frames.index):
            yield from pause_until(frames.index[run.start])
            first = synthesizer.position
            signals = synthesizer.add(values[..., run], frames.scale, threads)
            yield finish(first, signals, None if run.start else (frames, estimate))
        del frames, estimate, values, signals  # Or two blocks would be in memory at once.
    yield from pause_until(stft.n_frames(n_times))


def join_images(pieces: Iterable[Piece], n_times: int) -> Array:
    """Put the pieces' images end to end."""
    images = None
    for piece in pieces:
        n_images, length, n_channels = piece.images.shape
        if length == n_times:
            images = piece.images
        elif length:
            if images is None:
                images = np.empty((n_images, n_times, n_channels), piece.images.dtype)
            images[:, piece.start : piece.start + length] = piece.images
    assert images is not None
    return images
