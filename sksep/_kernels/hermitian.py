"""Hermitian matrices as real planes, and their algebra on lanes.

A Hermitian C is *packed* as the real matrix ``H = Re C + Im C``. The real part is the
symmetric half of H and the imaginary part the antisymmetric half, so nothing is lost.
Sums, traces and diagonals carry over, and ``tr(C D)`` is ``(H_C * H_D).sum()``.
"""

from typing import Any

import numpy as np

from .._basics.types import Array
from .lanes import frexp, inline, maximum, size, splat

_SMALLEST_PIVOT = 1e-30


def pack(matrices: Array) -> Array:
    """Turn complex Hermitian ``(..., n, n)`` into real planes of the same shape."""
    return np.add(matrices.real, matrices.imag, dtype=np.float64, order="C")


def unpack(packed: Array) -> Array:
    """Undo :func:`pack`."""
    transposed = packed.swapaxes(-1, -2)
    return (packed + transposed) / 2 + 0.5j * (packed - transposed)


def packed_outer(vectors: Array) -> Array:
    """Give ``v vᴴ``, packed ``(..., n, n)``, for complex vectors ``(..., n)``."""
    real, imaginary = np.ascontiguousarray([vectors.real, vectors.imag], dtype=np.float64)
    left = np.stack([real + imaginary, imaginary - real], axis=-1)
    return left @ np.stack([real, imaginary], axis=-2)


def congruence(bases: Array, packed: Array) -> Array:
    """Give ``W C Wᴴ`` for complex W, ``(n_bins, k, n)``, and packed ``(n_bins, count, n, n)``."""
    (n_bins, count, n, _), k = packed.shape, bases.shape[1]
    # With Z = W H Wᴴ, it is Re Z − Im Zᵀ. A real matrix times a complex one is a real product.
    adjoint = np.ascontiguousarray(bases.conj().swapaxes(1, 2)).view(float)
    halves = (packed.reshape(n_bins, -1, n) @ adjoint).view(complex).reshape(n_bins, count, n, k)
    z = bases[:, None] @ halves
    return np.subtract(z.real, z.imag.swapaxes(2, 3), order="C")


def check_covariances(name: str, value: Any) -> Array:
    """Accept Hermitian matrices, ``(..., n, n)``, that have no negative eigenvalue."""
    matrices = np.asarray(value)
    if matrices.dtype.kind not in "iufc" or not np.isfinite(matrices).all():
        raise ValueError(f"{name} must hold only finite numbers")
    rounding = 1e-4 * abs(matrices).max(axis=(-1, -2))
    mirrored = matrices.conj().swapaxes(-1, -2)
    if (abs(matrices - mirrored).max(axis=(-1, -2)) > rounding).any():
        raise ValueError(f"{name} must be Hermitian: each equal to its conjugate transpose")
    matrices = (matrices + mirrored).astype(complex) / 2
    lowest = np.linalg.eigvalsh(matrices)[..., 0]
    if (lowest < -rounding).any():
        raise ValueError(f"{name} must be positive semi-definite, with no negative eigenvalue")
    return matrices + np.maximum(-lowest, 0)[..., None, None] * np.eye(matrices.shape[-1])


def unit_diagonal(matrices: Array) -> Array:
    """Turn complex covariances, ``(..., n, n)``, into coherences."""
    levels = np.sqrt(np.einsum("...ii->...i", matrices).real) + 1e-150
    return matrices / levels[..., :, None] / levels[..., None, :]


def principal(matrices: Array) -> Array:
    """Give the ``v``, ``(..., n)``, whose ``v vᴴ`` is nearest to each complex matrix."""
    values, vectors = np.linalg.eigh(matrices)
    return vectors[..., -1] * np.sqrt(np.maximum(values[..., -1:], 0))


