"""Scorers: ``scorer(estimator, X, y)`` separates ``X`` and compares it with ``y``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._basics.checks import check_choice, check_names
from .._basics.limits import MAX_SCORED_SIGNALS
from .._basics.pipelines import unwrap
from .._basics.types import Array
from .._io.files import naming
from .._values.recording import Recording, check_recordings, check_references
from ._bss_eval import bss_eval
from ._energy import check_images, sdr, si_sdr

BSS_EVAL_METRICS = ("sdr", "isr", "sir", "sar")
_PLAIN = {"sdr": sdr, "si_sdr": si_sdr}

type Metric = str | Callable[[Array, Array, int], Any]


def _score_images(
    reference: Array,
    estimate: Array,
    sample_rate: int,
    metrics: Sequence[Metric],
    permute: bool,
    n_jobs: int | None,
) -> list[float]:
    """Give the mean over the sources of some metrics, with no more work than they need."""
    truth, guess = check_images(reference, estimate)
    result = None
    if any(metric in BSS_EVAL_METRICS and metric not in _PLAIN for metric in metrics):
        result = bss_eval(truth, guess, permute, n_jobs=n_jobs)
    if permute:
        # An array that is too large for BSS Eval still shows the order in its first channels.
        some = np.s_[..., : MAX_SCORED_SIGNALS // len(truth)]
        guess = guess[
            (result or bss_eval(truth[some], guess[some], True, n_jobs=n_jobs)).permutation
        ]
    scores = []
    for metric in metrics:
        if callable(metric):
            each = [np.mean(metric(*pair, sample_rate)) for pair in zip(truth, guess, strict=True)]
            for j in np.flatnonzero(np.isnan(each)):
                raise ValueError(f"the metric {_name(metric)} gave NaN for source {j + 1}")
            scores.append(float(np.mean(each)))
        else:
            found = _PLAIN[metric](truth, guess) if metric in _PLAIN else getattr(result, metric)
            scores.append(float(found.mean()))
    return scores


def _name(metric: Metric) -> str:
    return metric if isinstance(metric, str) else getattr(metric, "__name__", repr(metric))


def _check_references(X: list[Recording], y: Any) -> list[Array]:
    """Accept the true images of each recording, or their first channel alone."""
    if isinstance(y, list | tuple) and len(y) == len(X):
        y = [np.atleast_3d(images) if np.ndim(images) == 2 else images for images in y]
        X = [x.pick([0]) if np.shape(it)[2:] == (1,) else x for x, it in zip(X, y, strict=True)]
    return check_references(X, y, "a score")


@dataclass(frozen=True, repr=False)
class Scorer:
    """What :func:`make_scorer` makes: call it as ``scorer(estimator, X, y)``."""

    metric: Metric | tuple[Metric, ...]
    permute: bool

    def __call__(
        self, estimator: Any, X: list[Recording], y: Any = None, sample_weight: Any = None
    ) -> Any:
        X = check_recordings(X)
        references = _check_references(X, y)
        metrics = self.metric if isinstance(self.metric, tuple) else (self.metric,)
        steps, last = unwrap(estimator)
        for step in steps:
            X = step.transform(X)
        rows, n_jobs = [], getattr(last, "n_jobs", None)
        for index, (truth, guess) in enumerate(zip(references, last.transform(X), strict=True)):
            permute = self.permute
            if hasattr(last, "layout"):
                layout = last.layout(X[index])
                permute = permute or not layout.ordered
                guess = guess[: len(truth)] if len(truth) == len(layout.sources) else guess
            with naming(f"recording {index}"):
                rate = X[index].sample_rate
                rows.append(_score_images(truth, guess, rate, metrics, permute, n_jobs))
        means = np.average(rows, 0, sample_weight).tolist()
        if isinstance(self.metric, tuple):
            return dict(zip(map(_name, metrics), means, strict=True))
        return means[0]

    def __repr__(self) -> str:
        return f"make_scorer({self.metric!r}, permute={self.permute})"


def make_scorer(metric: Metric | Sequence[Metric] = "sdr", permute: bool = False) -> Scorer:
    """Make a ``scoring`` argument for scikit-learn's searches and cross-validation.

    The scorer gives the mean over the sources of each recording, and then over recordings.
    It ignores the last image of a separator with ``noise=True`` if ``y`` lacks it. Mono
    references or estimates are compared with the first channel of the others.

    Parameters
    ----------
    metric : {"sdr", "isr", "sir", "sar", "si_sdr"}, callable, or a list of them, default="sdr"
        A callable ``f(reference, estimate, sample_rate)`` is given each source's
        ``(n_times, n_channels)`` arrays. Higher must be better, and its scores are not clipped.
        With a list, the scorer gives a dict of them all, by name, from one separation.
    permute : bool, default=False
        Score the order of the sources with the best mean SIR. That is done anyway where
        the order is not the scene's, as for blind separators and located sources.

    Examples
    --------
    >>> from sksep.metrics import make_scorer
    >>> make_scorer(["sdr", "sir"], permute=True)
    make_scorer(('sdr', 'sir'), permute=True)
    """
    is_list = isinstance(metric, list | tuple) and metric
    metrics: tuple[Any, ...] = tuple(metric) if is_list else (metric,)  # type: ignore[arg-type]
    for each in metrics:
        if not callable(each):
            check_choice("metric", each, [*BSS_EVAL_METRICS, "si_sdr"])
    check_names("the metrics' names", map(_name, metrics))
    check_choice("permute", permute, [False, True])
    return Scorer(metrics if is_list else metrics[0], permute)


sdr_scorer = make_scorer("sdr")
isr_scorer = make_scorer("isr")
sir_scorer = make_scorer("sir")
sar_scorer = make_scorer("sar")
si_sdr_scorer = make_scorer("si_sdr")
bss_eval_scorer = make_scorer(BSS_EVAL_METRICS)
