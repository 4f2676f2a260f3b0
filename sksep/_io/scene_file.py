"""The TOML form of a scene."""

import difflib
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

import tomli_w

from .._basics.types import Array
from .files import PathLike

_LARGEST_FILE = 1 << 20
# The keys of each table, with how deeply each one nests its numbers in lists.
_TOP = {"microphones": 2, "room": None, "sources": None}
_ROOM = {"size": 1, "corners": 2, "height": 0, "t60": 0, "absorption": 0, "speed_of_sound": 0}
_SOURCE = {"name": None, "position": 1, "azimuth": 0, "elevation": 0, "distance": 0}
_FORMS = "a number, without quotes or units", "a list of numbers", "a list of lists of numbers"
_HOMES: dict[str, dict[str, Any]] = {
    "above every [table]": _TOP,
    "under [room]": _ROOM,
    "under [[sources]]": _SOURCE,
}


def read(path: PathLike) -> tuple[Any, list[dict[str, Any]], dict[str, Any] | None]:
    """Give the microphones, the table of each source, and that of the room."""
    path = Path(path)
    if path.stat().st_size > _LARGEST_FILE:
        raise ValueError("this is not a scene file: it is larger than 1 MB")
    try:
        text = path.read_text(encoding="utf-8-sig")
        document = tomllib.loads(text)
    except UnicodeDecodeError:
        raise ValueError("a scene file must be text, saved as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"not valid TOML: {_explained(str(error), text)}") from None

    top = _table(document, _TOP, "the file")
    sources = top.get("sources", [])
    if not isinstance(sources, list):
        raise ValueError("start each source with [[sources]], in double brackets")
    room = _room(top["room"]) if "room" in top else None
    entries = [_source(entry, f"source {j + 1}") for j, entry in enumerate(sources)]
    if "microphones" not in top:
        raise ValueError("the file has no 'microphones': add microphones = [[x, y, z], ...]")
    return top["microphones"], entries, room


def _explained(reason: str, text: str) -> str:
    """Add the line to a parser's complaint, and name a look-alike that a word processor left."""
    place = re.search(r"line (\d+), column (\d+)", reason)
    if place is None:
        return reason.replace("at end of document", f"at the end, line {len(text.splitlines())}")
    line, column = text.split("\n")[int(place[1]) - 1], int(place[2]) - 1
    reason += f", in {line!r:.80}"
    if not (letter := line[column : column + 1]).isascii():
        reason += f": type it again without the {unicodedata.name(letter, 'character').lower()}"
    return reason


def _has_depth(value: Any, depth: int) -> bool:
    if depth:
        return isinstance(value, list) and all(_has_depth(item, depth - 1) for item in value)
    return type(value) in (int, float)


def _table(table: Any, known: dict[str, Any], place: str) -> dict[str, Any]:
    """Give a table with its keys in lower case, having checked each key and its value."""
    if not isinstance(table, dict):
        raise ValueError(f"{place} must be a table of keys and values, got {table!r:.60}")
    checked = {}
    for typed, value in table.items():
        key = typed.lower()
        if key not in known:
            [nearest] = difflib.get_close_matches(key, known, n=1, cutoff=0)
            homes = [f"it belongs {home}" for home, keys in _HOMES.items() if key in keys]
            advice = homes[0] if homes else f"did you mean {nearest!r}?"
            raise ValueError(f"unknown key {typed!r} in {place}: {advice}")
        if key in checked:
            raise ValueError(f"{place} gives {key!r} twice")
        if known[key] is not None and not _has_depth(value, known[key]):
            raise ValueError(
                f"{typed!r} in {place} must be {_FORMS[known[key]]}, got {value!r:.60}"
            )
        checked[key] = value
    return checked


def _room(table: Any) -> dict[str, Any]:
    keys = _table(table, _ROOM, "[room]")
    shape = keys.keys() & {"size", "corners", "height"}
    if shape in ({"size"}, {"corners", "height"}):
        return keys
    raise ValueError("[room] needs either 'size', or 'corners' and 'height'")


def _source(table: Any, place: str) -> dict[str, Any]:
    keys = _table(table, _SOURCE, place)
    where = keys.keys() - {"name"}
    if where != {"position"} and ("position" in where or "azimuth" not in where):
        raise ValueError(
            f"{place} needs either 'position', or 'azimuth' with optional 'elevation' and "
            "'distance'"
        )
    if "position" in keys and len(keys["position"]) != 3:
        raise ValueError(
            f"'position' in {place} must be [x, y, z], with points for decimals, "
            f"got {keys['position']!r:.60}"
        )
    if type(keys.get("name")) is int:
        keys["name"] = str(keys["name"])
    return keys


def dumps(
    microphones: Array, sources: Array | None, room: dict[str, Any] | None, names: Any
) -> str:
    """Give the text of a scene, a point to a line, as a person would type it."""
    lines = [f"microphones = {_rows(microphones)}"]
    if room is not None:
        lines += ["", "[room]"]
        for key, value in room.items():
            lines.append(f"{key} = {_rows(value) if key == 'corners' else value}")
    for name, position in zip(names, [] if sources is None else sources.tolist(), strict=True):
        lines += ["", "[[sources]]", tomli_w.dumps({"name": name}) + f"position = {position}"]
    return "\n".join(lines) + "\n"


def _rows(points: Array) -> str:
    return "[\n" + "".join(f"    {point},\n" for point in points.tolist()) + "]"
