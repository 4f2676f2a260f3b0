"""A meeting from disk to disk: one track for each person, and who spoke when."""

import os
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from .._basics.pipelines import unwrap
from .._io import rttm
from .._io.decoding import STANDARD_INPUT
from .._io.files import PathLike, naming, write_text
from .._io.output_folder import output_folder
from .._io.outputs import source_paths
from .._io.segments import INDEX_NAME, write_segments
from .._values.recording import Recording
from .._values.scene import Scene
from .._values.turns import Turns
from .files import as_paths, write_images
from .meeting_report import meeting_page
from .report import REPORT_NAME
from .separate import prepare

TURNS_NAME = "turns.rttm"
# What tells one microphone's file from the next, as in ``take.CH1`` or ``take_mic_01``.
_CHANNEL_LABEL = re.compile(r"(?:[\W_]+(?:ch|chan|channel|mic|tr|track))?[\W_]*\d*$", re.I)


@dataclass(frozen=True)
class MeetingFiles:
    """What :func:`separate_meeting` found and wrote.

    Attributes
    ----------
    turns : Turns
        Who spoke when.
    tracks : dict of str to Path
        The file of each person, and last of the noise.
    paths : list of Path
        Every file that was written.
    """

    turns: Turns
    tracks: dict[str, Path]
    paths: list[Path]


def separate_meeting(
    estimator: Any,
    path: PathLike | Sequence[PathLike],
    folder: PathLike,
    scene: Scene | None = None,
    *,
    turns: Turns | PathLike | None = None,
    name: str | None = None,
    channels: Sequence[int] | None = None,
    report: bool = False,
    segments: bool = False,
    overwrite: bool = False,
    keep: Iterable[PathLike] = (),
) -> MeetingFiles:
    """Write a mono track for each person in a conversation of any length, and who spoke when.

    This is ``sksep meeting``. It reads and writes as :func:`separate_file` does.

    Parameters
    ----------
    estimator : estimator
        :func:`meeting_pipeline`, or another pipeline that ends in a separator. It needs a step
        that finds the turns, unless they are given.
    path : path or list of paths
        The recording, or one file for each microphone. ``-`` is the standard input.
    folder : path
        Receives ``<name>.wav`` for each person, ``noise.wav`` and ``turns.rttm``.
    scene : Scene, optional
    turns : Turns or path, optional
        Who spoke when, or an RTTM file. That may be the folder's own, which is left as it is.
    name : str, optional
        The recording's name in RTTM files, which ``turns`` must then hold. By default it is the
        audio file's less its suffix, and a file of only one recording may call it anything.
    channels : list of int, optional
        The microphones' channels, from 0.
    report : bool, default=False
        Also write ``report.html``, with a timeline and players for the tracks beside it.
    segments : bool, default=False
        Also write each turn to a file in ``segments``, and list them in ``segments.jsonl``.
    overwrite : bool, default=False
        As for :func:`separate_file`. A ``turns.rttm`` that you have edited is first copied to
        ``turns.edited.rttm``.
    keep : list of paths
        More files that are never replaced.

    Returns
    -------
    MeetingFiles
    """
    inputs, folder = as_paths(path), Path(folder)
    kept, turns_path = [*inputs, *keep], folder / TURNS_NAME
    title = _default_name(inputs) if name is None else name
    rttm.dumps([], title)  # A name that RTTM cannot hold is refused before the work.
    writes_turns = True
    if isinstance(turns, str | os.PathLike):
        source = Path(turns)
        kept.append(source)
        turns = _read_turns(source, title, strict=name is not None)
        writes_turns = not (turns_path.exists() and turns_path.samefile(source))
    recording = Recording.open(inputs, scene, turns=turns, channels=channels)

    wanted = {TURNS_NAME: writes_turns, REPORT_NAME: report, INDEX_NAME: segments}
    known = [folder / file for file, is_wanted in wanted.items() if is_wanted]
    with output_folder(folder, known, inputs=kept, overwrite=overwrite) as outputs:
        with naming(inputs[0]):
            separator, recording = prepare(_stopping_at_silence(estimator), recording)
            turns = _turns_within(recording)
        names = separator.layout(recording).names
        tracks = dict(zip(names, source_paths(folder, names, numbering=True), strict=True))
        staged = {who: outputs.stage(track) for who, track in tracks.items()}
        with naming(inputs[0]):
            write_images(separator, recording, [*staged.values()], mono=True)
        copy = None
        if writes_turns:
            write_text(outputs.stage(turns_path), turns.to_rttm(title))
            copy = outputs.spare(turns_path)
        if report:
            page = meeting_page(title, recording, turns, tracks)
            write_text(outputs.stage(folder / REPORT_NAME), page)
        if segments:
            write_segments(outputs, folder, title, turns, staged, recording.sample_rate)
    if copy:
        warnings.warn(
            f"{turns_path} had been edited, and is kept as {copy.name}. To separate by it, "
            "pass it as --turns (in Python, turns=)",
            stacklevel=2,
        )
    return MeetingFiles(turns, tracks, outputs.paths)


def _default_name(inputs: list[Path]) -> str:
    """Give a file's stem, or what the stems of the microphones' files share."""
    stems = [path.stem for path in inputs if path != STANDARD_INPUT]
    if len(stems) == 1:
        return stems[0]
    shared = os.path.commonprefix(stems)  # noqa: RUF071  These are names, not paths.
    return _CHANNEL_LABEL.sub("", shared, count=1) or "meeting"


def _read_turns(path: Path, name: str, *, strict: bool) -> Turns:
    with naming(path):
        recordings = rttm.read(path)
        if not recordings:
            raise ValueError("it holds no turns")
        try:
            return Turns(rttm.choose(recordings, name if strict or len(recordings) > 1 else None))
        except ValueError as error:
            raise ValueError(
                f"{error}. Name the audio file after its recording, or pass --name"
            ) from None


def _stopping_at_silence(estimator: Any) -> Any:
    """Check the turns before each step, so that no work is done on a meeting with no talker."""
    steps, separator = unwrap(estimator)
    checked = ((FunctionTransformer(_check_turns), step) for step in [*steps, separator])
    return make_pipeline(*(one for pair in checked for one in pair))


def _check_turns(X: list[Recording]) -> list[Recording]:
    for recording in X:
        if recording.turns is not None:
            _turns_within(recording)
    return X


def _turns_within(recording: Recording) -> Turns:
    """Give the turns, cut at the recording's end. Given ones stay apart, to be segments."""
    if recording.turns is None:
        raise ValueError("nothing tells who spoke when: use meeting_pipeline(), or give the turns")
    if not recording.turns:
        raise ValueError("no one is heard speaking, so there are no tracks to write")
    last = recording.duration
    turns = Turns((who, min(start, last), min(end, last)) for who, start, end in recording.turns)
    if not turns:
        raise ValueError(
            f"it ends at {last:.1f} s, before the first of the turns: they must be this "
            "recording's, in seconds"
        )
    return turns
