"""Lines, planes and solids of microphones, and the directions that each can tell apart."""

import math
from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from . import geometry

# An array is flat along an axis if it spreads less than this share of its longest spread.
_FLAT = 0.03


@dataclass(frozen=True)
class ArrayShape:
    """The directions that an array can tell apart."""

    rank: int
    """1 for a line, 2 for a plane, 3 otherwise."""
    axes: Array
    """Three orthonormal rows. The first ``rank`` span the array, and the next one points to
    the side on which sources are taken to be."""

    @classmethod
    def of(cls, microphones: Array) -> ArrayShape:
        _, spans, axes = np.linalg.svd(microphones - microphones.mean(axis=0))
        rank = int((spans > _FLAT * spans[0]).sum())
        if rank == 3:
            return cls(3, np.eye(3))
        if rank == 2:
            normal = _facing(axes[2])
            return cls(2, np.array([axes[0], np.cross(normal, axes[0]), normal]))
        beside = np.cross([0, 0, 1], axes[0])
        level = np.linalg.norm(beside) > _FLAT
        beside = _facing(beside if level else np.cross(np.cross(axes[0], [1, 0, 0]), axes[0]))
        return cls(1, np.array([axes[0], beside, np.cross(axes[0], beside)]))

    def grid(self, step: float) -> Array:
        """Give ``(n, 2)`` longitudes and latitudes, about ``step`` degrees apart."""
        if self.rank == 1:
            longitudes = np.linspace(0, 180, math.ceil(180 / step) + 1)
            return np.stack([longitudes, np.zeros_like(longitudes)], axis=1)
        # A plane sees only the cosine of the latitude, which changes little near the plane.
        n_rings = math.ceil((50 if self.rank == 2 else 80) / step)
        if self.rank == 2:
            latitudes = np.degrees(np.arccos(np.linspace(0.98, 0.1, n_rings)))
        else:
            latitudes = np.linspace(-80, 80, 2 * n_rings + 1)
        counts = np.ceil(360 * np.cos(np.radians(latitudes)) / step).astype(int)
        rings = zip(latitudes, counts, strict=True)
        return np.array([(360 * k / n, latitude) for latitude, n in rings for k in range(n)])

    def around(self, angles: Array, step: float) -> Array:
        """Give some angles, first, and their neighbours ``step`` degrees away."""
        if self.rank == 1:
            return np.clip(angles + step * np.array([[0, 0], [-1, 0], [1, 0]]), 0, 180)
        moves = np.array([[0, 0], [-1, 0], [1, 0], [0, -2], [0, 2]])
        return np.clip(angles + step * moves, [-np.inf, 0 if self.rank == 2 else -90], [np.inf, 90])

    def vectors(self, angles: Array) -> Array:
        """Turn ``(n, 2)`` longitudes and latitudes into unit vectors in the scene."""
        return geometry.unit_vectors(*angles.T) @ self.axes

    def mirrored(self, vectors: Array) -> Array:
        """Give directions that the array hears exactly as it does these."""
        if self.rank == 3:
            return vectors
        return vectors - 2 * np.outer(vectors @ self.axes[self.rank], self.axes[self.rank])


def _facing(vector: Array) -> Array:
    """Scale to unit length, pointing up, or else to +y, or else to +x."""
    vector = vector / np.linalg.norm(vector)
    return vector * np.sign(next(part for part in vector[::-1] if abs(part) > _FLAT))