@inline
def invert(m: Any, work: Any, counted: Any, mantissa: Any, exponent: Any) -> tuple[Any, Any]:
    """Invert a positive definite matrix in place, by sweeping each pivot in turn.

    The running product ``mantissa * 2**exponent`` is multiplied by the determinant in the
    lanes where ``counted`` is 1, and returned. That keeps logarithms out of the loop.
    """
    n = size(m)
    for k in range(n):
        pivot = maximum(m[k, k], _SMALLEST_PIVOT)
        mantissa, carry = frexp(mantissa * (counted * pivot + (1.0 - counted)))
        exponent += carry
        scale = 1.0 / pivot
        for i in range(n):
            work[i, 0] = 0.5 * (m[i, k] + m[k, i])
            work[i, 1] = 0.5 * (m[i, k] - m[k, i])
        for i in range(n):
            plus = (work[i, 0] + work[i, 1]) * scale
            minus = (work[i, 0] - work[i, 1]) * scale
            for j in range(n):
                m[i, j] = m[i, j] - plus * work[j, 0] + minus * work[j, 1]
            m[i, k] = plus
        for i in range(n):
            m[k, i] = (work[i, 0] - work[i, 1]) * scale
        m[k, k] = 0.0 - scale
    for i in range(n):
        for j in range(n):
            m[i, j] = 0.0 - m[i, j]
    return mantissa, exponent


@inline
def solve(m: Any, work: Any, x: Any) -> None:
    """Set ``x = M⁻¹ x`` for a positive definite M, which is spoiled.

    It takes a third of the work of an inverse. ``M = L D Lᴴ``, and L takes the place of M.
    """
    n = size(m)
    for k in range(n):
        scale = 1.0 / maximum(m[k, k], _SMALLEST_PIVOT)
        for i in range(k + 1, n):
            work[i, 0] = 0.5 * (m[i, k] + m[k, i])
            work[i, 1] = 0.5 * (m[i, k] - m[k, i])
        for i in range(k + 1, n):
            m[i, k] = real = work[i, 0] * scale
            m[k, i] = imaginary = work[i, 1] * scale
            x[i, 0] -= real * x[k, 0] - imaginary * x[k, 1]
            x[i, 1] -= real * x[k, 1] + imaginary * x[k, 0]
            plus, minus = real + imaginary, real - imaginary
            for j in range(k + 1, n):
                m[i, j] = m[i, j] - plus * work[j, 0] + minus * work[j, 1]
        x[k, 0], x[k, 1] = x[k, 0] * scale, x[k, 1] * scale
    for k in range(n - 2, -1, -1):
        for i in range(k + 1, n):
            x[k, 0] -= m[i, k] * x[i, 0] + m[k, i] * x[i, 1]
            x[k, 1] -= m[i, k] * x[i, 1] - m[k, i] * x[i, 0]


@inline
def apply(m: Any, x: Any, out: Any) -> None:
    """Set ``out = M x``."""
    n = size(x)
    for i in range(n):
        a = b = c = d = splat(0.0, x)
        for k in range(n):
            a += m[i, k] * x[k, 0]
            b += m[i, k] * x[k, 1]
            c += m[k, i] * x[k, 0]
            d += m[k, i] * x[k, 1]
        out[i, 0] = 0.5 * ((a + c) - (b - d))
        out[i, 1] = 0.5 * ((b + d) + (a - c))


@inline
def sandwich(bread: Any, filling: Any, work: Any, out: Any) -> None:
    """Set ``out = B F B``."""
    n = size(out)
    for i in range(n):
        for k in range(n):
            plus = minus = splat(0.0, out)
            for j in range(n):
                real, imaginary = bread[i, j] + bread[j, i], bread[i, j] - bread[j, i]
                plus = plus + real * filling[j, k] + imaginary * filling[k, j]
                minus = minus + real * filling[k, j] - imaginary * filling[j, k]
            work[k, 0] = 0.25 * (plus + minus)
            work[k, 1] = 0.25 * (plus - minus)
        for k in range(n):
            first = second = splat(0.0, out)
            for j in range(n):
                first += work[j, 0] * bread[j, k]
                second += work[j, 1] * bread[k, j]
            out[i, k] = first + second


@inline
def trace_of_product(first: Any, second: Any) -> Any:
    """Give ``tr(first @ second)``. ``first`` may be an array that all lanes share."""
    n = size(second)
    result = splat(0.0, second)
    for i in range(n):
        row = first[i, 0] * second[i, 0]
        for k in range(1, n):
            row += first[i, k] * second[i, k]
        result += row
    return result
