"""Audio that is read from start to end, wherever it is kept."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .._basics.types import Array

_PICKED_AT_ONCE = 1 << 18


class Samples(Protocol):
    """Audio in memory, on disk, or computed from other audio."""

    @property
    def n_times(self) -> int: ...

    @property
    def n_channels(self) -> int: ...

    @property
    def dtype(self) -> Any: ...

    def chunks(self) -> Iterator[Array]:
        """Yield consecutive ``(n, n_channels)`` arrays. Each call starts from the beginning."""
        ...


@dataclass(frozen=True, eq=False)
class InMemory:
    """An array, ``(n_times, n_channels)``."""

    audio: Array

    @property
    def n_times(self) -> int:
        return len(self.audio)

    @property
    def n_channels(self) -> int:
        return int(self.audio.shape[1])

    @property
    def dtype(self) -> Any:
        return self.audio.dtype

    def chunks(self) -> Iterator[Array]:
        yield self.audio


@dataclass(frozen=True, eq=False)
class Picked:
    """Some channels of other samples, each multiplied by a sign."""

    whole: Samples
    channels: Array
    signs: Array

    @property
    def n_times(self) -> int:
        return self.whole.n_times

    @property
    def n_channels(self) -> int:
        return len(self.channels)

    @property
    def dtype(self) -> Any:
        return self.whole.dtype

    def chunks(self) -> Iterator[Array]:
        for chunk in self.whole.chunks():
            for start in range(0, len(chunk), _PICKED_AT_ONCE):
                part = chunk[start : start + _PICKED_AT_ONCE, self.channels]
                yield part * self.signs.astype(part.dtype)


def read_whole(samples: Samples) -> Array:
    """Give all the audio, holding no second copy of it."""
    return join_chunks(samples.chunks(), samples)


def join_chunks(chunks: Iterable[Array], like: Samples) -> Array:
    """Put chunks end to end, in one array with the size and type of some samples."""
    audio, start = np.empty((like.n_times, like.n_channels), like.dtype), 0
    for chunk in chunks:
        audio[start : start + len(chunk)] = chunk
        start += len(chunk)
    return audio


class Tape:
    """Reads spans of audio that may overlap but never go back, and forgets what is behind."""

    def __init__(self, chunks: Iterable[Array], n_channels: int, dtype: Any) -> None:
        self._chunks = iter(chunks)
        self._held: deque[Array] = deque()
        self._first = self._end = 0
        self._empty = np.empty((0, n_channels), dtype)

    @classmethod
    def of(cls, samples: Samples) -> Tape:
        return cls(samples.chunks(), samples.n_channels, samples.dtype)

    def append(self, chunk: Array) -> None:
        """Add audio that has just arrived."""
        self._held.append(chunk)
        self._end += len(chunk)

    def read(self, start: int, stop: int) -> Array:
        """Give the samples ``start:stop``, with zeros before the beginning and past the end."""
        while True:
            while self._held and self._first + len(self._held[0]) <= start:
                self._first += len(self._held.popleft())
            if self._end >= stop or (chunk := next(self._chunks, None)) is None:
                break
            self.append(chunk)
        parts, offset = [], self._first
        for chunk in self._held:
            if offset < stop:
                parts.append(chunk[max(start - offset, 0) : stop - offset])
            offset += len(chunk)
        if len(parts) == 1 and len(parts[0]) == stop - start:
            return parts[0]
        span = np.zeros((stop - start, self._empty.shape[1]), self._empty.dtype)
        offset = max(-start, 0)
        for part in parts:
            span[offset : offset + len(part)] = part
            offset += len(part)
        return span
