"""The shape of a room, and how much it reverberates."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._basics.checks import check_number, check_numbers
from .._basics.limits import MAX_CORNERS, MAX_LENGTH, MAX_SHORTEST_SIDE, MAX_T60
from .._basics.types import Array
from .._models import acoustics, geometry
from .value import ComparableValue

_SPEEDS = (100, 2000)


class Room(ComparableValue):
    """A room with upright walls, a flat floor and ceiling, and one absorption throughout.

    Make one with :meth:`shoebox` or :meth:`polygon`. The floor is at z = 0.

    Attributes
    ----------
    corners : ndarray of shape (n_corners, 2)
        The floor plan, in metres.
    height : float
        In metres.
    t60 : float
        The reverberation time in seconds. Eyring's formula ties it to ``absorption``.
    absorption : float
        The share of energy that a surface absorbs.
    speed_of_sound : float
        In metres a second.

    Examples
    --------
    >>> from sksep import Room
    >>> room = Room.shoebox((4.45, 3.55, 2.5), t60=0.25)
    >>> room
    Room(4.45 x 3.55 x 2.5 m, t60=0.25 s)
    >>> round(room.diffuse_power, 3)
    0.131
    """

    corners: Array
    height: float
    t60: float
    absorption: float
    speed_of_sound: float
    _given: str
    """Which of "t60" and "absorption" the user gave, and so a file should have."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("make a room with Room.shoebox(size, t60=...) or Room.polygon(...)")

    @classmethod
    def shoebox(
        cls,
        size: ArrayLike,
        t60: float | None = None,
        *,
        absorption: float | None = None,
        speed_of_sound: float = acoustics.SPEED_OF_SOUND,
    ) -> Room:
        """Make a rectangular room with one corner at the origin.

        Parameters
        ----------
        size : array-like of shape (3,)
            The lengths along x, y and z, in metres.
        t60 : float, optional
            The reverberation time in seconds. Give this or ``absorption``.
        absorption : float, optional
            The share of energy that a surface absorbs, in (0, 1]. 1 is an anechoic room.
        speed_of_sound : float, default=343
            In metres a second.
        """
        sides = check_numbers("the room's size", size)
        if sides.shape != (3,) or (sides <= 0).any():
            raise ValueError(f"the room's size must be three positive lengths, got {size!r}")
        x, y, z = sides
        return cls.polygon(
            [(0, 0), (x, 0), (x, y), (0, y)],
            height=float(z),
            t60=t60,
            absorption=absorption,
            speed_of_sound=speed_of_sound,
        )

    @classmethod
    def polygon(
        cls,
        corners: ArrayLike,
        height: float,
        *,
        t60: float | None = None,
        absorption: float | None = None,
        speed_of_sound: float = acoustics.SPEED_OF_SOUND,
    ) -> Room:
        """Make a room from its floor plan, which need not be convex.

        Parameters
        ----------
        corners : array-like of shape (n_corners, 2)
            The corners in metres, in order around the floor, in either direction.
        height : float
            In metres.
        t60, absorption, speed_of_sound : float
            As for :meth:`shoebox`.
        """
        plan = _check_plan(corners)
        height = check_number("the room's height", height, positive=True)
        sides = [*np.ptp(plan, axis=0), height]
        if max(sides) > MAX_LENGTH or min(sides) > MAX_SHORTEST_SIDE:
            raise ValueError(
                f"the room measures {_format(sides)} m, which is too large: "
                "lengths are in metres, not centimetres or millimetres"
            )
        speed = check_number("speed_of_sound", speed_of_sound)
        if not _SPEEDS[0] <= speed <= _SPEEDS[1]:
            raise ValueError(f"speed_of_sound is in metres a second, about 343, got {speed:g}")

        room = cls._of(corners=plan, height=height, speed_of_sound=speed)
        shape = room.area, room.volume, speed
        if (t60 is None) == (absorption is None):
            raise ValueError("a room needs either t60 or absorption, and not both")
        room._set(_given="absorption" if t60 is None else "t60")
        if t60 is not None:
            t60 = check_number("t60", t60, positive=True)
            if t60 > MAX_T60:
                raise ValueError(f"t60 is in seconds, not milliseconds: got {t60:g}")
            absorption = acoustics.absorption_from_t60(t60, *shape)
        else:
            absorption = check_number("absorption", absorption, positive=True)
            if absorption > 1:
                raise ValueError(f"absorption is a share from 0 to 1, got {absorption:g}")
            t60 = acoustics.t60_from_absorption(absorption, *shape)
        room._set(t60=t60, absorption=absorption)
        return room

    @property
    def size(self) -> Array:
        """The extent along x, y and z, in metres."""
        return np.append(np.ptp(self.corners, axis=0), self.height)

    @property
    def is_shoebox(self) -> bool:
        """Whether this is what :meth:`shoebox` makes of its ``size``."""
        x, y, _ = self.size
        return np.array_equal(self.corners, [(0, 0), (x, 0), (x, y), (0, y)])

    @property
    def volume(self) -> float:
        """In cubic metres."""
        return geometry.floor_area(self.corners) * self.height

    @property
    def area(self) -> float:
        """The area of the walls, floor and ceiling, in square metres."""
        perimeter = float(np.linalg.norm(geometry.walls(self.corners), axis=1).sum())
        return perimeter * self.height + 2 * geometry.floor_area(self.corners)

    @property
    def diffuse_power(self) -> float:
        """σ², the mean power of the reverberation of a source of unit power."""
        return acoustics.diffuse_power(self.absorption, self.area)

    def contains(self, points: ArrayLike, margin: float = 0.0) -> Array:
        """Tell which of ``(n, 3)`` points are inside, at least ``margin`` from every surface."""
        points = np.atleast_2d(np.asarray(points, dtype=float))
        return geometry.clearance(self.corners, self.height, points) >= margin - 1e-9

    def pull_inside(self, points: ArrayLike, anchor: ArrayLike, margin: float = 0.05) -> Array:
        """Move ``(n, 3)`` points toward ``anchor`` until they are ``margin`` from every surface.

        If ``anchor`` is itself nearer than that to a surface, its own distance is the margin.
        """
        anchor = np.asarray(anchor, dtype=float)
        margin = min(margin, geometry.clearance(self.corners, self.height, anchor[None])[0])
        moved = np.array(points, dtype=float)
        for index in np.flatnonzero(~self.contains(moved, margin)):
            line = np.linspace(moved[index], anchor, 200)
            moved[index] = line[self.contains(line, margin).argmax()]
        return moved

    def _key(self) -> tuple[Any, ...]:
        return *self.corners.flat, self.height, self.t60, self.absorption, self.speed_of_sound

    def __repr__(self) -> str:
        shape = "" if self.is_shoebox else f"{len(self.corners)} corners in "
        return f"Room({shape}{_format(list(self.size))} m, t60={self.t60:.3g} s)"


