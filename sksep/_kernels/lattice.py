"""The compiled step of the lattice filter that BSS Eval projects with."""

import math

from .._basics.types import Array
from .lanes import inline, kernel


@inline
def _set_rows(rho: Array, own: Array, other: Array) -> bool:
    """Set ``own`` to the lower triangular S with ``S (I − ρ ρᵀ) Sᵀ = I``, and ``other`` to −S ρ.

    A row follows from those above it, as in Gram-Schmidt. Tells whether there is such an S.
    """
    p = len(rho)
    for i in range(p):
        for k in range(p):
            own[i, k], other[i, k] = i == k, -rho[i, k]
        for j in range(i + 1):
            product = 0.0
            for k in range(p):
                product += own[i, k] * own[j, k] - other[i, k] * other[j, k]
            if j == i and not product > 0:
                return False
            share = product if j < i else 1 - 1 / math.sqrt(product)
            for k in range(p):
                own[i, k] -= share * own[j, k]
                other[i, k] -= share * other[j, k]
    return True


@kernel
def set_rotations(reflections: Array, rotations: Array) -> bool:
    """Turn each ρ, ``(p, p)``, into a hyperbolic rotation, and tell whether all have one."""
    p = reflections.shape[1]
    for group in range(len(rotations)):
        rho, rotation = reflections[group], rotations[group]
        if not (
            _set_rows(rho, rotation[:p, :p], rotation[:p, p:])
            and _set_rows(rho.T, rotation[p:, p:], rotation[p:, :p])
        ):
            return False
    return True
