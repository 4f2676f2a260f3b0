"""Projections of signals onto all the short filterings of some references.

The Gram matrix of the delayed references is block Toeplitz. A normalised lattice filter
orthogonalises them in ``O(L² p³)`` time and ``O(L p²)`` memory, for p signals and L taps,
where a dense solve takes ``O(L³ p³)`` and ``O(L² p²)``. Only correlations are filtered.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from .._basics.types import Array
from .._engine.threads import Threads
from .._kernels.lattice import set_rotations

type Reader = Callable[[slice], Array]
"""Gives float64 ``(n_signals, n)`` for a slice of time, cut short at the end."""

_SEGMENTS_A_GROUP = 18  # More would leave the cache.
_LEAST_LOADING = 1e-15


def correlate(first: Reader, second: Reader, n_times: int, n_lags: int, threads: Threads) -> Array:
    """Give ``c[i, k, l] = Σ_t first_i(t − k) second_l(t)`` for ``k < n_lags``."""
    n_fft = scipy.fft.next_fast_len(4 * n_lags, real=True)
    step = n_fft - n_lags + 1

    def spectra(task: tuple[Reader, int, int]) -> Array:
        read, start, length = task
        n_segments = min(_SEGMENTS_A_GROUP, -(-(n_times - start) // step))
        n_wanted = (n_segments - 1) * step + length
        signals = read(slice(start, start + n_wanted))
        signals = np.pad(signals, ((0, 0), (0, n_wanted - signals.shape[1])))
        segments = sliding_window_view(signals, length, axis=1)[:, ::step]
        return np.ascontiguousarray(scipy.fft.rfft(segments, n_fft).transpose(2, 0, 1))

    cross: Array = np.zeros(())
    for start in range(0, n_times, _SEGMENTS_A_GROUP * step):
        left, right = threads.map(spectra, [(first, start, step), (second, start, n_fft)])
        cross = cross + np.conjugate(left, out=left) @ right.swapaxes(1, 2)
    return np.ascontiguousarray(scipy.fft.irfft(cross, n_fft, axis=0)[:n_lags].swapaxes(0, 1))


def _start(whitening: Array, correlations: Array) -> Array:
    """Give the forward and the backward errors' correlations at order 0, stacked."""
    white = whitening @ correlations.reshape(*correlations.shape[:2], -1)
    return np.concatenate([white, white], axis=1)


def _delay(state: Array, n_columns: int) -> Array:
    """Delay the backward errors by a sample, which leaves one lag fewer."""
    p = state.shape[1] // 2
    state[:, p:, :-n_columns] = state[:, p:, n_columns:]
    return state[..., :-n_columns]


@dataclass(frozen=True)
class Lattice:
    """The filters that orthogonalise each of a batch of groups of p signals."""

    whitening: Array
    rotations: Array
    """``(n_lags - 1, n_groups, 2p, 2p)``"""

    @classmethod
    def factor(cls, correlations: Array) -> Lattice:
        """Factor ``(n_groups, p, n_lags, p)`` correlations of signals with unit energy.

        Signals that are filterings of each other make the Gram matrix singular. The least
        diagonal loading that lets the recursion through leaves their projection as it is.
        """
        loading = _LEAST_LOADING
        while True:
            loaded = correlations.copy()
            loaded[:, :, 0] += loading * np.eye(correlations.shape[1])
            try:
                return cls._schur(loaded)
            except np.linalg.LinAlgError:
                if loading > 1:
                    raise
                loading *= 30

    @classmethod
    def _schur(cls, correlations: Array) -> Lattice:
        n_groups, p, n_lags, _ = correlations.shape
        whitening = np.linalg.inv(np.linalg.cholesky(correlations[:, :, 0]))
        state = _start(whitening, correlations)
        rotations = np.empty((n_lags - 1, n_groups, 2 * p, 2 * p))
        for rotation in rotations:
            state = _delay(state, p)
            heads = state[..., :p].swapaxes(1, 2)
            if not set_rotations(np.linalg.solve(heads[..., :p], heads[..., p:]), rotation):
                raise np.linalg.LinAlgError("the correlations are not positive definite")
            state = rotation @ state
        return cls(whitening, rotations)

    def energies(self, correlations: Array) -> Array:
        """Give the energy of each of q signals' projections on each group, ``(n_groups, q)``.

        ``correlations`` is ``(n_groups, p, n_lags, q)``, of the groups with those signals.
        """
        n_groups, p, n_lags, q = correlations.shape
        state = _start(self.whitening, correlations)
        coordinates = np.empty((n_lags, n_groups, p, q))
        coordinates[0] = state[:, p:, :q]
        for order, rotation in enumerate(self.rotations, 1):
            state = rotation @ _delay(state, q)
            coordinates[order] = state[:, p:, :q]
        return np.einsum("kgpq,kgpq->gq", coordinates, coordinates)
