"""Recordings on disk, read and written a piece at a time."""

import os
import re
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from .._basics.checks import check_integer, check_sample_rate, count_of
from .._basics.limits import MAX_CHANNELS
from .._basics.types import Array
from .._engine.samples import read_whole
from .decoding import AudioFile
from .files import PathLike, naming, replacing

AUDIO_SUFFIXES = frozenset(
    {
        ".aif",
        ".aifc",
        ".aiff",
        ".caf",
        ".flac",
        ".mp3",
        ".oga",
        ".ogg",
        ".opus",
        ".rf64",
        ".w64",
        ".wav",
    }
)
# A WAV header counts bytes in 32 bits. RF64 is the same format with longer counts.
_LARGEST_WAV = (1 << 32) - (1 << 20)
_SAMPLES_A_COPY = 1 << 16
# Where Vorbis puts each of WAV's channels, from 1. Other counts have one order in both.
_VORBIS_ORDERS = {
    3: (1, 3, 2),
    5: (1, 3, 2, 4, 5),
    6: (1, 3, 2, 6, 4, 5),
    7: (1, 3, 2, 7, 6, 4, 5),
    8: (1, 3, 2, 8, 6, 7, 4, 5),
}


class AudioReader:
    """One audio file, or one file for each microphone, side by side.

    Every pass gives the same samples: those that the files held when the reader was made.

    Parameters
    ----------
    paths : path or list of paths
        ``-`` is the standard input. A numbered list in a shell's order is put in numeric order.
    channels : list of int, optional
        The channels to keep, from 0, in the order wanted.
    ordered : bool, default=True
        Whether the order of the channels matters, so that an ambiguous one is refused.
    """

    def __init__(
        self,
        paths: PathLike | Sequence[PathLike],
        channels: Iterable[int] | None = None,
        *,
        ordered: bool = True,
    ) -> None:
        given = [Path(paths)] if isinstance(paths, str | os.PathLike) else [*map(Path, paths)]
        if not given:
            raise ValueError("the list of audio files is empty")
        self.paths = _in_numeric_order(given)
        self._files = [AudioFile(path) for path in self.paths]
        self._checksums: dict[int, int] = {}
        first = self._files[0]
        for file in self._files:
            if file.sample_rate != first.sample_rate:
                raise ValueError(
                    f"{file.path} is at {file.sample_rate} Hz but {first.path} is at "
                    f"{first.sample_rate} Hz: the microphones must share one clock"
                )
            if ordered and channels is None:
                _check_order(file)
        n_stored = sum(file.n_channels for file in self._files)
        with naming(first.path):
            self.channels = None if channels is None else check_channels(channels, n_stored)
            self.n_channels: int = n_stored if self.channels is None else len(self.channels)
            self.sample_rate = check_sample_rate(first.sample_rate)
            if self.n_channels > MAX_CHANNELS:
                raise ValueError(f"{self.n_channels} channels is over the limit of {MAX_CHANNELS}")
        self.dtype = "float64" if any(file.is_double for file in self._files) else "float32"

        if self.paths != given:
            names = ", ".join(map(str, self.paths))
            warnings.warn(f"the files are read in numeric order: {names}", stacklevel=3)
        for file in self._files:
            if file.fault:
                warnings.warn(f"{file.path}: {file.fault}", stacklevel=3)

    def chunks(self) -> Iterator[Array]:
        """Yield all the audio, checked, as ``(n, n_channels)`` arrays."""
        with ExitStack() as stack:
            streams = [stack.enter_context(closing(f.chunks(self.dtype))) for f in self._files]
            for index in count():
                pieces = [next(stream) for stream in streams]
                if len(set(map(len, pieces))) > 1:
                    raise ValueError(self._unequal_lengths())
                chunk = self._picked(pieces)
                checksum = zlib.crc32(chunk.tobytes(), len(chunk))
                if self._checksums.setdefault(index, checksum) != checksum:
                    raise ValueError(f"{self.paths[0]}: the audio changed while it was being read")
                if not len(chunk):
                    break
                yield chunk
        if not index:
            raise ValueError(f"{self.paths[0]}: the audio is empty")

    def _picked(self, pieces: list[Array]) -> Array:
        """Join the files' pieces. Only the channels that are kept need be finite."""
        chunk = np.hstack(pieces)
        if self.channels is not None:
            chunk = chunk.take(self.channels, axis=1)
        if not np.isfinite(chunk).all():
            column = int(np.isfinite(chunk).all(axis=0).argmin())
            channel = column if self.channels is None else self.channels[column]
            owners = [file.path for file in self._files for _ in range(file.n_channels)]
            found = "NaN" if np.isnan(chunk[:, column]).any() else "infinity"
            raise ValueError(
                f"{owners[channel]}: the audio contains {found}, in channel {channel + 1}"
            )
        return chunk

    def _unequal_lengths(self) -> str:
        lengths = [(file.path, file.count_samples()) for file in self._files]
        pair = next((one for one in lengths if one[1] != lengths[0][1]), lengths[-1]), lengths[0]
        odd, first = (f"{path} ({n} samples, {n / self.sample_rate:.3f} s)" for path, n in pair)
        return (
            f"{odd} and {first} differ in length: "
            "the microphones' files must start and end together"
        )

    def read(self) -> Array:
        """Give all the audio. Counting it first holds no second copy, and trusts no header."""
        return read_whole(self)

    @cached_property
    def n_times(self) -> int:
        """The length, found by checking every sample."""
        return sum(map(len, self.chunks()))


