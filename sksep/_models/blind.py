"""Starting with no geometry, and putting the sources in one order in every bin.

After Duong, Vincent and Gribonval, IEEE TASLP 18(7), 2010.
"""

from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import linear_sum_assignment

from .._basics.types import Array
from .._engine.model import Estimate
from .._engine.spectra import Spectra
from .._engine.stft import Stft
from .._engine.threads import Threads
from .._kernels.hermitian import pack, principal, unpack
from . import acoustics
from .cover import greedy_cover

_N_CLUSTERS = 30
_MOST_FRAMES = 320
_LONGEST_DELAY = 0.006
_DELAY_STEP = 8e-6
_HIGHEST_FREQUENCY = 8000
_N_ALIGNMENTS = 4
_SHARPNESS = 10


def initial_covariances(spectra: Spectra, n_sources: int, stft: Stft, threads: Threads) -> Array:
    """Cluster each bin's frames by direction, and take R from the largest clusters."""

    def cluster(f: int) -> Array:
        loudest = np.argsort(-spectra.power[f, : spectra.n_frames], kind="stable")[:_MOST_FRAMES]
        x = spectra.values[f][:, loudest].T.astype(np.complex128)
        unit = x * np.exp(-1j * np.angle(x[:, :1])) / (np.linalg.norm(x, axis=1)[:, None] + 1e-30)
        tree = linkage(np.hstack([unit.real, unit.imag]), "average")
        labels = fcluster(tree, max(min(_N_CLUSTERS, len(x) // 4), n_sources), "maxclust")
        largest = np.argsort(-np.bincount(labels, minlength=n_sources), kind="stable")[:n_sources]
        return np.stack([x[labels == label].T @ x[labels == label].conj() for label in largest])

    found = np.stack(threads.map(cluster, range(len(spectra.values))))
    covariances = acoustics.normalize(pack(found))
    return covariances[np.arange(len(found))[:, None], source_orders(covariances, stft)]


def source_orders(covariances: Array, stft: Stft) -> Array:
    """Give, for each bin, the order of its sources that fits one delay and gain for each.

    The first delays are those that best cover the principal eigenvectors of all the bins, at
    the pair of channels where they differ most. So no aliasing frequency need be known.
    """
    n_bins, n_sources, _, _ = covariances.shape
    vectors = principal(unpack(covariances))
    vectors /= np.linalg.norm(vectors, axis=2, keepdims=True) + 1e-30
    phases = np.exp(1j * np.angle(vectors * vectors[..., :1].conj()))
    heard = stft.frequencies <= _HIGHEST_FREQUENCY
    delays = np.arange(-_LONGEST_DELAY, _LONGEST_DELAY, _DELAY_STEP)
    turns = np.exp(2j * np.pi * delays[:, None] * stft.frequencies).astype(np.complex64)

    widest = 1 + np.argmin(phases[heard, :, 1:].real.mean(axis=(0, 1)))
    cosines = (turns[:, heard, None] * phases[heard, :, widest].astype(np.complex64)).real
    likeness = np.exp(_SHARPNESS * (cosines.reshape(len(delays), -1) - 1))
    chosen = greedy_cover(likeness, np.ones((n_sources, len(delays)), bool), n_rounds=3)
    fits = (turns[chosen].T[:, :, None] * phases[:, None, :, widest]).real

    rows = np.arange(n_bins)[:, None]
    for _ in range(_N_ALIGNMENTS):
        orders = np.array([linear_sum_assignment(fit, maximize=True)[1] for fit in fits])
        best = np.tensordot(turns[:, heard], phases[rows, orders][heard], 1).real.argmax(axis=0)
        gains = abs(vectors[rows, orders][heard]).mean(axis=0)
        fits = abs(np.einsum("jif,ji,fki->fjk", turns[best], gains, vectors)) ** 2
    return orders


def align_estimate(estimate: Estimate, n_sources: int, stft: Stft) -> Estimate:
    """Reorder the first ``n_sources`` sources in each bin."""
    n_bins, n_all, _, _ = estimate.covariances.shape
    orders = np.tile(np.arange(n_all), (n_bins, 1))
    orders[:, :n_sources] = source_orders(estimate.covariances[:, :n_sources], stft)
    bins = np.arange(n_bins)
    return replace(
        estimate,
        variances=np.ascontiguousarray(estimate.variances[orders.T, bins]),
        covariances=estimate.covariances[bins[:, None], orders],
        prior=None if estimate.prior is None else estimate.prior[bins[:, None], orders],
    )
