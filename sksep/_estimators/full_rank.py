"""Duong's full-rank MAP model, with free variances or with Separake's dictionary."""

import numbers
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._basics.checks import check_choice, check_integer, check_number, count_of, is_auto
from .._basics.types import Array
from .._engine.jobs import map_jobs, n_cores
from .._engine.model import Model
from .._engine.spectra import Spectra
from .._engine.stft import Stft, check_stft
from .._engine.threads import Threads
from .._io.refiner import check_refiner, load_network
from .._models import acoustics, wishart
from .._models.bands import Bands
from .._models.calibration import calibrate, direction_error
from .._models.conversation import ConversationModel
from .._models.full_rank import Fit, FreeVariances, FullRankModel, Refiner
from .._models.joint import JointModel
from .._models.network import NetworkRefiner
from .._models.refiners import SuppliedRefiner
from .._models.tuning import Tuning
from .._values.prior import EchoPrior, Prior
from .._values.recording import Recording, check_references
from .._values.room import TYPICAL_ROOM
from .base import draw_seed
from .geometry_prior import known_prior
from .guidance import Guidance, heard_turns
from .inspection import Inspection, source_places
from .separator import Plan, Separator, check_n_sources
from .source_atoms import check_dictionary, fit_dictionary, source_sketches

# Duong's own settings, for free variances.
_PAPER_GAMMA, _PAPER_ITERATIONS = 50.0, 20


