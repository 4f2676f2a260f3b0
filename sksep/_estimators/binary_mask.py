"""Binary masking from the geometry: Duong's simplest baseline."""

from .._engine.model import Model
from .._engine.stft import Stft
from .._models.masking import MaskModel
from .._values.recording import Recording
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

    def _make_model(self, recording: Recording, stft: Stft) -> Model:
        return MaskModel.of(self._required_prior(recording).expected(stft))
