"""Meetings and streams on small and large inputs, and through each interface, on one core."""

import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from _common import milliseconds, print_header, print_row, python, run_sections, seconds
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ParameterGrid

from sksep import (
    Dereverberator,
    Diarizer,
    OnlineSeparator,
    Recording,
    Stft,
    Stream,
    datasets,
    meeting_pipeline,
    separate_meeting,
)

# Seconds, channels, people and sample rate.
SHAPES = [
    (2, 2, 1, 16000),
    (2, 8, 1, 48000),
    (10, 4, 2, 16000),
    (60, 2, 3, 16000),
    (60, 2, 3, 48000),
    (60, 4, 4, 16000),
    (60, 8, 8, 16000),
    (60, 6, 4, 48000),
    (30, 16, 4, 16000),
    (30, 32, 4, 16000),
    (600, 4, 4, 16000),
]


def _conversation(
    data: Path | None, duration: int, n_channels: int, n_people: int, rate: int
) -> tuple[Recording, np.ndarray]:
    """Give the bare audio of people round a table, and their images."""
    scene = datasets.table_scene(n_channels, 10 + np.arange(n_people) * 330 / max(n_people, 6))
    [known], [images] = datasets.make_conversations(
        scene, data, duration=duration, sample_rate=rate, max_order=14, random_state=n_channels
    )
    return Recording(known.audio, rate), images


def _floor(recording: Recording) -> float:
    """Time the least that any method in the STFT must do: one transform, and one inverse."""
    stft = Stft.at(recording.sample_rate)
    return seconds(lambda: stft.inverse(stft.forward(recording.audio), recording.n_times), budget=1)


def shapes(arguments: Namespace) -> None:
    """Each feature's time, and in brackets its ratio to an STFT and its inverse"""
    features = "`Diarizer`", "`Dereverberator`", "`meeting_pipeline`", "`OnlineSeparator`"
    print_header("Seconds", "Channels", "People", "kHz", *features)
    for shape in SHAPES:
        recording, _ = _conversation(arguments.data, *shape)
        estimators = [
            *(make(n_jobs=1) for make in (Diarizer, Dereverberator, meeting_pipeline)),
            OnlineSeparator(n_sources=shape[2], n_jobs=1),
        ]
        floor, cells = _floor(recording), []
        for estimator in estimators:
            spent = seconds(partial(estimator.fit_transform, [recording]), budget=1)
            cells.append(f"{milliseconds([spent])[0]} ({spent / floor:.0f})")
        print_row(*shape[:3], shape[3] // 1000, *cells)


def _command(folder: str, line: str, stdin: bytes = b"", **environment: str) -> None:
    python("-m", "sksep", *line.split(), "--n-jobs", 1, stdin=stdin, cwd=folder, **environment)


def _pushed(recording: Recording, n_times: int) -> None:
    stream = Stream(OnlineSeparator(n_sources=4), recording.sample_rate, recording.n_channels)
    for chunk in recording.audio.reshape(-1, n_times, recording.n_channels):
        stream.push(chunk)


def _search(estimator: object, grid: dict, recording: Recording, images: np.ndarray) -> float:
    """Give the time of a search for each of its candidates, scoring included."""
    search = GridSearchCV(clone(estimator), grid, cv=[([0], [0])], refit=False, error_score="raise")
    return seconds(partial(search.fit, [recording], [images]), 1) / len(ParameterGrid(grid))


def interfaces(arguments: Namespace) -> None:
    """A minute of four people at four microphones, through each interface"""
    recording, images = _conversation(arguments.data, 60, 4, 4, 16000)
    meeting, live = meeting_pipeline(n_jobs=1), OnlineSeparator(n_sources=4, n_jobs=1)
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(path := Path(folder, "mix.wav"), recording.audio, 16000)
        on_disk = partial(separate_meeting, meeting, path, f"{folder}/out", overwrite=True)
        offline = partial(_command, folder, "meeting mix.wav -o out --force")
        piped = partial(_command, folder, "meeting - -o out --force", path.read_bytes())
        online = partial(_command, folder, "live - --n-sources 4 -o -", path.read_bytes())
        rows = {
            "`fit_transform`": [
                seconds(partial(one.fit_transform, [recording]), 2) for one in (meeting, live)
            ],
            "A search, for each candidate": [
                _search(meeting, {"dereverberator__taps": [6, 10]}, recording, images),
                _search(live, {"memory": [2, 4]}, recording, images),
            ],
            "`separate_meeting`; `Stream` in chunks of 10 ms": [
                seconds(one, 2) for one in (on_disk, partial(_pushed, recording, 160))
            ],
            "The command, from a pipe": [seconds(one, 1) for one in (piped, online)],
            "The command, when it has first to compile": [
                seconds(lambda run=run: run(NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder)), 0)
                for run in (offline, online)
            ],
        }
    print_header("Interface", "A meeting", "Live")
    for name, times in rows.items():
        print_row(name, *milliseconds(times))


if __name__ == "__main__":
    run_sections(__doc__, [shapes, interfaces])
