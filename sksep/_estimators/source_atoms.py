"""The ``dictionary`` parameter, which two separators share: checking, fitting and using it."""

from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.base import clone

from .._basics.types import Array
from .._engine.stft import Stft
from .._models.bands import Bands
from .._models.joint import BROAD_DICTIONARY
from .._models.sketch import Sketch
from .._values.dictionary import Dictionary
from .._values.recording import Recording, check_references
from .dictionary_learner import DictionaryLearner


def check_dictionary(dictionary: Any, recording: Recording, *, allow_none: bool) -> None:
    """Check the parameter, and that a given dictionary has each speaker that is named."""
    if isinstance(dictionary, Dictionary):
        for name in () if dictionary.is_universal else filter(None, recording.speakers or ()):
            dictionary[name]
    elif not (
        isinstance(dictionary, DictionaryLearner)
        or (isinstance(dictionary, str) and dictionary == "speech")
        or (dictionary is None and allow_none)
    ):
        raise ValueError(
            f"dictionary must be 'speech', {'None, ' * allow_none}a Dictionary or a "
            f"DictionaryLearner, got {dictionary!r}. Dictionary.load(path) reads a file"
        )


def fit_dictionary(dictionary: Any, X: list[Recording], y: Any, n_jobs: Any) -> Dictionary | None:
    """Give the dictionary that the parameter stands for, learning it from ``y`` if need be."""
    if not isinstance(dictionary, DictionaryLearner):
        return Dictionary.speech() if isinstance(dictionary, str) else dictionary
    solos = []
    for recording, images in zip(X, check_references(X, y, "a DictionaryLearner"), strict=True):
        names = recording.speakers or [None] * len(images)
        for j, (name, image) in enumerate(zip(names, images, strict=False)):
            if image.any():
                speakers = (name or f"unnamed source {j + 1}",)
                shared = image.view()
                shared.flags.writeable = False  # A recording copies audio that could change.
                solos.append(Recording(shared, recording.sample_rate, speakers=speakers))
    if not solos:
        raise ValueError("the images in y are all silent, so there is nothing to learn from")
    learner = clone(dictionary)
    if learner.n_jobs is None:
        learner.set_params(n_jobs=n_jobs)
    return learner.fit(solos).dictionary_


def source_atoms(
    dictionary: Dictionary, recording: Recording, n_sources: int, stft: Stft
) -> list[Array]:
    """Give each source's own block, or else all the atoms, on the bands of an STFT."""
    return [_on_bands(dictionary, name, stft) for name in _blocks(dictionary, recording, n_sources)]


def source_sketches(
    dictionary: Dictionary, recording: Recording, n_sources: int, stft: Stft, n_groups: int
) -> list[Sketch]:
    """Do the same for the joint model, where a speaker's atoms gain the bundled ones if few."""
    names = _blocks(dictionary, recording, n_sources)
    return [_sketch(dictionary, name, stft, n_groups) for name in names]


def _blocks(dictionary: Dictionary, recording: Recording, n_sources: int) -> list[str | None]:
    return [
        name if name in dictionary else None for name in recording.speakers or [None] * n_sources
    ]


@lru_cache(maxsize=64)
def _sketch(dictionary: Dictionary, speaker: str | None, stft: Stft, n_groups: int) -> Sketch:
    block = _on_bands(dictionary, speaker, stft)
    block = block if dictionary.is_universal else _widened(block, stft)
    return Sketch.of(block, Bands.proportional(stft.n_bins).widths, n_groups)


def _widened(block: Array, stft: Stft) -> Array:
    """Add the bundled atoms. In the joint model, 20 atoms alone score 3 dB below them."""
    if block.shape[1] >= BROAD_DICTIONARY:
        return block
    speech = _on_bands(Dictionary.speech(), None, stft)
    own = block[: len(speech)]
    return np.hstack([np.pad(own, ((0, len(speech) - len(own)), (0, 0))), speech])


@lru_cache(maxsize=64)
def _on_bands(dictionary: Dictionary, speaker: str | None, stft: Stft) -> Array:
    atoms = dictionary.atoms if speaker is None else dictionary[speaker]
    return Bands.proportional(stft.n_bins).resample(atoms, dictionary.frequencies, stft.bin_width)
