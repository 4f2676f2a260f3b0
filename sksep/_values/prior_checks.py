"""The checks on what a prior is made from, be it arguments or a file."""

from typing import Any

import numpy as np

from .._basics.checks import check_integer, check_numbers, check_sample_rate, count_of
from .._basics.limits import MAX_CHANNELS, MAX_FFT, MAX_SOURCES, MIN_FFT
from .._basics.types import Array
from .._engine.stft import Stft
from .._io.archive import Archive


def check_broadcast(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    """Accept numbers that broadcast to a shape, and give a new array of that shape."""
    array = check_numbers(name, value)
    try:
        return np.broadcast_to(array, shape).copy()
    except ValueError:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}") from None


def check_counts(n_sources: int, n_channels: int) -> None:
    """Refuse a prior that is past the limits of size."""
    if not 1 <= n_sources <= MAX_SOURCES or n_channels > MAX_CHANNELS:
        raise ValueError(
            f"a prior has 1 to {MAX_SOURCES} sources and at most {MAX_CHANNELS} channels, "
            f"got {count_of(n_sources, 'source')} and {count_of(n_channels, 'channel')}"
        )


def read_numbers(archive: Archive, name: str) -> Array:
    """Read an array of real numbers, of any shape."""
    shape, dtype = archive.header(name)
    if dtype.kind != "f":
        raise ValueError(f"{name!r} holds {dtype}, where real numbers belong")
    return np.asarray(archive.read(name, shape))


def check_grid(shape: tuple[int, ...], sample_rate: Any, n_fft: Any) -> Stft:
    """Give the STFT on whose bins covariances of some shape lie."""
    expected = "covariances must have shape (n_sources, n_bins, n_channels, n_channels)"
    if len(shape) != 4 or shape[2] != shape[3] or 0 in shape or shape[0] > shape[1] + MAX_SOURCES:
        raise ValueError(f"{expected}, got {shape}")
    check_counts(shape[0], shape[2])
    n_fft = 2 * (shape[1] - 1) if n_fft is None else n_fft
    check_integer(
        f"n_fft, for covariances of {count_of(shape[1], 'bin')},", n_fft, MIN_FFT, MAX_FFT
    )
    stft = Stft.at(check_sample_rate(sample_rate), n_fft)
    if stft.n_bins != shape[1]:
        raise ValueError(f"n_fft={n_fft} has {stft.n_bins} bins, and {expected}, got {shape}")
    return stft


def check_measurements(signals: list[Array], noun: str) -> None:
    """Accept one signal for each source, all on the same channels and none silent."""
    check_counts(len(signals), signals[0].shape[1] if signals else 0)
    for j, signal in enumerate(signals):
        if signal.shape[1] != signals[0].shape[1]:
            raise ValueError(
                f"{noun} {j + 1} has {count_of(signal.shape[1], 'channel')} "
                f"but {noun} 1 has {signals[0].shape[1]}"
            )
        if not signal.any():
            raise ValueError(f"{noun} {j + 1} is silent")
