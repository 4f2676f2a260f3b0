"""The scores that are plain ratios of energies, and the checks that all scores share."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from .._basics.checks import as_samples, check_choice, count_of
from .._basics.limits import MAX_CHANNELS
from .._basics.types import Array
from .._engine.threads import Threads

LIMIT_DB = 300.0
_SAMPLES_A_STEP = 1 << 15


def check_images(reference: ArrayLike, estimate: ArrayLike) -> tuple[Array, Array]:
    """Accept two sets of images of one shape. ``(n_sources, n_times)`` is mono.

    If either is mono, the other is cut to its first channel.
    """
    pair = [as_samples("the reference", reference), as_samples("the estimate", estimate)]
    for name, images in zip(("reference", "estimate"), pair, strict=True):
        if images.ndim not in (2, 3) or (images.shape[2:] or (1,))[0] > MAX_CHANNELS:
            raise ValueError(
                f"the {name} must be one recording's images, of shape "
                f"(n_sources, n_times, n_channels), got {images.shape}"
            )
    truth, guess = np.atleast_3d(*pair)
    if len(truth) > max(truth.shape[1], MAX_CHANNELS):
        raise ValueError(f"images must be (n_sources, n_times, n_channels), got {pair[0].shape}")
    if 1 in (truth.shape[2], guess.shape[2]):
        truth, guess = truth[..., :1], guess[..., :1]
    for noun, ours, theirs in zip(
        ("source", "sample", "channel"), truth.shape, guess.shape, strict=True
    ):
        if ours != theirs:
            raise ValueError(
                f"the reference has {count_of(ours, noun)} but the estimate has {theirs}: "
                f"their shapes are {truth.shape} and {guess.shape}"
            )
    for j, image in enumerate(truth):
        if not (image[len(image) // 2].any() or image.any()):
            raise ValueError(f"reference {j + 1} is silent, so it has no score: leave it out")
    return truth, guess


def decibels(wanted: Array, unwanted: Array) -> Array:
    """Give a ratio of energies within ±``LIMIT_DB``. With nothing wanted, it is the lowest."""
    with np.errstate(all="ignore"):
        ratio = 10 * np.log10(wanted / np.maximum(unwanted, 0))
    return np.where(wanted > 0, np.clip(ratio, -LIMIT_DB, LIMIT_DB), -LIMIT_DB)


def energies(reference: Array, estimate: Array) -> Array:
    """Give ``|s|²``, ``|e|²`` and ``s·e`` of each source, where ``e = ŝ − s``, in float64."""
    sums = np.zeros((3, len(reference)))
    step = max(_SAMPLES_A_STEP // reference.shape[2], 1)
    with Threads():
        for j, (truth, guess) in enumerate(zip(reference, estimate, strict=True)):
            for start in range(0, len(truth), step):
                signal = truth[start : start + step].astype(np.float64).ravel()
                error = guess[start : start + step].astype(np.float64).ravel()
                error -= signal
                sums[:, j] += signal @ signal, error @ error, signal @ error
    return sums


def sdr(reference: ArrayLike, estimate: ArrayLike, permute: bool = False) -> Array:
    """Give the signal-to-distortion ratio of each image, as :func:`bss_eval` does, but at once.

    Parameters
    ----------
    reference, estimate : array-like of shape (n_sources, n_times, n_channels)
        A mono one is compared with the first channel of the other.
    permute : bool, default=False
        Match the estimates to the references in the order with the best mean score.

    Returns
    -------
    ndarray of shape (n_sources,)
        In dB, within ±300.

    Examples
    --------
    >>> import numpy as np
    >>> from sksep.metrics import sdr
    >>> images = np.ones((2, 100, 2))
    >>> sdr(images, 0.9 * images).round(1)
    array([20., 20.])
    """
    return _matched(_sdr, reference, estimate, permute)


def si_sdr(reference: ArrayLike, estimate: ArrayLike, permute: bool = False) -> Array:
    """Give the scale-invariant SDR of each image, with one scale for all its channels.

    Parameters
    ----------
    reference, estimate : array-like of shape (n_sources, n_times, n_channels)
        A mono one is compared with the first channel of the other.
    permute : bool, default=False
        Match the estimates to the references in the order with the best mean score.

    Returns
    -------
    ndarray of shape (n_sources,)
        In dB, within ±300. A silent estimate scores -300.
    """
    return _matched(_si_sdr, reference, estimate, permute)


def _matched(
    score: Callable[[Array, Array], Array], reference: ArrayLike, estimate: ArrayLike, permute: bool
) -> Array:
    check_choice("permute", permute, [False, True])
    truth, guess = check_images(reference, estimate)
    if not permute:
        return score(truth, guess)
    table = np.column_stack([score(truth, np.broadcast_to(one, truth.shape)) for one in guess])
    return table[linear_sum_assignment(table, maximize=True)]


def _sdr(truth: Array, guess: Array) -> Array:
    signal, error, _ = energies(truth, guess)
    return decibels(signal, error)


def _si_sdr(truth: Array, guess: Array) -> Array:
    signal, _, _ = energies(truth, guess)
    scales = np.array(
        [np.einsum("ti,ti", s, g, dtype=float) for s, g in zip(truth, guess, strict=True)]
    )
    scales /= signal
    parts = [energies((k * s)[None], g[None]) for k, s, g in zip(scales, truth, guess, strict=True)]
    return decibels(*np.hstack(parts)[:2])
