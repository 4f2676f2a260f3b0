"""Naming output files, and making sure that writing them destroys nothing."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from urllib.parse import quote

from .files import PathLike, clear_partials, scratch

_UNSAFE = re.compile(
    r'[\x00-\x1f\x7f<>:"/\\|?*%]|^[. ]|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).', re.I
)
_LONGEST_NAME = 240


def source_paths(folder: Path, names: Sequence[str], *, numbering: bool = False) -> list[Path]:
    """Give ``folder/<name>.wav`` for each name.

    What some file system would take for a folder, a device or a hidden file is written as
    in a URL, so ``../x`` becomes ``%2E.%2Fx.wav``. Names that differ only by case are refused,
    unless ``numbering`` lets the later ones be ``<name>-2.wav`` and so on.
    """
    stems = [_stem(name) for name in names]
    taken, seen = set(map(folded, stems)), dict[str, str]()
    paths = []
    for name, stem in zip(names, stems, strict=True):
        if (twin := seen.setdefault(folded(stem), name)) != name:
            if not numbering:
                raise ValueError(f"the names {twin!r} and {name!r} are one file on some systems")
            number = next(n for n in count(2) if folded(f"{stem}-{n}") not in taken)
            stem = f"{stem}-{number}"
            taken.add(folded(stem))
        paths.append(folder / f"{stem}.wav")
    return paths


def _stem(name: str) -> str:
    stem = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)
    try:
        os.fsencode(stem)
    except UnicodeEncodeError:  # The locale has no such letters.
        stem = quote(stem, safe="% ", errors="replace")
    if len(stem.encode(errors="replace")) > _LONGEST_NAME:
        raise ValueError(f"the name {name[:30]!r}... is too long for a file")
    return stem


def folded(name: str) -> str:
    """Give a name as a file system that ignores case sees it."""
    return unicodedata.normalize("NFC", name).casefold()


def check_outputs(outputs: Iterable[Path], inputs: Iterable[PathLike], overwrite: bool) -> None:
    """Refuse to replace an input at all, or an earlier output unless asked to."""
    existing = [output for output in outputs if output.exists()]
    read = [Path(path) for path in inputs if Path(path).exists()] if existing else []
    for output in existing:
        if any(output.samefile(path) for path in read):
            raise FileExistsError(
                f"{output} is an input, and is never overwritten: write elsewhere"
            )
        if output.is_dir():
            raise IsADirectoryError(f"{output} is a folder, where a file is to be written")
        if not overwrite:
            raise FileExistsError(
                f"{output} exists: pass --force (in Python, overwrite=True) to replace it"
            )


@contextmanager
def claiming(folder: Path, key: str, claimed: Path) -> Iterator[Path]:
    """Make a folder, clear it of killed runs' files, and hold :func:`scratch` in it.

    Folders that were made and then left empty are removed.
    """
    refusal = f"another sksep is writing {claimed}: wait for it to finish, or write elsewhere"
    with leaving_none_empty([folder]):
        folder.mkdir(parents=True, exist_ok=True)
        with scratch(folder, key, refusal) as partial:
            clear_partials(folder)
            yield partial


@contextmanager
def leaving_none_empty(folders: Iterable[Path]) -> Iterator[None]:
    """Remove those of some folders and their parents that are made meanwhile and left empty."""
    made = {one for folder in folders for one in (folder, *folder.parents) if not one.exists()}
    try:
        yield
    finally:
        for one in sorted(made, reverse=True):
            with suppress(OSError):
                one.rmdir()


@contextmanager
def output_file(path: Path, inputs: Iterable[PathLike], overwrite: bool) -> Iterator[None]:
    """Keep other commands from a file that is to be written, once it is checked."""
    key = hashlib.sha256(os.fsencode(folded(path.name))).hexdigest()[:12]
    with claiming(path.parent, key, path):
        check_outputs([path], inputs, overwrite)
        yield
