"""The part of BSS Eval that depends only on the references, and its cache."""

import hashlib
import threading
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache, cached

from .._basics.types import Array
from .._engine.threads import Threads
from ._projection import Lattice, Reader, correlate

CACHE_BYTES = 256 << 20
# A direction across the channels this far below the strongest is only rounding.
_NULL = 1e-14
_SAMPLES_A_STEP = 1 << 16


@dataclass(frozen=True)
class ReferenceSpace:
    """All that filters can make of one recording's references."""

    bases: Array
    """``(n_sources, n_channels, n_channels)``: makes each source's channels orthonormal.
    That spans the same space, and spares the lattice the likeness of close microphones."""
    each: Lattice
    every: Lattice

    @property
    def nbytes(self) -> int:
        return self.each.rotations.nbytes + self.every.rotations.nbytes

    def project(self, reference: Array, signals: Reader, threads: Threads) -> tuple[Array, Array]:
        """Give the energies of the projections of images, which ``signals`` reads by channel.

        Gives those on each reference, ``(n_references, n_images)``, and on all of them.
        """
        n_sources, n_times, n_channels = reference.shape
        n_lags = len(self.every.rotations) + 1
        found = correlate(_reader(reference, self.bases), signals, n_times, n_lags, threads)
        tasks = [
            (self.every, found[None]),
            (self.each, found.reshape(n_sources, n_channels, n_lags, -1)),
        ]
        on_every, on_each = threads.map(lambda task: task[0].energies(task[1]), tasks)
        return (
            on_each.reshape(n_sources, -1, n_channels).sum(axis=2),
            on_every.reshape(-1, n_channels).sum(axis=1),
        )


def _reader(reference: Array, bases: Array) -> Reader:
    def read(times: slice) -> Array:
        rotated = bases @ reference[:, times].astype(np.float64).swapaxes(1, 2)
        return rotated.reshape(-1, rotated.shape[2])

    return read


def _bases(reference: Array) -> Array:
    n_sources, n_times, n_channels = reference.shape
    gram = np.zeros((n_sources, n_channels, n_channels))
    for start in range(0, n_times, _SAMPLES_A_STEP):
        part = reference[:, start : start + _SAMPLES_A_STEP].astype(np.float64)
        gram += part.swapaxes(1, 2) @ part
    # Channels are first brought to one level, so that a quiet one is not taken for rounding.
    levels = np.sqrt(np.einsum("jii->ji", gram))
    levels[levels == 0] = 1
    values, vectors = np.linalg.eigh(gram / levels[:, :, None] / levels[:, None, :])
    scales = np.where(values > _NULL * values[:, -1:], values, np.inf) ** -0.5
    return scales[..., None] * vectors.swapaxes(1, 2) / levels[:, None, :]


def _fingerprint(reference: Array, n_lags: int, threads: Threads) -> object:
    """Hash every sample, so that the cache cannot answer for another recording."""
    digest = hashlib.sha256()
    for image in reference:
        digest.update(np.ascontiguousarray(image).data)
    return digest.digest(), reference.shape, reference.dtype.str, n_lags


@cached(LRUCache(CACHE_BYTES, lambda space: space.nbytes), _fingerprint, threading.Lock())
def reference_space(reference: Array, n_lags: int, threads: Threads) -> ReferenceSpace:
    """Factor the references, or find them in the cache."""
    n_sources, n_times, n_channels = reference.shape
    bases = _bases(reference)
    read = _reader(reference, bases)
    every = correlate(read, read, n_times, n_lags, threads)
    null = np.flatnonzero(~bases.any(axis=2))
    every[null, 0, null] = 1  # A dead or repeated channel stands aside, like unrelated noise.
    each = np.einsum("jikjl->jikl", every.reshape(n_sources, n_channels, n_lags, n_sources, -1))
    return ReferenceSpace(bases, *threads.map(Lattice.factor, [each, every[None]]))


def clear_cache() -> None:
    """Forget the references that :func:`bss_eval` has factored: at most 256 MB a process."""
    reference_space.cache_clear()
