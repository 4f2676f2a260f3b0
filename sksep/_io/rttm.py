"""RTTM, the text format in which NIST's evaluations, corpora and pyannote say who spoke when.

A turn is ``SPEAKER recording channel start duration <NA> <NA> name confidence lookahead``.
"""

import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from urllib.parse import unquote

from .._basics.checks import count_of
from .files import PathLike, naming

type Rows = list[tuple[str, float, float]]

MAX_RTTM_BYTES = 64 << 20
"""About a million turns."""

_MOST_LISTED = 10
_FORM = "SPEAKER recording 1 start duration <NA> <NA> name <NA> <NA>"
_OTHER_TYPES = {
    *("SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"),
    *("FILLER", "EDIT", "IP", "END-OF-SU", "SU", "CB", "A/P", "LANGUAGE"),
}
_COMMENT = re.compile(r"^\s*[;#].*|\s;;.*")
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?")
# What would split a field, start a quotation or a comment, or read as an escape.
_UNSAFE = re.compile(r'[\s"\x00-\x1f\ufeff\ud800-\udfff]|^;|%(?=[0-9A-Fa-f]{2})')
# The words that pandas, and so pyannote, reads as a missing value.
_MISSING = re.compile(r"(?i:<NA>)|#?N/?A|n/a|NULL|null|None|-?(NaN|nan|1\.#IND|1\.#QNAN)")


def read(path: PathLike) -> dict[str, Rows]:
    """Give the ``(name, start, end)`` of every turn, under the name of its recording."""
    with Path(path).open("rb") as file:
        content = file.read(MAX_RTTM_BYTES + 1)
    if len(content) > MAX_RTTM_BYTES:
        raise ValueError(f"an RTTM file may be at most {MAX_RTTM_BYTES >> 20} MB: split it")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("an RTTM file must be text, saved as UTF-8") from None
    recordings: dict[str, Rows] = {}
    for number, line in enumerate(text.splitlines(), start=1):
        # Files joined with cat keep their byte order marks.
        fields = _COMMENT.sub("", line.lstrip("\ufeff")).split()
        if fields and fields[0].upper() not in _OTHER_TYPES:
            with naming(f"line {number}"):
                turn = _turn(fields)
            recordings.setdefault(_unescape(fields[1]), []).append(turn)
    return recordings


def choose(recordings: Mapping[str, Rows], recording: str | None) -> Rows:
    """Give the turns of the recording that is named, or else of the only one."""
    if recording is not None and recording in recordings:
        return recordings[recording]
    if not recordings or (recording is None and len(recordings) == 1):
        return next(iter(recordings.values()), [])
    names = [f"{name!r:.80}" for name in recordings]
    listed = ", ".join(names[:_MOST_LISTED] + ["..."] * (len(names) > _MOST_LISTED))
    found = f"it has the turns of {count_of(len(names), 'recording')} ({listed})"
    if recording is None:
        raise ValueError(f"{found}: choose one with recording=")
    raise ValueError(f"{found}, and none is named {recording!r}")


def dumps(turns: Iterable[tuple[str, float, float]], recording: str) -> str:
    """Give the lines of one recording."""
    if not (isinstance(recording, str) and recording):
        raise ValueError(f"recording must be a name, a non-empty string, got {recording!r}")
    lines = []
    for name, start, end in turns:
        start, end = round(start, 6), round(end, 6)
        times = " ".join(f"{time:.6f}".removesuffix("000") for time in (start, end - start))
        lines.append(
            f"SPEAKER {_escape(recording)} 1 {times} <NA> <NA> {_escape(name)} <NA> <NA>\n"
        )
    return "".join(lines)


def _turn(fields: list[str]) -> tuple[str, float, float]:

    words = _name_words(fields[7:])
    # A blank among the words means that columns are missing, or that two lines have run together.
    if fields[0].upper() != "SPEAKER" or not words or any(map(_is_blank, words)):
        raise ValueError(f"expected {_FORM!r}, got {' '.join(fields)!r:.100}")
    # Decimal sums keep 0.1 + 0.2 from overlapping a turn that starts at 0.3.
    start, duration = _seconds("start", fields[3]), _seconds("duration", fields[4])
    return _unescape(" ".join(words)), float(start), float(start + duration)


def _name_words(fields: list[str]) -> list[str]:
    """Drop the two optional columns after a name, which a person may have typed with spaces."""
    for _ in range(2):
        if len(fields) > 1 and (_is_blank(fields[-1]) or _NUMBER.fullmatch(fields[-1])):
            fields = fields[:-1]
    return fields


def _is_blank(field: str) -> bool:
    return field.upper() == "<NA>"


def _seconds(what: str, field: str) -> Decimal:
    if not (_NUMBER.fullmatch(field) and 0 <= float(field) < math.inf):
        raise ValueError(
            f"the {what} must be seconds that are not negative, such as 12.5, got {field!r:.40}"
        )
    return abs(Decimal(field))


def _escape(name: str) -> str:
    """Make one field of any name, with the escapes of a URL where they are needed."""
    if _MISSING.fullmatch(name):
        return _percent(name[0]) + name[1:]
    return _UNSAFE.sub(lambda match: _percent(match[0]), name)


def _percent(character: str) -> str:
    return "".join(f"%{byte:02X}" for byte in character.encode(errors="surrogatepass"))


def _unescape(field: str) -> str:
    try:
        return unquote(field, errors="surrogatepass")
    except UnicodeDecodeError:  # Another tool's "50%ab" is no escape.
        return field
