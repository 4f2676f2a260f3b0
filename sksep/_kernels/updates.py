"""One step of a source's factors, ``v = D Z``, from the statistics A and B.

It is one compiled call, matrix products included, because many short NumPy calls would keep
the threads waiting on each other for the GIL.
"""

from typing import NamedTuple

import numpy as np

from .._basics.types import Array
from .lanes import WIDTH, inline, kernel, load, splat, total
from .passes import VARIANCE_FLOOR

ACTIVATION_FLOOR = 1e-12


class Rule(NamedTuple):
    """How the activations are updated, for atoms that span F bins.

    ::

        multiplicative    Z' = Z · DᵀA / (DᵀB + λ)
        EM                U = F Z + Z² · Dᵀ(A − B),   Z' = 2U / (F + √(F² + 4λU))
    """

    is_em: bool = False
    l1: float = 0.0
    """λ. The EM step is the exact M-step under it."""
    beside: float = 0.0
    """The weight of each neighbouring frame in the multiplicative ratio."""
    haste: float = 0.0
    """The share by which the multiplicative step is lengthened."""


@inline
def _step(
    z: Array,
    sums: Array,
    span: float,
    is_em: bool,
    l1: float,
    beside: float,
    haste: float,
    work: Array,
) -> None:
    """Update one atom's row of Z from its ``(2, n_frames)`` sums. ``work`` ends in zeros."""
    a, b, gains, costs = sums[0], sums[1], work[0], work[1]
    floor, tiny, two = np.float32(ACTIVATION_FLOOR), np.float32(1e-30), np.float32(2)
    one, n_frames = np.float32(1), len(gains) - 2
    if is_em:
        for n in range(n_frames):
            u = max(z[n] * (span + z[n] * (a[n] - b[n])), floor)
            z[n] = max(two * u / (span + np.sqrt(span * span + two * two * l1 * u)), floor)
        return
    for n in range(n_frames):
        gains[n + 1], costs[n + 1] = z[n] * a[n], z[n] * (b[n] + l1)
    for n in range(n_frames):
        gain = gains[n + 1] + beside * (gains[n] + gains[n + 2])
        cost = costs[n + 1] + beside * (costs[n] + costs[n + 2])
        ratio = gain / max(cost, tiny)
        z[n] = max(z[n] * ratio * (one - haste + haste * min(ratio, two)), floor)


@kernel
def update_source(
    atoms: Array,
    activations: Array,
    n_adaptive: int,
    statistics: Array,
    variances: Array,
    edges: Array,
    counted: Array,
    is_em: bool,
    l1: float,
    beside: float,
    haste: float,
    sums: Array,
    work: Array,
) -> None:
    """Update Z and the last ``n_adaptive`` atoms of D, then ``variances``, all in place.

    A band above those that D covers is its own activation. ``sums`` is scratch space,
    ``(n_atoms, 2, padded frames)``, and ``work`` is zeroed, ``(2, n_frames + 2)``.
    """
    (n_covered, n_atoms), n_padded = atoms.shape, len(counted)
    weight, floor = np.float32(beside), np.float32(VARIANCE_FLOOR)
    rows = statistics[:n_covered].reshape(n_covered, 2 * n_padded)
    np.dot(atoms.T, rows, sums.reshape(n_atoms, 2 * n_padded))
    for band in range(n_covered):
        for k in range(n_atoms - n_adaptive, n_atoms):
            gain, cost = splat(0.0), splat(1e-30)
            for frame in range(0, n_padded, WIDTH):
                z = load(activations, (k, frame)) * load(counted, (frame,))
                gain += z * load(statistics, (band, 0, frame))
                cost += z * load(statistics, (band, 1, frame))
            learned = atoms[band, k] * np.sqrt(total(gain) / total(cost))
            atoms[band, k] = max(learned, ACTIVATION_FLOOR)
    for k in range(n_atoms):
        _step(
            activations[k],
            sums[k],
            np.float32(edges[n_covered]),
            is_em,
            np.float32(l1),
            weight,
            np.float32(haste),
            work,
        )
    np.dot(atoms, activations, variances[:n_covered])
    for band in range(len(variances)):
        v = variances[band]
        if band < n_covered:
            for n in range(n_padded):
                v[n] += floor
        else:
            span = np.float32(edges[band + 1] - edges[band])
            _step(v, statistics[band], span, is_em, np.float32(0), weight, np.float32(haste), work)
            for n in range(n_padded):
                v[n] = max(v[n], floor)


@kernel
def add_tails(variances: Array, levels: Array, lasting: float, echoed: float) -> None:
    """Let each source ring on into the next frame, in place, and keep their total power.

    ::

        v'[n] ∝ v[n] + lasting √(v[n] v[n − 1]) + echoed v[n − 1]

    ``levels``, ``(n_bins, n_sources)``, turns the variances into powers.
    """
    n_sources, n_bins, n_frames = variances.shape
    rung, (before, after) = np.empty((n_sources, n_frames), np.float32), np.empty((2, n_frames))
    a, b = np.float32(lasting), np.float32(echoed)
    for f in range(n_bins):
        before[:], after[:] = 0, 1e-30
        for j in range(n_sources):
            v, new, level = variances[j, f], rung[j], levels[f, j]
            new[0] = v[0] * (1 + a + b)
            for n in range(n_frames - 1):
                new[n + 1] = v[n + 1] + a * np.sqrt(v[n + 1] * v[n]) + b * v[n]
            for n in range(n_frames):
                before[n] += level * v[n]
                after[n] += level * new[n]
        before /= after
        for j in range(n_sources):
            v, new = variances[j, f], rung[j]
            for n in range(n_frames):
                v[n] = new[n] * before[n]
