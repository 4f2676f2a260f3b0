"""Separating from disk to disk, in memory that does not grow with the recording."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .._basics.extras import require
from .._engine.blocks import Piece
from .._engine.jobs import n_cores
from .._engine.threads import Threads
from .._estimators.separator import Run
from .._io.audio import wav_writer
from .._io.files import PathLike, write_text
from .._io.outputs import check_outputs, source_paths
from .._values.prior import Prior
from .._values.recording import Recording
from .._values.scene import Scene
from .._values.turns import Turns
from .report import report_page
from .separate import gather, prepare

REPORT_NAME = "report.html"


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

    No file appears under its final name until all of them are whole.

    Parameters
    ----------
    estimator : estimator
        A separator, or a pipeline or search that ends in one. It need be fitted only if it
        learns from ``y``. A step of your own that asks for ``recording.audio`` reads it all.
    path : path or list of paths
        The recording, or one file for each microphone.
    folder : path
        Receives ``<name>.wav`` for each source. It is made if need be.
    scene, speakers, prior, turns, channels : optional
        As for :meth:`Recording.from_file`.
    mono : bool, default=False
        Write each source as the first microphone hears it.
    report : bool, default=False
        Also write ``report.html``, with pictures and players. It needs the ``plot`` extra.
    overwrite : bool, default=False
        Replace earlier outputs. An input is never replaced.
    keep : list of paths
        More files that are never replaced.

    Returns
    -------
    list of Path
        The files written.
    """
    if report:
        require("matplotlib", "plot", "a report")
    inputs = [Path(path)] if isinstance(path, str | os.PathLike) else [*map(Path, path)]
    recording = Recording.open(inputs, scene, speakers, prior, turns, channels=channels)
    separator, recording = prepare(estimator, recording)
    paths = source_paths(Path(folder), separator.layout(recording).names)
    outputs = [*paths, Path(folder, REPORT_NAME)] if report else paths
    check_outputs(outputs, [*inputs, *keep], overwrite)
    shape = recording.n_times, 1 if mono else recording.n_channels
    with Threads(n_cores(separator.n_jobs)) as threads, ExitStack() as stack:
        run = separator.run(recording, threads, mono=mono)
        Path(folder).mkdir(parents=True, exist_ok=True)
        files = [
            stack.enter_context(wav_writer(one, recording.sample_rate, *shape)) for one in paths
        ]
        opening: list[Piece] = []
        for piece in run.pieces:
            for file, image in zip(files, piece.images, strict=True):
                file.write(image)
            if report and not opening:
                opening.append(piece)
        for file in files:
            file.close()
        if report:
            write_text(outputs[-1], _report(run, opening[0], recording, inputs, paths))
    return outputs


def _report(
    run: Run, opening: Piece, recording: Recording, inputs: list[Path], paths: list[Path]
) -> str:
    separation = gather(run._replace(pieces=iter([opening])), recording, opening.images.shape[1])
    return report_page(separation, recording.localization, inputs, paths, recording.duration)
