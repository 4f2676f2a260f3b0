"""Separating from disk to disk, in memory that does not grow with the recording."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from .._basics.extras import require
from .._engine.blocks import Piece
from .._engine.jobs import n_cores
from .._engine.threads import Threads
from .._estimators.separator import Run, Separator
from .._io.audio import wav_writer
from .._io.files import PathLike, write_text
from .._io.output_folder import output_folder
from .._io.outputs import source_paths
from .._values.prior import Prior
from .._values.recording import Recording
from .._values.scene import Scene
from .._values.turns import Turns
from .report import REPORT_NAME, report_page
from .separate import gather, prepare


def separate_file(
    estimator: Any,
    path: PathLike | Sequence[PathLike],
    folder: PathLike,
    scene: Scene | None = None,
    *,
    speakers: Iterable[str | None] | None = None,
    prior: Prior | None = None,
    turns: Turns | None = None,
    channels: Sequence[int] | None = None,
    mono: bool = False,
    report: bool = False,
    overwrite: bool = False,
    keep: Iterable[PathLike] = (),
) -> list[Path]:
    """Separate an audio file of any length into one 32-bit float WAV file for each source.

    No file appears under its final name until all of them are whole. A folder that another
    run is writing to is refused.

    Parameters
    ----------
    estimator : estimator
        A separator, or a pipeline or search that ends in one. It need be fitted only if it
        learns from ``y``. A step of your own that asks for ``recording.audio`` reads it all.
    path : path or list of paths
        The recording, or one file for each microphone. ``-`` is the standard input.
    folder : path
        Receives ``<name>.wav`` for each source. It is made if need be.
    scene, speakers, prior, turns, channels : optional
        As for :meth:`Recording.from_file`.
    mono : bool, default=False
        Write each source as the first healthy microphone hears it.
    report : bool, default=False
        Also write ``report.html``, with pictures and players. It needs the ``plot`` extra.
    overwrite : bool, default=False
        Replace earlier outputs, and remove those that this run does not write. An input is
        never replaced, and a file that sksep did not write is never removed.
    keep : list of paths
        More files that are never replaced.

    Returns
    -------
    list of Path
        The files written.
    """
    if report:
        require("matplotlib", "plot", "a report")
    inputs = as_paths(path)
    recording = Recording.open(inputs, scene, speakers, prior, turns, channels=channels)
    with output_folder(folder, inputs=[*inputs, *keep], overwrite=overwrite) as outputs:
        separator, recording = prepare(estimator, recording)
        paths = source_paths(Path(folder), separator.layout(recording).names)
        staged = [outputs.stage(one) for one in paths]
        page = outputs.stage(Path(folder, REPORT_NAME)) if report else None
        opening = write_images(separator, recording, staged, mono=mono, n_kept=int(report))
        if page:
            [piece] = opening.pieces
            run = opening._replace(pieces=iter([piece]))
            separation = gather(run, recording, piece.images.shape[1])
            found = recording.localization
            write_text(page, report_page(separation, found, inputs, paths, recording.duration))
    return outputs.paths


def as_paths(path: PathLike | Sequence[PathLike]) -> list[Path]:
    """Give the files of one recording."""
    return [Path(path)] if isinstance(path, str | os.PathLike) else [*map(Path, path)]


def write_images(
    separator: Separator,
    recording: Recording,
    paths: Sequence[Path],
    *,
    mono: bool,
    n_kept: int = 0,
) -> Run:
    """Write each image to its file as it is made, and give the run with its first pieces."""
    shape = recording.n_times, 1 if mono else recording.n_channels
    with Threads(n_cores(separator.n_jobs)) as threads, ExitStack() as stack:
        run = separator.run(recording, threads, mono=mono)
        files = [
            stack.enter_context(wav_writer(one, recording.sample_rate, *shape)) for one in paths
        ]
        kept: list[Piece] = []
        for piece in run.pieces:
            if not np.isfinite(piece.images).all():
                seconds = piece.start / recording.sample_rate
                raise ValueError(
                    f"the separation gave NaN or infinity after {seconds:.1f} s: nothing is written"
                )
            for file, image in zip(files, piece.images, strict=True):
                file.write(image)
            if len(kept) < n_kept:
                kept.append(piece)
    return run._replace(pieces=iter(kept))
