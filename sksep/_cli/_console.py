"""What the command prints."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

MISTAKE = 2
MISTAKES = (ValueError, OSError, ImportError, MemoryError)


def printable(text: str) -> str:
    """Keep a name or a message on one line, with no control of the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def note(message: str) -> None:
    """Print one line on stderr."""
    print(f"sksep: {printable(message)}", file=sys.stderr)


def describe(error: BaseException) -> str:
    """Give the message of a mistake."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or "out of memory"


def complain(error: BaseException) -> None:
    """Report a mistake."""
    note(f"error: {describe(error)}")


def print_table(names: Sequence[str], columns: Mapping[str, Any], digits: int = 2) -> None:
    """Print a row of numbers for each name."""
    names = [printable(name) for name in names]
    width = max(map(len, names))
    print(" " * width, *(f"{title:>10}" for title in columns))
    for row, name in enumerate(names):
        print(name.ljust(width), *(_cell(values[row], digits) for values in columns.values()))


def _cell(value: float | None, digits: int) -> str:
    return "-".rjust(10) if value is None else f"{value:10.{digits}f}"


def print_paths(paths: Sequence[object]) -> None:
    """Print the files that were written, one to a line."""
    print(*(printable(str(path)) for path in paths), sep="\n", flush=True)
