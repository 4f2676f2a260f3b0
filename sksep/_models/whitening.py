"""Each bin in the basis where its mixture is white.

The model is the same in any basis. In this one Σ is well conditioned, even for close microphones
at low frequencies, so float32 serves. And the first few components hold most of the sound, so they
can stand for a large array.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._basics.types import Array
from .._engine.spectra import Spectra
from .._engine.threads import Threads, even_slices
from .._kernels.hermitian import congruence, pack, unpack
from . import acoustics
from .gaussian import SINGLE_FLOOR

# A component that is weaker than this holds only the rounding of the spectra.
_WEAKEST = 1e-9
_PRIOR_SHARE = 0.3
_ENTRIES_A_TASK = 1 << 14


@dataclass(frozen=True)
class Whitening:
    """Matrices W, ``(n_bins, n_channels, n_channels)``, with the strongest component first."""

    forward: Array
    inverse: Array

    @classmethod
    def of(cls, spectra: Spectra, prior: Array, threads: Threads) -> Whitening:
        """Whiten the directions of the frames, so that loud and faint ones count alike.

        A share of the sources' M keeps it bounded where the frames have nothing, as few must.
        """
        heard, expected = (
            acoustics.normalize(it, 0) for it in (pack(spectra.directions), prior.mean(axis=1))
        )
        directions = unpack(heard + _PRIOR_SHARE * expected)
        found = threads.map(lambda bins: np.linalg.eigh(directions[bins]), _tasks(directions))
        values, vectors = (np.concatenate(part)[..., ::-1] for part in zip(*found, strict=True))
        values = np.maximum(values, 0) + 1e-100
        roots = np.sqrt(values / values.mean(axis=1, keepdims=True) + _WEAKEST)[:, None]
        return cls((vectors / roots).conj().swapaxes(1, 2), vectors * roots)

    def frames(self, spectra: Spectra, threads: Threads) -> Spectra:
        """Give ``W x``."""
        values, forward = np.empty_like(spectra.values), self.forward.astype(np.complex64)
        threads.map(
            lambda bins: np.matmul(forward[bins], spectra.values[bins], out=values[bins]),
            _tasks(forward),
        )
        return replace(spectra, values=values, pauses=None, is_white=True)

    def covariances(self, covariances: Array, threads: Threads) -> Array:
        """Give ``W R Wᴴ``, loaded so that float32 can invert it."""
        white = _congruence(self.forward, covariances, threads)
        diagonal = np.einsum("fjii->fji", white)
        diagonal += 2 * SINGLE_FLOOR * np.einsum("fji->fj", diagonal)[..., None]
        return white

    def restore(self, covariances: Array, threads: Threads) -> Array:
        """Undo :meth:`covariances`."""
        return _congruence(self.inverse, covariances, threads)


def _tasks(matrices: Array) -> list[slice]:
    return even_slices(len(matrices), 2 + matrices.size // _ENTRIES_A_TASK)


def _congruence(bases: Array, covariances: Array, threads: Threads) -> Array:
    found = threads.map(lambda bins: congruence(bases[bins], covariances[bins]), _tasks(bases))
    return np.concatenate(found)
