"""The compiled loops of the local Gaussian model, which serve every separator.

In each bin and frame, source j is Gaussian with covariance ``v_j R_j``. With Ŝ the
observed covariance::

    Σ = Σ_j v_j R_j        P = Σ⁻¹        G = P Ŝ P − P
    A_j = tr(R_j P Ŝ P)    B_j = tr(R_j P)

Frames are the SIMD axis, padded to whole lane vectors, and a call covers a range of bins.
Matrices are packed (see ``hermitian``). ``channels`` is a tuple with an item for each
channel: its length is part of its type, so numba compiles once for each channel count.
If its items are float32, a pass runs in that precision, on twice as many frames at once.
"""

import math
from typing import Any

from .._basics.types import Array
from .hermitian import apply, invert, sandwich, solve, trace_of_product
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
    width,
)

VARIANCE_FLOOR = 1e-10
COVARIANCE_FLOOR = 1e-9
_WORST_CONDITION = 1e10
_LOG_2 = math.log(2)


@inline
def _mix(variances: Array, band: int, frame: int, covariances: Array, work: Any, out: Any) -> None:
    """Set ``out = Σ_j v_j R_j``, a row at a time, which stays in registers."""
    n = size(out)
    for i in range(n):
        for k in range(n):
            work[k, 0] = splat(0.0, out)
        for j in range(len(covariances)):
            v, row = load(variances, (j, band, frame), out), covariances[j, i]
            for k in range(n):
                work[k, 0] += v * row[k]
        for k in range(n):
            out[i, k] = work[k, 0]


@inline
def _add_weighted(sums: Array, j: int, weight: Any, g: Any, count: Any) -> None:
    n = size(g)
    for i in range(n):
        for k in range(n):
            index = (j, (i * n + k) * width(g))
            store(sums, index, load(sums, index, g) + weight * g[i, k])
    index = (j, n * n * width(g))
    store(sums, index, load(sums, index, g) + count)


@kernel
def accumulate(
    channels: tuple[Any, ...],
    spectra: Array,
    smoothed: Array,
    counted: Array,
    edges: Array,
    first_band: int,
    stands_for: Array,
    variances: Array,
    covariances: Array,
    weights: Array,
    statistics: Array,
    gradients: Array,
    counts: Array,
    r: Array,
    sums: Array,
) -> float:
    """Make one pass over some bands, and give ``Σ log det Σ + tr(P Ŝ)``.

    The bins ``edges[b]:edges[b + 1]`` share the variances of band ``first_band + b``, and each
    ``stands_for[b]`` bins. ``smoothed``, ``gradients`` and ``counts`` start at the first of them.
    Ŝ is ``x xᴴ`` if ``smoothed`` is empty. ``counted`` is 1 on real frames and 0 on the padding.
    ``r`` and the zeroed ``sums`` are scratch space, in the precision of ``channels``.

    With ``statistics``, ``(n_sources, n_bands, 2, n_frames)``, it receives A and B summed over
    each band, ``gradients[f, w]`` receives ``Σ_n weights[w] G``, and ``counts[f, j]``
    ``Σ_n min(1, v B)``, the frames in which source j is heard. Any later sources are held fixed.
    If it is empty, the variances are free: they take their EM step ``v' = v + v² (A − B) / I`` in
    place, ``gradients[f, j]`` receives ``Σ_n (v²/v') G``, and ``counts[f, j]`` ``Σ_n v/v'``.
    """
    n, n_weights = len(channels), gradients.shape[1]
    n_fitted = len(statistics) if len(statistics) else len(variances)
    p, g, s = matrix(channels), matrix(channels), matrix(channels)
    x, y = vector(channels), vector(channels)
    zero, all_loss = splat(0.0, p), 0.0
    for b in range(len(edges) - 1):
        band, mantissa, exponent = first_band + b, splat(1.0, p), zero
        for f in range(edges[b], edges[b + 1]):
            local, loss = f - edges[0], zero
            for j in range(len(r)):
                for i in range(n):
                    for k in range(n):
                        r[j, i, k] = covariances[f, j, i, k]
            for frame in range(0, len(counted), width(p)):
                real = load(counted, (frame,), p)
                _mix(variances, band, frame, r, y, p)
                mantissa, exponent = invert(p, y, real, mantissa, exponent)

                if len(smoothed):
                    for i in range(n):
                        for k in range(n):
                            s[i, k] = load(smoothed, (local, i, k, frame), p)
                    sandwich(p, s, y, g)
                    loss += trace_of_product(s, p)
                    for i in range(n):
                        for k in range(n):
                            g[i, k] -= p[i, k]
                else:
                    for i in range(n):
                        x[i, 0], x[i, 1] = load(spectra, (f, i, frame), p)
                    apply(p, x, y)
                    for i in range(n):
                        loss += x[i, 0] * y[i, 0] + x[i, 1] * y[i, 1]
                        plus, minus = y[i, 0] + y[i, 1], y[i, 0] - y[i, 1]
                        for k in range(n):
                            g[i, k] = plus * y[k, 0] - minus * y[k, 1] - p[i, k]

                for j in range(max(n_fitted, n_weights)):
                    weight, count = load(weights, (j, band, frame), p), zero
                    if j < n_fitted:
                        v, slope = load(variances, (j, band, frame), p), trace_of_product(r[j], g)
                        if len(statistics):
                            b_j = trace_of_product(r[j], p)
                            count = 1.0 - maximum(1.0 - v * b_j, 0.0)
                            a_j = stands_for[b] * maximum(slope + b_j, 0.0)
                            b_j *= stands_for[b]
                            at_a, at_b = (j, band, 0, frame), (j, band, 1, frame)
                            if f > edges[b]:
                                a_j += load(statistics, at_a, p)
                                b_j += load(statistics, at_b, p)
                            store(statistics, at_a, a_j)
                            store(statistics, at_b, b_j)
                        else:
                            updated = maximum(v + v * (v * slope) * (1 / n), VARIANCE_FLOOR)
                            store(variances, (j, band, frame), updated)
                            count = v / updated
                            weight = v * count
                    if j < n_weights:
                        _add_weighted(sums, j, weight * real, g, count * real)

            for j in range(n_weights):
                for entry in range(n * n + 1):
                    value = total(load(sums, (j, entry * width(p)), p))
                    store(sums, (j, entry * width(p)), zero)
                    if entry < n * n:
                        gradients[local, j, entry] = value
                    else:
                        counts[local, j] = value
            all_loss += stands_for[b] * total(loss)
        all_loss += stands_for[b] * total(log(mantissa) + exponent * _LOG_2)
    return all_loss