def room_from_table(table: dict[str, Any]) -> Room:
    """Make the room that the ``[room]`` table of a scene file describes."""
    return Room.shoebox(**table) if "size" in table else Room.polygon(**table)


def room_table(room: Room) -> dict[str, Any]:
    """Undo :func:`room_from_table`."""
    table: dict[str, Any] = {"corners": room.corners, "height": room.height}
    if room.is_shoebox:
        table = {"size": room.size.tolist()}
    table[room._given] = getattr(room, room._given)
    if room.speed_of_sound != acoustics.SPEED_OF_SOUND:
        table["speed_of_sound"] = room.speed_of_sound
    return table


def _format(sides: list[float]) -> str:
    return " x ".join(f"{side:g}" for side in sides)


def _check_plan(corners: ArrayLike) -> Array:
    plan = check_numbers("the room's corners", corners)
    if plan.ndim == 2 and plan.shape[1] == 2:
        plan = plan[geometry.walls(plan).any(axis=1)]  # A closed outline repeats a corner.
    if plan.ndim != 2 or plan.shape[1] != 2 or not 3 <= len(plan) <= MAX_CORNERS:
        raise ValueError(
            f"the room's corners must be 3 to {MAX_CORNERS} rows of x, y, got shape {plan.shape}"
        )
    if geometry.crosses_itself(plan):
        raise ValueError("the room's walls cross: list the corners in order around the floor")
    if geometry.floor_area(plan) < 1e-9:
        raise ValueError("the room's corners lie on one line")
    return plan


TYPICAL_ROOM = Room.shoebox((5, 4, 2.7), t60=0.3)
"""Gives the diffuse power of a scene that has no room."""
