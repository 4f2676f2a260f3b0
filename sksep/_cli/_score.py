"""``sksep score``"""

import json
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._basics.checks import count_of
from .._basics.types import Array
from .._engine.jobs import n_cores
from .._engine.threads import Threads
from .._io.audio import AudioReader, audio_files
from ..metrics import bss_eval
from ..metrics._bss_eval import best_order
from ..metrics._scorers import BSS_EVAL_METRICS
from ._console import note, print_table

_FILTER_LENGTH = 512


def run(arguments: Namespace) -> None:
    references, estimates = _by_stem(arguments.reference), _by_stem(arguments.estimate)
    if "noise" not in references and len(estimates) > len(references):
        estimates.pop("noise", None)  # It is what separate --noise writes beside the sources.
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
    truth, guess, channel = _on_common_channels(*_read(references, estimates))
    names, heard = list(references), [j for j, image in enumerate(truth) if image.any()]
    if not heard:
        raise ValueError(f"every file in {arguments.reference} is silent, so none has a score")
    for path in (path for j, path in enumerate(references.values()) if j not in heard):
        note(f"warning: {path} is silent, so it has no score")
    truth, order = truth[heard], heard
    if arguments.permute or unrelated:
        with Threads(n_cores(arguments.n_jobs)) as threads:
            order = best_order(truth, guess, _FILTER_LENGTH, threads).tolist()
    result = bss_eval(truth, guess[order], filter_length=_FILTER_LENGTH, n_jobs=arguments.n_jobs)

    def for_each_reference(values: Sequence[Any]) -> list[Any]:
        return [values[heard.index(j)] if j in heard else None for j in range(len(names))]

    matched = for_each_reference([list(estimates)[k] for k in order])
    scores = {m: for_each_reference(getattr(result, m).tolist()) for m in BSS_EVAL_METRICS}
    if arguments.json:
        means = {metric: _mean(values) for metric, values in scores.items()}
        about = {"references": names, "estimates": matched, "channel": channel}
        print(json.dumps({**about, **scores, "mean": means}))
    else:
        if channel:
            note(f"the mono files are compared with channel {channel} of the others")
        pairs = zip(names, matched, strict=True)
        labels = [name if twin in (name, None) else f"{name} ({twin})" for name, twin in pairs]
        print_scores(labels, scores)


def print_scores(names: Sequence[str], scores: Mapping[str, Any]) -> None:
    """Print each source's scores, of which None is no score, and their means."""
    columns = {f"{m.upper()} (dB)": [*scores[m], _mean(scores[m])] for m in BSS_EVAL_METRICS}
    print_table([*names, "mean"], columns)


def _mean(values: Sequence[float | None]) -> float:
    return float(np.mean([value for value in values if value is not None]))


def _by_stem(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in audio_files(folder, recursive=False):
        if (twin := found.setdefault(path.stem, path)) != path:
            raise ValueError(f"{twin} and {path} have one name: keep only one")
    return found


def _read(references: dict[str, Path], estimates: dict[str, Path]) -> tuple[Array, Array]:
    """Give both folders' images. Their shapes are the same, except that one side may be mono."""
    paths = [*references.values(), *estimates.values()]
    # Files of one format have their channels in one order, whichever it is.
    ordered = len({path.suffix.lower() for path in paths}) > 1
    readers = [AudioReader(path, ordered=ordered) for path in paths]
    sides = readers[: len(references)], readers[len(references) :]
    _check_alike(sides[0][0], sides[1][0], mono_too=True)
    truth, guess = (
        np.empty((len(side), side[0].n_times, side[0].n_channels), side[0].dtype) for side in sides
    )
    for images, side in zip((truth, guess), sides, strict=True):
        for image, reader in zip(images, side, strict=True):
            _check_alike(side[0], reader, mono_too=False)
            image[:] = reader.read()
    return truth, guess


def _check_alike(first: AudioReader, other: AudioReader, *, mono_too: bool) -> None:
    counts = {first.n_channels, other.n_channels}
    same_times = (first.sample_rate, first.n_times) == (other.sample_rate, other.n_times)
    if not (same_times and (len(counts) == 1 or (mono_too and 1 in counts))):
        raise ValueError(f"{_describe(other)}, but {_describe(first)}")


def _describe(reader: AudioReader) -> str:
    channels = count_of(reader.n_channels, "channel")
    return (
        f"{reader.paths[0]} has {reader.n_times} samples of {channels} at {reader.sample_rate} Hz"
    )


def _on_common_channels(truth: Array, guess: Array) -> tuple[Array, Array, int | None]:
    """Cut one side down to the channel, from 1, that a mono side was taken from.

    Both sides sum to about the mixture, so the sums tell the channel without favouring a score.
    """
    if truth.shape == guess.shape:
        return truth, guess, None
    misfit = np.square(truth.sum(axis=0) - guess.sum(axis=0), dtype=np.float64).sum(axis=0)
    channel = int(misfit.argmin())
    truth, guess = (side if side.shape[2] == 1 else side[..., [channel]] for side in (truth, guess))
    return truth, guess, channel + 1
