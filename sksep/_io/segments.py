"""One audio file for each turn, and an index of them in JSON Lines."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from .audio import copy_stretches
from .files import write_text
from .output_folder import Outputs

INDEX_NAME, _FOLDER_NAME = "segments.jsonl", "segments"


def write_segments(
    outputs: Outputs,
    folder: Path,
    recording: str,
    turns: Iterable[tuple[str, float, float]],
    tracks: Mapping[str, Path],
    sample_rate: int,
) -> None:
    """Cut each turn out of its person's track, and stage the files and their index."""
    stretches: dict[str, list[tuple[Path, int, int]]] = defaultdict(list)
    lines: list[str] = []
    for name, start, end in turns:
        first, stop = round(start * sample_rate), round(end * sample_rate)
        if first == stop:
            continue
        audio = f"{_FOLDER_NAME}/{len(lines) + 1:05}-{tracks[name].name}"
        stretches[name].append((outputs.stage(folder / audio), first, stop))
        entry = {"audio": audio, "recording": recording, "speaker": name}
        times = {"start": first, "end": stop, "duration": stop - first}
        seconds = {key: round(n / sample_rate, 6) for key, n in times.items()}
        lines.append(json.dumps(entry | seconds) + "\n")
    for name, own in stretches.items():
        copy_stretches(tracks[name], own)
    write_text(outputs.stage(folder / INDEX_NAME), "".join(lines))
