"""Rooms to and from pyroomacoustics, which is imported late because it is slow to load."""

import math
import sys
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from .._basics.types import Array
from .._models import acoustics, geometry
from .room import Room

# The search of a polygon's images grows as (surfaces − 1) ** order.
_MOST_CANDIDATES = {2: 3e5, 3: 2e6}
_HIGHEST_SIMULATED_ORDER = 30
# pyroomacoustics works in float32, and loses the paths of a point that is on a wall.
_WALL_MARGIN = 1e-4
_SAME_IMAGE = 1e-4


def _off_the_walls(room: Room, points: Array) -> Array:
    """Move each point that touches a surface just inside."""
    steps = 4 * _WALL_MARGIN * (np.indices((3, 3, 3)).reshape(3, -1).T - 1)
    moved = points.copy()
    for index in np.flatnonzero(~room.contains(points, _WALL_MARGIN)):
        nearby = points[index] + steps
        moved[index] = nearby[geometry.clearance(room.corners, room.height, nearby).argmax()]
    return moved


def _build(room: Room, microphones: Array, sources: Array, n_axes: int, **options: Any) -> Any:
    """Give the room, or its floor plan if ``n_axes`` is 2, with its microphones and sources."""
    import pyroomacoustics as pra

    material = pra.Material(room.absorption)
    if room.is_shoebox:
        built = pra.ShoeBox(room.size[:n_axes], materials=material, **options)
    else:
        built = pra.Room.from_corners(room.corners.T, materials=material, **options)
        if n_axes == 3:
            built.extrude(room.height, materials=material)
    built.set_sound_speed(room.speed_of_sound)
    built.add_microphone_array(_off_the_walls(room, microphones)[:, :n_axes].T)
    for source in _off_the_walls(room, sources):
        built.add_source(source[:n_axes])
    return built


def _find_images(built: Any) -> None:
    """Run the image source method, and leave each path in it once.

    A path that hits a corner of a polygon exactly is found by way of each of the two walls.
    """
    built.image_source_model()
    for source, visibility in zip(built.sources, built.visibility, strict=True):
        if visibility.any():
            for first, twin in sorted(KDTree(source.images.T).query_pairs(_SAME_IMAGE)):
                visibility[visibility[:, first] != 0, twin] = 0


def _highest_order(room: Room, n_axes: int) -> int:
    """Give the most reflections that are searched in reasonable time."""
    if room.is_shoebox:
        return sys.maxsize
    n_surfaces = len(room.corners) + 2 * (n_axes - 2)
    return int(math.log(_MOST_CANDIDATES[n_axes], n_surfaces - 1))


def audible_order(room: Room) -> int:
    """Give the reflections that take 60 dB off a path, within what can be simulated."""
    if room.absorption == 1:
        return 0
    order = math.ceil(math.log(1e-6, 1 - room.absorption))
    return min(order, _HIGHEST_SIMULATED_ORDER, _highest_order(room, 3))


class Paths(NamedTuple):
    """Each array is ``(n_sources, n_channels, n_paths)``, with the shortest path first."""

    lengths: Array
    orders: Array
    """The number of reflections."""
    images: Array
    """Where the path seems to come from in the floor plan: a last axis has x and y."""


