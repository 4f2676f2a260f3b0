"""BSS Eval for source images (Vincent, Sawada, Bofill, Makino and Rosca, 2007)."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from .._basics.checks import check_choice, check_integer
from .._basics.limits import MAX_FILTER_LENGTH, MAX_SCORED_SIGNALS
from .._basics.types import Array
from .._engine.jobs import n_cores
from .._engine.threads import Threads
from ._energy import LIMIT_DB, check_images, decibels, energies
from ._projection import Reader
from ._references import reference_space

_MIR_EVAL_FILTER_LENGTH = 512


@dataclass(frozen=True, eq=False)
class BssEvalResult:
    """The scores of one recording in dB, one value for each reference.

    Attributes
    ----------
    sdr : ndarray of shape (n_sources,)
        Signal to distortion: every kind of error together.
    isr : ndarray of shape (n_sources,)
        Image to spatial distortion: the error that is a filtering of the source itself.
    sir : ndarray of shape (n_sources,)
        Signal to interference: what is left of the other sources.
    sar : ndarray of shape (n_sources,)
        Signal to artifacts: what no filtering of any source explains.
    permutation : ndarray of shape (n_sources,)
        ``estimate[permutation[j]]`` was scored against ``reference[j]``.
    """

    sdr: Array
    isr: Array
    sir: Array
    sar: Array
    permutation: Array


def bss_eval(
    reference: ArrayLike,
    estimate: ArrayLike,
    permute: bool = False,
    filter_length: int = 512,
    backend: str = "sksep",
    *,
    n_jobs: int | None = None,
) -> BssEvalResult:
    """Score one recording's images, as ``mir_eval.separation.bss_eval_images`` defines it.

    Scores lie within ±300 dB, and are never NaN. A perfect estimate scores 300. A silent one
    has an SDR and ISR of 0, and an SIR and SAR of -300. A silent reference is an error.

    Parameters
    ----------
    reference, estimate : array-like of shape (n_sources, n_times, n_channels)
        A mono one is compared with the first channel of the other.
    permute : bool, default=False
        Match the estimates to the references in the order with the best mean SIR.
    filter_length : int, default=512
        The taps of the filters that count as spatial distortion.
    backend : {"sksep", "mir_eval"}, default="sksep"
        "mir_eval" calls mir_eval itself, which is far slower.
    n_jobs : int, optional
        The most cores to use. ``None`` follows the BLAS thread limit.

    Returns
    -------
    BssEvalResult

    Examples
    --------
    >>> from sksep.datasets import duong_scene, make_mixtures
    >>> from sksep.metrics import bss_eval
    >>> X, [images] = make_mixtures(duong_scene(), duration=2)
    >>> bss_eval(images, 0.9 * images[::-1], permute=True).permutation
    array([3, 2, 1, 0])
    """
    check_choice("backend", backend, ["sksep", "mir_eval"])
    check_choice("permute", permute, [False, True])
    n_lags = check_integer("filter_length", filter_length, 1, MAX_FILTER_LENGTH)
    truth, guess = check_images(reference, estimate)
    n_sources, _, n_channels = truth.shape
    if n_sources * n_channels > MAX_SCORED_SIGNALS:
        raise ValueError(
            f"BSS Eval takes at most {MAX_SCORED_SIGNALS} sources times channels, got "
            f"{n_sources} x {n_channels}: score fewer channels, or use sksep.metrics.sdr"
        )
    if backend == "mir_eval":
        return _with_mir_eval(truth, guess, permute, n_lags)

    with Threads(n_cores(n_jobs)) as threads:
        order = best_order(truth, guess, n_lags, threads) if permute else np.arange(n_sources)
        # Projecting the error, and not the estimate, keeps the digits of high scores.
        errors = _by_channel(guess, order, less=truth)
        on_each, on_every = reference_space(truth, n_lags, threads).project(truth, errors, threads)
    pairs = [energies(truth[j, None], guess[k, None]) for j, k in enumerate(order)]
    signal, error, cross = np.hstack(pairs)
    heard = np.array([guess[k].any() for k in order])
    spatial = on_each.diagonal()
    target = (signal + 2 * cross + spatial) * heard
    interference = on_every - spatial
    return BssEvalResult(
        sdr=decibels(signal, error),
        isr=decibels(signal, spatial),
        sir=decibels(target, interference),
        sar=decibels((target + interference) * heard, error - on_every),
        permutation=order,
    )


def _by_channel(images: Array, order: Array, less: Array | None = None) -> Reader:
    def read(times: slice) -> Array:
        part = images[order, times].swapaxes(1, 2).astype(np.float64, order="C")
        if less is not None:
            part -= less[:, times].swapaxes(1, 2)
        return part.reshape(-1, part.shape[2])

    return read


def best_order(reference: Array, estimate: Array, n_lags: int, threads: Threads) -> Array:
    """Give the estimate for each reference that makes the mean SIR highest."""
    signals = _by_channel(estimate, np.arange(len(estimate)))
    on_each, on_every = reference_space(reference, n_lags, threads).project(
        reference, signals, threads
    )
    return np.asarray(
        linear_sum_assignment(decibels(on_each, on_every - on_each), maximize=True)[1]
    )


def _with_mir_eval(reference: Array, estimate: Array, permute: bool, n_lags: int) -> BssEvalResult:
    from mir_eval.separation import bss_eval_images

    if n_lags != _MIR_EVAL_FILTER_LENGTH:
        raise ValueError(f"mir_eval has a filter_length of 512 only, got {n_lags}")
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            *scores, order = bss_eval_images(
                reference.astype(np.float64), estimate.astype(np.float64), permute
            )
    except AttributeError as error:  # Its fallback names a module that NumPy has removed.
        raise ValueError(
            "mir_eval cannot score these references, because some of their channels are silent "
            "or the same: use the default backend"
        ) from error
    sdr, isr, sir, sar = np.clip(scores, -LIMIT_DB, LIMIT_DB)
    return BssEvalResult(sdr, isr, sir, sar, order)
