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


@inline
def _step(
    z: Array, sums: Array, span: float, is_em: bool, l1: float, beside: float, work: Array
) -> None:
    """Update one atom's row of Z from its ``(2, n_frames)`` sums. ``work`` ends in zeros."""
    a, b, gains, costs = sums[0], sums[1], work[0], work[1]
    floor, tiny, two = np.float32(ACTIVATION_FLOOR), np.float32(1e-30), np.float32(2)
    n_frames = len(gains) - 2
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
        z[n] = max(z[n] * (gain / max(cost, tiny)), floor)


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
            _step(v, statistics[band], span, is_em, np.float32(0), weight, work)
            for n in range(n_padded):
                v[n] = max(v[n], floor)
