"""Versioned ``.npz`` archives of plain arrays. Nothing in one is run or unpickled."""

import io
import math
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._basics.limits import MAX_ARCHIVE_BYTES
from .files import PathLike, naming, replacing

_LONGEST_HEADER = 1 << 14
# What zipfile, NumPy and the reader of the arrays raise for bytes that have been changed.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
)


class OverLimitError(ValueError):
    """An archive that may be sound, but is past a limit of size."""


class Archive(Mapping[str, Any]):
    """The arrays of an open archive. Deflating shrinks a thousandfold, so look before loading."""

    def __init__(self, listing: zipfile.ZipFile, file: IO[bytes]) -> None:
        self._listing = listing
        self._entries = {info.filename.removesuffix(".npy"): info for info in listing.infolist()}
        self.stored_bytes = os.fstat(file.fileno()).st_size
        if (size := sum(info.file_size for info in listing.infolist())) > MAX_ARCHIVE_BYTES:
            raise OverLimitError(
                f"it is too large: it unpacks to {size} bytes, and the limit is {MAX_ARCHIVE_BYTES}"
            )

    def _open(self, name: str) -> IO[bytes]:
        entry = self._entries[name]
        # zipfile unpacks the other methods with no bound on memory, and NumPy writes none of them.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name!r} is not compressed as NumPy does it")
        return self._listing.open(entry)

    def header(self, name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        """Give an array's shape and type, without loading it."""
        with self._open(name) as entry:
            opening = io.BytesIO(entry.read(_LONGEST_HEADER))
        if np.lib.format.read_magic(opening) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(opening)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(opening)
        if math.prod(shape) * max(dtype.itemsize, 1) > self._entries[name].file_size:
            raise ValueError(f"{name!r} is too short for its shape, {shape}")
        return shape, dtype

    def read(self, name: str, *shapes: tuple[int, ...], itemsize: int = 8) -> Any:
        """Load an array only if it has one of these shapes, and values of at most this size."""
        shape, dtype = self.header(name)
        if shape not in shapes or dtype.itemsize > itemsize:
            raise ValueError(f"{name!r} is {dtype} of shape {shape}, where {shapes[0]} belongs")
        return self[name]

    def __getitem__(self, name: str) -> Any:
        self.header(name)
        with self._open(name) as entry:
            return np.lib.format.read_array(entry, allow_pickle=False)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def write_archive(path: PathLike, version: int, arrays: Mapping[str, Any]) -> None:
    """Write under exactly this name, whole or not at all."""
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, version=version, **arrays)


@contextmanager
def read_archive(path: PathLike, kind: str, version: int) -> Iterator[Archive]:
    """Open an archive of up to some version. A failure to use its arrays is reported as damage."""
    with Path(path).open("rb") as file, naming(path):
        try:
            with zipfile.ZipFile(file) as listing:
                archive = Archive(listing, file)
                if 1 <= (found := int(archive.read("version", ()))) <= version:
                    yield archive
                    return
        except OverLimitError:
            raise
        except _DAMAGE as error:
            raise ValueError(f"damaged, or not a sksep {kind} ({error})") from error
        raise ValueError(other_format(kind, found, version))


def other_format(kind: str, found: int | str, known: int) -> str:
    """Word the refusal of a file whose format is not the one that this release reads."""
    if str(found).isdecimal() and int(found) > known:
        advice = "it is from a newer release, so upgrade sksep"
    else:
        advice = "it is damaged or out of date, so make it again with this release"
    return f"the {kind} has format version {found}, and this sksep reads version {known}: {advice}"
