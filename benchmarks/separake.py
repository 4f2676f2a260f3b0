"""The experiment of Scheibler, Di Carlo, Deleforge and Dokmanić (2018)."""

from argparse import Namespace
from collections import defaultdict

import _peers
import numpy as np
from _common import equal_shares, pipeline, print_header, print_row, run_sections
from matplotlib.figure import Figure

from sksep import (
    DictionaryLearner,
    MultichannelNMFSeparator,
    Prior,
    Recording,
    RoomGeometryPrior,
    datasets,
)
from sksep.metrics import bss_eval

CONDITIONS = ["anechoic", "learn", *map(str, range(7)), "full"]
METHODS = ["EM, speaker", "MU, speaker", "MU, universal", "EM, universal"]
# The slides' L1 weights for MU with the universal dictionary. Elsewhere theirs is 0.
MU_GAMMA = {"learn": 0.1, "1": 1e-4}
SECONDS = 4.5


def _split(speech: list[Recording]) -> tuple[list[Recording], list[Recording]]:
    """Hold the end of each voice out of its own dictionary."""
    parts: tuple[list, list] = [], []
    for voice in speech:
        cut = voice.n_times - max(voice.n_times // 4, round(SECONDS * voice.sample_rate) + 1)
        for part, audio in zip(parts, np.split(voice.audio, [cut]), strict=True):
            part.append(Recording(audio, voice.sample_rate, speakers=voice.speakers))
    return parts


def _with_prior(recording: Recording, condition: str) -> Recording:
    if condition == "full":
        return recording.replace(
            prior=Prior.from_responses(datasets.room_responses(recording.scene), 16000)
        )
    return RoomGeometryPrior(int(condition) if condition.isdigit() else 0).transform([recording])[0]


def experiment(arguments: Namespace) -> None:
    """Median SDR / SIR in dB; a number is a count of echoes"""
    training, held_out = _split(datasets.load_speech(arguments.data))
    own = DictionaryLearner(n_atoms=20).fit(training).dictionary_
    scenes = [datasets.separake_scene(seed) for seed in range(arguments.n_mixtures)]
    reverberant = datasets.make_mixtures(scenes, held_out, duration=SECONDS)
    anechoic = datasets.make_mixtures(scenes, held_out, duration=SECONDS, max_order=0)
    scores: dict[tuple[str, str], list] = defaultdict(list)

    def record(key: tuple[str, str], y: list, estimates: list, permute: bool = False) -> None:
        for pair in zip(y, estimates, strict=True):
            result = bss_eval(*pair, permute)
            scores[key].extend(zip(result.sdr, result.sir, strict=True))

    def cell(*key: str) -> str:
        return "{:.1f} / {:.1f}".format(*np.median(scores[key], axis=0))

    print_header("Condition", *METHODS)
    for condition in CONDITIONS:
        X, y = anechoic if condition == "anechoic" else reverberant
        X = [_with_prior(recording, condition) for recording in X]
        for method in METHODS:
            if method == "MU, universal" and condition in ("anechoic", "0"):
                # Nothing tells the sources apart, so MU gives equal shares, and sksep refuses it.
                record((method, condition), y, equal_shares(X, y))
                continue
            separator = MultichannelNMFSeparator(
                dictionary=own if method.endswith("speaker") else "speech",
                solver=method[:2].lower(),
                gamma=MU_GAMMA.get(condition, 0) if method == "MU, universal" else "auto",
                transfer="learn" if condition == "learn" else "prior",
            )
            record((method, condition), y, separator.fit_transform(X), condition == "learn")
        print_row(condition, *(cell(method, condition) for method in METHODS))

    X, y = reverberant
    others = {
        "Half the mixture": equal_shares(X, y),
        "MU, universal, 6 echoes, noise_level=0": MultichannelNMFSeparator(
            solver="mu", noise_level=0
        ).fit_transform([_with_prior(recording, "6") for recording in X]),
        "Our default, 6 echoes": pipeline(6).fit_transform(X),
    }
    for name in "FastMNMF2", "ILRMA":
        others[f"{name}, 100 iterations"] = [
            _peers.in_best_order(images, _peers.blind(name, recording, 2, n_iter=100))
            for recording, images in zip(X, y, strict=True)
        ]
    print()
    print_header("For comparison", "SDR / SIR")
    for name, estimates in others.items():
        record((name, ""), y, estimates)
        print_row(name, cell(name, ""))
    _draw(scores, arguments)


def _draw(scores: dict, arguments: Namespace) -> None:
    figure = Figure((13, 6), layout="constrained")
    axes = figure.subplots(2, len(METHODS), sharex=True, sharey="row")
    for (k, column), ax in np.ndenumerate(axes):
        samples = [np.array(scores[METHODS[column], condition])[:, k] for condition in CONDITIONS]
        ax.boxplot(samples, positions=range(len(CONDITIONS)), showfliers=False)
        ax.set_xticks(range(len(CONDITIONS)), CONDITIONS, rotation=90)
        ax.set(
            title="" if k else METHODS[column], ylabel="" if column else ["SDR (dB)", "SIR (dB)"][k]
        )
        ax.grid(axis="y", alpha=0.3)
    arguments.output.mkdir(exist_ok=True)
    figure.savefig(arguments.output / "separake.png", dpi=90)


if __name__ == "__main__":
    run_sections(__doc__, [experiment], n_mixtures=16)
