"""The compiled loops of the local Gaussian model, which serve every separator.

In each bin and frame, source j is Gaussian with covariance ``v_j R_j``. With Ŝ the
observed covariance::

    Σ = Σ_j v_j R_j        P = Σ⁻¹        G = P Ŝ P − P
    A_j = tr(R_j P Ŝ P)    B_j = tr(R_j P)

Frames are the SIMD axis, padded to whole lane vectors, and a call covers a range of bins.
Matrices are packed (see ``hermitian``). ``channels`` is a tuple with an item for each
channel: its length is part of its type, so numba compiles once for each channel count.
"""

import math
from typing import Any

from .._basics.types import Array
from .hermitian import apply, invert, sandwich, trace_of_product
from .lanes import (
    WIDTH,
    inline,
    kernel,
    load,
    log,
    matrix,
    maximum,
    size,
    splat,
    store,
    total,
    vector,
)

VARIANCE_FLOOR = 1e-10
COVARIANCE_FLOOR = 1e-9
_WORST_CONDITION = 1e10
_LOG_2 = math.log(2)


@inline
def _mix(variances: Array, band: int, frame: int, covariances: Array, out: Any) -> None:
    """Set ``out = Σ_j v_j R_j``."""
    n = size(out)
    for i in range(n):
        for k in range(n):
            out[i, k] = splat(0.0)
    for j in range(len(covariances)):
        v, r = load(variances, (j, band, frame)), covariances[j]
        for i in range(n):
            for k in range(n):
                out[i, k] += v * r[i, k]


@inline
def _add_weighted(sums: Array, j: int, weight: Any, g: Any, count: Any) -> None:
    n = size(g)
    for i in range(n):
        for k in range(n):
            index = (j, (i * n + k) * WIDTH)
            store(sums, index, load(sums, index) + weight * g[i, k])
    index = (j, n * n * WIDTH)
    store(sums, index, load(sums, index) + count)


@kernel
def accumulate(
    channels: tuple[int, ...],
    spectra: Array,
    smoothed: Array,
    counted: Array,
    edges: Array,
    first_band: int,
    variances: Array,
    covariances: Array,
    weights: Array,
    statistics: Array,
    gradients: Array,
    counts: Array,
    sums: Array,
) -> float:
    """Make one pass over some bands, and return their ``Σ log det Σ + tr(P Ŝ)``.

    The bins ``edges[b]:edges[b + 1]`` share the variances of band ``first_band + b``.
    Ŝ is ``x xᴴ`` if ``smoothed`` is empty. ``smoothed``, ``gradients`` and ``counts`` start
    at bin ``edges[0]``. ``counted`` is 1 on real frames and 0 on the padding, and ``sums``
    is zeroed scratch space.

    With ``statistics``, ``(n_sources, n_bands, 2, n_frames)``, it receives A and B summed
    over each band, ``gradients[f, w]`` receives ``Σ_n weights[w] G``, and ``counts[f, j]``
    ``Σ_n min(1, v B)``, the frames in which source j is heard. If it is empty, the variances
    are free: they take their EM step ``v' = v + v² (A − B) / I`` in place, ``gradients[f, j]``
    receives ``Σ_n (v²/v') G``, and ``counts[f, j]`` ``Σ_n v/v'``.
    """
    n, n_weights = len(channels), gradients.shape[1]
    p, g, s = matrix(channels), matrix(channels), matrix(channels)
    x, y = vector(channels), vector(channels)
    zero = splat(0.0)
    loss, mantissa, exponent = zero, splat(1.0), zero
    for b in range(len(edges) - 1):
        band = first_band + b
        for f in range(edges[b], edges[b + 1]):
            r, local = covariances[f], f - edges[0]
            for frame in range(0, len(counted), WIDTH):
                real = load(counted, (frame,))
                _mix(variances, band, frame, r, p)
                mantissa, exponent = invert(p, y, real, mantissa, exponent)

                if len(smoothed):
                    for i in range(n):
                        for k in range(n):
                            s[i, k] = load(smoothed, (local, i, k, frame))
                    sandwich(p, s, y, g)
                    loss += trace_of_product(s, p)
                else:
                    for i in range(n):
                        x[i, 0], x[i, 1] = load(spectra, (f, i, frame))
                    apply(p, x, y)
                    for i in range(n):
                        loss += x[i, 0] * y[i, 0] + x[i, 1] * y[i, 1]
                        plus, minus = y[i, 0] + y[i, 1], y[i, 0] - y[i, 1]
                        for k in range(n):
                            g[i, k] = plus * y[k, 0] - minus * y[k, 1]

                for i in range(n):
                    for k in range(n):
                        g[i, k] -= p[i, k]

                for j in range(max(len(variances), n_weights)):
                    weight, count = load(weights, (j, band, frame)), zero
                    if j < len(variances):
                        v, slope = load(variances, (j, band, frame)), trace_of_product(r[j], g)
                        if len(statistics):
                            b_j = trace_of_product(r[j], p)
                            count = 1.0 - maximum(1.0 - v * b_j, 0.0)
                            a_j = maximum(slope + b_j, 0.0)
                            at_a, at_b = (j, band, 0, frame), (j, band, 1, frame)
                            if f > edges[b]:
                                a_j, b_j = (
                                    a_j + load(statistics, at_a),
                                    b_j + load(statistics, at_b),
                                )
                            store(statistics, at_a, a_j)
                            store(statistics, at_b, b_j)
                        else:
                            updated = maximum(v + v * v * slope * (1 / n), VARIANCE_FLOOR)
                            store(variances, (j, band, frame), updated)
                            count = v / updated
                            weight = v * count
                    if j < n_weights:
                        _add_weighted(sums, j, weight * real, g, count * real)

            for j in range(n_weights):
                for entry in range(n * n + 1):
                    value = total(load(sums, (j, entry * WIDTH)))
                    store(sums, (j, entry * WIDTH), zero)
                    if entry < n * n:
                        gradients[local, j, entry] = value
                    else:
                        counts[local, j] = value
    return total(loss + log(mantissa) + exponent * _LOG_2)


