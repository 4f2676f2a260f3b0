"""Following each talker's azimuth, from the onsets that the separation gives to them."""

import math
from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._engine.stft import Stft
from .._kernels import frame as kernels
from .._kernels.hermitian import pack, packed_outer
from .._kernels.lanes import WIDTH
from . import acoustics, geometry
from .array_shape import ArrayShape
from .live_tuning import LiveTuning
from .localization import BAND

_STEP_DEGREES, _APART_DEGREES = 2, 15
_LOADING = 0.15
_LOOKS_A_SECOND = 8
# A direction is trusted from this many seconds of onsets, spread evenly over the bins.
_LEAST_HEARD = 0.008


@dataclass(frozen=True, eq=False)
class Compass:
    """Scores a ring of azimuths for the covariance of some directions."""

    channels: Array
    bins: slice
    azimuth: Array
    is_allowed: Array
    """Where a newcomer may be. A line cannot tell its two sides apart, so it keeps to one."""
    templates: Array
    """``(n_azimuths, n_channels² · n_groups)``, for groups of ``WIDTH`` bins."""

    @classmethod
    def of(
        cls, microphones: Array, elevation: float, distance: float, speed: float, stft: Stft
    ) -> Compass:
        """Each template is the whitened power of a direction, less that of diffuse sound."""
        channels = geometry.spread_out(len(microphones))
        offsets = (microphones - microphones.mean(axis=0))[channels]
        top = min(int(np.searchsorted(stft.frequencies, BAND[1])), stft.n_bins - 1) // WIDTH
        bottom = min(round(BAND[0] / stft.bin_width / WIDTH), top - 1)
        bins = slice(bottom * WIDTH, top * WIDTH)
        frequencies = stft.frequencies[bins].reshape(-1, WIDTH).mean(axis=1)
        azimuth = np.arange(0.0, 360, _STEP_DEGREES)
        vectors = geometry.unit_vectors(azimuth, np.array(elevation))
        delays = geometry.distances(distance * vectors, offsets) / speed
        steering = np.exp(-2j * np.pi * frequencies[:, None] * delays[:, None])
        spacing = geometry.distances(offsets, offsets) / speed
        diffuse, eye = acoustics.diffuse_coherence(spacing, frequencies), np.eye(len(offsets))
        filters = np.einsum("fik,afk->afi", np.linalg.inv(diffuse + _LOADING * eye), steering)
        gains = np.einsum("afi,afi->af", filters.conj(), steering).real
        templates = packed_outer(filters) / gains[..., None, None]
        usual = np.einsum("afik,fik->af", templates, pack(diffuse + _LOADING * eye)) / len(eye)
        templates -= usual[..., None, None] * eye
        shape = ArrayShape.of(microphones)
        is_allowed = (vectors @ shape.axes[1] > -1e-9) | (shape.rank > 1)
        rows = np.moveaxis(templates, 1, -1).reshape(len(azimuth), -1).astype(np.float32)
        return cls(channels, bins, azimuth, is_allowed, rows)

    def scores(self, heard: Array, steps: Array | slice = slice(None)) -> Array:
        """Score all the azimuths, or some, for packed ``(n_channels, n_channels, bins)``."""
        return self.templates[steps] @ (heard.reshape(-1, WIDTH) @ np.ones(WIDTH, np.float32))


def _turn(first: Array | float, second: Array | float) -> Array:
    """Give the angle between azimuths, in degrees."""
    return abs((np.subtract(first, second) + 180) % 360 - 180)


class Tracker:
    """Each source's azimuth in degrees, which is NaN until it is known."""

    def __init__(self, compass: Compass, azimuth: Array, stft: Stft, tuning: LiveTuning) -> None:
        self._compass, self._tuning = compass, tuning
        self._hop = stft.hop_length / stft.sample_rate
        self.azimuth, self._seats = np.array(azimuth, float), np.array(azimuth, float)
        n_channels, n_bins = len(compass.channels), compass.bins.stop - compass.bins.start
        self._heard = np.zeros((len(azimuth), n_channels, n_channels, n_bins), np.float32)
        self._latest = np.zeros_like(self._heard[0])
        self._unlooked, self._walking = np.zeros((2, len(azimuth)))

    def support(self, frame: Array, onsets: Array) -> Array:
        """Tell how well the latest onsets fit each source's azimuth, from 0 to 1 for the best."""
        self._add(frame, onsets, self._latest, self._tuning.support_seconds)
        steps = np.rint(self.azimuth / _STEP_DEGREES).astype(int) % len(self._compass.azimuth)
        scores = np.maximum(self._compass.scores(self._latest, steps), 0) + 1e-9
        return scores / scores.max()

    def _add(self, frame: Array, weights: Array, heard: Array, seconds: float) -> None:
        bins, kept = self._compass.bins, math.exp(-self._hop / seconds)
        points = np.ascontiguousarray(frame[self._compass.channels, bins])
        kernels.add_directions((0,) * len(points), points, weights[bins], kept, heard)

    def update(self, frame: Array, weights: Array, j: int) -> float:
        """Take the points of a frame that are one source's. Give how far it has moved, or 0."""
        compass, tuning, heard = self._compass, self._tuning, self._heard[j]
        self._add(frame, weights, heard, tuning.track_seconds)
        self._unlooked[j] += self._hop
        self._walking[j] -= self._hop
        if self._unlooked[j] * _LOOKS_A_SECOND < 1:
            return 0.0
        self._unlooked[j] = 0
        if np.einsum("iif->", heard) * self._hop < _LEAST_HEARD * heard.shape[2]:
            return 0.0
        scores = compass.scores(heard)
        if np.isnan(self.azimuth[j]):
            best = np.where(compass.is_allowed, scores, -np.inf).argmax()
            self.azimuth[j] = self._seats[j] = compass.azimuth[best]
            return 0.0
        near = _turn(compass.azimuth, self.azimuth[j]) <= tuning.reach
        found = compass.azimuth[np.where(near, scores, -np.inf).argmax()]
        # What leaks from a neighbour must not draw a silent talker into that seat.
        others = np.delete(self.azimuth, j)
        if (
            _turn(others, found) < np.minimum(_turn(others, self.azimuth[j]), _APART_DEGREES)
        ).any():
            return 0.0
        self.azimuth[j], moved = found, float(_turn(found, self._seats[j]))
        if moved < (tuning.next_step if self._walking[j] > 0 else tuning.first_step):
            return 0.0
        self._seats[j], self._walking[j] = found, tuning.walk_seconds
        return moved
