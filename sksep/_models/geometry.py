"""Points, directions and floor plans. Lengths are metres and angles degrees."""

from functools import cache

import numpy as np

from .._basics.types import Array

FEW_CHANNELS = 8
"""So many can stand for a large array. More tell little, and cost their square."""


def distances(first: Array, second: Array) -> Array:
    """Give the distance from each of ``(n, d)`` points to each of ``(m, d)``, ``(n, m)``."""
    return np.linalg.norm(first[:, None] - second, axis=-1)


@cache
def spread_out(n_channels: int, most: int = FEW_CHANNELS) -> Array:
    """Pick some channels from all over an array."""
    return np.unique(np.linspace(0, n_channels - 1, most).round().astype(int))


def unit_vectors(azimuth: Array, elevation: Array) -> Array:
    """Turn directions ``(n,)`` into vectors ``(n, 3)``."""
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth), np.radians(elevation))
    flat = np.cos(elevation)
    return np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)], axis=-1)


def directions(vectors: Array) -> tuple[Array, Array]:
    """Give the azimuth, in [0, 360), and the elevation of vectors ``(n, 3)``."""
    x, y, z = vectors.T
    # Rounding keeps a vector along +x at 0 and not at 359.999...
    azimuth = np.degrees(np.arctan2(y, x)).round(9) % 360
    return azimuth, np.degrees(np.arctan2(z, np.hypot(x, y)))


def _cross(first: Array, second: Array) -> Array:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def walls(corners: Array) -> Array:
    """Give the vector from each corner to the next."""
    return np.roll(corners, -1, axis=0) - corners


def floor_area(corners: Array) -> float:
    """Give the area inside a polygon."""
    return abs(float(_cross(corners, walls(corners)).sum())) / 2


def is_convex(corners: Array) -> bool:
    """Tell whether a polygon turns one way only, so that every point sees every other."""
    turns = _cross(walls(corners), np.roll(walls(corners), -1, axis=0))
    return bool((turns >= 0).all() or (turns <= 0).all())


def crosses_itself(corners: Array) -> bool:
    """Tell whether two walls of a polygon cross."""
    side = _cross(walls(corners)[:, None], corners - corners[:, None]).round(12)
    straddles = side * np.roll(side, -1, axis=1) < 0
    return bool((straddles & straddles.T).any())


def clearance(corners: Array, height: float, points: Array) -> Array:
    """Give each point's distance to the nearest surface of a room: negative outside."""
    wall, offset = walls(corners), points[:, None, :2] - corners
    along = np.clip((offset * wall).sum(-1) / (wall**2).sum(-1), 0, 1)
    to_walls = np.linalg.norm(offset - along[..., None] * wall, axis=-1).min(axis=1)
    following = np.roll(offset, -1, axis=1)
    winding = np.arctan2(_cross(offset, following), (offset * following).sum(-1)).sum(axis=1)
    to_walls = np.where(abs(winding) > np.pi, to_walls, -to_walls)
    return np.minimum(to_walls, np.minimum(points[:, 2], height - points[:, 2]))


def reflected_path(corners: Array, start: Array, image: Array) -> Array:
    """Fold the straight line from a point to an image back into a floor plan, ``(n, 2)``."""
    wall, points, ahead = walls(corners), [start], image - start
    while True:
        offset = corners - points[-1]
        with np.errstate(divide="ignore", invalid="ignore"):
            along_ray, along_wall = (
                _cross(offset, way) / _cross(ahead, wall) for way in (wall, ahead)
            )
        hits = (along_ray > 1e-6) & (along_ray < 1 - 1e-6) & (along_wall >= 0) & (along_wall <= 1)
        if not hits.any():
            return np.array([*points, points[-1] + ahead])
        first = np.where(hits, along_ray, np.inf).argmin()
        points.append(points[-1] + along_ray[first] * ahead)
        ahead = (1 - along_ray[first]) * ahead
        ahead = 2 * (ahead @ wall[first]) / (wall[first] @ wall[first]) * wall[first] - ahead
