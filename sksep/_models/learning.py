"""Itakura-Saito NMF of clean power spectrograms: learning atoms, and their activations."""

import numpy as np

from .._basics.types import Array
from .._kernels.lanes import kernel
from .._kernels.updates import ACTIVATION_FLOOR

POWER_FLOOR = 1e-6
_ATOM_FLOOR = 1e-12
# Frames are taken this many entries at a time, so that the work stays in a core's cache.
_ENTRIES_A_STEP = 1 << 16


def even_activations(atoms: Array, frame_power: Array) -> Array:
    """Give ``(n_atoms, n_frames)`` activations, equal over the atoms, that match each frame."""
    level = np.maximum(frame_power / atoms.sum(), ACTIVATION_FLOOR).astype(np.float32)
    return np.tile(level, (atoms.shape[1], 1))


@kernel
def _to_gradient_parts(power: Array, parts: Array) -> None:
    for n in range(len(power)):
        observed, ratio, model = power[n], parts[0, n], parts[1, n]
        for f in range(len(observed)):
            inverse = np.float32(1) / model[f]
            ratio[f], model[f] = observed[f] * inverse * inverse, inverse


def _gradient_parts(power: Array, activations: Array, spectra: Array) -> Array:
    """Give ``V / V̂²`` and ``1 / V̂``: the divergence's gradient is the second less the first."""
    parts = np.empty((2, *power.shape), np.float32)
    np.matmul(activations, spectra, out=parts[1])
    _to_gradient_parts(power, parts)
    return parts


def factorize(power: Array, atoms: Array, n_iter: int, *, learn: bool) -> tuple[Array, Array]:
    """Fit ``power ≈ (atoms @ activations).T`` by multiplicative updates.

    ``power`` is float32 ``(n_frames, n_bins)``, with a mean near 1 and no entry below
    ``POWER_FLOOR``. Gives the atoms, ``(n_bins, n_atoms)``, which change only if ``learn``
    and then sum to one, and the activations, ``(n_frames, n_atoms)``.
    """
    spectra = np.array(atoms.T, np.float32, order="C")
    activations = np.ascontiguousarray(even_activations(atoms, power.sum(axis=1)).T)
    step = max(_ENTRIES_A_STEP // power.shape[1], len(spectra) // 2, 1)
    runs = [(power[n : n + step], activations[n : n + step]) for n in range(0, len(power), step)]
    for _ in range(n_iter):
        totals = np.zeros((2, *spectra.shape), np.float32)
        columns = np.ascontiguousarray(spectra.T)
        for frames, z in runs:
            gain, cost = _gradient_parts(frames, z, spectra) @ columns
            np.maximum(z * (gain / cost), ACTIVATION_FLOOR, out=z)
            if learn:
                totals += z.T @ _gradient_parts(frames, z, spectra)
        if learn:
            spectra *= totals[0] / totals[1]
            sums = spectra.sum(axis=1)
            spectra = np.maximum(spectra / sums[:, None], _ATOM_FLOOR)
            activations *= sums
    return spectra.T, activations


def learn_atoms(power: Array, n_atoms: int, n_iter: int, rng: np.random.Generator) -> Array:
    """Give ``(n_bins, n_atoms)`` atoms, started from the mean spectrum times noise."""
    atoms = power.mean(axis=0)[:, None] * rng.uniform(0.5, 1.5, (power.shape[1], n_atoms))
    return factorize(power, atoms / atoms.sum(axis=0), n_iter, learn=True)[0]
