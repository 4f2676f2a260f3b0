"""Samples that come and go with no known length: raw, or after a WAV header."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedIOBase
from typing import BinaryIO

import numpy as np

from .._basics.checks import as_samples
from .._basics.types import Array

# The names are ffmpeg's. Each has a NumPy type, and the bytes of it that are stored.
FORMATS = {
    "u8": ("u1", 1),
    "s16le": ("<i2", 2),
    "s24le": ("<i4", 3),
    "s32le": ("<i4", 4),
    "f32le": ("<f4", 4),
    "f64le": ("<f8", 8),
}
_BYTES_A_READ, _LONGEST_HEADER = 1 << 16, 1 << 24
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_UNKNOWN_SIZE = 0xFFFFFFFF
_HEADER = struct.Struct("<4sI4s 4sIQQQI 4sIHHIIHHH 4sII 4sI")
_WAV_FORMATS = {
    (_FLOAT if name[0] == "f" else _PCM, width): name for name, (_, width) in FORMATS.items()
}


@dataclass(frozen=True)
class Pcm:
    """The layout of interleaved samples."""

    format: str
    sample_rate: int
    n_channels: int

    @property
    def frame_bytes(self) -> int:
        return FORMATS[self.format][1] * self.n_channels

    def decode(self, data: bytes) -> Array:
        """Give float ``(n, n_channels)``, with full scale at 1. Floats may not be finite."""
        dtype, width = FORMATS[self.format]
        stored = np.frombuffer(data, np.uint8).reshape(-1, width)
        samples = np.pad(stored, ((0, 0), (np.dtype(dtype).itemsize - width, 0))).view(dtype)
        samples = samples.reshape(-1, self.n_channels)
        return samples if samples.dtype.kind == "f" else as_samples("the audio", samples)

    def encode(self, audio: Array) -> bytes:
        """Undo :meth:`decode`, for any number of channels. Integers are rounded, and clip."""
        dtype, width = FORMATS[self.format]
        if np.dtype(dtype).kind == "f":
            return audio.astype(dtype).tobytes()
        scale = 2.0 ** (8 * width - 1)
        whole = np.clip(np.rint(audio.astype(float) * scale), -scale, scale - 1)
        samples = (whole + scale * (dtype == "u1")).astype(dtype, order="C")
        return samples.reshape(-1, 1).view(np.uint8)[:, :width].tobytes()


class PcmReader:
    """Reads whatever has arrived, and never waits for more.

    Without ``pcm``, the stream must start with a WAV header. A file ends where its header says.
    A pipe's header was written before its length was known, so a pipe is read to its end.
    ``n_stray`` then counts the last bytes, which make no whole frame.
    """

    def __init__(self, file: BufferedIOBase, pcm: Pcm | None) -> None:
        self._file, self._n_left = file, float("inf")
        self.is_file, self.n_stray = file.seekable(), 0
        self._pending = file.read(12)
        is_wav = self._pending[:4] in (b"RIFF", b"RF64") and self._pending[8:] == b"WAVE"
        if is_wav:
            self._pending, described = b"", self._header()
            if pcm not in (None, described):
                raise ValueError(
                    f"the input is WAV, with {described.n_channels} channels of {described.format} "
                    f"at {described.sample_rate} Hz: leave out --format, --rate and --n-channels"
                )
            pcm = described
        if pcm is None:
            found = "not WAV" if self._pending else "empty"
            raise ValueError(
                f"the input is {found}: for raw samples, pass --format, --rate and --n-channels"
            )
        self.pcm = pcm

    def _header(self) -> Pcm:
        pcm, n_read = None, 0
        while len(opening := self._file.read(8)) == 8:
            name, size = struct.unpack("<4sI", opening)
            if name == b"data" and pcm:
                self._n_left = self._stated(size)
                return pcm
            if (n_read := n_read + 8 + size) > _LONGEST_HEADER:
                break
            body = self._file.read(size + size % 2)
            if name == b"fmt " and len(body) >= 16:
                pcm = _described(body)
        raise ValueError("the input's WAV header is damaged or cut short: it leads to no samples")

    def _stated(self, size: int) -> float:
        """Give the bytes of audio: ``size``, if a file has another chunk right after them."""
        if not (size and self.is_file):
            return float("inf")
        start = self._file.tell()
        self._file.seek(start + size + size % 2)
        following = self._file.read(8).ljust(8, b"\0")
        n_after = self._file.seek(0, 2) - start - size
        self._file.seek(start)
        name, length = struct.unpack("<4sI", following)
        is_chunk = all(32 <= letter < 127 for letter in name) and length < n_after
        return size if is_chunk or 0 <= n_after <= 1 else float("inf")

    def chunks(self) -> Iterator[Array]:
        """Yield ``(n, n_channels)`` arrays until the input ends."""
        size = self.pcm.frame_bytes
        while True:
            data = self._file.read1(int(min(_BYTES_A_READ, self._n_left)))
            self._pending, self._n_left = self._pending + data, self._n_left - len(data)
            if n_whole := len(self._pending) // size * size:
                whole, self._pending = self._pending[:n_whole], self._pending[n_whole:]
                yield self.pcm.decode(whole)
            if not data:
                self.n_stray = len(self._pending)
                return


def _described(body: bytes) -> Pcm:
    """Read a ``fmt`` chunk."""
    tag, n_channels, rate, _, frame_bytes, bits = struct.unpack_from("<HHIIHH", body)
    if tag == _EXTENSIBLE:
        tag = int.from_bytes(body[24:26], "little")
    width = -(-bits // 8)
    if (tag, width) not in _WAV_FORMATS or not n_channels or frame_bytes != width * n_channels:
        raise ValueError(
            f"the input's WAV header gives format {tag}, with {n_channels} channels of {bits} bits "
            f"in {frame_bytes} bytes: send one of {', '.join(FORMATS)}"
        )
    return Pcm(_WAV_FORMATS[tag, width], rate, n_channels)


class GrowingWav:
    """A mono 32-bit float WAV file whose length is not known until it is finished.

    Its header keeps room for the longer counts of RF64, which it becomes only past 4 GB
    (EBU Tech 3306). Until it is finished, the header says that the length is unknown.
    """

    def __init__(self, file: BinaryIO, sample_rate: int) -> None:
        self._file, self._rate = file, sample_rate
        file.write(self._header(b"RIFF", b"JUNK", _UNKNOWN_SIZE))
        self._start = file.tell()

    def _header(self, kind: bytes, spare: bytes, n_bytes: int) -> bytes:
        sizes = n_bytes + _HEADER.size - 8, n_bytes, n_bytes // 4
        riff, data, n_times = (_UNKNOWN_SIZE if sizes[0] > _UNKNOWN_SIZE else n for n in sizes)
        return _HEADER.pack(
            *(kind, riff, b"WAVE"),
            *(spare, 28, *sizes, 0),
            *(b"fmt ", 18, _FLOAT, 1, self._rate, 4 * self._rate, 4, 32, 0),
            *(b"fact", 4, n_times),
            *(b"data", data),
        )

    def write(self, samples: Array) -> None:
        """Add ``(n,)`` samples."""
        data = memoryview(samples.astype("<f4").tobytes())
        while data:  # A file with no buffer may take only a part.
            data = data[self._file.write(data) :]

    def finish(self) -> None:
        """Write the length of what did reach the file. That needs no more room on the disk."""
        n_bytes = (self._file.tell() - self._start) // 4 * 4
        is_long = n_bytes + _HEADER.size - 8 > _UNKNOWN_SIZE
        self._file.truncate(self._start + n_bytes)
        self._file.seek(0)
        kind, spare = (b"RF64", b"ds64") if is_long else (b"RIFF", b"JUNK")
        self._file.write(self._header(kind, spare, n_bytes))