@inline
def _gather(matrices: Array, start: int, work: Array, out: Any) -> None:
    """Put ``WIDTH`` consecutive matrices in the lanes, repeating the last if they run out."""
    n = size(out)
    for lane in range(WIDTH):
        row = min(start + lane, len(matrices) - 1)
        for entry in range(matrices.shape[1]):
            work[entry, lane] = matrices[row, entry]
    for i in range(n):
        for k in range(n):
            out[i, k] = load(work, (i * n + k, 0))


@kernel
def update_covariances(
    channels: tuple[int, ...],
    covariances: Array,
    prior: Array,
    gradients: Array,
    counts: Array,
    totals: Array,
    counted: Array,
    kappa: float,
    work: Array,
) -> float:
    """Set ``R' = (κ M + count R + R Γ R) / (κ + total)`` in place, Γ being a sum of G.

    Matrices come as rows, ``(n_matrices, n_channels²)``, and the lanes run over them.
    ``counts``, ``totals`` and ``counted`` are padded to whole lane vectors. Returns the prior's
    part of the loss before the step, ``κ Σ [log det R + tr(M R⁻¹)]``.

    With few frames for its channels, R grows so ill-conditioned that rounding can cost the
    step its positive definiteness. Such a step is not taken.
    """
    n = len(channels)
    r, m, g, new = matrix(channels), matrix(channels), matrix(channels), matrix(channels)
    y = vector(channels)
    one = splat(1.0)
    loss, mantissa, exponent = splat(0.0), one, splat(0.0)
    for start in range(0, len(covariances), WIDTH):
        _gather(covariances, start, work, r)
        _gather(prior, start, work, m)
        _gather(gradients, start, work, g)
        sandwich(r, g, y, new)
        count, trace = load(counts, (start,)), splat(0.0)
        scale = 1.0 / (kappa + load(totals, (start,)))
        for i in range(n):
            for k in range(n):
                new[i, k] = (kappa * m[i, k] + count * r[i, k] + new[i, k]) * scale
            trace += new[i, i]
        for i in range(n):
            new[i, i] += COVARIANCE_FLOOR * maximum(2.0 * trace, 1.0)
            for k in range(n):
                store(work, (i * n + k, 0), new[i, k])
        invert(new, y, one, one, one)
        size_of_inverse = trace_of_product(new, new)
        store(work, (n * n, 0), size_of_inverse * trace * trace)
        for lane in range(min(WIDTH, len(covariances) - start)):
            if work[n * n, lane] < _WORST_CONDITION**2:
                for entry in range(covariances.shape[1]):
                    covariances[start + lane, entry] = work[entry, lane]

        real = load(counted, (start,))
        mantissa, exponent = invert(r, y, real, mantissa, exponent)
        loss += real * trace_of_product(m, r)
    return kappa * total(loss + log(mantissa) + exponent * _LOG_2)


@kernel
def wiener(
    channels: tuple[int, ...],
    spectra: Array,
    first_bin: int,
    last_bin: int,
    variances: Array,
    covariances: Array,
    images: Array,
) -> None:
    """Set ``images[j, f] = v_j R_j P x`` in a range of bins."""
    n = len(channels)
    p, x, y = matrix(channels), vector(channels), vector(channels)
    one = splat(1.0)
    for f in range(first_bin, last_bin):
        r = covariances[f]
        for frame in range(0, spectra.shape[2], WIDTH):
            _mix(variances, f, frame, r, p)
            invert(p, y, one, one, one)
            for i in range(n):
                x[i, 0], x[i, 1] = load(spectra, (f, i, frame))
            apply(p, x, y)
            for j in range(len(images)):
                v = load(variances, (j, f, frame))
                apply(r[j], y, x)
                for i in range(n):
                    store(images, (j, f, i, frame), (v * x[i, 0], v * x[i, 1]))


@kernel
def smooth(spectra: Array, first_bin: int, n_frames: int, out: Array, row: Array) -> None:
    """Set ``out`` to ``x xᴴ`` averaged over 3 bins × 3 frames with weights (¼, ½, ¼).

    ``out`` is ``(n, n_channels, n_channels, padded frames)`` for the n bins from
    ``first_bin``. At an edge, the edge's own value stands in for the missing neighbour.
    """
    n_bins, n_channels, _ = spectra.shape
    for local in range(len(out)):
        f = first_bin + local
        below, above = max(f - 1, 0), min(f + 1, n_bins - 1)
        for i in range(n_channels):
            for k in range(n_channels):
                for frame in range(0, spectra.shape[2], WIDTH):
                    value = splat(0.0)
                    for neighbour in (below, f, f, above):
                        real, imaginary = load(spectra, (neighbour, i, frame))
                        c, d = load(spectra, (neighbour, k, frame))
                        value += (real + imaginary) * c - (real - imaginary) * d
                    store(row, (frame + 1,), value * (1 / 16))
                row[0], row[n_frames + 1] = row[1], row[n_frames]
                for frame in range(0, spectra.shape[2], WIDTH):
                    value = load(row, (frame,)) + 2.0 * load(row, (frame + 1,))
                    store(out, (local, i, k, frame), value + load(row, (frame + 2,)))
                for frame in range(n_frames, spectra.shape[2]):
                    out[local, i, k, frame] = 0.0
