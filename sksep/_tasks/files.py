"""Separating from disk to disk, in memory that does not grow with the recording."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from .._basics.extras import require
from .._engine.jobs import n_cores
from .._engine.threads import Threads
from .._estimators.geometry_prior import RoomGeometryPrior
from .._estimators.localizer import Localization, SourceLocalizer, with_sources
from .._io.audio import AudioReader, wav_writer
from .._io.files import PathLike, naming, write_text
from .._io.outputs import check_outputs, source_paths
from .._values.prior import Prior
from .._values.recording import Recording, Setup, check_speakers
from .._values.scene import Scene
from .separate import gather, split_separator

REPORT_NAME = "report.html"


def file_setup(
    reader: AudioReader,
    scene: Scene | None,
    speakers: Iterable[str | None] | None = None,
    prior: Prior | None = None,
) -> Setup:
    """Describe audio on disk. A mismatch with its scene or prior names the file."""
    with naming(reader.paths[0]):
        return Setup(reader.sample_rate, reader.n_channels, scene, check_speakers(speakers), prior)


def locate_file(localizer: SourceLocalizer, reader: AudioReader, setup: Setup) -> Localization:
    """Locate the sources of audio on disk."""
    n_times = reader.n_times
    with Threads(n_cores(localizer.n_jobs)) as threads, naming(reader.paths[0]):
        return localizer._locate(setup, reader.chunks(), n_times, threads)


def separate_file(
    estimator: Any,
    path: PathLike | Sequence[PathLike],
    folder: PathLike,
    scene: Scene | None = None,
    *,
    speakers: Iterable[str | None] | None = None,
    prior: Prior | None = None,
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
        A separator, or a pipeline or search that ends in one. Steps before it may be
        :class:`SourceLocalizer` and :class:`RoomGeometryPrior`. It need be fitted only if
        it learns from ``y``.
    path : path or list of paths
        The recording, or one file for each microphone.
    folder : path
        Receives ``<name>.wav`` for each source. It is made if need be.
    scene, speakers, prior : optional
        As for :class:`Recording`.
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
    steps, separator = split_separator(estimator)
    if report:
        require("matplotlib", "plot", "a report")
    reader, folder, found = AudioReader(path), Path(folder), None
    setup = file_setup(reader, scene, speakers, prior)
    for step in steps:
        if isinstance(step, SourceLocalizer):
            setup = with_sources(setup, found := locate_file(step, reader, setup))
        elif isinstance(step, RoomGeometryPrior):
            setup = step._prepare(setup)
        else:
            raise ValueError(f"separate_file cannot run {type(step).__name__} on a file")
    if not hasattr(separator, "n_recordings_in_"):
        sample = Recording._of(audio=np.zeros((1, setup.n_channels)), _setup=setup)
        separator = clone(separator).fit([sample])

    paths = source_paths(folder, separator._names(setup))
    outputs = [*paths, folder / REPORT_NAME] if report else paths
    check_outputs(outputs, [*reader.paths, *keep], overwrite)
    n_times, n_written = reader.n_times, 1 if mono else setup.n_channels
    folder.mkdir(parents=True, exist_ok=True)
    with Threads(n_cores(separator.n_jobs)) as threads, ExitStack() as stack:
        files = [
            stack.enter_context(wav_writer(one, setup.sample_rate, n_times, n_written))
            for one in paths
        ]
        page = None
        for block in separator._blocks(setup, reader.chunks(), n_times, threads, separator.verbose):
            for file, image in zip(files, block.images, strict=True):
                file.write(image[:, :n_written])
            if report and page is None:
                from .report import report_page

                opening = Recording._of(audio=block.images.sum(axis=0), _setup=setup)
                duration = n_times / setup.sample_rate
                page = report_page(
                    gather(separator, opening, [block]), found, reader.paths, paths, duration
                )
        for file in files:
            file.close()
        if page is not None:
            write_text(outputs[-1], page)
    return outputs
