"""What every estimator shares."""

from typing import Any

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state


class RecordingTransformer(TransformerMixin, BaseEstimator):
    """A transformer whose samples are recordings, not rows."""

    _stateless = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        tags.requires_fit = not self._stateless
        return tags


def draw_seed(random_state: Any) -> int:
    """Turn scikit-learn's ``random_state`` into one number, so that all tasks draw alike."""
    return int(check_random_state(random_state).randint(2**31))
