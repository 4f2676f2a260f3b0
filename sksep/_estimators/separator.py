"""What every separator shares: the checks, the STFT, the loop over recordings, the score."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._basics.checks import check_integer, check_number, count_of
from .._basics.limits import MAX_COVARIANCE_BYTES, MAX_SOURCES
from .._basics.progress import progress_bar
from .._basics.types import Array
from .._engine.blocks import Piece, block_frames, join_images, read_blocks, separate_blocks
from .._engine.jobs import map_jobs, n_cores
from .._engine.model import Layout, Model
from .._engine.stft import Stft, check_stft
from .._engine.threads import Threads
from .._models.microphones import OnHealthyChannels
from .._models.supplied import SuppliedModel
from .._values.prior import Prior
from .._values.recording import Recording, check_recordings
from .._values.scene import numbered_names
from .._values.turns import Turns
from ..metrics import sdr_scorer
from .base import RecordingTransformer
from .inspection import Inspection

_FEWEST_HOPS = 15


class Run(NamedTuple):
    """A separation under way."""

    stft: Stft
    layout: Layout
    pieces: Iterator[Piece]
    turns: Turns | None
    """Those that guide it, if any do."""


class Plan(NamedTuple):
    """How one recording is to be separated."""

    model: Model
    fitted: Array
    """Whether each frame goes to the model. The others are all background."""
    turns: Turns | None = None


class Separator(RecordingTransformer):
    """The base of the separators, and of your own.

    A subclass stores its parameters in ``__init__`` and supplies :meth:`estimate`. It inherits the
    checks, the STFT, blocks, threads, scoring and separating from disk. If it stores ``n_fft``,
    ``hop_length``, ``block_duration``, ``n_sources``, ``n_jobs`` or ``verbose``, they mean what
    they do in :class:`FullRankMAPSeparator`.

    Examples
    --------
    >>> import numpy as np
    >>> from sksep import Separator
    >>> from sksep.datasets import duong_scene, make_mixtures
    >>> class EqualShares(Separator):
    ...     def estimate(self, spectra, recording, stft):
    ...         return np.ones((recording.n_sources, *spectra.shape[:2]))
    >>> X, y = make_mixtures(duong_scene(), duration=1)
    >>> EqualShares().fit_transform(X)[0].shape
    (4, 16000, 2)
    """

    n_fft: int | None = None
    hop_length: int | None = None
    block_duration: float | None = None
    n_sources: int | None = None
    n_jobs: int | None = None
    verbose: int | None = None

    def estimate(
        self, spectra: Array, recording: Recording, stft: Stft
    ) -> Array | tuple[Array, Array]:
        """Estimate the sources in one block of a recording. Supply this in your own separator.

        Parameters
        ----------
        spectra : complex ndarray of shape (n_bins, n_frames, n_channels)
            The block's frames, as :meth:`Stft.forward` gives them.
        recording : Recording
            With its scene, prior and whatever else is known.
        stft : Stft

        Returns
        -------
        variances : ndarray of shape (n_sources, n_bins, n_frames)
            Each source's power, or a mask. Only the ratios between the sources matter.
        covariances : complex ndarray of shape (n_sources, n_bins, n_channels, n_channels)
            Optional. With them the images come from the multichannel Wiener filter, and without
            them from a mask.
        """
        raise NotImplementedError(
            f"{type(self).__name__} does not supply estimate(spectra, recording, stft)"
        )

    def _make_model(self, recording: Recording, stft: Stft) -> Model:
        """Give the model of one recording. The separators of sksep have their own."""
        if not self._n_sources(recording):
            raise ValueError(
                f"{type(self).__name__} cannot tell how many sources the recording has: give it "
                "a scene with sources, a prior or turns"
            )
        supply = partial(self.estimate, recording=recording, stft=stft)
        return SuppliedModel(supply, self._n_sources(recording), f"{type(self).__name__}.estimate")

    @property
    def _has_noise(self) -> bool:
        """Whether the background is an image of its own."""
        return False

    @property
    def _has_background(self) -> bool:
        """Whether the model has a background, which stands for the frames that hold no more."""
        return False

    def _keeps_order(self, recording: Recording) -> bool:
        """Tell whether the images come in the order of the recording's sources."""
        return True

    def _check(self, recording: Recording, stft: Stft) -> None:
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
            self._checked_stft(recording)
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
        return map_jobs(partial(self._images, len(X) > 1), X, self.n_jobs, self.verbose)

    def score(
        self, X: list[Recording], y: list[Array], sample_weight: ArrayLike | None = None
    ) -> float:
        """Give the mean SDR in dB, over the sources of each recording and then over ``X``.

        Images that come in no known order, as located sources do, are scored in their best one.
        """
        return sdr_scorer(self, X, y, sample_weight=sample_weight)

    def layout(self, recording: Recording) -> Layout:
        """Give the ``names`` of a recording's images, and say which is ``noise``."""
        keeps_order = self._keeps_order(recording)
        names = recording.names
        if not (names and keeps_order):
            names = numbered_names(self._n_sources(recording))
        taken = {name.casefold() for name in names}
        spare = (f"noise{number or ''}" for number in range(len(names) + 1))
        noise = next(name for name in spare if name not in taken) if self._has_noise else None
        # Turns alone give the order of first speech, which is seldom that of ``y``.
        is_listed = bool(
            recording.prior or recording.speakers or (recording.scene and recording.scene.n_sources)
        )
        return Layout(names, noise, keeps_order and recording.ordered and is_listed)

    def run(
        self, recording: Recording, threads: Threads, *, mono: bool = False, quiet: bool = False
    ) -> Run:
        """Start to separate one recording, a piece at a time. :func:`separate` is built on it."""
        stft, layout = self._checked_stft(recording), self.layout(recording)
        inspection = Inspection.of(recording, threads)
        (model, fitted, turns), health = self._plan(inspection, stft, threads), inspection.health
        if not health.is_perfect:
            model = OnHealthyChannels(model, health)
        longest = block_frames(stft, recording.n_channels, len(layout.sources), self.block_duration)
        blocks = read_blocks(recording.samples, stft, fitted, longest, threads)
        channels = slice(health.best, health.best + 1) if mono else slice(None)
        pieces = separate_blocks(recording.samples, blocks, stft, model, layout, threads, channels)
        return Run(
            stft, layout, with_progress(pieces, recording, not quiet and self.verbose), turns
        )

    def _plan(self, inspection: Inspection, stft: Stft, threads: Threads) -> Plan:
        model = self._make_model(inspection.healthy, stft)
        if self._has_background:
            return Plan(model, inspection.sounding(stft, threads))
        return Plan(model, np.ones(stft.n_frames(inspection.healthy.n_times), bool))

    def _images(self, quiet: bool, recording: Recording, threads: Threads) -> Array:
        return join_images(self.run(recording, threads, quiet=quiet).pieces, recording.n_times)

    def _checked_stft(self, recording: Recording) -> Stft:
        stft = check_stft(recording.sample_rate, self.n_fft, self.hop_length)
        if self.block_duration not in (None, math.inf):
            shortest = _FEWEST_HOPS * stft.hop_length / stft.sample_rate
            if check_number("block_duration", self.block_duration, positive=True) < shortest:
                raise ValueError(
                    f"block_duration must be at least {shortest:.3g} s, or {_FEWEST_HOPS} hops, "
                    f"got {self.block_duration:g}: fewer frames cannot place a source"
                )
        if recording.n_channels < 2:
            raise ValueError("the recording has 1 channel, and separation needs at least 2")
        self._check(recording, stft)
        n_sources = self._n_sources(recording)
        if 8 * stft.n_bins * n_sources * recording.n_channels**2 > MAX_COVARIANCE_BYTES:
            raise ValueError(
                f"{recording.n_channels} channels, {count_of(n_sources, 'source')} and n_fft="
                f"{stft.n_fft} need over {MAX_COVARIANCE_BYTES >> 30} GB of covariances, which "
                "is the limit: lower the sample rate or n_fft"
            )
        return stft

    def _n_sources(self, recording: Recording) -> int:
        return self.n_sources or recording.n_sources

    def _required_prior(self, recording: Recording) -> Prior:
        if recording.prior is None:
            name = type(self).__name__
            raise ValueError(
                f"{name} needs a prior, and the recording has none. Put RoomGeometryPrior before "
                f"it, as in make_pipeline(RoomGeometryPrior(), {name}()), or pass "
                "Recording(..., prior=prior)"
            )
        return recording.prior


def with_progress(
    pieces: Iterable[Piece], recording: Recording, verbose: int | None
) -> Iterator[Piece]:
    """Count the seconds of the pieces on a progress bar, as they pass."""
    with progress_bar(recording.duration, "s", verbose) as bar:
        for piece in pieces:
            bar.update(min(piece.images.shape[1] / recording.sample_rate, bar.total - bar.n))
            yield piece


def check_n_sources(n_sources: Any, recording: Recording, needed_by: str | None) -> None:
    """Check an ``n_sources`` parameter against what a recording says."""
    if n_sources is None:
        if needed_by and not recording.n_sources:
            raise ValueError(f"{needed_by} needs n_sources, as the recording does not tell it")
        return
    n_sources = check_integer("n_sources", n_sources, 1, MAX_SOURCES)
    if recording.n_sources not in (0, n_sources):
        found = count_of(recording.n_sources, "source")
        raise ValueError(f"n_sources is {n_sources} but the recording has {found}")
