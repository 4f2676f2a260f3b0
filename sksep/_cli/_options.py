"""The arguments that several subcommands share."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

SCENE_FILE = """\
a scene file, in metres and seconds:
  microphones = [[1.975, 1.6, 1.4], [2.025, 1.6, 1.4]]

  [room]                        # optional
  size = [4.45, 3.55, 2.5]
  t60 = 0.25

  [[sources]]                   # one for each source, unless they are to be located
  name = "chair"
  position = [2.47, 1.77, 1.4]  # or azimuth, with optional elevation and distance
"""
_RANGE = re.compile(r"\s*([1-9][0-9]{0,3})\s*(?:-\s*([1-9][0-9]{0,3})\s*)?")


def channel_list(text: str) -> list[int]:
    """Turn ``2-5`` or ``1,3,4``, which count from 1, into channels from 0."""
    channels: list[int] = []
    for item in text.split(","):
        if not (found := _RANGE.fullmatch(item)):
            raise argparse.ArgumentTypeError(
                f"expected channels counted from 1, like 2-5 or 1,3,4, got {text!r}"
            )
        first, last = int(found[1]) - 1, int(found[2] or found[1]) - 1
        step = 1 if last >= first else -1
        channels += range(first, last + step, step)
    return channels


def word_or(kind: Callable[[str], Any], *words: str) -> Callable[[str], Any]:
    """Give the type of an option that takes a number or one of some words."""

    def convert(text: str) -> Any:
        try:
            return text if text in words else kind(text)
        except ValueError:
            expected = " or ".join(["a number", *map(repr, words)])
            raise argparse.ArgumentTypeError(f"expected {expected}, got {text!r}") from None

    return convert


def add_command(
    commands: Any, name: str, summary: str, example: str, *, writes: bool = True, more: str = ""
) -> argparse.ArgumentParser:
    """Add a subcommand, with an example in its help and the options that all of them take."""
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"example:\n  sksep {name} {example}\n\n{more}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument_group("running").add_argument
    add("--n-jobs", type=int, metavar="N", help="the most cores to use (default: all)")
    if writes:
        add("--force", action="store_true", help="replace earlier outputs")
        add("-v", "--verbose", action="store_true", default=None, help="always show progress")
        add("-q", "--quiet", dest="verbose", action="store_false", help="never show progress")
    return parser


def add_locating(add: Callable[..., Any], *, required: bool) -> None:
    """Add the options that find sources at unknown places."""
    add(
        "--n-sources",
        type=word_or(int, "auto"),
        metavar="N",
        required=required,
        help="locate this many sources; 'auto' counts them",
    )
    add("--distance", type=float, default=1.0, metavar="M", help="their distance (default: 1 m)")


def add_audio(add: Callable[..., Any], meaning: str) -> None:
    """Add the recordings to read, and the choice of their channels."""
    add("mixtures", type=Path, nargs="+", metavar="MIX", help=f"{meaning}; - reads a pipe")
    add_channels(add)


def add_channels(add: Callable[..., Any]) -> None:
    """Add the choice of channels."""
    add(
        "--channels",
        type=channel_list,
        metavar="LIST",
        help="the microphones' channels, in order and from 1, like 2-5 or 1,3,4 (default: all)",
    )
