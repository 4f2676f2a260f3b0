"""The separator that needs only the past, and so can run on a live stream."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._basics.checks import check_choice, check_integer, check_number
from .._basics.types import Array
from .._engine.stft import LowDelayStft, Stft
from .._engine.stream import FrameDriver, separate_frames
from .._engine.threads import Threads
from .._models import acoustics, geometry
from .._models.bands import Bands
from .._models.live_tuning import LiveTuning
from .._models.online import FrameEstimate, OnlineModel, Seats
from .._models.tracking import Compass
from .._values.dictionary import Dictionary
from .._values.prior import EchoPrior, Prior
from .._values.recording import Recording
from .._values.scene import Scene
from .geometry_prior import known_prior
from .separator import Run, Separator, check_n_sources, with_progress
from .source_atoms import source_atoms

_SHORTEST_LATENCY, _LONGEST_LATENCY = 0.016, 1
_SHORTEST_MEMORY = 0.5
# Where newcomers are taken to be, in degrees above the array and in metres.
_ELEVATION, _DISTANCE = 15.0, 1.5


class OnlineSeparator(Separator):
    """Separate from the past alone, with a short delay, and follow people who move.

    :class:`Stream` runs it on audio as it arrives. ``transform`` gives what a stream would, with
    the delay taken off, so a search can tune it on recordings.

    It uses the recording's prior, or else the sources in its scene. With neither, there are
    ``n_sources`` places. Each is silent until a new talker takes it.

    Parameters
    ----------
    latency : float, default=0.064
        The longest delay, in seconds, from 0.016 up. Half the latency is twice the work.
    n_sources : int, optional
        The number of places. Needed only if the recording does not tell.
    noise : bool, default=False
        Give the background as one more, last, image. Otherwise the talkers share it equally.
    memory : float, default=4
        How many seconds of a talker's own speech their place is learned from.
    n_iter : int, default=5
        The updates of each frame. Fewer are faster.
    n_fft : int, optional
        The window of the analysis in samples, by default about 128 ms. It adds no delay, and the
        delay is never longer than it.
    n_jobs : int, optional
        The most cores that ``transform`` uses, at one for each recording.
    verbose : bool, optional
        Show a progress bar. By default, only for long work on a terminal.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sksep import OnlineSeparator, RoomGeometryPrior
    >>> from sksep.datasets import duong_scene, make_mixtures
    >>> X, y = make_mixtures(duong_scene(t60=0.13), duration=3)
    >>> pipe = make_pipeline(RoomGeometryPrior(), OnlineSeparator(latency=0.032))
    >>> pipe.fit(X).score(X, y) > 5
    True
    """

    def __init__(
        self,
        latency: float = 0.064,
        n_sources: int | None = None,
        noise: bool = False,
        *,
        memory: float = LiveTuning.memory,
        n_iter: int = LiveTuning.n_iter,
        n_fft: int | None = None,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self.latency = latency
        self.n_sources = n_sources
        self.noise = noise
        self.memory = memory
        self.n_iter = n_iter
        self.n_fft = n_fft
        self.n_jobs = n_jobs
        self.verbose = verbose

    _tuning = LiveTuning()

    @property
    def _has_noise(self) -> bool:
        return bool(self.noise)

    def _keeps_order(self, recording: Recording) -> bool:
        return known_prior(recording) is not None

    def _check(self, recording: Recording, stft: Stft) -> None:
        if not _SHORTEST_LATENCY <= check_number("latency", self.latency) <= _LONGEST_LATENCY:
            raise ValueError(
                f"latency is in seconds, from {_SHORTEST_LATENCY} to {_LONGEST_LATENCY}, "
                f"got {self.latency:g}"
            )
        if check_number("memory", self.memory) < _SHORTEST_MEMORY:
            raise ValueError(f"memory must be at least {_SHORTEST_MEMORY} s, got {self.memory:g}")
        if stft.n_fft < (least := round(_SHORTEST_LATENCY * stft.sample_rate)):
            raise ValueError(f"n_fft must be at least {least}, which is 16 ms, got {stft.n_fft}")
        check_integer("n_iter", self.n_iter, 1)
        check_choice("noise", self.noise, [False, True])
        check_n_sources(self.n_sources, recording, "OnlineSeparator")

    def driver(self, recording: Recording, *, mono: bool = False) -> FrameDriver:
        """Start to separate audio like a recording's. :class:`Stream` is built on it."""
        self._checked_stft(recording)
        stft = LowDelayStft.within(recording.sample_rate, self.latency, self.n_fft)
        tuning = replace(self._tuning, memory=float(self.memory), n_iter=int(self.n_iter))
        bands = Bands.proportional(stft.n_bins)
        [atoms] = source_atoms(Dictionary.speech(), recording.replace(speakers=None), 1, stft)
        seats = _seats(recording, self._n_sources(recording), stft, tuning)
        model = OnlineModel(stft, bands, atoms, seats, self._has_noise, tuning)
        reference = FrameEstimate.first_live if mono else None
        layout, dtype = self.layout(recording), recording.samples.dtype
        return FrameDriver(stft, model, layout, recording.n_channels, dtype, reference)

    def run(
        self, recording: Recording, threads: Threads, *, mono: bool = False, quiet: bool = False
    ) -> Run:
        """Start to separate one recording, a piece at a time. :func:`separate` is built on it."""
        driver = self.driver(recording, mono=mono)
        pieces = separate_frames(recording.samples, driver, threads)
        shown = with_progress(pieces, recording, not quiet and self.verbose)
        return Run(driver.stft, self.layout(recording), shown, None)


