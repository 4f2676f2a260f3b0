"""Writing files whole or not at all, and errors that name their file."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .locks import locked

type PathLike = str | os.PathLike[str]

BUNDLED = Path(__file__).parents[1] / "data"
_SCRATCH_NAME = re.compile(r"\.sksep-([0-9a-f]{12}|outputs)\.(partial|lock)")


@contextmanager
def naming(label: object) -> Iterator[None]:
    """Put a file's name, or another label, before the message of any ``ValueError``."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from error


@contextmanager
def scratch(folder: Path, key: str, refusal: str = "") -> Iterator[Path]:
    """Give a hidden path that is this process's alone, and remove whatever is left at it.

    While another process has the same ``key``, raise ``BlockingIOError(refusal)``.
    """
    partial = folder / f".sksep-{key}.partial"
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(partial.with_suffix(".lock"), refusal))
        except OSError as error:
            if error.filename:  # The lock is no name of the user's.
                error.filename = str(folder)
            raise
        stack.callback(_remove, partial)
        _remove(partial)
        yield partial


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def clear_partials(folder: Path) -> None:
    """Remove what killed processes were writing. That of a living one is locked, and stays."""
    for path in list(folder.glob(".sksep-*")):
        if found := _SCRATCH_NAME.fullmatch(path.name):
            with suppress(OSError), scratch(folder, found[1]):
                pass


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a hidden file to write, which takes the name ``path`` only if all goes well."""
    path = Path(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    with scratch(path.parent, secrets.token_hex(6)) as partial:
        yield partial
        partial.replace(path)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")
