"""``sksep score``"""

import json
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._basics.checks import count_of
from .._basics.types import Array
from .._io.audio import audio_files
from .._values.recording import Recording
from ..metrics import BssEvalResult, bss_eval
from ..metrics._scorers import BSS_EVAL_METRICS
from ._console import print_table


def run(arguments: Namespace) -> None:
    references, estimates = _by_stem(arguments.reference), _by_stem(arguments.estimate)
    missing = [stem for stem in references if stem not in estimates]
    unrelated = len(missing) == len(references)
    if not missing:
        estimates = {stem: estimates[stem] for stem in references}
    elif not (unrelated or arguments.permute):
        raise ValueError(f"{arguments.estimate} has no file named {missing[0]!r}: see --permute")
    elif len(estimates) != len(references):
        raise ValueError(
            f"{arguments.reference} has {count_of(len(references), 'audio file')} but "
            f"{arguments.estimate} has {len(estimates)}, and their names differ"
        )
    images = _read([*references.values(), *estimates.values()])
    for path, image in zip(references.values(), images, strict=False):
        if not image.any():
            raise ValueError(f"{path} is silent, so it has no score")
    truth, guess = np.split(images, 2)
    result = bss_eval(truth, guess, arguments.permute or unrelated, n_jobs=arguments.n_jobs)

    names, matched = list(references), [list(estimates)[k] for k in result.permutation]
    if arguments.json:
        scores = {metric: getattr(result, metric).tolist() for metric in BSS_EVAL_METRICS}
        means = {metric: float(np.mean(values)) for metric, values in scores.items()}
        print(json.dumps({"references": names, "estimates": matched, **scores, "mean": means}))
    else:
        pairs = zip(names, matched, strict=True)
        print_scores([name if name == twin else f"{name} ({twin})" for name, twin in pairs], result)


def print_scores(names: Sequence[str], result: BssEvalResult) -> None:
    """Print each source's scores, and their means."""
    scores = {metric: getattr(result, metric) for metric in BSS_EVAL_METRICS}
    columns = {f"{metric.upper()} (dB)": [*row, row.mean()] for metric, row in scores.items()}
    print_table([*names, "mean"], columns)


def _by_stem(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in audio_files(folder, recursive=False):
        if (twin := found.setdefault(path.stem, path)) != path:
            raise ValueError(f"{twin} and {path} have one name: keep only one")
    return found


def _read(paths: list[Path]) -> Array:
    first = Recording.from_file(paths[0])
    images = np.empty((len(paths), *first.audio.shape), first.audio.dtype)
    for image, path in zip(images, paths, strict=True):
        this = first if path is paths[0] else Recording.from_file(path)
        if (this.sample_rate, this.audio.shape) != (first.sample_rate, first.audio.shape):
            raise ValueError(f"{path} has {_describe(this)}, but {paths[0]} has {_describe(first)}")
        image[:] = this.audio
    return images


def _describe(recording: Recording) -> str:
    channels = count_of(recording.n_channels, "channel")
    return f"{recording.n_times} samples of {channels} at {recording.sample_rate} Hz"
