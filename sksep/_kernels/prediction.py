"""Weighted multichannel linear prediction, one frequency at a time.

A row of complex numbers is kept as two rows of float32, ``[i, 0]`` real and ``[i, 1]`` imaginary,
so that every inner loop is a plain one that the compiler turns into SIMD.
"""

import numpy as np
from numba import njit

from .._basics.types import Array
from .lanes import kernel

# Sums may be reordered, or they could not use SIMD.
_loops = njit(
    fastmath={"reassoc", "contract"},
    error_model="numpy",
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)
# Rows are a whole number of unrolled vectors long, which leaves loops no scalar remainder.
_ROW = 32
_TINY = 1e-20


@kernel
def predict(
    values: Array,
    floors: Array,
    taps: Array,
    n_predictors: int,
    delay: int,
    n_iter: int,
    stride: int,
    memory: float,
    loading: float,
    limit: float,
) -> None:
    """Replace each frame by its prediction from earlier ones.

    With ``ỹ(t)`` the first ``n_predictors`` channels of frames ``t - delay``, ``t - delay - 1``
    and so on, each iteration does::

        λ(t) = mean |y(t) - G ỹ(t)|² + floor(t)
        R    = memory R + Σ ỹ ỹᴴ / λ
        P    = memory P + Σ y ỹᴴ / λ
        G    = P (R + loading diag R)⁻¹

    Iteration n sums over the frames ``n % stride :: stride``.

    Parameters
    ----------
    values : complex64 ``(n_bins, n_channels, n_frames)``
        Holds ``y``, and receives ``G ỹ``, shortened where it is over ``limit`` times ``|y|``.
    floors : float32 ``(n_bins, n_frames)``
        Infinite in frames that serve only as the past of others. Their prediction is zero.
    taps : int ``(n_bins,)``
    """
    n_bins, n_channels, n_frames = values.shape
    lead, length = delay + taps.max(), -(-n_frames // (stride * _ROW)) * _ROW
    n_rows = taps.max() * n_predictors + n_channels + 1
    signal = np.zeros((n_channels, 2, lead + length * stride), np.float32)
    late = np.zeros((n_channels, 2, length * stride), np.float32)
    phases = np.zeros((stride, n_channels, 2, length + lead // stride + 1), np.float32)
    rows = np.zeros((n_rows, 2, length), np.float32)
    for f in range(n_bins):
        _split(values[f], lead, signal, phases)
        n_past = taps[f] * n_predictors
        filters = np.zeros((n_channels, 2, n_past), np.float32)
        sums = np.zeros((n_past + n_channels + 1, 2, n_past + 1), np.float32)
        for n in range(n_iter):
            first = n % stride
            for k in range(n_past):
                _take(phases, k % n_predictors, lead + first - delay - k // n_predictors, rows[k])
            for i in range(n_channels):
                _take(phases, i, lead + first, rows[n_past + i])
            _weigh(rows, filters, n_past if n else 0, floors[f], first, stride)
            _accumulate(rows, np.float32(memory), sums)
            _solve(sums, loading, filters)
        for i in range(n_channels):
            real, imag = late[i, 0], late[i, 1]
            real[:], imag[:] = 0, 0
            for k in range(n_past):
                j, start = k % n_predictors, lead - delay - k // n_predictors
                g, h = filters[i, 0, k], filters[i, 1, k]
                _add(real, imag, g, h, signal[j, 0, start:], signal[j, 1, start:])
        _join(late, signal, lead, floors[f], np.float32(limit), values[f])


@_loops
def _split(values: Array, lead: int, signal: Array, phases: Array) -> None:
    """Lay one bin out as rows after ``lead`` zeros, and deal those out to ``phases`` in turn."""
    for i in range(len(values)):
        real, imag = signal[i, 0, lead:], signal[i, 1, lead:]
        for t in range(values.shape[1]):
            real[t], imag[t] = values[i, t].real, values[i, t].imag
        for phase in range(len(phases)):
            for part in range(2):
                dealt = signal[i, part, phase :: len(phases)]
                for t in range(len(dealt)):
                    phases[phase, i, part, t] = dealt[t]


@_loops
def _take(phases: Array, channel: int, start: int, row: Array) -> None:
    """Copy the frames ``start::stride`` of a channel, which one phase holds side by side."""
    for part in range(2):
        source = phases[start % len(phases), channel, part, start // len(phases) :]
        for t in range(row.shape[1]):
            row[part, t] = source[t]


@_loops
def _add(real: Array, imag: Array, g: float, h: float, x: Array, y: Array) -> None:
    """Add ``(g + ih) (x + iy)`` to ``real + i imag``."""
    for t in range(len(real)):
        a, b = x[t], y[t]
        real[t] += g * a - h * b
        imag[t] += g * b + h * a


@_loops
def _weigh(rows: Array, filters: Array, n_used: int, floors: Array, first: int, step: int) -> None:
    """Divide the past's rows and the present's by ``√λ``, given ``n_used`` terms of the filters."""
    (n_channels, _, n_past), length = filters.shape, rows.shape[2]
    real, imag = np.empty(length, np.float32), np.empty(length, np.float32)
    weights = np.full(length, np.inf, np.float32)
    for t in range((len(floors) - first + step - 1) // step):
        weights[t] = floors[first + t * step] + _TINY
    for i in range(n_channels):
        for t in range(length):
            real[t], imag[t] = -rows[n_past + i, 0, t], -rows[n_past + i, 1, t]
        for k in range(n_used):
            _add(real, imag, filters[i, 0, k], filters[i, 1, k], rows[k, 0], rows[k, 1])
        for t in range(length):
            weights[t] += (real[t] * real[t] + imag[t] * imag[t]) * np.float32(1 / n_channels)
    for t in range(length):
        weights[t] = np.float32(1) / np.sqrt(weights[t])
    for k in range(n_past + n_channels):
        for part in range(2):
            for t in range(length):
                rows[k, part, t] *= weights[t]


@_loops
def _accumulate(rows: Array, memory: float, sums: Array) -> None:
    """Update R's lower triangle, and P below it. A spare row and column allow for odd sizes.

    Two rows meet two others at once, so that there are two multiplications for each load.
    """
    for i in range(0, sums.shape[0] - 1, 2):
        for j in range(0, min(i + 1, sums.shape[2] - 1), 2):
            re00 = re01 = re10 = re11 = im00 = im01 = im10 = im11 = np.float32(0)
            for t in range(rows.shape[2]):
                a, b, c, d = rows[i, 0, t], rows[i, 1, t], rows[i + 1, 0, t], rows[i + 1, 1, t]
                e, f, g, h = rows[j, 0, t], rows[j, 1, t], rows[j + 1, 0, t], rows[j + 1, 1, t]
                re00, im00 = re00 + a * e + b * f, im00 + b * e - a * f
                re01, im01 = re01 + a * g + b * h, im01 + b * g - a * h
                re10, im10 = re10 + c * e + d * f, im10 + d * e - c * f
                re11, im11 = re11 + c * g + d * h, im11 + d * g - c * h
            for n, value in enumerate((re00, re01, im00, im01, re10, re11, im10, im11)):
                cell = i + n // 4, n // 2 % 2, j + n % 2
                sums[cell] = memory * sums[cell] + value


@_loops
def _solve(sums: Array, loading: float, filters: Array) -> None:
    """Find G by Cholesky's ``R = L Lᴴ``, which turns the rows of P into those of ``G L``."""
    n_channels, _, n_past = filters.shape
    low = sums.copy()
    for j in range(n_past):
        for i in range(j, n_past + n_channels):
            re = im = np.float32(0)
            for k in range(j):
                re += low[i, 0, k] * low[j, 0, k] + low[i, 1, k] * low[j, 1, k]
                im += low[i, 1, k] * low[j, 0, k] - low[i, 0, k] * low[j, 1, k]
            re, im = low[i, 0, j] - re, low[i, 1, j] - im
            if i > j:
                low[i, 0, j], low[i, 1, j] = re * low[j, 0, j], im * low[j, 0, j]
            else:
                # The diagonal holds inverses. A row that rounding has used up is left out.
                added = loading * sums[j, 0, j]
                low[j, 0, j] = 1 / np.sqrt(re + added) if re + added / 2 > _TINY else 0
    for i in range(n_channels):
        real, imag = low[n_past + i, 0], low[n_past + i, 1]
        for j in range(n_past - 1, -1, -1):
            g, h = real[j] * low[j, 0, j], imag[j] * low[j, 0, j]
            filters[i, 0, j], filters[i, 1, j] = g, h
            _add(real[:j], imag[:j], -g, -h, low[j, 0], low[j, 1])


@_loops
def _join(late: Array, signal: Array, lead: int, floors: Array, limit: float, out: Array) -> None:
    """Write the prediction as complex numbers, at most ``limit`` times as long as the signal."""
    n_channels, n_frames = out.shape
    heard, gains = np.zeros(n_frames, np.float32), np.full(n_frames, _TINY, np.float32)
    for i in range(n_channels):
        for part in range(2):
            row = signal[i, part, lead:]
            for t in range(n_frames):
                heard[t] += row[t] * row[t]
                gains[t] += late[i, part, t] * late[i, part, t]
    for t in range(n_frames):
        gain = min(limit * np.sqrt(heard[t] / gains[t]), np.float32(1))
        gains[t] = gain if floors[t] < np.inf else np.float32(0)
    for i in range(n_channels):
        for t in range(n_frames):
            out[i, t] = complex(late[i, 0, t] * gains[t], late[i, 1, t] * gains[t])
