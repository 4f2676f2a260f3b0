"""Where the microphones and the sources are."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import minimum_spanning_tree

from .._basics.checks import check_names, check_numbers, check_positions, count_of
from .._basics.limits import MAX_CHANNELS, MAX_LENGTH, MAX_SOURCES
from .._basics.types import Array
from .._io import scene_file
from .._io.files import PathLike, naming, write_text
from .._models import geometry
from . import pyroomacoustics
from .room import TYPICAL_ROOM, Room, room_from_table, room_table
from .value import ComparableValue

# In metres. Points that are closer than this are one point.
_CLOSEST = 1e-3
# With no room to hold them, only their size and pattern tell centimetres from metres.
_SMALLEST_GAP_IN_CENTIMETRES = 1.0
_WIDEST_ARRAY, _WIDEST_EVEN_ARRAY, _FARTHEST_SOURCE = 15.0, 4.99, 40.0
_ROOM_HEIGHTS = (0.2, 15.0)


class Scene(ComparableValue):
    """The positions of an array and of the sources around it.

    Parameters
    ----------
    microphones : array-like of shape (n_channels, 3)
        In metres, in the order of the recording's channels.
    sources : array-like of shape (n_sources, 3), optional
        In metres. Their order is the order of the separated images. Leave them out and
        :class:`SourceLocalizer` finds them.
    room : Room, optional
        Without one, a typical room (5 x 4 x 2.7 m, T60 0.3 s) gives the power of the
        reverberation, and echoes cannot be modelled. Microphones so far apart that their
        positions look like centimetres or millimetres are accepted only with a room.
    names : list of str, optional
        One for each source. By default ``source1``, ``source2``, and so on.

    Examples
    --------
    >>> from sksep import Scene
    >>> scene = Scene([[-0.1, 0, 0], [0.1, 0, 0]], [[1, 1, 0], [0, 2, 0]], names=["a", "b"])
    >>> scene
    Scene(2 microphones, 2 sources, no room)
    >>> scene.azimuth
    array([45., 90.])
    """

    microphones: Array
    sources: Array | None
    room: Room | None
    names: tuple[str, ...]

    def __init__(
        self,
        microphones: ArrayLike,
        sources: ArrayLike | None = None,
        room: Room | None = None,
        names: Iterable[str] | None = None,
    ) -> None:
        if room is not None and not isinstance(room, Room):
            raise ValueError(
                f"room must be a sksep.Room, got {type(room).__name__}: "
                "use Room.shoebox, Room.polygon or Scene.from_pyroomacoustics"
            )
        microphones = check_positions("microphones", microphones, MAX_CHANNELS)
        if sources is not None:
            sources = check_positions("sources", sources, MAX_SOURCES)
        self._set(microphones=microphones, sources=sources, room=room)
        default_names = numbered_names(self.n_sources)
        self._set(names=default_names if names is None else check_names("names", names))
        if len(self.names) != self.n_sources:
            raise ValueError(
                f"the scene has {count_of(self.n_sources, 'source')} "
                f"but {count_of(len(self.names), 'name')}"
            )
        self._check_places()

    def _check_places(self) -> None:
        labels = [f"microphone {i + 1}" for i in range(self.n_channels)]
        labels += [f"source {name!r}" for name in self.names]
        points = self.microphones
        if self.room is None:
            _check_units(self.microphones, self.distance)
        for i, k in _coincident(self.microphones):
            raise ValueError(
                f"microphones {i + 1} and {k + 1} are at one point: give each its own position, "
                "in metres"
            )
        if self.sources is not None:
            points = np.vstack([points, self.sources])
            gaps = geometry.distances(self.sources, self.microphones)
            for j, i in np.argwhere(gaps < _CLOSEST):
                raise ValueError(f"source {self.names[j]!r} is on microphone {i + 1}: move it")
            for j, k in _coincident(self.sources):
                raise ValueError(
                    f"sources {self.names[j]!r} and {self.names[k]!r} are at one point, so nothing "
                    "tells them apart: give each its own place"
                )
        if self.room is not None:
            for index in np.flatnonzero(~self.room.contains(points)):
                place = ", ".join(f"{value:.4g}" for value in points[index])
                raise ValueError(f"{labels[index]}, at ({place}), is outside {self.room!r}")
        if (extent := np.ptp(points, axis=0).max()) > MAX_LENGTH:
            raise ValueError(
                f"the scene spans {extent:g} m: positions are in metres, not centimetres or "
                "millimetres"
            )

    @classmethod
    def from_directions(
        cls,
        microphones: ArrayLike,
        azimuth: ArrayLike,
        elevation: ArrayLike = 0,
        distance: ArrayLike = 1,
        room: Room | None = None,
        names: Iterable[str] | None = None,
    ) -> Scene:
        """Place the sources as they are seen from the centre of the array.

        Parameters
        ----------
        microphones : array-like of shape (n_channels, 3)
            In metres.
        azimuth : array-like of shape (n_sources,)
            In degrees, anticlockwise from +x.
        elevation : float or array-like of shape (n_sources,), default=0
            In degrees, up from the horizontal.
        distance : float or array-like of shape (n_sources,), default=1
            In metres.
        room : Room, optional
        names : list of str, optional
        """
        center = _center(microphones)
        return cls(microphones, _place(center, azimuth, elevation, distance), room, names)

    @classmethod
    def from_pyroomacoustics(cls, room: Any, names: Iterable[str] | None = None) -> Scene:
        """Copy the microphones, sources and shape of a 3-D ``pyroomacoustics.Room``.

        The absorption is the mean over the surfaces, by area, and over frequency. Partitions
        and directivities are refused, since a scene has no place for them.
        """
        return cls(*pyroomacoustics.read_room(room), names)

    @classmethod
    def from_file(cls, path: PathLike) -> Scene:
        """Read a TOML scene file."""
        with naming(path):
            microphones, entries, table = scene_file.read(path)
            room = None if table is None else room_from_table(table)
            if not entries:
                return cls(microphones, room=room)
            center = _center(microphones)
            names, sources = [], []
            for entry, default in zip(entries, numbered_names(len(entries)), strict=True):
                names.append(entry.pop("name", default))
                sources.append(
                    entry["position"] if "position" in entry else _place(center, **entry)[0]
                )
            return cls(microphones, sources, room, names)

    def to_file(self, path: PathLike) -> None:
        """Write a TOML scene file, whole or not at all."""
        write_text(path, self.to_toml())

    def to_toml(self) -> str:
        """Give the text of the scene's file."""
        table = None if self.room is None else room_table(self.room)
        return scene_file.dumps(self.microphones, self.sources, table, self.names)

    def pick(self, channels: ArrayLike) -> Scene:
        """Give the scene of some of the microphones, counted from 0."""
        # A few of them may look like other units, though all together did not.
        return self._of(**{**vars(self), "microphones": self.microphones[np.asarray(channels)]})

    @property
    def n_channels(self) -> int:
        """The number of microphones."""
        return len(self.microphones)

    @property
    def n_sources(self) -> int:
        """The number of sources; 0 if they are not known."""
        return 0 if self.sources is None else len(self.sources)

    @property
    def speed_of_sound(self) -> float:
        """In metres a second: the room's, or else 343."""
        return (self.room or TYPICAL_ROOM).speed_of_sound

    @property
    def center(self) -> Array:
        """The mean position of the microphones."""
        return self.microphones.mean(axis=0)

    @property
    def _offsets(self) -> Array:
        return np.empty((0, 3)) if self.sources is None else self.sources - self.center

    @property
    def azimuth(self) -> Array:
        """Each source's azimuth from the centre of the array, in degrees from 0 to 360."""
        return geometry.directions(self._offsets)[0]

    @property
    def elevation(self) -> Array:
        """Each source's elevation from the centre of the array, in degrees."""
        return geometry.directions(self._offsets)[1]

    @property
    def distance(self) -> Array:
        """Each source's distance from the centre of the array, in metres."""
        return np.linalg.norm(self._offsets, axis=1)

    def __repr__(self) -> str:
        counts = count_of(self.n_channels, "microphone"), count_of(self.n_sources, "source")
        return f"Scene({', '.join(counts)}, {self.room or 'no room'})"


