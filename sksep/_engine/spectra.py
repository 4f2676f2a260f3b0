"""Frames of an STFT, laid out for the kernels."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from .._basics.types import Array
from .._kernels.lanes import padded

_ENTRIES_IN_CACHE = 1 << 15


@dataclass(frozen=True)
class Spectra:
    """Some frames, scaled to unit mean power, so that floors mean the same at any level."""

    values: Array
    """complex64 ``(n_bins, n_channels, padded frames)``, zero in the padding."""
    n_frames: int
    scale: float
    """The factor that restores the level of the audio; 0 for silence."""
    index: Array = field(default_factory=lambda: np.empty(0, int))
    """The number of each frame in its recording. Frames that are not fitted leave gaps."""
    pauses: Array | None = None
    """``(n_bins, n_channels, n)``: frames nearby that hold only the background."""
    is_white: bool = False
    """Whether each bin is whitened, so that its covariances are well conditioned."""

    @cached_property
    def power(self) -> Array:
        """The mean of ``|x|²`` over the channels, float32 ``(n_bins, padded frames)``."""
        return mean_power(self.values)

    @cached_property
    def directions(self) -> Array:
        """Each bin's :func:`direction_covariance`."""
        runs = np.array_split(self.values, 1 + self.values.size // _ENTRIES_IN_CACHE)
        return np.concatenate([direction_covariance(run) for run in runs])

    @cached_property
    def counted(self) -> Array:
        """1 on real frames and 0 on the padding."""
        return (np.arange(self.values.shape[2]) < self.n_frames).astype(np.float32)

    def at_true_level(self) -> Array:
        """Give the frames as users see them, ``(n_bins, n_frames, n_channels)``."""
        return self.values[..., : self.n_frames].swapaxes(1, 2) * np.float64(self.scale)

    def take(self, frames: Array) -> Spectra:
        """Give some rising frames, at the same scale."""
        values = take_frames(self.values, frames)
        return replace(self, values=values, n_frames=len(frames), index=self.index[frames])

    def pick(self, channels: Array, signs: Array) -> Spectra:
        """Give some channels, each multiplied by a sign, scaled to unit mean power again."""
        values = self.values.take(channels, axis=1)
        level = (mean_power(values).sum(dtype=float) / (len(values) * self.n_frames)) ** 0.5
        gains = (signs[:, None] / (level or 1.0)).astype(np.float32)
        pauses = None if self.pauses is None else self.pauses.take(channels, axis=1) * gains
        return replace(self, values=values * gains, scale=self.scale * level, pauses=pauses)


def consecutive(numbers: Array) -> list[slice]:
    """Cut rising whole numbers into runs with no gap."""
    cuts = [0, *(np.flatnonzero(np.diff(numbers) > 1) + 1).tolist(), len(numbers)]
    return [slice(start, stop) for start, stop in pairwise(cuts) if stop > start]


def take_frames(values: Array, frames: Array, padding: float = 0) -> Array:
    """Give ``values[..., frames]``, padded. Copying by runs is many times as fast as by index."""
    taken = np.full((*values.shape[:-1], padded(len(frames))), padding, values.dtype)
    for run in consecutive(frames):
        taken[..., run] = values[..., frames[run.start] : frames[run.stop - 1] + 1]
    return taken


def put_frames(values: Array, frames: Array, taken: Array) -> None:
    """Undo :func:`take_frames`, into ``values``."""
    for run in consecutive(frames):
        values[..., frames[run.start] : frames[run.stop - 1] + 1] = taken[..., run]


def mean_power(values: Array) -> Array:
    """Average ``|x|²`` over the channels of complex64 ``(..., n_channels, n_frames)``."""
    return real_dot(values, values) / np.float32(values.shape[-2])


def direction_covariance(values: Array, weights: Array | float = 1.0) -> Array:
    """Sum ``w u uᴴ`` over the frames of ``(n_bins, n_channels, n)``, where ``u = x / |x|``."""
    values = values.astype(np.complex128, order="C")
    scaled = values * (weights / np.maximum(real_dot(values, values)[:, None], 1e-30))
    return scaled @ values.conj().swapaxes(1, 2)


def real_dot(first: Array, second: Array) -> Array:
    """Give ``Re(aᴴ b)`` over the channels of complex ``(..., n_channels, n_frames)``."""
    real = first.real.dtype
    products = np.einsum("...in,...in->...n", first.view(real), second.view(real))
    return products[..., ::2] + products[..., 1::2]
