"""The diarization error rate of NIST's Rich Transcription evaluations."""

from collections.abc import Iterable

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._basics.checks import check_number
from .._basics.types import Array
from .._values.turns import Turn, Turns


def diarization_error(
    reference: Turns | Iterable[Turn], estimate: Turns | Iterable[Turn], collar: float = 0.25
) -> float:
    """Give the share of the speech that is missed, invented or given to the wrong person.

    Overlap is scored: a second in which two people speak counts as two. Names do not matter,
    since each of the estimate's is matched to the reference's that makes the error least.

    Parameters
    ----------
    reference, estimate : Turns
    collar : float, default=0.25
        The seconds on each side of a boundary of the reference that are not scored.
        pyannote.metrics takes the whole width, and would call this ``collar=0.5``.

    Returns
    -------
    float
        A fraction, which invented speech can take past 1. If the reference has no speech
        to score, it is 0 for a silent estimate and 1 for any other.

    Examples
    --------
    >>> from sksep import Turns
    >>> from sksep.metrics import diarization_error
    >>> truth = Turns([("Ann", 0, 6), ("Bo", 4, 8)])
    >>> diarization_error(truth, Turns([("x", 0, 5), ("y", 5, 8)]), collar=0)
    0.2
    """
    collar = check_number("collar", collar)
    reference, estimate = Turns(reference), Turns(estimate)
    collars = _spans(reference).reshape(-1, 1) + np.array([-collar, collar])
    reference, estimate = reference.merged(), estimate.merged()
    true_spans, found_spans = _spans(reference), _spans(estimate)

    # Between two neighbouring edges nothing changes, so each such stretch is scored at once.
    edges = np.unique(np.vstack([collars, true_spans, found_spans]))
    seconds = np.diff(edges) * (_n_covering(edges, collars) == 0)
    n_true, n_found = _n_covering(edges, true_spans), _n_covering(edges, found_spans)

    true_owners, found_owners = _owners(reference), _owners(estimate)
    starts, ends = np.searchsorted(edges, found_spans).T
    shared = np.zeros((len(reference.names), len(estimate.names)))
    for owner, row in enumerate(shared):
        spoken = np.cumsum(np.r_[0, seconds * _n_covering(edges, true_spans[true_owners == owner])])
        np.add.at(row, found_owners, spoken[ends] - spoken[starts])
    right = shared[linear_sum_assignment(shared, maximize=True)].sum()

    # Rounding to a nanosecond lets a perfect estimate score exactly 0.
    wrong = round(float(seconds @ np.maximum(n_true, n_found) - right), 9)
    speech = round(float(seconds @ n_true), 9)
    return max(0.0, wrong) / speech if speech else float(wrong > 0)


def _spans(turns: Turns) -> Array:
    """Give the ``(n_turns, 2)`` starts and ends."""
    return np.array([(start, end) for _, start, end in turns]).reshape(-1, 2)


def _owners(turns: Turns) -> Array:
    """Give the place in ``turns.names`` of each turn's name."""
    places = {name: place for place, name in enumerate(turns.names)}
    return np.array([places[name] for name, _, _ in turns], int)


def _n_covering(edges: Array, spans: Array) -> Array:
    """Count the spans that cover each stretch between two edges."""
    begun, ended = (np.searchsorted(np.sort(times), edges[:-1], "right") for times in spans.T)
    return begun - ended
