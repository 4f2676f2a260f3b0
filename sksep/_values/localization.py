"""Where a recording's sources were found."""

from dataclasses import dataclass

from .._basics.types import Array
from .scene import Scene


@dataclass(frozen=True, eq=False)
class Localization:
    """What :meth:`SourceLocalizer.localize` found.

    Attributes
    ----------
    scene : Scene
        With its sources in order of rising azimuth.
    strengths : ndarray of shape (n_sources,)
        The share of the evidence that each source alone explains. Under about 0.04, it may
        be an echo.
    azimuth, elevation, votes : ndarray of shape (n_directions,)
        The map: each direction searched, in degrees, and the share of the onsets that it
        explains best.
    ambiguity : str or None
        What this array cannot tell apart.
    """

    scene: Scene
    strengths: Array
    azimuth: Array
    elevation: Array
    votes: Array
    ambiguity: str | None

    def __repr__(self) -> str:
        return f"Localization(azimuth={self.scene.azimuth.round(1).tolist()})"
