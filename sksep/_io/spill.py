"""Audio that is computed once, and kept in a temporary file."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from mmap import ACCESS_READ, ALLOCATIONGRANULARITY, mmap
from typing import IO, Any

import numpy as np

from .._basics.types import Array
from .._engine.samples import Samples

# A map must start at a multiple of the granularity.
_TIMES_A_CHUNK = max(ALLOCATIONGRANULARITY, 1 << 16)


class Spilled:
    """Samples with the size and type of ``like``, which ``compute`` yields in chunks.

    The file has no name, so it goes when this object or the process does. A pickle holds
    ``compute`` in its place, and computes the audio again when it is first read.
    """

    def __init__(self, compute: Callable[[], Iterable[Array]], like: Samples) -> None:
        self.n_times, self.n_channels, self.dtype = like.n_times, like.n_channels, like.dtype
        self.channels = getattr(like, "channels", None)
        """Which channels of a file these are, for messages."""
        self._compute, self._like = compute, like
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._compute, self._like)

    def fill(self, chunks: Iterable[Array]) -> IO[bytes]:
        """Write the file from the chunks that ``compute`` would give."""
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        close = weakref.finalize(self, file.close)
        try:
            for chunk in chunks:
                self._write(file, np.ascontiguousarray(chunk, self.dtype))
        except BaseException:
            close()
            raise
        self._file = file
        return file

    def _write(self, file: IO[bytes], chunk: Array) -> None:
        rest = chunk.reshape(-1).view(np.uint8)
        try:
            while len(rest):
                rest = rest[file.write(rest.data) :]
        except OSError as error:
            size = self.n_times * self.n_channels * chunk.itemsize / 1e6
            raise OSError(
                error.errno,
                f"{error.strerror}: a temporary file of {size:,.0f} MB is needed in "
                f"{tempfile.gettempdir()}. Set TMPDIR to a folder with more room",
            ) from error

    def chunks(self) -> Iterator[Array]:
        """Yield all the audio. Maps share no position, so threads and forks can read at once."""
        with self._lock:
            file = self._file or self.fill(self._compute())
        width = self.n_channels * np.dtype(self.dtype).itemsize
        for start in range(0, self.n_times, _TIMES_A_CHUNK):
            n_bytes = min(_TIMES_A_CHUNK, self.n_times - start) * width
            with mmap(file.fileno(), n_bytes, access=ACCESS_READ, offset=start * width) as part:
                data = part.read()
            yield np.frombuffer(data, self.dtype).reshape(-1, self.n_channels)
