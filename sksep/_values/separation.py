"""One recording's separation, with the model that made it."""

from functools import cached_property
from typing import Any

import numpy as np

from .._basics.checks import count_of
from .._basics.types import Array
from .._engine.model import Layout
from .._engine.stft import Stft
from .._io.players import players
from .._kernels import hermitian
from .._models import activity
from .prior import GridPrior, Prior
from .recording import Recording
from .room import TYPICAL_ROOM
from .turns import Turns
from .value import Value


class Separation(Value):
    """What :func:`separate` found in one recording. In a notebook it shows audio players.

    Attributes
    ----------
    images : ndarray of shape (n_sources, n_times, n_channels)
        As ``transform`` gives them.
    variances : ndarray of shape (n_sources, n_bins, n_frames)
        The power of each source in the STFT, at the level of the recording.
    covariances : complex ndarray of shape (n_sources, n_bins, n_channels, n_channels)
        The spatial covariances, each with a trace of ``n_channels``. For a long recording,
        the mean over its blocks, weighted by the source's power in each.
    loss : ndarray of shape (n_iter,)
        The model's loss at the start of each iteration, summed over any blocks.
    recording : Recording
        As the separator received it, with its scene and prior.
    """

    images: Array
    variances: Array
    covariances: Array
    loss: Array
    recording: Recording
    _stft: Stft
    _layout: Layout
    _guide: Turns | None

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("make a Separation with sksep.separate(estimator, recording)")

    @classmethod
    def of(cls, stft: Stft, layout: Layout, turns: Turns | None, **attributes: Any) -> Separation:
        """Make one from a run's results. Users call :func:`separate`."""
        return cls._of(_stft=stft, _layout=layout, _guide=turns, **attributes)

    @property
    def names(self) -> tuple[str, ...]:
        """One for each image."""
        return self._layout.names

    @cached_property
    def turns(self) -> Turns:
        """Who spoke when, under ``names``. A turn bridges pauses of under 0.35 s.

        They are the turns that guided the separation, or else those that its variances show.
        """
        if self._guide is not None:
            return self._guide
        names = self._layout.sources
        active = activity.from_variances(self.variances[: len(names)], self._stft)
        spans = activity.spans(active, self._stft, self.recording.duration)
        found = Turns((names[j], start, end) for j, start, end in spans)
        return found.merged(activity.LONGEST_PAUSE)

    @property
    def sample_rate(self) -> int:
        """In Hz."""
        return self.recording.sample_rate

    @property
    def frequencies(self) -> Array:
        """The frequency of each bin, in Hz."""
        return self._stft.frequencies

    @property
    def times(self) -> Array:
        """The centre of each frame, in seconds."""
        return self._stft.times(np.arange(self.variances.shape[2]))

    def as_prior(self) -> Prior:
        """Give what this recording taught about the room, for another of the same scene.

        The prior serves only the STFT that it was learned with. A noise image is left out.
        """
        talkers = hermitian.pack(self.covariances[: len(self._layout.sources)].swapaxes(0, 1))
        t60 = (self.recording.prior or TYPICAL_ROOM).t60
        return GridPrior.of(talkers, self._stft, locked=True, t60=t60)

    def __repr__(self) -> str:
        counts = count_of(len(self.images), "image"), count_of(self.images.shape[2], "channel")
        return f"Separation({', '.join(counts)}, {self.recording.duration:.4g} s)"

    def _repr_html_(self) -> str:
        return players(self.recording.audio, self.images, self.names, self.sample_rate)