def seat_azimuth(recording: Recording, n_sources: int) -> Array:
    """Give the azimuth that a recording's scene has for each source, or NaN."""
    scene = recording.scene
    return scene.azimuth if scene and scene.n_sources else np.full(n_sources, np.nan)


def _seats(recording: Recording, n_sources: int, stft: Stft, tuning: LiveTuning) -> Seats:
    scene, prior = recording.scene, known_prior(recording)
    azimuth, compass = seat_azimuth(recording, n_sources), None
    if scene is not None:
        elevation, distance = _ELEVATION, _DISTANCE
        if scene.sources is not None:
            elevation, distance = np.median([scene.elevation, scene.distance], axis=1)
        compass = Compass.of(scene.microphones, elevation, distance, scene.speed_of_sound, stft)
    if prior is None:
        expected = np.tile(np.eye(recording.n_channels), (stft.n_bins, n_sources + 1, 1, 1))
        return Seats(expected, tuning.free_kappa, azimuth, are_free=True, compass=compass)
    background = acoustics.normalize(prior.coherence(stft).copy())[:, None]
    if not isinstance(prior, EchoPrior):
        expected = np.concatenate([prior.expected(stft), background], axis=1)
        return Seats(expected, tuning.measured_kappa, azimuth, compass=compass)
    expected = np.concatenate([prior.blurred(stft, tuning.direction_error), background], axis=1)
    moved = None
    if scene is not None and scene.sources is not None:
        moved = partial(_expected_at, scene, prior, stft, tuning)
    return Seats(
        expected, tuning.kappa, azimuth, is_geometric=True, compass=compass, expected_at=moved
    )


def _expected_at(
    scene: Scene, prior: EchoPrior, stft: Stft, tuning: LiveTuning, j: int, azimuth: float
) -> Array:
    """Give M of a source that has gone round the array, at the same distance and height."""
    way = geometry.unit_vectors(np.array([azimuth]), scene.elevation[j])
    lengths = geometry.distances(scene.center + scene.distance[j] * way, scene.microphones) + 1e-3
    gains = lengths.mean() / lengths * abs(prior.gains[j, :, 0]).mean()
    moved = Prior.from_echoes(
        lengths[..., None] / scene.speed_of_sound,
        gains[..., None] + 1e-30,
        microphones=scene.microphones,
        diffuse_power=prior.diffuse_power[j] + (prior.gains[j, :, 1:] ** 2).sum(axis=1).mean(),
        speed_of_sound=scene.speed_of_sound,
    )
    return moved.blurred(stft, tuning.direction_error)[:, 0]
