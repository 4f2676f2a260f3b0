"""Dry speech, from a folder or from the package."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.signal import resample_poly

from .._basics.checks import check_sample_rate
from .._basics.types import Array
from .._io.audio import audio_files
from .._io.files import BUNDLED, PathLike
from .._values.recording import Recording, check_recordings

type Speech = PathLike | Sequence[Recording] | None


def load_speech(folder: PathLike | None = None, sample_rate: int = 16000) -> list[Recording]:
    """Read dry speech, one mono recording for each speaker.

    Parameters
    ----------
    folder : path, optional
        Each subfolder is one speaker, whose files are joined in order of name. A file
        directly in the folder is a speaker too. By default, the four synthetic voices that
        come with sksep, 10 s each.
    sample_rate : int, default=16000
        The speech is resampled to this rate.

    Returns
    -------
    list of Recording
        Each carries ``speakers=[name]``, as :class:`~sksep.DictionaryLearner` needs.

    Examples
    --------
    >>> from sksep.datasets import load_speech
    >>> [voice.speakers[0] for voice in load_speech()]
    ['baker', 'gardener', 'keeper', 'pilot']
    """
    folder = BUNDLED / "voices" if folder is None else folder
    sample_rate = check_sample_rate(sample_rate)
    clips: dict[str, list[Array]] = {}
    for path in audio_files(folder):
        first, *rest = path.relative_to(folder).parts
        clip = dry_signal(Recording.from_file(path), sample_rate)
        clips.setdefault(first if rest else path.stem, []).append(clip)
    return [
        Recording(np.concatenate(clips.pop(name)), sample_rate, speakers=[name])
        for name in list(clips)
    ]


def check_speech(speech: Speech, sample_rate: int) -> list[Recording]:
    """Give the voices that a ``speech`` argument means."""
    if isinstance(speech, str) or not isinstance(speech, Iterable):
        return load_speech(speech, sample_rate)
    return check_recordings(speech, "speech")


def choose_voices(voices: list[Recording], count: int, rng: np.random.Generator) -> list[Recording]:
    """Draw some voices, which repeat only if there are too few."""
    return [voices[i] for i in np.resize(rng.permutation(len(voices)), count)]


def speaker_names(voices: list[Recording]) -> tuple[str | None, ...]:
    """Give the name of each voice, or None if it has none."""
    return tuple(voice.speakers[0] if voice.speakers else None for voice in voices)


def dry_signal(recording: Recording, sample_rate: int) -> Array:
    """Give the mean of a recording's channels at another rate."""
    mono = recording.audio[:, 0] if recording.n_channels == 1 else recording.audio.mean(axis=1)
    if recording.sample_rate == sample_rate:
        return mono
    return resample_poly(mono, sample_rate, recording.sample_rate)
