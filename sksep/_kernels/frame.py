"""The compiled loops of the local Gaussian model for one frame, with the lanes over its bins.

The letters are those of ``passes``. The bins are the last axis, padded to whole lane vectors:
x is ``(n_channels, bins)``, the variances ``(n, bins)``, and packed matrices
``(n, n_channels, n_channels, bins)``. ``deafness`` is added to the diagonal of Σ, and a huge value
there leaves a channel out.
"""

from typing import Any

from .._basics.types import Array
from .hermitian import apply, invert, sandwich, solve, trace_of_product
from .lanes import WIDTH, inline, kernel, load, matrix, maximum, size, splat, store, vector
from .passes import VARIANCE_FLOOR

# Covariances are kept in float32, whose rounding must not cost them their positive definiteness.
_LOADING = 1e-5
_LOUDEST = 4.0


@inline
def _read(matrices: Array, j: int, f: int, out: Any) -> None:
    n = size(out)
    for i in range(n):
        for k in range(n):
            out[i, k] = load(matrices, (j, i, k, f))


@inline
def _model(
    frame: Array, deafness: Array, variances: Array, covariances: Array, f: int, sigma: Any, x: Any
) -> None:
    """Set Σ and x in the bins from f on."""
    n = size(sigma)
    for i in range(n):
        for k in range(n):
            sigma[i, k] = splat(0.0)
        sigma[i, i] = splat(deafness[i])
        x[i, 0], x[i, 1] = load(frame, (i, f))
    for j in range(len(variances)):
        v = load(variances, (j, f))
        for i in range(n):
            for k in range(n):
                sigma[i, k] += v * load(covariances, (j, i, k, f))


@inline
def _invert(sigma: Any, x: Any, y: Any) -> None:
    """Turn Σ into P, and set ``y = P x``."""
    one = splat(1.0)
    invert(sigma, y, one, one, one)
    apply(sigma, x, y)


@inline
def _outer(y: Any, out: Any) -> None:
    """Set ``out = y yᴴ``."""
    n = size(y)
    for i in range(n):
        plus, minus = y[i, 0] + y[i, 1], y[i, 0] - y[i, 1]
        for k in range(n):
            out[i, k] = plus * y[k, 0] - minus * y[k, 1]


@kernel
def weigh(
    channels: tuple[int, ...],
    frame: Array,
    deafness: Array,
    variances: Array,
    covariances: Array,
    statistics: Array,
) -> None:
    """Set ``statistics``, ``(2, n_sources, bins)``, to A and B of the first sources."""
    p, g, r = matrix(channels), matrix(channels), matrix(channels)
    x, y = vector(channels), vector(channels)
    for f in range(0, frame.shape[1], WIDTH):
        _model(frame, deafness, variances, covariances, f, p, x)
        _invert(p, x, y)
        _outer(y, g)
        for j in range(statistics.shape[1]):
            _read(covariances, j, f, r)
            store(statistics, (0, j, f), maximum(trace_of_product(r, g), 0.0))
            store(statistics, (1, j, f), maximum(trace_of_product(r, p), 1e-30))


@kernel
def spread(banded: Array, edges: Array, variances: Array) -> None:
    """Set the first rows of ``variances`` from ``(n_sources, n_bands)``."""
    for j in range(len(banded)):
        for band in range(len(edges) - 1):
            for f in range(edges[band], edges[band + 1]):
                variances[j, f] = banded[j, band] + VARIANCE_FLOOR


@kernel
def gather(values: Array, edges: Array, banded: Array) -> None:
    """Sum ``(n, bins)`` over each band, into ``(n, n_bands)``."""
    for j in range(len(banded)):
        for band in range(len(edges) - 1):
            summed = 0.0
            for f in range(edges[band], edges[band + 1]):
                summed += values[j, f]
            banded[j, band] = summed


@kernel
def learn(
    channels: tuple[int, ...],
    frame: Array,
    deafness: Array,
    variances: Array,
    covariances: Array,
    weights: Array,
    learners: Array,
    first_bin: int,
    last_bin: int,
    memory: float,
    kappa: float,
    prior: Array,
    sums: Array,
) -> None:
    """Add a range of bins to the running sums of some sources, and renew their covariances.

    ::

        c = w min(1, v B)       S' = λ S + c R + w v R G R
        λ = 1 − c / memory      R' = κ M + S', scaled to trace I

    The sums fade only as a source is heard, so it keeps its place through any silence. A point
    that is far louder than the model expects is turned down, so that a click teaches little.
    """
    n = len(channels)
    p, g, r, new = matrix(channels), matrix(channels), matrix(channels), matrix(channels)
    x, y = vector(channels), vector(channels)
    for f in range(first_bin, last_bin, WIDTH):
        _model(frame, deafness, variances, covariances, f, p, x)
        _invert(p, x, y)
        _outer(y, g)
        surprise = splat(0.0)
        for i in range(n):
            surprise += x[i, 0] * y[i, 0] + x[i, 1] * y[i, 1]
        shrink = _LOUDEST * n / maximum(surprise, _LOUDEST * n)
        for i in range(n):
            for k in range(n):
                g[i, k] = shrink * g[i, k] - p[i, k]
        for j in learners:
            _read(covariances, j, f, r)
            v, w = load(variances, (j, f)), load(weights, (j, f))
            count = w * (1.0 - maximum(1.0 - v * trace_of_product(r, p), 0.0))
            kept, trace = maximum(1.0 - count * (1 / memory), 0.0), splat(1e-30)
            sandwich(r, g, y, new)
            for i in range(n):
                for k in range(n):
                    at = (j, i, k, f)
                    summed = kept * load(sums, at) + count * r[i, k] + w * v * new[i, k]
                    store(sums, at, summed)
                    new[i, k] = summed + kappa * load(prior, at)
                trace += new[i, i]
            scale = n / trace
            for i in range(n):
                new[i, i] += trace * (_LOADING / n)
                for k in range(n):
                    store(covariances, (j, i, k, f), new[i, k] * scale)


@kernel
def wiener(
    channels: tuple[int, ...],
    frame: Array,
    deafness: Array,
    variances: Array,
    covariances: Array,
    images: Array,
) -> None:
    """Set ``images``, ``(n_sources, n_channels, bins)``, to ``v_j R_j P x``."""
    p, r, x, y = matrix(channels), matrix(channels), vector(channels), vector(channels)
    for f in range(0, frame.shape[1], WIDTH):
        _model(frame, deafness, variances, covariances, f, p, y)
        solve(p, x, y)
        for j in range(len(images)):
            _read(covariances, j, f, r)
            apply(r, y, x)
            v = load(variances, (j, f))
            for i in range(len(channels)):
                store(images, (j, i, f), (v * x[i, 0], v * x[i, 1]))


@kernel
def add_directions(
    channels: tuple[int, ...], frame: Array, weights: Array, kept: float, sums: Array
) -> None:
    """Set ``S' = kept S + w u uᴴ``, ``(n_channels, n_channels, bins)``, where ``u = x / |x|``."""
    n, x, outer = len(channels), vector(channels), matrix(channels)
    for f in range(0, frame.shape[1], WIDTH):
        power = splat(1e-30)
        for i in range(n):
            x[i, 0], x[i, 1] = load(frame, (i, f))
            power += x[i, 0] * x[i, 0] + x[i, 1] * x[i, 1]
        _outer(x, outer)
        weight = load(weights, (f,)) / power
        for i in range(n):
            for k in range(n):
                store(sums, (i, k, f), kept * load(sums, (i, k, f)) + weight * outer[i, k])
