"""The quadratic forms ``xᴴ R⁻¹ x`` of many frames under covariances that stay put."""

import math

from .._basics.types import Array
from .lanes import WIDTH, kernel, load, splat, store


@kernel
def invert_roots(packed: Array, loading: float, out: Array, log_det: Array, work: Array) -> None:
    """Set ``out`` to the lower triangular W with ``Wᴴ W = R⁻¹``, for packed ``(count, n, n)``.

    ``work`` is complex ``(n, n)``. A row of W follows from those above it, as in Gram-Schmidt.
    """
    n = len(work)
    for m in range(len(packed)):
        r, determinant = packed[m], 0.0
        for i in range(n):
            pivot = r[i, i] + loading
            for k in range(i):
                work[i, k] = 0
            work[i, i] = 1
            for j in range(i):
                shared = 0j
                for k in range(j + 1):
                    shared += complex(r[i, k] + r[k, i], r[i, k] - r[k, i]) * work[j, k].conjugate()
                shared *= 0.5
                pivot -= shared.real**2 + shared.imag**2
                for k in range(j + 1):
                    work[i, k] -= shared * work[j, k]
            pivot = max(pivot, loading)
            determinant += math.log(pivot)
            for k in range(i + 1):
                work[i, k] *= 1 / math.sqrt(pivot)
                out[m, i, k] = work[i, k]
        log_det[m] = determinant


@kernel
def squared_lengths(roots: Array, x: Array, out: Array) -> None:
    """Set ``out[j, f] = |roots[f, j] x[f]|²``, for padded frames and lower triangular roots."""
    n_bins, count, n, _ = roots.shape
    for f in range(n_bins):
        for j in range(count):
            for frame in range(0, x.shape[2], 2 * WIDTH):
                length = splat(0.0, out)
                for i in range(n):
                    real = imaginary = splat(0.0, out)
                    for k in range(i + 1):
                        w = roots[f, j, i, k]
                        a, b = load(x, (f, k, frame), out)
                        real += a * w.real - b * w.imag
                        imaginary += a * w.imag + b * w.real
                    length += real * real + imaginary * imaginary
                store(out, (j, f, frame), length)
