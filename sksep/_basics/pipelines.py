"""Looking inside scikit-learn's pipelines and searches."""

from typing import Any


def unwrap(estimator: Any) -> tuple[list[Any], Any]:
    """Open fitted searches and pipelines, and give the steps before the last, and the last."""
    if hasattr(estimator, "best_estimator_"):
        return unwrap(estimator.best_estimator_)
    steps = [
        step for _, step in getattr(estimator, "steps", []) if step not in (None, "passthrough")
    ]
    if not steps:
        return [], estimator
    before, last = unwrap(steps[-1])
    return [*steps[:-1], *before], last
