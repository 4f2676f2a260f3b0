"""Separake: multichannel NMF with known echoes."""

from typing import Any

import numpy as np

from .._basics.checks import check_choice, check_integer, check_number, is_auto
from .._basics.types import Array
from .._engine.model import Model
from .._engine.stft import Stft
from .._models import separake
from .._models.bands import Bands
from .._values.recording import Recording
from .base import draw_seed
from .separator import Separator, check_n_sources
from .source_atoms import check_dictionary, fit_dictionary, source_atoms

_GAMMA_AN_ATOM = {"em": 80.0, "mu": 0.0}
_NOISE_LEVEL = {"em": 1e-3, "mu": 0.5}
_N_ITER = {"em": 300, "mu": 200}


class MultichannelNMFSeparator(Separator):
    """Separate with fixed spectral atoms and the transfer functions of a few known echoes.

    Parameters
    ----------
    dictionary : "speech", Dictionary or DictionaryLearner, default="speech"
        A source uses the block that ``Recording.speakers`` names for it, or else all the
        atoms. A learner is trained on the true images in ``fit(X, y)``.
    solver : {"em", "mu"}, default="em"
        "em" uses phase and level. "mu" uses only the level at each microphone, so it needs
        echoes, or a dictionary for each speaker.
    gamma : float or "auto", default="auto"
        The weight of the L1 penalty on the activations. "auto" is 0 for MU. For EM it is 80
        for each atom of each source, so that one penalty holds for any dictionary.
    transfer : {"prior", "learn"}, default="prior"
        "learn" estimates the transfer functions from a random start and needs no prior.
        Unless each speaker has a dictionary, the order of the sources is then arbitrary.
    n_iter : int, optional
        By default 300 for EM and 200 for MU.
    n_fft, hop_length : int, optional
        In samples. By default about 128 ms, and half of that.
    n_sources : int, optional
        Needed only if the recording does not tell.
    noise_level : float or "auto", default="auto"
        The power of all that the transfer functions leave out. For EM it is white noise,
        relative to the mixture in each bin: 0.001 for "auto", and the best ``gamma`` falls as
        it rises. For MU it fills their notches, relative to their mean: 0.5 for "auto", and 0
        in the paper.
    block_duration : float, optional
        Longer recordings are separated in blocks of at most this many seconds.
    random_state : int, RandomState or None, default=0
        Seeds the learned transfer functions.
    n_jobs : int, optional
        The most cores to use. ``None`` follows the BLAS thread limit.
    verbose : bool, optional
        Show a progress bar. By default, only for long work on a terminal.

    Attributes
    ----------
    dictionary_ : Dictionary

    References
    ----------
    R. Scheibler, D. Di Carlo, A. Deleforge and I. Dokmanić, "Separake: source separation with
    a little help from echoes", ICASSP 2018.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sksep import MultichannelNMFSeparator, RoomGeometryPrior
    >>> from sksep.datasets import make_mixtures, separake_scene
    >>> X, y = make_mixtures(separake_scene(), duration=2)
    >>> pipe = make_pipeline(RoomGeometryPrior(n_echoes=6), MultichannelNMFSeparator())
    >>> pipe.fit(X).score(X, y) > 4
    True
    """

    def __init__(
        self,
        dictionary: Any = "speech",
        solver: str = "em",
        gamma: float | str = "auto",
        transfer: str = "prior",
        n_iter: int | None = None,
        n_fft: int | None = None,
        hop_length: int | None = None,
        n_sources: int | None = None,
        *,
        noise_level: float | str = "auto",
        block_duration: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self.dictionary = dictionary
        self.solver = solver
        self.gamma = gamma
        self.transfer = transfer
        self.n_iter = n_iter
        self.n_fft = n_fft
        self.hop_length = hop_length
        self.n_sources = n_sources
        self.noise_level = noise_level
        self.block_duration = block_duration
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _keeps_order(self, recording: Recording) -> bool:
        """Learned transfer functions take any order, unless each speaker has their own atoms."""
        assert self.dictionary_ is not None
        own = [name for name in recording.speakers or () if name in self.dictionary_]
        return self.transfer == "prior" or len(set(own)) == self._n_sources(recording)

    def _check(self, recording: Recording, stft: Stft) -> None:
        check_choice("solver", self.solver, ["em", "mu"])
        check_choice("transfer", self.transfer, ["prior", "learn"])
        if not is_auto(self.gamma):
            check_number("gamma", self.gamma)
        if self.n_iter is not None:
            check_integer("n_iter", self.n_iter, 1)
        if not is_auto(self.noise_level):
            check_number("noise_level", self.noise_level, positive=self.solver == "em")
        check_n_sources(
            self.n_sources, recording, "transfer='learn'" if self.transfer == "learn" else None
        )
        check_dictionary(self.dictionary, recording, allow_none=False)

    def _learn(self, X: list[Recording], y: Any) -> None:
        self.dictionary_ = fit_dictionary(self.dictionary, X, y, self.n_jobs)

    def _first_transfer(self, recording: Recording, stft: Stft) -> Array:
        if self.transfer == "prior":
            return self._required_prior(recording).transfer(stft)
        rng = np.random.default_rng(draw_seed(self.random_state))
        shape = stft.n_bins, self._n_sources(recording), recording.n_channels
        return rng.uniform(0.5, 1, shape) * np.exp(2j * np.pi * rng.random(shape))

    def _l1_weight(self, recording: Recording, stft: Stft, n_atoms: int) -> float:
        """Give ``λ = γ I F / (atoms of all sources)``, within what float32 can hold."""
        share = _GAMMA_AN_ATOM[self.solver] if is_auto(self.gamma) else float(self.gamma) / n_atoms
        return min(share * recording.n_channels * stft.n_bins, 1e15)

    def _make_model(self, recording: Recording, stft: Stft) -> Model:
        assert self.dictionary_ is not None
        first = self._first_transfer(recording, stft)
        bands = Bands.proportional(stft.n_bins)
        atoms = source_atoms(self.dictionary_, recording, first.shape[1], stft)
        l1 = self._l1_weight(recording, stft, sum(block.shape[1] for block in atoms))
        noise_level = (
            _NOISE_LEVEL[self.solver] if is_auto(self.noise_level) else float(self.noise_level)
        )
        n_iter, learn = self.n_iter or _N_ITER[self.solver], self.transfer == "learn"
        is_em = self.solver == "em"
        one_dictionary = len(atoms) > 1 and all(block is atoms[0] for block in atoms)
        if not (is_em or learn) and one_dictionary and np.allclose(abs(first), abs(first[0])):
            raise ValueError(
                "solver='mu' cannot tell sources apart with a universal dictionary and no "
                "echoes. Use RoomGeometryPrior(n_echoes=6), a dictionary for each speaker, "
                "or solver='em'"
            )
        return separake.SeparakeModel(is_em, bands, atoms, first, learn, l1, noise_level, n_iter)
