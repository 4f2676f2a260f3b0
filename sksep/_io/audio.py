"""Audio files, read and written a piece at a time."""

import os
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from .._basics.checks import check_finite, check_integer, check_sample_rate, count_of
from .._basics.limits import MAX_CHANNELS
from .._basics.types import Array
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
_FRAMES_A_READ = 1 << 16
# A WAV header counts bytes in 32 bits. RF64 is the same format with longer counts.
_LARGEST_WAV = (1 << 32) - (1 << 20)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    with naming(path):
        try:
            yield
        except soundfile.LibsndfileError as error:
            raise ValueError(
                f"cannot be read as audio ({error.error_string.rstrip('.')}). It is damaged, or "
                "in a form that libsndfile lacks, such as PCM over 32 bits, 12-bit FLAC, or FLAC "
                "with no stored length: convert it to WAV"
            ) from error


def _check_channels(channels: Any, n_stored: int) -> tuple[int, ...]:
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


class AudioReader:
    """One audio file, or one file for each microphone, side by side."""

    def __init__(
        self, paths: PathLike | Sequence[PathLike], channels: Iterable[int] | None = None
    ) -> None:
        self.paths = [Path(paths)] if isinstance(paths, str | os.PathLike) else [*map(Path, paths)]
        if not self.paths:
            raise ValueError("the list of audio files is empty")
        with ExitStack() as stack:
            files = self._open(stack)
        for path, file in zip(self.paths, files, strict=True):
            if file.samplerate != files[0].samplerate:
                raise ValueError(
                    f"{path} is at {file.samplerate} Hz but {self.paths[0]} is at "
                    f"{files[0].samplerate} Hz: the microphones must share one clock"
                )
        n_stored = sum(file.channels for file in files)
        with naming(self.paths[0]):
            self.channels = None if channels is None else _check_channels(channels, n_stored)
            self.n_channels: int = n_stored if self.channels is None else len(self.channels)
            self.sample_rate = check_sample_rate(files[0].samplerate)
            if self.n_channels > MAX_CHANNELS:
                raise ValueError(f"{self.n_channels} channels is over the limit of {MAX_CHANNELS}")
        self.dtype = "float64" if any(file.subtype == "DOUBLE" for file in files) else "float32"

    def _open(self, stack: ExitStack) -> list[soundfile.SoundFile]:
        files = []
        for path in self.paths:
            # Python's own errors say why a file cannot be opened; libsndfile's do not.
            descriptor = stack.enter_context(path.open("rb")).fileno()
            with _reading(path):
                files.append(stack.enter_context(soundfile.SoundFile(os.dup(descriptor))))
                # libsndfile guesses at such a file, and tells only its log when the guess fails.
                if "detection failed" in files[-1].extra_info:
                    raise ValueError(
                        "its header is ambiguous, as for 24-bit samples in 4 bytes, so its "
                        "samples cannot be trusted: save it again as 16-bit or 32-bit WAV"
                    )
        return files

    def chunks(self) -> Iterator[Array]:
        """Yield all the audio, checked, as ``(n, n_channels)`` arrays."""
        with ExitStack() as stack:
            files = self._open(stack)
            n_times = 0
            while True:
                parts = []
                for path, file in zip(self.paths, files, strict=True):
                    with _reading(path):
                        parts.append(file.read(_FRAMES_A_READ, self.dtype, always_2d=True))
                        check_finite("the audio", parts[-1])
                    if len(parts[-1]) != len(parts[0]):
                        raise ValueError(
                            f"{path} and {self.paths[0]} differ in length: "
                            "the microphones' files must start and end together"
                        )
                if not len(parts[0]):
                    break
                n_times += len(parts[0])
                chunk = np.hstack(parts)
                yield chunk if self.channels is None else chunk.take(self.channels, axis=1)
        if not n_times:
            raise ValueError(f"{self.paths[0]}: the audio is empty")

    def read(self) -> Array:
        """Give all the audio. Counting it first holds no second copy, and trusts no header."""
        audio = np.empty((self.n_times, self.n_channels), self.dtype)
        start = 0
        for chunk in self.chunks():
            audio[start : start + len(chunk)] = chunk
            start += len(chunk)
        return audio

    @cached_property
    def n_times(self) -> int:
        """The length, found by checking every sample."""
        return sum(map(len, self.chunks()))


@contextmanager
def wav_writer(
    path: PathLike, sample_rate: int, n_times: int, n_channels: int
) -> Iterator[soundfile.SoundFile]:
    """Open a 32-bit float WAV file, which cannot clip, to be written whole or not at all."""
    container = "RF64" if 4 * n_times * n_channels > _LARGEST_WAV else "WAV"
    with replacing(path) as partial:
        partial.touch()
        try:
            with soundfile.SoundFile(
                partial, "w", sample_rate, n_channels, "FLOAT", format=container
            ) as file:
                yield file
        except soundfile.LibsndfileError as error:
            raise OSError(
                f"cannot write {path}: is the disk full? ({error.error_string})"
            ) from error


def write_wav(path: PathLike, audio: Array, sample_rate: int) -> None:
    """Write ``(n_times, n_channels)`` audio."""
    with wav_writer(path, sample_rate, *audio.shape) as file:
        file.write(audio)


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