def numbered_names(n_sources: int) -> tuple[str, ...]:
    """Give the names of sources that have none."""
    return tuple(f"source{j + 1}" for j in range(n_sources))


def _center(microphones: ArrayLike) -> Array:
    return check_positions("microphones", microphones, MAX_CHANNELS).mean(axis=0)


def _coincident(points: Array) -> Array:
    """Give the ``(n, 2)`` pairs of indices whose points are one."""
    return np.argwhere(np.triu(geometry.distances(points, points) < _CLOSEST, 1))


def _check_units(microphones: Array, source_distances: Array) -> None:
    """Refuse an array that would be an ordinary one in centimetres, and is odd in metres.

    Microphones spread over a room are a few metres apart too. But they are unevenly spaced, or
    at heights above a floor, where a board's are evenly spaced about z = 0.
    """
    gaps = geometry.distances(microphones, microphones)
    if len(gaps) < 2 or gaps[np.triu_indices_from(gaps, 1)].min() < _SMALLEST_GAP_IN_CENTIMETRES:
        return
    steps, heights = minimum_spanning_tree(gaps).data, microphones[:, 2]
    like_a_board = steps.max() < 1.05 * steps.min() and heights.min() < _ROOM_HEIGHTS[0]
    if (
        gaps.max() > (_WIDEST_EVEN_ARRAY if like_a_board else _WIDEST_ARRAY)
        or heights.max() > _ROOM_HEIGHTS[1]
        or source_distances.max(initial=0) > _FARTHEST_SOURCE
    ):
        raise ValueError(
            f"the array is {gaps.max():.3g} m across, so its positions look like centimetres or "
            "millimetres: give them in metres. If they are metres, give the scene a room too "
            "([room] in a file)"
        )


def _place(
    center: Array, azimuth: ArrayLike, elevation: ArrayLike = 0, distance: ArrayLike = 1
) -> Array:
    """Give the ``(n, 3)`` points that lie in some directions from ``center``."""
    given = {"azimuth": azimuth, "elevation": elevation, "distance": distance}
    arrays = {name: np.atleast_1d(check_numbers(name, value)) for name, value in given.items()}
    for name, array in arrays.items():
        if array.ndim > 1 or len(array) not in (1, len(arrays["azimuth"])):
            raise ValueError(
                f"{name} must be one number, or one for each source, got shape {array.shape}"
            )
    if (abs(arrays["elevation"]) > 90).any():
        raise ValueError(f"elevation must be from -90 to 90 degrees, got {elevation!r}")
    if (arrays["distance"] <= 0).any():
        raise ValueError(f"distance must be positive, got {distance!r}")
    toward = geometry.unit_vectors(arrays["azimuth"], arrays["elevation"])
    return center + arrays["distance"][:, None] * toward