class FullRankMAPSeparator(Separator):
    """Separate with a full-rank spatial covariance for each source, drawn to a prior.

    By default the sources' variances come from a universal speech dictionary. Duong's own
    algorithm is ``FullRankMAPSeparator(dictionary=None, gamma=50, n_fft=1024, n_iter=20)``.

    A recording with ``turns`` needs no prior: each person's place is learned from their turns,
    and their image is silent outside them.

    Parameters
    ----------
    gamma : float or "auto", default="auto"
        The weight of the prior. 0 is maximum likelihood. "auto" is 0.15 with a dictionary,
        which suits a measured prior too, and 50 without. With turns, it weighs a person's usual
        place against that of one turn. ``gamma`` and ``m`` act only through
        ``gamma * (m + n_channels)``, the prior's weight counted in frames.
    m : float, "auto" or "learn", default="auto"
        The prior's degrees of freedom, above ``n_channels - 1``. "auto" goes by the T60.
        "learn" finds it from the true images in ``fit(X, y)``.
    dictionary : "speech", Dictionary, DictionaryLearner or None, default="speech"
        The model of the variances. A learner is trained on the true images in
        ``fit(X, y)``. ``None`` leaves the variances free. A speaker's block of under 256
        atoms is used together with the bundled ones, as alone it separates worse.
    n_iter : int, optional
        By default 34 with a dictionary and 20 without.
    n_fft, hop_length : int, optional
        In samples. By default about 128 ms, and half of that.
    init : {"prior", "blind"}, default="prior"
        "blind" starts from clusters of the frames and needs no prior. The order of the
        sources is then arbitrary.
    n_sources : int, optional
        Needed only if the recording does not tell.
    noise : bool, default=False
        Give the background as one more, last, image. Otherwise the sources share it equally.
    refiner : "speech", path, callable or None, default=None
        A network that sharpens the variances. A callable is ``f(spectra, estimate)``, with
        spectra of shape ``(n_bins, n_frames, n_channels)`` and a :class:`BlockEstimate`. It gives
        new variances or masks, for that block's frames or for the whole recording's.
    dry : bool, default=False
        Make images for a speech recogniser, best after :class:`Dereverberator`. The refiner
        puts late reverberation in the noise image, and each known turn is blended with a
        beamformer's output. It acts only with ``noise=True``.
    block_duration : float, optional
        Longer recordings are separated in blocks of at most this many seconds of sound.
        By default 30, or less where that would take too much memory.
    random_state : int, RandomState or None, default=0
        Seeds the atoms that adapt to the recording.
    n_jobs : int, optional
        The most cores to use. ``None`` follows the BLAS thread limit.
    verbose : bool, optional
        Show a progress bar. By default, only for long work on a terminal.

    Attributes
    ----------
    m_ : float or None
        The m given or learned. With "auto", the one that all of ``X`` shares, if any.
    dictionary_ : Dictionary or None

    References
    ----------
    N. Q. K. Duong, E. Vincent and R. Gribonval, "An acoustically-motivated spatial prior for
    under-determined reverberant source separation", ICASSP 2011.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sksep import FullRankMAPSeparator, RoomGeometryPrior
    >>> from sksep.datasets import duong_scene, make_mixtures
    >>> X, y = make_mixtures(duong_scene(t60=0.13), duration=3)
    >>> pipe = make_pipeline(RoomGeometryPrior(), FullRankMAPSeparator())
    >>> [images] = pipe.fit_transform(X)
    >>> images.shape
    (4, 48000, 2)
    >>> pipe.score(X, y) > 5
    True
    """

    def __init__(
        self,
        gamma: float | str = "auto",
        m: float | str = "auto",
        dictionary: Any = "speech",
        n_iter: int | None = None,
        n_fft: int | None = None,
        hop_length: int | None = None,
        init: str = "prior",
        n_sources: int | None = None,
        noise: bool = False,
        refiner: Any = None,
        *,
        dry: bool = False,
        block_duration: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self.gamma = gamma
        self.m = m
        self.dictionary = dictionary
        self.n_iter = n_iter
        self.n_fft = n_fft
        self.hop_length = hop_length
        self.init = init
        self.n_sources = n_sources
        self.noise = noise
        self.refiner = refiner
        self.dry = dry
        self.block_duration = block_duration
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    _tuning = Tuning()

    @property
    def _has_background(self) -> bool:
        return self.dictionary is not None or self._has_noise

    @property
    def _has_noise(self) -> bool:
        return bool(self.noise)

    def _keeps_order(self, recording: Recording) -> bool:
        return self.init != "blind"

    def _check(self, recording: Recording, stft: Stft) -> None:
        if not is_auto(self.gamma):
            check_number("gamma", self.gamma)
        least = recording.n_channels - 1
        is_word = isinstance(self.m, str) and self.m in ("auto", "learn")
        if not (is_word or (isinstance(self.m, numbers.Real) and least < float(self.m) < np.inf)):
            raise ValueError(
                f"m must be 'auto', 'learn', or a number above n_channels - 1 = {least} "
                f"for a recording of {recording.n_channels} channels, got {self.m!r}"
            )
        if self.n_iter is not None:
            check_integer("n_iter", self.n_iter, 1)
        check_choice("init", self.init, ["prior", "blind"])
        check_choice("noise", self.noise, [False, True])
        check_choice("dry", self.dry, [False, True])
        check_n_sources(self.n_sources, recording, "init='blind'" if self.init == "blind" else None)
        check_dictionary(self.dictionary, recording, allow_none=True)
        if self._is_guided(recording) and not recording.n_sources:
            raise ValueError("nobody speaks in the recording, so there is nothing to separate")
        if self._is_guided(recording) and recording.turns and not heard_turns(recording):
            raise ValueError(
                f"every turn starts after the recording's end, at {recording.duration:g} s: "
                "turns are in seconds"
            )
        if self.refiner is not None and not callable(self.refiner):
            load_network(check_refiner(self.refiner, stft), n_cores(self.n_jobs))

    def _learn(self, X: list[Recording], y: Any) -> None:
        self.m_: float | None
        if self.m == "learn":
            self.m_ = self._learn_m(X, y)
        else:
            used = {self._m(recording) for recording in X}
            self.m_ = used.pop() if len(used) == 1 else None
        self.dictionary_ = fit_dictionary(self.dictionary, X, y, self.n_jobs)

    def _learn_m(self, X: list[Recording], y: Any) -> float:
        counts = sorted({recording.n_channels for recording in X})
        if len(counts) > 1:
            raise ValueError(f"m='learn' needs one channel count in X, got {counts}")
        pairs = list(zip(X, check_references(X, y, "m='learn'"), strict=True))
        found = np.concatenate(map_jobs(self._mismatches, pairs, self.n_jobs, self.verbose))
        if not found.size:
            raise ValueError("the images in y are all silent, so m cannot be learned")
        return wishart.likeliest_degrees(found.mean(), counts[0])

    def _mismatches(self, pair: tuple[Recording, Array], threads: Threads) -> list[float]:
        recording, images = pair
        stft = check_stft(recording.sample_rate, self.n_fft, self.hop_length)
        prior = self._required_prior(recording)
        if len(images) not in (prior.n_sources, prior.n_sources + self.noise):
            found = count_of(len(images), "image")
            raise ValueError(f"y has {found} for a recording with {prior.n_sources} sources")
        expected = prior.expected(stft)
        mismatches = []
        for j in np.flatnonzero(images[: prior.n_sources].any(axis=(1, 2))):
            own = np.ascontiguousarray(expected[:, j : j + 1])
            fitted = wishart.image_covariances(stft.analyze(images[j], threads), own, threads)
            mismatches.append(wishart.mismatch(fitted, own))
        return mismatches

    def _m(self, recording: Recording) -> float:
        if self.m == "auto":
            return acoustics.degrees_of_freedom(
                (recording.prior or TYPICAL_ROOM).t60, recording.n_channels
            )
        return float(self.m_ or 0) if self.m == "learn" else float(self.m)

    def _kappa(self, recording: Recording) -> float:
        """Give the prior's weight in frames, ``γ (m + I)``. Past 1e30, R is M to the bit."""
        # A blind start is too poor a guess for Duong's heavy weight.
        is_paper = self.dictionary is None and self.init == "prior"
        auto = _PAPER_GAMMA if is_paper else self._tuning.gamma
        gamma = auto if is_auto(self.gamma) else float(self.gamma)
        return min(gamma * (self._m(recording) + recording.n_channels), 1e30)

    @property
    def _is_dry(self) -> bool:
        return bool(self.dry and self.noise)

    def _is_guided(self, recording: Recording) -> bool:
        return recording.turns is not None and self.init == "prior"

    def _plan(self, inspection: Inspection, stft: Stft, threads: Threads) -> Plan:
        recording = inspection.healthy
        if not self._is_guided(recording):
            return super()._plan(inspection, stft, threads)
        tuning, prior = self._tuning, known_prior(recording)
        guidance = Guidance.of(inspection, stft, tuning, threads)
        if (guidance.seating.sureness[guidance.audible.any(axis=1)] == 1).all():
            tuning = replace(tuning, n_iter=tuning.overlap_iterations, n_adaptive=0)
        model = ConversationModel(
            partial(self._fit, recording, stft, tuning),
            stft,
            guidance.audible,
            guidance.seating,
            None if prior is None else self._block_prior(prior, recording, stft),
            tuning.seat_kappa if is_auto(self.gamma) else self._kappa(recording),
            self._network(stft),
            self._has_noise,
            self._is_dry,
            tuning,
        )
        return Plan(
            self._with_own_refiner(model, recording, stft), guidance.fitted, heard_turns(recording)
        )

    def _make_model(self, recording: Recording, stft: Stft) -> Model:
        prior = None if self.init == "blind" else self._required_prior(recording)
        n_sources = self._n_sources(recording)
        model = FullRankModel(
            self._fit(recording, stft, self._tuning, np.arange(n_sources)),
            stft,
            n_sources,
            self._kappa(recording),
            None if prior is None else self._block_prior(prior, recording, stft),
            self._has_background,
            source_places(recording, stft) if self._has_background else None,
            self._network(stft),
            self._tuning,
        )
        return self._with_own_refiner(model, recording, stft)

    def _fit(self, recording: Recording, stft: Stft, tuning: Tuning, sources: Array) -> Fit:
        """Give the fit of some of a recording's sources."""
        if self.dictionary_ is None:
            return FreeVariances(self.n_iter or _PAPER_ITERATIONS)
        n_sources = self._n_sources(recording)
        every = source_sketches(self.dictionary_, recording, n_sources, stft, tuning.n_sketched)
        bands = Bands.proportional(stft.n_bins)
        n_iter, seed = self.n_iter or tuning.n_iter, draw_seed(self.random_state)
        return JointModel(bands, [every[j] for j in sources], stft.bin_width, n_iter, seed, tuning)

    def _block_prior(
        self, prior: Prior, recording: Recording, stft: Stft
    ) -> Callable[[Spectra], Array]:
        """Give M as it is, or for the default model, geometry that is fitted to each block."""
        if self.dictionary is None or not isinstance(prior, EchoPrior):
            expected = prior.expected(stft)
            return lambda frames: expected
        kappa, tuning = self._kappa(recording), self._tuning
        blurred = prior.blurred(stft, direction_error(kappa, tuning))
        return lambda frames: calibrate(blurred, frames, kappa, stft.bin_width, tuning)

    def _network(self, stft: Stft) -> Refiner | None:
        if self.refiner is None or callable(self.refiner):
            return None
        path = check_refiner(self.refiner, stft)
        return NetworkRefiner(partial(load_network, path), stft, self._is_dry)

    def _with_own_refiner(self, model: Model, recording: Recording, stft: Stft) -> Model:
        if not callable(self.refiner):
            return model
        n_frames = stft.n_frames(recording.n_times)
        return SuppliedRefiner(model, self.refiner, self.layout(recording), n_frames)
