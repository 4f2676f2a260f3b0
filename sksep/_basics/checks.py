"""Checks on what users pass in. Each error says what was found and what was expected."""

import math
import numbers
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .limits import (
    MAX_CHANNELS,
    MAX_SAMPLE_RATE,
    MIN_SAMPLE_RATE,
)
from .types import Array


def count_of(count: int, noun: str) -> str:
    """Write "1 channel" or "2 channels"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _is_number(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def is_auto(value: object) -> bool:
    """Tell whether a parameter of any type is the word "auto"."""
    return isinstance(value, str) and value == "auto"


def check_integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    """Accept a whole number from ``low`` to ``high``."""
    if not (_is_number(value, numbers.Integral) and low <= value <= high):
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be a whole number {span}, got {value!r}")
    return int(value)


def check_number(name: str, value: Any, *, positive: bool = False) -> float:
    """Accept a finite number that is not negative, nor zero if ``positive``."""
    if not (_is_number(value, numbers.Real) and 0 <= value < math.inf) or (positive and not value):
        kind = "positive" if positive else "non-negative"
        raise ValueError(f"{name} must be a finite, {kind} number, got {value!r}")
    return float(value)


def check_choice(name: str, value: Any, choices: Iterable[Any]) -> None:
    """Accept one of a few words or flags."""
    choices = list(choices)
    if not (isinstance(value, str | bool | np.bool_) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def check_numbers(name: str, value: Any) -> Array:
    """Give a float64 copy of a regular array of finite numbers."""
    try:
        array = np.array(value)
    except ValueError:
        raise ValueError(f"{name} must have rows of one length") from None
    if array.dtype.kind not in "iuf":
        raise ValueError(f"{name} must hold only numbers, got {value!r:.80}")
    check_finite(name, array)
    return array.astype(np.float64)


def check_finite(name: str, array: Array) -> None:
    """Refuse NaN and infinity, with no array the size of the input."""
    if array.size and not (np.isfinite(array.min()) and np.isfinite(array.max())):
        raise ValueError(f"{name} contains {'NaN' if np.isnan(array.min()) else 'infinity'}")


def check_positions(name: str, value: ArrayLike, most: int) -> Array:
    """Accept ``(n, 3)`` coordinates."""
    points = check_numbers(name, value)
    if points.ndim != 2 or points.shape[1] != 3 or not len(points):
        hint = ": transpose it" if points.ndim == 2 and len(points) == 3 else ""
        raise ValueError(
            f"{name} must have shape (n, 3), one row of x, y, z in metres for each, "
            f"got shape {points.shape}{hint}"
        )
    if len(points) > most:
        raise ValueError(f"there are {len(points)} {name}, and the limit is {most}")
    return points


def check_names(name: str, value: Iterable[str]) -> tuple[str, ...]:
    """Accept distinct, non-empty strings."""
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else None
    if names is None or not all(isinstance(item, str) and item.strip() for item in names):
        raise ValueError(f"{name} must be a list of non-empty strings, got {value!r}")
    for item, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{name} must all differ, but {item!r} appears {count} times")
    return tuple(map(str, names))


def check_sample_rate(value: Any) -> int:
    """Accept a whole number of samples a second."""
    whole = _is_number(value, numbers.Real) and float(value).is_integer()
    rate = int(value) if whole else value
    return check_integer("sample_rate, in Hz,", rate, MIN_SAMPLE_RATE, MAX_SAMPLE_RATE)


def as_samples(name: str, value: ArrayLike) -> Array:
    """Give finite float32 or float64 samples, with integers scaled to ±1 by their type."""
    samples = np.asanyarray(value)
    if samples.dtype.kind not in "iuf":
        raise ValueError(f"{name} must hold real numbers, got {samples.dtype}")
    if not samples.size:
        raise ValueError(f"{name} is empty: its shape is {samples.shape}")
    if samples.dtype.kind == "f":
        samples = samples.astype(np.float64 if samples.itemsize > 4 else np.float32, copy=False)
        check_finite(name, samples)
        return samples
    scaled = samples.astype(np.float32)
    scaled /= 2.0 ** (8 * samples.itemsize - 1)
    return scaled - 1 if samples.dtype.kind == "u" else scaled


def check_audio(name: str, value: ArrayLike) -> Array:
    """Accept ``(n_times, n_channels)`` samples, or ``(n_times,)`` as mono."""
    audio = as_samples(name, value)
    if audio.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (n_times, n_channels), got {audio.shape}")
    audio = audio[:, None] if audio.ndim == 1 else audio
    if audio.shape[1] > MAX_CHANNELS:
        if len(audio) <= MAX_CHANNELS:
            raise ValueError(
                f"{name} looks transposed: its shape is {audio.shape}, and it must be "
                "(n_times, n_channels). Pass its .T"
            )
        raise ValueError(f"{name} has {audio.shape[1]} channels, and the limit is {MAX_CHANNELS}")
    return audio