def _in_numeric_order(paths: list[Path]) -> list[Path]:
    """Undo a shell's 1, 10, 11, 2, if the names differ by one number alone."""
    names = [str(path) for path in paths]
    # Some locales sort by character, and others ignore punctuation, which puts 10 before 1.
    if names not in (sorted(names), sorted(names, key=lambda name: re.sub(r"[\W_]", "", name))):
        return paths
    fields = [re.split(r"([0-9]+)", name) for name in names]
    if len(set(map(len, fields))) > 1:
        return paths
    varying = [k for k, values in enumerate(zip(*fields, strict=True)) if len(set(values)) > 1]
    if len(varying) != 1 or varying[0] % 2 == 0:  # The numbers are the odd fields.
        return paths
    numbers = {path: int(field[varying[0]]) for path, field in zip(paths, fields, strict=True)}
    return sorted(paths, key=numbers.__getitem__)


def _check_order(file: AudioFile) -> None:
    if file.surround_order and (order := _VORBIS_ORDERS.get(file.n_channels)):
        raise ValueError(
            f"{file.path}: the order of {file.n_channels} channels in an Ogg file is ambiguous, "
            f"so give it. If ffmpeg encoded it, pass --channels {','.join(map(str, order))} "
            f"(in Python, channels={[k - 1 for k in order]}); if SoX or libsndfile did, pass "
            f"--channels 1-{file.n_channels} (channels=range({file.n_channels}))"
        )


def check_channels(channels: Any, n_stored: int) -> tuple[int, ...]:
    """Accept distinct channels, from 0, of audio that has ``n_stored``."""
    listed = isinstance(channels, Iterable) and not isinstance(channels, str | bytes | Set)
    picked = tuple(islice(channels, MAX_CHANNELS + 1)) if listed else ()
    if not picked:
        raise ValueError(f"channels must list channels from 0, such as [1, 2, 3], got {channels!r}")
    picked = tuple(check_integer("each of channels", channel, 0) for channel in picked)
    for channel in picked:
        if channel >= n_stored:
            raise ValueError(
                f"there is no channel {channel + 1} (index {channel} in Python): "
                f"the audio has {count_of(n_stored, 'channel')}"
            )
        if picked.count(channel) > 1:
            raise ValueError(f"channel {channel + 1} (index {channel} in Python) is picked twice")
    return picked


@contextmanager
def wav_writer(
    path: PathLike, sample_rate: int, n_times: int, n_channels: int
) -> Iterator[soundfile.SoundFile]:
    """Open a 32-bit float WAV file, which cannot clip, to be written whole or not at all."""
    container = "RF64" if 4 * n_times * n_channels > _LARGEST_WAV else "WAV"
    # Python opens the file, because soundfile cannot encode a name that is not UTF-8.
    with replacing(path) as partial, partial.open("wb") as raw:
        try:
            with soundfile.SoundFile(
                raw.fileno(), "w", sample_rate, n_channels, "FLOAT", format=container, closefd=False
            ) as file:
                yield file
        except soundfile.LibsndfileError as error:
            raise OSError(
                f"cannot write {Path(path).name}: is the disk full? ({error.error_string})"
            ) from error


def write_wav(path: PathLike, audio: Array, sample_rate: int) -> None:
    """Write ``(n_times, n_channels)`` audio."""
    with wav_writer(path, sample_rate, *audio.shape) as file:
        file.write(audio)


def copy_stretches(source: Path, stretches: Iterable[tuple[Path, int, int]]) -> None:
    """Write each ``(path, start, stop)`` of a file's samples to a WAV file of its own."""
    with source.open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as whole:
        for path, start, stop in stretches:
            whole.seek(start)
            with wav_writer(path, whole.samplerate, stop - start, whole.channels) as file:
                for block in whole.blocks(_SAMPLES_A_COPY, frames=stop - start, dtype="float32"):
                    file.write(block)


def audio_files(folder: PathLike, *, recursive: bool = True) -> list[Path]:
    """List a folder's audio files, less the hidden ones that operating systems leave."""
    folder = Path(folder)
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder")
    found = folder.rglob("*") if recursive else folder.iterdir()
    paths = sorted(
        path
        for path in found
        if path.suffix.lower() in AUDIO_SUFFIXES
        and not path.name.startswith(".")
        and path.is_file()
    )
    if not paths:
        raise ValueError(f"there are no audio files in {folder}")
    return paths
