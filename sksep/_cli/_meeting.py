"""``sksep meeting``"""

import warnings
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path

from .._basics.progress import progress_bar
from .._engine.jobs import n_cores
from .._estimators.meeting import meeting_pipeline
from .._io import rttm
from .._io.decoding import is_pipe
from .._io.files import clear_partials, naming
from .._io.outputs import leaving_none_empty
from .._tasks.meeting import MeetingFiles, separate_meeting
from .._values.scene import Scene
from ._batch import Job, Outcome, run_here, run_on_cluster
from ._console import MISTAKE, note, print_paths, print_table
from ._recordings import recordings_by_folder


def run(arguments: Namespace) -> int:
    cores, has_pipe = n_cores(arguments.n_jobs), any(map(is_pipe, arguments.mixtures))
    if arguments.scheduler:
        if has_pipe or (arguments.turns and is_pipe(arguments.turns)):
            raise ValueError("a cluster cannot read a pipe: save it to a file that its workers see")
        arguments = _with_absolute_paths(arguments)
    recordings = recordings_by_folder(arguments.mixtures, arguments.output)
    is_corpus = len(recordings) > 1
    if is_corpus and arguments.name is not None:
        raise ValueError(f"--name is for one recording, and there are {len(recordings)}")
    if is_corpus and arguments.turns:
        _check_shared_turns(arguments.turns)

    if not (is_corpus or arguments.scheduler):
        # Each step looks the microphones over, and one telling of their faults is enough.
        warn_once = cache(note)
        warnings.showwarning = lambda message, *where, **more: warn_once(f"warning: {message}")
        [job] = _jobs(arguments, recordings, arguments.n_jobs)
        _tell(Outcome(0, job()), None)
        return 0
    if arguments.scheduler:
        outcomes = run_on_cluster(
            _jobs(arguments, recordings, arguments.n_jobs), arguments.scheduler
        )
    else:
        n_workers = 1 if has_pipe else min(cores, len(recordings))
        outcomes = run_here(_jobs(arguments, recordings, cores // n_workers), n_workers)
    firsts, status = [paths[0] for paths in recordings.values()], 0
    with (
        _leaving_nothing(recordings),
        closing(outcomes),
        progress_bar(len(recordings), "recording", is_corpus and arguments.verbose) as bar,
    ):
        for outcome in outcomes:
            bar.clear()
            _tell(outcome, firsts[outcome.index] if is_corpus else None)
            status = MISTAKE if outcome.error else status
            bar.update()
    return status


def _check_shared_turns(path: Path) -> None:
    """Refuse once what every recording would."""
    if is_pipe(path):
        raise ValueError(f"{path}: a pipe can give the turns of one recording only: save it first")
    with naming(path):
        rttm.read(path)


def _with_absolute_paths(arguments: Namespace) -> Namespace:
    """Give paths that hold in a worker's own working folder."""
    paths = {name: it.absolute() for name, it in vars(arguments).items() if isinstance(it, Path)}
    mixtures = [path.absolute() for path in arguments.mixtures]
    return Namespace(**vars(arguments) | paths | {"mixtures": mixtures})


def _jobs(
    arguments: Namespace, recordings: dict[Path, list[Path]], n_jobs: int | None
) -> list[Job]:
    is_corpus = len(recordings) > 1
    verbose = False if is_corpus or arguments.scheduler else arguments.verbose
    pipeline = meeting_pipeline(
        arguments.n_sources, arguments.dereverberate, n_jobs=n_jobs, verbose=verbose
    )
    separate = partial(
        separate_meeting,
        scene=Scene.from_file(arguments.scene) if arguments.scene else None,
        turns=arguments.turns,
        channels=arguments.channels,
        report=arguments.report,
        segments=arguments.segments,
        overwrite=arguments.force,
        keep=[*arguments.mixtures, *filter(None, [arguments.scene])],
    )
    # In a corpus, the turns of one recording must not be taken for those of all.
    return [
        partial(
            separate, pipeline, paths, folder, name=paths[0].stem if is_corpus else arguments.name
        )
        for folder, paths in recordings.items()
    ]


@contextmanager
def _leaving_nothing(folders: Iterable[Path]) -> Iterator[None]:
    """Clear up after workers, which Ctrl-C kills before they can."""
    with leaving_none_empty(folders):
        try:
            yield
        finally:
            for folder in filter(Path.is_dir, folders):
                clear_partials(folder)


def _tell(outcome: Outcome, path: Path | None) -> None:
    """Print how a recording went. ``path`` names it, if it is one of several."""
    messages = [("warning", text) for text in outcome.warnings]
    for kind, text in messages + ([("error", outcome.error)] if outcome.error else []):
        note(f"{kind}: {path}: {text.removeprefix(f'{path}: ')}" if path else f"{kind}: {text}")
    if files := outcome.result:
        if path:
            print_paths([f"{path}:"])
        print_talk_time(files)
        folder = next(iter(files.tracks.values())).parent
        # The index lists the segments, of which there may be thousands.
        print_paths([one for one in files.paths if one.parent == folder])


def print_talk_time(files: MeetingFiles) -> None:
    """Print how long each person spoke."""
    seconds = files.turns.talk_time
    shares = [100 * one / sum(seconds.values()) for one in seconds.values()]
    print_table([*seconds], {"talk (s)": [*seconds.values()], "share (%)": shares}, digits=1)
