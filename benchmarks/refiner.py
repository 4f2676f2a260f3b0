"""What the refiner gains in babble, on sound that is not speech, and in other languages."""

from argparse import Namespace
from functools import partial

import numpy as np
from _common import pipeline, print_header, print_row, run_sections

from sksep import Recording, datasets
from sksep.metrics import sdr

RATE, SECONDS = 16000, 10


def _row(name: str, X: list[Recording], y: list[np.ndarray], **parameters: object) -> None:
    """Print the mean SDR without the refiner and with it. A noise image is not scored."""
    plain, refined = (
        np.mean([sdr(true, found[: len(true)]) for true, found in zip(y, images, strict=True)])
        for refiner in (None, "speech")
        for images in [pipeline(refiner=refiner, **parameters).fit_transform(X)]
    )
    print_row(name, *(f"{score:.2f}" for score in (plain, refined, refined - plain)))


def _babble(voices: list[Recording]) -> Recording:
    talks = [np.resize(voice.audio[:, 0], 3 * SECONDS * RATE) for voice in voices]
    return Recording(sum(talk / talk.std() for talk in talks), RATE)


def gains(arguments: Namespace) -> None:
    """Mean SDR in dB"""
    speech = datasets.load_speech(arguments.data)
    make = partial(datasets.make_mixtures, n_mixtures=arguments.n_mixtures, duration=SECONDS)
    print_header("Sound", "Default", "Refiner", "Gain")
    pair, half = datasets.table_scene(2, [40, 120], t60=0.6), len(speech) // 2
    X, y = make(pair, speech[:half], snr=10, noise=_babble(speech[half:]))
    _row("Two talkers in babble, `noise=True`", X, y, noise=True)
    _row("English", *make(datasets.duong_scene(), speech))
    for folder in sorted(arguments.sounds.iterdir()) if arguments.sounds else ():
        _row(folder.name, *make(datasets.duong_scene(), folder))


if __name__ == "__main__":
    run_sections(__doc__, [gains], sounds="a folder of more sets that are laid out like --data")