@inline
def _gather(matrices: Array, rows: Array, work: Array, out: Any) -> None:
    """Put ``WIDTH`` matrices in the lanes."""
    n = size(out)
    for lane in range(WIDTH):
        for entry in range(matrices.shape[1]):
            work[entry, lane] = matrices[rows[lane], entry]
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
    kappa: float,
    damping: float,
    floor: float,
    rows: Array,
    work: Array,
) -> float:
    """Set ``R' = (κ M + count R + R Γ R) / (κ + total)`` in place, Γ being a sum of G.

    A share ``damping`` of the step's change in scale is taken back, and the diagonal gains
    ``floor`` times twice the trace. Gives the prior's part of the loss before the step,
    ``κ Σ [log det R + tr(M R⁻¹)]``.

    ``gradients`` is ``(n_bins, n_fitted, n_channels²)``, for the first sources. The lanes run over
    those matrices, so ``counts`` and ``totals`` are flat, and padded. ``rows``, ``(2, WIDTH)``,
    and ``work`` are scratch space.

    With few frames for its channels, R grows so ill-conditioned that rounding can cost the
    step its positive definiteness. Such a step is not taken.
    """
    n, n_sources, n_fitted = len(channels), covariances.shape[1], gradients.shape[1]
    n_matrices, all_loss = len(gradients) * n_fitted, 0.0
    covariances, prior = covariances.reshape(-1, n * n), prior.reshape(-1, n * n)
    gradients = gradients.reshape(-1, n * n)
    r, m, g, new = matrix(channels), matrix(channels), matrix(channels), matrix(channels)
    y = vector(channels)
    one = splat(1.0)
    for start in range(0, n_matrices, WIDTH):
        for lane in range(WIDTH):
            rows[0, lane] = number = min(start + lane, n_matrices - 1)
            rows[1, lane] = number // n_fitted * n_sources + number % n_fitted
        _gather(gradients, rows[0], work, g)
        _gather(covariances, rows[1], work, r)
        _gather(prior, rows[1], work, m)
        sandwich(r, g, y, new)
        count, trace, before = load(counts, (start,)), splat(0.0), splat(0.0)
        scale = 1.0 / (kappa + load(totals, (start,)))
        for i in range(n):
            for k in range(n):
                new[i, k] = (kappa * m[i, k] + count * r[i, k] + new[i, k]) * scale
            trace, before = trace + new[i, i], before + r[i, i]
        scale = before / (before + damping * (trace - before))
        trace *= scale
        for i in range(n):
            for k in range(n):
                new[i, k] *= scale
        for i in range(n):
            new[i, i] += floor * maximum(2.0 * trace, 1.0)
            for k in range(n):
                store(work, (i * n + k, 0), new[i, k])
        invert(new, y, one, one, one)
        store(work, (n * n, 0), trace_of_product(new, new) * trace * trace)
        mantissa, exponent = invert(r, y, one, one, splat(0.0))
        loss = trace_of_product(m, r) + log(mantissa) + exponent * _LOG_2
        store(work, (n * n + 1, 0), kappa * loss)

        for lane in range(min(WIDTH, n_matrices - start)):
            all_loss += work[n * n + 1, lane]
            if work[n * n, lane] < _WORST_CONDITION**2:
                for entry in range(n * n):
                    covariances[rows[1, lane], entry] = work[entry, lane]
    return all_loss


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
    for f in range(first_bin, last_bin):
        r = covariances[f]
        for frame in range(0, spectra.shape[2], WIDTH):
            _mix(variances, f, frame, r, y, p)
            for i in range(n):
                y[i, 0], y[i, 1] = load(spectra, (f, i, frame))
            solve(p, x, y)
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
