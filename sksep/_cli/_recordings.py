"""Telling which of a command's files make one recording."""

from pathlib import Path

from .._io.decoding import AudioFile, is_pipe
from .._io.outputs import folded
from ._console import MISTAKES


def recordings_by_folder(mixtures: list[Path], output: Path) -> dict[Path, list[Path]]:
    """Give the files of each recording, by the folder that receives its sources."""
    if len(mixtures) == 1 or all(map(_is_mono, mixtures)):
        return {output: mixtures}
    stems = [folded(path.stem) for path in mixtures]
    jobs: dict[str, tuple[Path, Path]] = {}
    for path, stem in zip(mixtures, stems, strict=True):
        name = path.stem if stems.count(stem) == 1 and path.stem.strip(".") else path.name
        if folded(name) in jobs:
            twin = jobs[folded(name)][1]
            raise ValueError(f"{twin} and {path} would share a folder: separate them apart")
        jobs[folded(name)] = output / name, path
    return {folder: [path] for folder, path in jobs.values()}


def _is_mono(path: Path) -> bool:
    try:
        # Looking into a pipe would use it up.
        return is_pipe(path) or AudioFile(path).n_channels == 1
    except MISTAKES:
        return False  # Its own turn in the batch reports the cause.
