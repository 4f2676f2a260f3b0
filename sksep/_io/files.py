"""Writing files whole or not at all, and errors that name their file."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

BUNDLED = Path(__file__).parents[1] / "data"


@contextmanager
def naming(label: object) -> Iterator[None]:
    """Put a file's name, or another label, before the message of any ``ValueError``."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a hidden file to write, which takes the name ``path`` only if all goes well."""
    path = Path(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    partial = path.with_name(f".sksep-{secrets.token_hex(6)}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")
