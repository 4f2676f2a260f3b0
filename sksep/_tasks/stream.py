"""Separating audio as it arrives."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._basics.checks import as_samples, check_integer, count_of
from .._basics.limits import MAX_CHANNELS
from .._basics.pipelines import unwrap
from .._basics.types import Array
from .._engine.model import Estimate
from .._engine.spectra import Spectra
from .._engine.stream import FrameDriver
from .._engine.threads import Threads
from .._estimators.geometry_prior import RoomGeometryPrior
from .._estimators.online import OnlineSeparator, seat_azimuth
from .._models.listening import TurnKeeper
from .._models.online import FrameEstimate
from .._values.prior import Prior
from .._values.recording import Recording
from .._values.scene import Scene
from .._values.turns import Turns
from .separate import prepare

LARGEST_SAMPLE = 1e30
_REHEARSED_HOPS = 8


class _NotYetError(Exception):
    """A step has asked for audio that has not arrived."""


@dataclass(frozen=True)
class _Future:
    """The samples of a stream, for steps that need only what is known of them."""

    n_channels: int
    dtype: Any
    n_times: int = 1

    def chunks(self) -> Iterator[Array]:
        raise _NotYetError


class Stream:
    """Separate audio as it arrives, with a fixed delay.

    Opening a stream compiles all that it needs, so the first ``push`` is as quick as any. It runs
    on one core, and any one thread at a time may call it.

    Parameters
    ----------
    estimator : estimator
        An :class:`OnlineSeparator`, or a pipeline or fitted search that ends in one. It needs no
        ``fit``. Earlier steps may use the scene, but not the audio.
    sample_rate : int
        In Hz.
    n_channels : int, optional
        Needed only if there is neither a scene nor a prior.
    scene, prior : optional
        As for :class:`Recording`.
    mono : bool, default=False
        Give the images at the first live microphone alone, which is less work.
    keep_turns : bool, default=False
        Remember ``turns``. They are all that grows with time, by about 150 bytes each.
    dtype : {float32, float64}, default=float32
        That of the images.

    Attributes
    ----------
    delay : int
        How many samples late the images are.
    names : tuple of str
        One for each image. The sources come first, and then any noise.

    Examples
    --------
    >>> from sksep import OnlineSeparator, Stream
    >>> from sksep.datasets import duong_scene, make_mixtures
    >>> [recording], _ = make_mixtures(duong_scene(), duration=1)
    >>> stream = Stream(OnlineSeparator(latency=0.032), 16000, scene=recording.scene)
    >>> stream.delay
    511
    >>> stream.push(recording.audio[:160]).shape
    (4, 160, 2)
    >>> stream.flush().shape
    (4, 511, 2)
    """

    def __init__(
        self,
        estimator: Any,
        sample_rate: int,
        n_channels: int | None = None,
        scene: Scene | None = None,
        prior: Prior | None = None,
        *,
        mono: bool = False,
        keep_turns: bool = False,
        dtype: Any = np.float32,
    ) -> None:
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, got {np.dtype(dtype)}")
        if n_channels is None:
            n_channels = getattr(scene or prior, "n_channels", None)
        self.n_channels = check_integer("n_channels", n_channels, 1, MAX_CHANNELS)
        silence = np.zeros((MAX_CHANNELS + 1, self.n_channels))
        recording = Recording(silence, sample_rate, scene, prior=prior)
        separator, recording = _prepared(estimator, recording, np.dtype(dtype))
        layout = separator.layout(recording)
        self.sample_rate, self.names = recording.sample_rate, layout.names
        self._sources, self._driver = layout.sources, separator.driver(recording, mono=mono)
        self._azimuth = seat_azimuth(recording, len(layout.sources)) if recording.scene else None
        self.delay = self._driver.stft.delay
        self._turns = TurnKeeper(len(layout.sources), self._driver.stft, keep=keep_turns)
        self._dead, self._reported = np.zeros((2, self.n_channels), bool)
        self._n_times, self._is_open, self._threads = 0, True, Threads()
        with self._threads:
            _rehearse(separator.driver(recording, mono=mono), self.n_channels, self._threads)

    def push(self, chunk: ArrayLike) -> Array:
        """Take the next samples, and give as many samples of the images, ``delay`` samples late.

        A chunk that is refused changes nothing, and the stream can go on.

        Parameters
        ----------
        chunk : array-like of shape (n, n_channels)
            Of any length. Integers are scaled to ±1 by their type. It is not kept.

        Returns
        -------
        ndarray of shape (n_images, n, n_channels)
            They sum to the delayed input.
        """
        samples = self._checked(chunk)
        images = self._advance(samples)
        self._n_times += len(samples)
        for i in np.flatnonzero(self._dead & ~self._reported):
            self._reported[i] = True
            message = f"channel {i + 1} has gone silent: it is left out until it comes back"
            warnings.warn(message, UserWarning, stacklevel=2)
        return images

    def flush(self) -> Array:
        """End the stream, and give the last ``(n_images, delay, n_channels)`` of the images."""
        images = self._advance(self._checked(np.zeros((self.delay, self.n_channels))))
        self._is_open = False
        return images

    @property
    def active(self) -> Array:
        """Whether each source is talking now. A pause between words does not end a turn."""
        return self._turns.active

    @property
    def azimuth(self) -> Array | None:
        """Each source's azimuth in degrees, or None if the microphones are not known.

        It is NaN for a place whose talker has not yet been heard.
        """
        return None if self._azimuth is None else np.array(self._azimuth)

    @property
    def dead(self) -> Array:
        """Whether each channel is left out now, because it is silent while others are not."""
        return self._dead.copy()

    @property
    def turns(self) -> Turns:
        """Who has spoken when, in the seconds of the input. It needs ``keep_turns=True``."""
        spans = self._turns.spans(self._n_times / self.sample_rate)
        return Turns((self._sources[j], start, end) for j, start, end in spans)

    def _checked(self, chunk: ArrayLike) -> Array:
        if not self._is_open:
            raise ValueError("the stream has been flushed, which ends it: open a new one")
        samples = np.asarray(chunk)
        if samples.ndim != 2 or samples.shape[1] != self.n_channels:
            raise ValueError(
                f"a chunk must have shape (n, {self.n_channels}), as the stream has "
                f"{count_of(self.n_channels, 'channel')}, got {samples.shape}"
            )
        if not samples.size:
            return samples
        samples = as_samples("the chunk", samples)
        if (peak := float(abs(samples).max())) > LARGEST_SAMPLE:
            raise ValueError(f"the chunk has a sample of {peak:g}, where full scale is 1")
        return samples

    def _advance(self, samples: Array) -> Array:
        # BLAS is held only within a call, as the next may come from another thread.
        with self._threads:
            return self._driver.push(samples, self._threads, self._watch)

    def _watch(self, frame: Spectra, estimate: Estimate) -> None:
        assert isinstance(estimate, FrameEstimate)
        self._turns.update(estimate.talking)
        self._dead = estimate.dead
        if self._azimuth is not None:
            self._azimuth = estimate.azimuth

    def __repr__(self) -> str:
        counts = count_of(len(self.names), "image"), count_of(self.n_channels, "channel")
        return f"Stream({', '.join(counts)}, {self.sample_rate} Hz, delay={self.delay})"


def _prepared(
    estimator: Any, recording: Recording, dtype: Any
) -> tuple[OnlineSeparator, Recording]:
    """Run the steps of an estimator on what is known before any audio."""
    steps, last = unwrap(estimator)
    if not isinstance(last, OnlineSeparator):
        raise ValueError(
            f"a stream needs an OnlineSeparator, or a pipeline or fitted search that ends in one, "
            f"got {type(last).__name__}"
        )
    has_sources = recording.scene and recording.scene.n_sources
    if not has_sources and all(isinstance(step, RoomGeometryPrior) for step in steps):
        estimator = last
    future = _Future(recording.n_channels, dtype)
    with suppress(_NotYetError):
        separator, recording = prepare(estimator, recording.replace(samples=future))
        if recording.samples is future and isinstance(separator, OnlineSeparator):
            return separator, recording
    names = [type(step).__name__ for step in steps if not isinstance(step, RoomGeometryPrior)]
    raise ValueError(
        f"{' or '.join(names)} needs the whole recording, which a stream does not have: before an "
        "OnlineSeparator, keep only steps that use the scene, such as RoomGeometryPrior"
    )


def _rehearse(driver: FrameDriver, n_channels: int, threads: Threads) -> None:
    """Compile every kernel, with a pause and then a burst of noise in a driver of no other use."""
    n_times = driver.stft.n_fft + _REHEARSED_HOPS * driver.stft.hop_length
    rng, shape = np.random.default_rng(0), (n_times, n_channels)
    for level in 1e-4, 1.0:
        driver.push(level * rng.normal(size=shape), threads)
