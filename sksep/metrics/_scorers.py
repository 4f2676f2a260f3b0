"""Scorers: ``scorer(estimator, X, y)`` separates ``X`` and compares it with ``y``."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._basics.checks import check_choice
from .._basics.pipelines import unwrap
from .._basics.types import Array
from .._io.files import naming
from .._values.recording import Recording, check_recordings, check_references
from ._bss_eval import bss_eval
from ._energy import sdr, si_sdr

BSS_EVAL_METRICS = ("sdr", "isr", "sir", "sar")
_PLAIN = {"sdr": sdr, "si_sdr": si_sdr}


def _score_images(
    reference: Array,
    estimate: Array,
    metrics: Sequence[str],
    permute: bool,
    n_jobs: int | None,
) -> dict[str, Array]:
    """Give some metrics of each source, with no more work than they need."""
    order, scores = np.arange(len(reference)), {}
    if permute or not _PLAIN.keys() >= set(metrics):
        result = bss_eval(reference, estimate, permute, n_jobs=n_jobs)
        order, scores = result.permutation, vars(result)
    ordered = estimate[order] if permute else estimate
    return {m: scores[m] if m in scores else _PLAIN[m](reference, ordered) for m in metrics}


@dataclass(frozen=True)
class _Scorer:
    metric: str | tuple[str, ...]
    permute: bool

    def __call__(
        self, estimator: Any, X: list[Recording], y: Any = None, sample_weight: Any = None
    ) -> Any:
        X = check_recordings(X)
        references = check_references(X, y, "a score")
        metrics = [self.metric] if isinstance(self.metric, str) else self.metric
        steps, last = unwrap(estimator)
        for step in steps:
            X = step.transform(X)
        rows = []
        for index, (truth, guess) in enumerate(zip(references, last.transform(X), strict=True)):
            permute = self.permute
            if hasattr(last, "layout"):
                layout = last.layout(X[index])
                permute = permute or not layout.ordered
                guess = guess[: len(truth)] if len(truth) == len(layout.sources) else guess
            with naming(f"recording {index}"):
                scores = _score_images(
                    truth, guess, metrics, permute, getattr(last, "n_jobs", None)
                )
            rows.append([values.mean() for values in scores.values()])
        means = dict(zip(metrics, np.average(rows, 0, sample_weight).tolist(), strict=True))
        return means[self.metric] if isinstance(self.metric, str) else means

    def __repr__(self) -> str:
        return f"make_scorer({self.metric!r}, permute={self.permute})"


def make_scorer(metric: str | Sequence[str] = "sdr", permute: bool = False) -> _Scorer:
    """Make a ``scoring`` argument for scikit-learn's searches and cross-validation.

    The scorer gives the mean over the sources of each recording, and then over recordings.
    It ignores the last image of a separator with ``noise=True`` if ``y`` lacks it.

    Parameters
    ----------
    metric : {"sdr", "isr", "sir", "sar", "si_sdr"} or a list of them, default="sdr"
        With a list, the scorer gives a dict of them all from one separation.
    permute : bool, default=False
        Score the order of the sources with the best mean SIR. That is done anyway where
        the order is not the scene's, as for blind separators and located sources.

    Examples
    --------
    >>> from sksep.metrics import make_scorer
    >>> make_scorer(["sdr", "sir"], permute=True)
    make_scorer(('sdr', 'sir'), permute=True)
    """
    names = tuple(metric) if isinstance(metric, list | tuple) and metric else (metric,)
    for name in names:
        check_choice("metric", name, [*BSS_EVAL_METRICS, "si_sdr"])
    check_choice("permute", permute, [False, True])
    return _Scorer(metric if isinstance(metric, str) else tuple(metric), permute)


sdr_scorer = make_scorer("sdr")
isr_scorer = make_scorer("isr")
sir_scorer = make_scorer("sir")
sar_scorer = make_scorer("sar")
si_sdr_scorer = make_scorer("si_sdr")
bss_eval_scorer = make_scorer(BSS_EVAL_METRICS)
