"""Binary masking: Duong's simplest baseline."""

from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate, Model
from .._engine.spectra import Spectra
from .._engine.threads import Threads
from .._kernels.hermitian import unpack
from .._kernels.passes import VARIANCE_FLOOR


@dataclass(frozen=True)
class MaskModel(Model):
    """Gives each bin of each frame to the source whose direction it matches best."""

    directions: Array
    """Conjugate unit vectors, ``(n_bins, n_sources, n_channels)``."""

    @classmethod
    def of(cls, prior: Array) -> MaskModel:
        """Take each direction from the first eigenvector of M."""
        return cls(np.linalg.eigh(unpack(prior))[1][..., -1].conj().astype(np.complex64))

    def step(self, state: None, frames: Spectra, threads: Threads) -> tuple[None, Estimate]:
        matches = abs(self.directions @ frames.values).swapaxes(0, 1)
        # Sources that match alike, as all do at 0 Hz, share the bin whatever their order.
        mask = matches >= matches.max(axis=0)
        variances = np.multiply(mask, frames.power + np.float32(VARIANCE_FLOOR), order="C")
        # With R = I and one source in each bin, the Wiener filter is the mask.
        n_bins, n_sources, n_channels = self.directions.shape
        return None, Estimate(variances, np.tile(np.eye(n_channels), (n_bins, n_sources, 1, 1)))
