"""Versioned ``.npz`` archives of plain arrays. Nothing in one is run or unpickled."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .._basics.limits import MAX_ARCHIVE_BYTES
from .files import PathLike, naming, replacing

# What zipfile, NumPy and the reader of the arrays raise for bytes that have been changed.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def write_archive(path: PathLike, version: int, arrays: Mapping[str, Any]) -> None:
    """Write under exactly this name, whole or not at all."""
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, version=version, **arrays)


@contextmanager
def read_archive(path: PathLike, kind: str, version: int) -> Iterator[Mapping[str, Any]]:
    """Open an archive. Any failure to use its arrays is reported as damage to the file."""
    with Path(path).open("rb") as file, naming(path):
        try:
            with zipfile.ZipFile(file) as listing:
                if sum(entry.file_size for entry in listing.infolist()) > MAX_ARCHIVE_BYTES:
                    raise ValueError("it is too large")
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                if (found := int(archive["version"])) == version:
                    yield archive
                    return
        except _DAMAGE as error:
            raise ValueError(f"damaged, or not a sksep {kind} ({error})") from error
        raise ValueError(newer_format(kind, found, version))


def newer_format(kind: str, found: object, known: int) -> str:
    """Word the refusal of a file from a later release."""
    return (
        f"the {kind} has format version {found}, and this sksep reads version {known}: "
        "it is from a newer release, so upgrade sksep"
    )
