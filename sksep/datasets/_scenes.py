"""The two papers' scenes, and random ones."""

import numpy as np
from numpy.typing import ArrayLike

from .._basics.checks import check_integer, check_number
from .._basics.limits import MAX_CHANNELS
from .._basics.types import Array
from .._models import geometry
from .._values.room import Room
from .._values.scene import Scene

type Seed = int | np.random.Generator | np.random.RandomState | None

_MOST_RANDOM_SOURCES = 8


def duong_scene(t60: float = 0.25) -> Scene:
    """Give the scene of Duong, Vincent and Gribonval (2011).

    Two microphones 5 cm apart, and four sources 50 cm away at 20°, 80°, 120° and 150°, in a
    room of 4.45 x 3.55 x 2.5 m.

    Parameters
    ----------
    t60 : float, default=0.25
        In seconds. The paper has 0.05, 0.13, 0.25 and 0.5.
    """
    return Scene.from_directions(
        [[1.975, 1.6, 1.4], [2.025, 1.6, 1.4]],
        azimuth=[20, 80, 120, 150],
        distance=0.5,
        room=Room.shoebox((4.45, 3.55, 2.5), t60=t60),
    )


def separake_scene(random_state: Seed = 0) -> Scene:
    """Give a scene of Scheibler, Di Carlo, Deleforge and Dokmanić (2018).

    Three microphones in a corner of a five-sided room, and two sources at random places
    2.5 to 4 m away and at least 1 m apart.
    """
    rng = np.random.default_rng(random_state)
    room = Room.polygon([(0, 0), (6, 0), (6, 5), (2, 5), (0, 3)], height=4, absorption=0.64)
    microphones = np.array([[5.6105, 0.3895, 0.7], [5.5328, 0.6793, 0.7], [5.3207, 0.4672, 0.7]])
    while True:
        sources = rng.uniform([0, 0, 0.5], [6, 5, 2], (2, 3))
        away = np.linalg.norm(sources - microphones.mean(axis=0), axis=1)
        placed = room.contains(sources, 0.2) & (away >= 2.5) & (away <= 4)
        if placed.all() and np.linalg.norm(sources[0] - sources[1]) >= 1:
            return Scene(microphones, sources, room)


def table_scene(
    n_channels: int = 8, azimuth: ArrayLike = (20, 110, 190, 300), t60: float = 0.35
) -> Scene:
    """Give a meeting: a ring of microphones of 10 cm radius, and talkers 1.3 m away.

    The ring lies on a table in a room of 6 x 5 x 2.8 m, and mouths are 15° above it.
    """
    n_channels = check_integer("n_channels", n_channels, 2, MAX_CHANNELS)
    ring = 0.1 * geometry.unit_vectors(np.arange(n_channels) * 360 / n_channels, np.zeros(1))
    room = Room.shoebox((6, 5, 2.8), t60=t60)
    return Scene.from_directions(ring + np.array([2.8, 2.3, 0.8]), azimuth, 15, 1.3, room)


def random_scene(n_channels: int = 2, n_sources: int = 3, random_state: Seed = None) -> Scene:
    """Draw a room, an array and talkers around it.

    The room is 3 to 9 m long with a T60 of 0.1 to 0.7 s. The array is a line, a ring or a
    cloud, 2 cm to 1 m across. Talkers are 0.5 to 2.5 m away, in directions that the array can
    tell apart.
    """
    check_integer("n_channels", n_channels, 2, MAX_CHANNELS)
    check_integer("n_sources", n_sources, 1, _MOST_RANDOM_SOURCES)
    rng = np.random.default_rng(random_state)
    room = Room.shoebox(rng.uniform([3.5, 3, 2.3], [9, 7, 3.5]), t60=_log_uniform(rng, 0.1, 0.7))
    shape = "line" if n_channels == 2 else rng.choice(["line", "ring", "cloud"])
    turn = rng.uniform(0, 360)
    if shape == "line":
        axis = geometry.unit_vectors(np.array([turn]), np.zeros(1))
        array = np.linspace(-0.5, 0.5, n_channels)[:, None] * axis
    elif shape == "ring":
        around = turn + np.arange(n_channels) * 360 / n_channels
        array = geometry.unit_vectors(around, np.zeros(1)) / 2
    else:
        array = rng.uniform(-0.5, 0.5, (n_channels, 3)) * [1, 1, 0.5]
    span = _log_uniform(rng, 0.02, 1)
    array *= span / geometry.distances(array, array).max()
    # A line cannot tell front from back, so its talkers keep to one side.
    arc = 160 if shape == "line" else 340
    gap = min(20, arc / (n_sources + 1))
    while True:
        center = rng.uniform([0.7, 0.7, 0.7], [*(room.size[:2] - 0.7), 1.6])
        spare = np.sort(rng.uniform(0, arc - gap * (n_sources - 1), n_sources))
        azimuth = rng.permutation(turn + 10 + spare + gap * np.arange(n_sources))
        distance = max(_log_uniform(rng, 0.55, 2.1), span) * rng.uniform(0.9, 1.2, n_sources)
        toward = geometry.unit_vectors(azimuth, rng.uniform(-5, 20, n_sources))
        microphones, sources = center + array, center + distance[:, None] * toward
        if room.contains(np.vstack([microphones, sources]), 0.15).all():
            return Scene(microphones, sources, room)


def perturb_scene(
    scene: Scene,
    azimuth: float = 0,
    distance: float = 0,
    t60: float = 0,
    position: float = 0,
    random_state: Seed = None,
) -> Scene:
    """Give a scene as someone might mismeasure it. Each error takes a random sign.

    Parameters
    ----------
    scene : Scene
        With sources and a room.
    azimuth : float, default=0
        The error in each source's azimuth, in degrees.
    distance, t60 : float, default=0
        The relative errors in each source's distance and in the T60: 0.2 is 20%.
    position : float, default=0
        How far, in metres, each source, the array as a whole and each wall are moved.
    random_state : int or Generator, optional
    """
    if scene.room is None or scene.sources is None:
        raise ValueError("perturb_scene needs a scene with sources and a room")
    for name, error in ("azimuth", azimuth), ("distance", distance), ("position", position):
        check_number(name, error)
    rng, room, n = np.random.default_rng(random_state), scene.room, scene.n_sources

    def either_way(error: float, count: int) -> Array:
        return error * rng.choice([-1.0, 1.0], count)

    def shifts(count: int) -> Array:
        steps = rng.normal(size=(count, 3))
        return position * steps / np.linalg.norm(steps, axis=1, keepdims=True)

    toward = geometry.unit_vectors(scene.azimuth + either_way(azimuth, n), scene.elevation)
    away = scene.distance * (1 + either_way(distance, n))
    sources = scene.center + away[:, None] * toward + shifts(n)
    stretch = 1 + either_way(position, 3) / room.size
    changed = room.t60 * (1 + either_way(t60, 1).item())
    room = Room.polygon(
        room.corners * stretch[:2],
        room.height * stretch[2],
        t60=changed or None,
        absorption=None if changed else 1,
        speed_of_sound=room.speed_of_sound,
    )
    microphones = scene.microphones + shifts(1)
    sources = room.pull_inside(sources, microphones.mean(axis=0))
    return Scene(microphones, sources, room, scene.names)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())
