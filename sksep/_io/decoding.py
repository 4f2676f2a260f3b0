"""Decoding one audio file or pipe with libsndfile, to its true end."""

import os
import shlex
import shutil
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import soundfile

from .._basics.checks import count_of
from .._basics.types import Array
from .containers import Part, Read, find_parts
from .files import naming

STANDARD_INPUT = Path("-")

_SAMPLES_A_CHUNK = 1 << 16
_UNKNOWN_LENGTH = (1 << 63) - 1
_ID3V1_BYTES = 128
_MP3_SLACK = 2 * 1152  # Encoders disagree on whether the first and last frames count.
# libsndfile stops at a length that it guesses from an MP3's size and first frame. No two frames
# differ in size by this factor, so with the size overstated the audio ends before the guess does.
_OVERSTATEMENT = 64
# Formats that libsndfile lacks, by their first bytes and where those lie.
_FOREIGN = {
    (4, b"ftyp"): "an MP4 or M4A",
    (0, b"\x1a\x45\xdf\xa3"): "a WebM or Matroska",
    (0, b"\x30\x26\xb2\x75"): "a WMA",
    (0, b"\xff\xf1"): "an AAC",
    (0, b"\xff\xf9"): "an AAC",
    (0, b"#!AMR"): "an AMR",
    (0, b"wvpk"): "a WavPack",
}


def is_pipe(path: Path) -> bool:
    """Tell whether a path can be read only once."""
    return path == STANDARD_INPUT or path.is_fifo()


class AudioFile:
    """The audio that a file holds now. What is added to the file later is ignored."""

    def __init__(self, path: Path) -> None:
        self.path, self._location = path, path.absolute()
        self._spool = _Spool(path) if is_pipe(path) else None
        with naming(path), self._opened() as (read, size):
            if not size:
                raise ValueError("it is empty")
            self._refuse_foreign(read(0, 8))
            self._parts = find_parts(read, size)
            forms = []
            for part in self._parts:
                with self._decoder(read, part) as (decoder, _):
                    forms.append((decoder.channels, decoder.samplerate))
                    self.is_double: bool = decoder.subtype == "DOUBLE"
            if len(set(forms)) > 1:
                kinds = (f"{count_of(n, 'channel')} at {hz} Hz" for n, hz in dict.fromkeys(forms))
                raise ValueError(
                    f"it is a chain of streams that differ ({', then '.join(kinds)}): "
                    "save each as a file of its own"
                )
        self.n_channels, self.sample_rate = forms[0]
        self.fault = next((part.fault for part in self._parts if part.fault), None)
        self.surround_order = any(part.surround_order for part in self._parts)

    def chunks(self, dtype: str) -> Generator[Array]:
        """Yield ``(n, n_channels)`` arrays of one length, then the rest, then an empty one."""
        held = np.empty((0, self.n_channels), dtype)
        with naming(self.path), self._opened() as (read, _):
            for part in self._parts:
                for piece in self._pieces(read, part, dtype):
                    held = np.concatenate([held, piece]) if len(held) else piece
                    if len(held) >= _SAMPLES_A_CHUNK:
                        yield held[:_SAMPLES_A_CHUNK]
                        held = held[_SAMPLES_A_CHUNK:]
        if len(held):
            yield held
        yield held[:0]

    def count_samples(self) -> int:
        """Give the length, by decoding the file."""
        return sum(map(len, self.chunks("float32")))

    def _pieces(self, read: Read, part: Part, dtype: str) -> Iterator[Array]:
        with self._decoder(read, part) as (decoder, view):
            stored = "int32" if part.spare_bits else dtype
            decode = partial(decoder.read, _SAMPLES_A_CHUNK, stored, always_2d=True)
            n_times = 0
            try:
                while len(piece := view.serve(decode)):
                    n_times += len(piece)
                    if part.spare_bits:
                        piece = (piece << part.spare_bits).astype(dtype) / 2**31
                    yield piece
            except soundfile.LibsndfileError as error:
                raise ValueError(
                    f"it is cut short, damaged or still being written: decoding fails beyond "
                    f"{n_times / self.sample_rate:.1f} s ({error.error_string.rstrip('.')}). "
                    f"To keep what can be read, run: {self._conversion()}"
                ) from error
            if part.length_is_guessed and view.unread_bytes > _ID3V1_BYTES:
                raise ValueError(
                    f"its rate or channels change after {n_times / self.sample_rate:.1f} s, as "
                    f"when unlike files are joined. To convert it, run: {self._conversion()}"
                )
            slack = _MP3_SLACK if decoder.format == "MP3" else 0
            is_counted = not (part.fault or part.length_is_guessed)
            if is_counted and n_times + slack < decoder.frames < _UNKNOWN_LENGTH:
                raise ValueError(
                    f"it is cut short or damaged: it should hold {decoder.frames} samples, and "
                    f"has {n_times}. To keep what can be read, run: {self._conversion()}"
                )

    @contextmanager
    def _opened(self) -> Iterator[tuple[Read, int]]:
        """Give a way to read the bytes, and their number."""
        if self._spool is not None:
            yield self._spool.read, self._spool.size
            return
        try:
            file = self._location.open("rb")
        except OSError as error:
            error.filename = str(self.path)
            raise
        with file:
            yield partial(_read_at, file), os.fstat(file.fileno()).st_size

    @contextmanager
    def _decoder(self, read: Read, part: Part) -> Iterator[tuple[soundfile.SoundFile, _View]]:
        view = _View(read, part)
        try:
            decoder = view.serve(partial(_Decoder, view))
        except soundfile.LibsndfileError as error:
            raise ValueError(
                f"cannot be read as audio ({error.error_string.rstrip('.')}). It is damaged, or "
                "in a form that libsndfile lacks, such as PCM over 32 bits or 12-bit FLAC. "
                f"To convert it, run: {self._conversion()}"
            ) from error
        with decoder:
            yield decoder, view

    def _refuse_foreign(self, opening: bytes) -> None:
        for (offset, magic), name in _FOREIGN.items():
            if opening.startswith(magic, offset):
                raise ValueError(
                    f"this is {name} file, which sksep does not decode. "
                    f"To convert it, run: {self._conversion()}"
                )

    def _conversion(self) -> str:
        """Give a command that makes a WAV file of this one."""
        source = Path("INPUT") if self._spool else self.path
        ending = "-converted.wav" if source.suffix.lower() == ".wav" else ".wav"
        names = str(source), str(source.with_name(source.stem + ending))
        # ffmpeg takes a leading dash for an option, and what precedes a colon for a protocol.
        old, new = (f"file:{name}" if name[0] == "-" or ":" in name else name for name in names)
        return shlex.join(["ffmpeg", "-i", old, "-c:a", "pcm_f32le", new])


