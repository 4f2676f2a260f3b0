"""Binary masking from the geometry: Duong's simplest baseline."""

import numpy as np

from .._engine.blocks import Model
from .._engine.stft import Spectra, Stft
from .._engine.threads import Threads
from .._kernels.hermitian import unpack
from .._kernels.passes import VARIANCE_FLOOR
from .._models.gaussian import Estimate
from .._values.recording import Setup
from .separator import Separator


class BinaryMaskSeparator(Separator):
    """Give each bin of each frame, whole, to the source whose direction it matches best.

    A source's direction is the first eigenvector of its prior covariance. Masking rejects
    interference well and is very fast, but leaves audible artifacts.

    Parameters
    ----------
    n_fft, hop_length : int, optional
        In samples. By default about 128 ms, and half of that.
    n_jobs : int, optional
        The most cores to use. ``None`` follows the BLAS thread limit.
    verbose : bool, optional
        Show a progress bar. By default, only for long work on a terminal.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sksep import BinaryMaskSeparator, RoomGeometryPrior
    >>> from sksep.datasets import duong_scene, make_mixtures
    >>> X, y = make_mixtures(duong_scene(t60=0.13), duration=2)
    >>> make_pipeline(RoomGeometryPrior(), BinaryMaskSeparator()).fit(X).score(X, y) > 3
    True
    """

    def __init__(
        self,
        n_fft: int | None = None,
        hop_length: int | None = None,
        *,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self.n_fft = n_fft
        self.hop_length = hop_length
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _model(self, setup: Setup, stft: Stft) -> Model:
        prior = self._required_prior(setup)._covariances(stft)
        directions = np.linalg.eigh(unpack(prior))[1][..., -1].conj().astype(np.complex64)
        # With R = I and one source in each bin, the Wiener filter is the mask.
        identity = np.tile(np.eye(setup.n_channels), (*prior.shape[:2], 1, 1))

        def model(spectra: Spectra, previous: Estimate | None, threads: Threads) -> Estimate:
            matches = abs(directions @ spectra.values).swapaxes(0, 1)
            # Sources that match alike, as all do at 0 Hz, share the bin whatever their order.
            mask = matches >= matches.max(axis=0)
            variances = np.multiply(mask, spectra.power + np.float32(VARIANCE_FLOOR), order="C")
            return Estimate(variances, identity, np.empty(0))

        return model
