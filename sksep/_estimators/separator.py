"""What every separator shares: the checks, the STFT, the loop over recordings, the score."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._basics.checks import check_integer, check_number, count_of
from .._basics.limits import MAX_COVARIANCE_BYTES, MAX_SOURCES
from .._basics.progress import progress_bar
from .._basics.types import Array
from .._engine.blocks import Block, Model, block_hops, separate_blocks
from .._engine.jobs import map_jobs, n_cores
from .._engine.stft import Stft, check_stft
from .._engine.threads import Threads
from .._values.prior import Prior
from .._values.recording import Recording, Setup, check_recordings
from .._values.scene import numbered_names
from ..metrics import sdr_scorer
from .base import RecordingTransformer


class Separator(RecordingTransformer):
    """The base of the separators. A subclass stores its parameters and supplies ``_model``."""

    n_fft: int | None
    hop_length: int | None
    block_duration: float | None = None
    n_jobs: int | None
    verbose: int | None

    @property
    def _keeps_order(self) -> bool:
        """Whether the images come in the order of the scene's sources."""
        return True

    def _model(self, setup: Setup, stft: Stft) -> Model:
        """Give the function that fits one block of a recording."""
        raise NotImplementedError

    def _check(self, setup: Setup, stft: Stft) -> None:
        """Check the subclass's own parameters, alone and against one recording."""

    def _learn(self, X: list[Recording], y: Any) -> None:
        """Set the fitted attributes."""

    def fit(self, X: list[Recording], y: Any = None) -> Self:
        """Check the parameters against the data, and learn from ``y`` what they ask for.

        Nothing is separated.

        Parameters
        ----------
        X : list of Recording
        y : list of ndarray of shape (n_sources, n_times, n_channels), optional
            The true images. Only ``m="learn"`` and a :class:`DictionaryLearner` need them.
        """
        X = check_recordings(X)
        n_cores(self.n_jobs)
        for recording in X:
            self._checked_stft(recording._setup)
        self._learn(X, y)
        self.n_recordings_in_ = len(X)
        return self

    def transform(self, X: list[Recording]) -> list[Array]:
        """Separate each recording.

        Parameters
        ----------
        X : list of Recording

        Returns
        -------
        list of ndarray of shape (n_sources, n_times, n_channels)
            Each source as every microphone hears it, in the scene's order. They sum to the
            mixture, and are float32 unless it is float64.
        """
        check_is_fitted(self)
        X = check_recordings(X)
        verbose = self.verbose if len(X) == 1 else False
        return map_jobs(partial(self._images, verbose), X, self.n_jobs, self.verbose)

    def score(self, X: list[Recording], y: list[Array]) -> float:
        """Give the mean SDR in dB, over the sources of each recording and then over ``X``."""
        return sdr_scorer(self, X, y)

    def _images(self, verbose: int | None, recording: Recording, threads: Threads) -> Array:
        n_times = recording.n_times
        blocks = self._blocks(recording._setup, [recording.audio], n_times, threads, verbose)
        return join_images(blocks, n_times)

    def _checked_stft(self, setup: Setup) -> Stft:
        stft = check_stft(setup.sample_rate, self.n_fft, self.hop_length)
        if self.block_duration not in (None, math.inf):
            check_number("block_duration", self.block_duration, positive=True)
        if setup.n_channels < 2:
            raise ValueError("the recording has 1 channel, and separation needs at least 2")
        self._check(setup, stft)
        n_sources = self._n_sources(setup)
        if 8 * stft.n_bins * n_sources * setup.n_channels**2 > MAX_COVARIANCE_BYTES:
            raise ValueError(
                f"{setup.n_channels} channels, {count_of(n_sources, 'source')} and n_fft="
                f"{stft.n_fft} need over {MAX_COVARIANCE_BYTES >> 30} GB of covariances, which "
                "is the limit: lower the sample rate or n_fft"
            )
        return stft

    def _n_sources(self, setup: Setup) -> int:
        return getattr(self, "n_sources", None) or setup.n_sources

    @property
    def _has_noise(self) -> bool:
        return bool(getattr(self, "noise", False))

    def _names(self, setup: Setup) -> tuple[str, ...]:
        """Name the images: as in the scene, unless they come in no known order."""
        names = numbered_names(self._n_sources(setup))
        if setup.scene and setup.scene.n_sources and self._keeps_order:
            names = setup.scene.names
        if not self._has_noise:
            return names
        taken = {name.casefold() for name in names}
        spare = (f"noise{number or ''}" for number in range(len(names) + 1))
        return *names, next(name for name in spare if name not in taken)

    def _blocks(
        self,
        setup: Setup,
        chunks: Iterable[Array],
        n_times: int,
        threads: Threads,
        verbose: int | None,
    ) -> Iterator[Block]:
        """Separate audio that arrives in chunks."""
        stft = self._checked_stft(setup)
        model = self._model(setup, stft)
        hops = block_hops(stft, setup.n_channels, self._n_sources(setup), self.block_duration)
        with progress_bar(n_times / setup.sample_rate, "s", verbose) as bar:
            for block in separate_blocks(chunks, n_times, stft, model, hops, threads):
                yield block
                bar.update(min(block.images.shape[1] / setup.sample_rate, bar.total - bar.n))

    def _required_prior(self, setup: Setup) -> Prior:
        if setup.prior is None:
            name = type(self).__name__
            raise ValueError(
                f"{name} needs a prior, and the recording has none. Put RoomGeometryPrior before "
                f"it, as in make_pipeline(RoomGeometryPrior(), {name}()), or pass "
                "Recording(..., prior=prior)"
            )
        return setup.prior


def join_images(blocks: Iterable[Block], n_times: int) -> Array:
    """Put the blocks' images end to end."""
    images = np.empty(0)
    for block in blocks:
        n_sources, length, n_channels = block.images.shape
        if length == n_times:
            images = block.images
            continue
        if not block.start:
            images = np.empty((n_sources, n_times, n_channels), block.images.dtype)
        images[:, block.start : block.start + length] = block.images
    return images


def check_n_sources(n_sources: Any, setup: Setup, needed_by: str | None) -> None:
    """Check an ``n_sources`` parameter against what a recording says."""
    if n_sources is None:
        if needed_by and not setup.n_sources:
            raise ValueError(f"{needed_by} needs n_sources, as the recording does not tell it")
        return
    n_sources = check_integer("n_sources", n_sources, 1, MAX_SOURCES)
    if setup.n_sources not in (0, n_sources):
        found = count_of(setup.n_sources, "source")
        raise ValueError(f"n_sources is {n_sources} but the recording has {found}")