def _read_at(file: IO[bytes], offset: int, n_bytes: int) -> bytes:
    if offset > os.fstat(file.fileno()).st_size:  # A false size may be more than seek accepts.
        return b""
    file.seek(offset)
    return file.read(n_bytes)


class _Spool:
    """All of a pipe, kept in a nameless temporary file so that it can be read many times."""

    def __init__(self, path: Path) -> None:
        if path == STANDARD_INPUT and (sys.stdin is None or sys.stdin.isatty()):
            raise ValueError("- reads audio from a pipe, and there is none")
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as pipe:
            shutil.copyfileobj(pipe, self._file)
        self._file.flush()
        self.size = self._file.tell()

    def read(self, offset: int, n_bytes: int) -> bytes:
        with self._lock:
            return _read_at(self._file, offset, n_bytes)


class _Decoder(soundfile.SoundFile):
    def seekable(self) -> bool:
        # soundfile otherwise seeks after each read, which fails in a stream of unknown length.
        return False


class _View:
    """One part of a file, as the file object that libsndfile reads."""

    def __init__(self, read: Read, part: Part) -> None:
        self._read, self._part = read, part
        self._size = len(part.header) + part.stop - part.start
        self._stated_size = self._size * (_OVERSTATEMENT if part.length_is_guessed else 1)
        self._position = 0
        self._error: OSError | None = None

    @property
    def unread_bytes(self) -> int:
        return self._size - self._position

    def serve[Result](self, call: Callable[[], Result]) -> Result:
        """Make a call that reads this view.

        An exception cannot pass through libsndfile, which would take it for the end of the file.
        So errors are kept for afterwards, and the call runs where Ctrl-C is not delivered.
        """
        with ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(call)
        if self._error:
            raise self._error
        return outcome.result()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self._position = max(offset + (0, self._position, self._stated_size)[whence], 0)

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        header, start = self._part.header, self._position
        stop = min(start + len(buffer), self._size)
        content = header[start:stop]
        if self._size < start < self._stated_size:  # The decoder looks for a tag at the end.
            content = bytes(min(len(buffer), self._stated_size - start))
        start += len(content)
        try:
            if start < stop:
                content += self._read(self._part.start + start - len(header), stop - start)
        except OSError as error:
            self._error = error
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
