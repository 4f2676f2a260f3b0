"""Separating audio of any length, one overlapping block at a time."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from .._basics.types import Array
from .._models.gaussian import Estimate, wiener_filter
from .stft import Spectra, Stft
from .threads import Threads

Model: TypeAlias = Callable[[Spectra, Estimate | None, Threads], Estimate]
"""Fits one block, given the estimate of the block before it."""

_LONGEST_SECONDS = 30
_BYTES_A_BLOCK = 300 << 20
_FADE_HOPS = 8
_FEWEST_HOPS = 4 * _FADE_HOPS


@dataclass(frozen=True)
class Block:
    """A finished stretch of the images."""

    start: int
    images: Array
    """``(n_sources, n, n_channels)``: the samples from ``start`` on."""
    estimate: Estimate
    frames: slice
    """The frames of the estimate that no other block supplies."""
    scale: float


def block_hops(stft: Stft, n_channels: int, n_sources: int, seconds: float | None) -> float:
    """Give the longest block in hops: ``seconds`` long, or by default what fits in memory."""
    hops = (seconds or _LONGEST_SECONDS) * stft.sample_rate / stft.hop_length
    if seconds is None:
        frame_bytes = stft.n_bins * (n_sources + 1) * (20 * n_channels + 12)
        hops = min(hops, _BYTES_A_BLOCK / frame_bytes)
    return max(hops, _FEWEST_HOPS)


def cut_spans(chunks: Iterable[Array], spans: list[tuple[int, int]]) -> Iterator[Array]:
    """Cut rising spans, which may overlap, out of consecutive chunks of audio."""
    chunks = iter(chunks)
    held, offset = next(chunks), 0
    for start, stop in spans:
        pieces = [held[start - offset :]]
        while sum(map(len, pieces)) < stop - start:
            pieces.append(next(chunks))
        held, offset = np.concatenate(pieces) if len(pieces) > 1 else pieces[0], start
        yield held[: stop - start]


def separate_blocks(
    chunks: Iterable[Array],
    n_times: int,
    stft: Stft,
    model: Model,
    longest: float,
    threads: Threads,
) -> Iterator[Block]:
    """Separate in blocks of equal length, at most ``longest`` hops, that fade into each other.

    The images of each block sum to the mixture, so they do through a fade too.
    """
    n_hops = -(-n_times // stft.hop_length)
    n_blocks = max(math.ceil(n_hops / longest), 1)
    cuts = [n_hops * k // n_blocks * stft.hop_length for k in range(n_blocks + 1)]
    n_fade = _FADE_HOPS * stft.hop_length
    spans = [(start, min(stop + n_fade, n_times)) for start, stop in pairwise(cuts)]
    estimate, tail = None, None
    for (start, stop), audio in zip(spans, cut_spans(chunks, spans), strict=True):
        spectra = stft.analyze(audio, threads)
        estimate = model(spectra, estimate, threads)
        values = wiener_filter(spectra, estimate, threads)
        images = stft.synthesize(values, audio, spectra.scale, threads)
        del values
        first, last = 0, spectra.n_frames
        if tail is not None:
            rise = np.sin(np.linspace(0, np.pi / 2, n_fade, dtype=images.dtype))[:, None] ** 2
            images[:, :n_fade] = tail + rise * (images[:, :n_fade] - tail)
            first = _FADE_HOPS // 2
        if stop < n_times:
            images, tail = images[:, :-n_fade], images[:, -n_fade:].copy()
            last = images.shape[1] // stft.hop_length + _FADE_HOPS // 2
        yield Block(start, images, estimate, slice(first, last), spectra.scale)
