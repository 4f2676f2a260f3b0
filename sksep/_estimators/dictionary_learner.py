"""Learning each speaker's atoms from clean speech."""

import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._basics.checks import check_integer, check_numbers
from .._basics.types import Array
from .._engine.jobs import map_jobs
from .._engine.stft import Stft, check_stft
from .._engine.threads import Threads
from .._models.learning import POWER_FLOOR, factorize, learn_atoms
from .._values.dictionary import Dictionary, check_atom_count
from .._values.recording import Recording, check_recordings
from .base import RecordingTransformer, draw_seed

_FRAMES_A_PIECE = 512
# Frames this far below a speaker's usual level are silence. Itakura-Saito ignores level, so they
# would claim as many atoms as speech does.
_SILENCE = 3e-6


class DictionaryLearner(RecordingTransformer):
    """Learn spectral atoms for each speaker, by Itakura-Saito NMF of clean speech.

    Parameters
    ----------
    n_atoms : int, default=10
        For each speaker. About 20 suit a speaker's own dictionary.
    n_iter : int, default=100
        The number of multiplicative updates.
    n_fft, hop_length : int, optional
        In samples. By default about 128 ms, and half of that. With several sample rates in
        ``X``, they hold at the lowest, whose band is the one that is learned.
    random_state : int, RandomState or None, default=0
        Seeds the first atoms.
    n_jobs : int, optional
        The most cores to use; speakers are learned in parallel. ``None`` follows the BLAS
        thread limit.
    verbose : bool, optional
        Show a progress bar. By default, only for long work on a terminal.

    Attributes
    ----------
    dictionary_ : Dictionary
        One block for each speaker, in order of first appearance.
    components_ : ndarray of shape (n_speakers * n_atoms, n_bins)
        The atoms. Each sums to one.

    Examples
    --------
    >>> from sksep import DictionaryLearner
    >>> from sksep.datasets import load_speech
    >>> learner = DictionaryLearner(n_atoms=5, n_iter=10).fit(load_speech())
    >>> learner.dictionary_
    Dictionary(20 atoms, 4 speakers, up to 8000 Hz)
    """

    def __init__(
        self,
        n_atoms: int = 10,
        n_iter: int = 100,
        n_fft: int | None = None,
        hop_length: int | None = None,
        *,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self.n_atoms = n_atoms
        self.n_iter = n_iter
        self.n_fft = n_fft
        self.hop_length = hop_length
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: list[Recording], y: Any = None) -> Self:
        """Learn from clean recordings that each carry ``speakers=[name]``.

        Recordings with one name are joined. Silence is left out.
        """
        check_integer("n_atoms", self.n_atoms, 1)
        check_integer("n_iter", self.n_iter, 1)
        X = check_recordings(X)
        by_speaker: dict[str, list[Recording]] = {}
        for index, recording in enumerate(X):
            if not recording.speakers or len(recording.speakers) != 1 or not recording.speakers[0]:
                raise ValueError(
                    f"X[{index}] must be one speaker alone, named as in Recording(audio, "
                    f"sample_rate, speakers=['name']), got speakers={recording.speakers!r}"
                )
            by_speaker.setdefault(recording.speakers[0], []).append(recording)
        check_atom_count(self.n_atoms * len(by_speaker))
        for name, recordings in by_speaker.items():
            if not any(recording.audio.any() for recording in recordings):
                raise ValueError(f"the audio of speaker {name!r} is all silence")

        stft = check_stft(min(r.sample_rate for r in X), self.n_fft, self.hop_length)
        learn = partial(self._learn_speaker, stft, draw_seed(self.random_state))
        blocks = map_jobs(
            learn, [*by_speaker.items()], self.n_jobs, self.verbose, "speaker", threaded=False
        )
        self.dictionary_ = Dictionary(dict(zip(by_speaker, blocks, strict=True)), stft.frequencies)
        self.components_ = self.dictionary_.atoms.T
        self._stft = stft
        return self

    def _learn_speaker(
        self, stft: Stft, seed: int, speech: tuple[str, list[Recording]], threads: Threads
    ) -> Array:
        name, recordings = speech
        power, _ = _power(recordings, stft)
        levels = power.mean(axis=1)
        kept = np.flatnonzero(levels > _SILENCE * np.average(levels, weights=levels))
        for start in range(0, len(kept), _FRAMES_A_PIECE):  # In place: it may be an hour long.
            rows = kept[start : start + _FRAMES_A_PIECE]
            power[start : start + len(rows)] = power[rows] / levels[kept].mean() + POWER_FLOOR
        rng = np.random.default_rng([seed, zlib.crc32(name.encode(errors="replace"))])
        return learn_atoms(power[: len(kept)], self.n_atoms, self.n_iter, rng)

    def transform(self, X: list[Recording]) -> list[Array]:
        """Give each recording's activations of all the atoms, ``(n_frames, all atoms)``."""
        check_is_fitted(self)
        X = check_recordings(X)
        return map_jobs(self._activations, X, self.n_jobs, self.verbose, threaded=False)

    def _activations(self, recording: Recording, threads: Threads) -> Array:
        power, level = _power([recording], self._stft)
        power += np.float32(POWER_FLOOR)
        atoms = self.dictionary_.atoms[: power.shape[1]]
        return level * factorize(power, atoms, self.n_iter, learn=False)[1]

    def inverse_transform(self, X: list[Array]) -> list[Array]:
        """Give the power spectrogram, ``(n_frames, n_bins)``, of each item's activations."""
        check_is_fitted(self)
        checked = [check_numbers("activations", item) for item in X]
        for item in checked:
            if item.ndim != 2 or item.shape[1] != len(self.components_):
                raise ValueError(
                    f"activations must be a list of arrays of shape (n_frames, "
                    f"{len(self.components_)}), got one of shape {item.shape}"
                )
        return [item.astype(np.float32) @ self.components_ for item in checked]


def _power(recordings: list[Recording], stft: Stft) -> tuple[Array, float]:
    """Give the joined spectrograms on the bins of ``stft``, at mean 1, and their true mean."""
    pieces = [piece for recording in recordings for piece in _pieces(recording, stft)]
    n_bins = min(power.shape[1] for power, _ in pieces)
    level = sum(float(power.sum()) * scale for power, scale in pieces)
    level /= sum(power.size for power, _ in pieces)
    joined = np.empty((sum(len(power) for power, _ in pieces), n_bins), np.float32)
    stop = len(joined)
    while pieces:
        power, scale = pieces.pop()
        joined[stop - len(power) : stop] = power[:, :n_bins] * (scale / (level or 1))
        stop -= len(power)
    return joined, level


def _pieces(recording: Recording, stft: Stft) -> Iterator[tuple[Array, float]]:
    """Yield a spectrogram a few frames at a time, each piece with the factor of its level."""
    ratio = recording.sample_rate / stft.sample_rate
    own = Stft(recording.sample_rate, round(stft.n_fft * ratio), round(stft.hop_length * ratio))
    n_frames, lead = own.n_frames(recording.n_times), own.overlap // own.hop_length + 1
    for first in range(0, n_frames, _FRAMES_A_PIECE):
        start, last = max(first - lead, 0), min(first + _FRAMES_A_PIECE, n_frames)
        spectra = own.analyze(recording.audio[start * own.hop_length : last * own.hop_length])
        power = spectra.power[: stft.n_bins, first - start : last - start]
        yield power.T, (spectra.scale / ratio) ** 2
