"""Telling one talker from several who never pause, and so share every moment."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from .._basics.types import Array
from .bands import Bands
from .signatures import Signatures

_BINS_A_BAND, _FEWEST_FRAMES = 6, 24
# Changes slower than this are a head that moves.
_SLOW_FRAMES = 31
_END_SHARE, _SHRINKAGE = 0.3, 3.0


def unity(directions: Array, weights: Array) -> float:
    """Give about 1 if some frames come from one place, and less if several take the lead in turn.

    The frames are ranked along their main change of direction in every other band. The result is
    the cosine between the two ends of that ranking in the remaining bands, where chance cannot
    have set them apart.
    """
    n_bins, _, n_frames = directions.shape
    if n_frames < _FEWEST_FRAMES or n_bins < 4 * _BINS_A_BAND:
        return 1.0
    bands = Bands(np.arange(0, n_bins + 1, _BINS_A_BAND))
    # Squared weights favour the strongest onsets, in which the room has not yet blurred the place.
    frames = Signatures.of(directions, weights**2 / 2, bands, n_frames=1)
    sums, totals = (part * _BINS_A_BAND**0.5 for part in (frames.sums, frames.weights[..., None]))
    usual = sums.sum(axis=0) / (totals.sum(axis=0) + 1e-6)
    slow = uniform_filter1d(sums, _SLOW_FRAMES, axis=0)
    slow /= abs(uniform_filter1d(totals, _SLOW_FRAMES, axis=0)) + 1e-3
    changes = (sums - totals * slow) / np.sqrt(totals + _SHRINKAGE)
    # One talker's frames differ along their usual direction, as the echoes come and go.
    along = (changes * usual).sum(axis=2, keepdims=True) / (
        (usual**2).sum(axis=1, keepdims=True) + 1e-9
    )
    changes -= along * usual

    products = np.zeros((4, 4))
    for half in 0, 1:
        rows = changes[:, half::2].reshape(n_frames, -1)
        order = np.linalg.eigh(rows @ rows.T)[1][:, -1].argsort()
        n_end = round(_END_SHARE * n_frames)
        # Each end is halved in time, so that its length can be measured without its noise.
        groups = [
            group
            for end in (order[:n_end], order[-n_end:])
            for group in np.array_split(np.sort(end), 2)
        ]
        each = (sums[own].sum(axis=0) / (totals[own].sum(axis=0) + _SHRINKAGE) for own in groups)
        means = np.array([mean[1 - half :: 2].ravel() for mean in each])
        products += means @ means.T
    return float(products[:2, 2:].mean() / np.sqrt(max(products[0, 1] * products[2, 3], 1e-12)))