def first_paths(room: Room, microphones: Array, sources: Array, n_paths: int) -> Paths:
    """Find the shortest paths from each source to each microphone.

    Walls are upright, so each image in the room is an image in the floor plan moved to one of
    the heights that floor and ceiling mirror. That search is far smaller than one in 3-D.
    """
    bounces = np.arange(-(n_paths // 2) - 1, n_paths // 2 + 2)
    z = sources[:, 2:]
    heights = bounces * room.height + np.where(bounces % 2, room.height - z, z)
    rises = heights[:, None] - microphones[:, 2:]
    highest = _highest_order(room, 2)
    order = min(math.ceil(n_paths ** (1 / 3)) + 1, highest)
    while True:
        with warnings.catch_warnings():
            # The cap on pyroomacoustics in pyproject.toml answers this; users can do nothing.
            warnings.filterwarnings("ignore", "2D room", DeprecationWarning)
            plan = _build(room, microphones, sources, 2, max_order=order)
            _find_images(plan)
        lengths = np.full((len(sources), len(microphones), n_paths), np.inf)
        orders, places = np.zeros(lengths.shape, int), np.zeros((*lengths.shape, 2))
        complete = True
        for j, (source, visible) in enumerate(zip(plan.sources, plan.visibility, strict=True)):
            if not visible.any():
                continue
            images = np.where(source.orders[:, None] == 0, sources[j, :2], source.images.T)
            runs = np.where(visible, geometry.distances(microphones[:, :2], images), np.inf)
            every = np.sqrt(runs[..., None] ** 2 + rises[j, :, None] ** 2).reshape(len(runs), -1)
            nearest = np.argpartition(every, n_paths - 1)[:, :n_paths]
            rows = np.arange(len(runs))[:, None]
            nearest = nearest[rows, every[rows, nearest].argsort(kind="stable")]
            lengths[j] = every[rows, nearest]
            orders[j] = (source.orders[:, None] + abs(bounces)).ravel()[nearest]
            places[j] = images[nearest // len(bounces)]
            complete &= bool((runs[:, source.orders == order] >= lengths[j, :, -1:]).all())
        if (complete and np.isfinite(lengths).all()) or order == highest:
            break
        order += 1
    for j, i in np.argwhere(np.isinf(lengths[..., -1])):
        raise ValueError(
            f"no sound from source {j + 1} reaches microphone {i + 1} in {order} reflections: "
            "check their positions and the room's corners"
        )
    return Paths(lengths, orders, places)


def simulate_responses(
    room: Room, microphones: Array, sources: Array, sample_rate: int, max_order: int
) -> Array:
    """Give ``(n_sources, n_times, n_channels)`` responses, with the prior's gains."""
    built = _build(room, microphones, sources, 3, fs=sample_rate, max_order=max_order)
    if not room.is_shoebox:
        _find_images(built)
    built.compute_rir()
    n_times = max(len(response) for row in built.rir for response in row)
    responses = np.zeros((len(sources), n_times, len(microphones)))
    for i, row in enumerate(built.rir):
        for j, response in enumerate(row):
            responses[j, : len(response), i] = response
    return responses * acoustics.spreading(np.ones(1))


def read_room(room: Any) -> tuple[Array, Array | None, Room | None]:
    """Give the microphones, sources and room of a ``pyroomacoustics.Room``."""
    import pyroomacoustics as pra

    if not isinstance(room, pra.Room):
        raise ValueError(f"expected a pyroomacoustics room, got {type(room).__name__}")
    if room.dim != 3:
        raise ValueError("the pyroomacoustics room is 2-D: extrude it to give it a height")
    if room.mic_array is None:
        raise ValueError("the pyroomacoustics room has no microphones: add them first")
    patterns = [*room.mic_array.directivity, *(source.directivity for source in room.sources)]
    if not all(isinstance(each, pra.Omnidirectional | None) for each in patterns):
        raise ValueError(
            "the pyroomacoustics room has directivities, and a Scene is omnidirectional: leave "
            "them out, or measure a prior with Prior.from_responses"
        )
    microphones = room.mic_array.R.T
    sources = np.array([source.position for source in room.sources]) if room.sources else None
    if isinstance(room, pra.AnechoicRoom):
        return microphones, sources, None

    areas = [wall.area() for wall in room.walls]
    absorption = np.average([np.mean(wall.absorption) for wall in room.walls], weights=areas)
    anechoic = room.max_order == 0 and not room.simulator_state["rt_needed"]
    absorption = 1.0 if anechoic else _from_float32(absorption).item()
    if not absorption:
        raise ValueError("the pyroomacoustics room has no absorption: give it materials")
    # Each wall's corners are (3, n); the floor and the ceiling are the level ones.
    level = [wall.corners for wall in room.walls if np.ptp(wall.corners[2]) < 1e-6]
    upright = all(abs(wall.normal[2]) < 1e-6 for wall in room.walls if np.ptp(wall.corners[2]))
    if len(level) != 2 or not upright or min(corners[2, 0] for corners in level) != 0:
        raise ValueError("the room needs upright walls, a level ceiling and a floor at z = 0")
    options = {"absorption": absorption, "speed_of_sound": float(room.c)}
    if isinstance(room, pra.ShoeBox):
        return microphones, sources, Room.shoebox(_from_float32(room.shoebox_dim), **options)
    ceiling = _from_float32(max(level, key=lambda corners: corners[2, 0]))
    outline = Room.polygon(ceiling[:2].T, float(ceiling[2, 0]), **options)
    if not math.isclose(sum(areas), outline.area, rel_tol=1e-4):
        raise ValueError(
            "the pyroomacoustics room has a partition or an opening, and a Scene's walls only "
            "enclose its floor: describe its outline with Room.polygon"
        )
    return microphones, sources, outline


def _from_float32(values: Any) -> Array:
    """Recover the decimals that a user typed from their float32 roundings."""
    return np.asarray(values, np.float32).astype(str).astype(float)
