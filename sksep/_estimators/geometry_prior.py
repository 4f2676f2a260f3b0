"""From a scene to a prior: Duong's direct and diffuse model, with Separake's echoes."""

from functools import lru_cache
from typing import Any, Self

import numpy as np

from .._basics.checks import check_integer
from .._basics.limits import MAX_ECHOES
from .._models import acoustics, geometry
from .._values.prior import EchoPrior, Prior
from .._values.pyroomacoustics import first_paths
from .._values.recording import Recording, check_recordings
from .._values.room import TYPICAL_ROOM
from .._values.scene import Scene
from .base import RecordingTransformer

_LEAST_DIFFUSE_SHARE = 0.1


class RoomGeometryPrior(RecordingTransformer):
    """Give each recording the prior that its scene predicts.

    A source's expected covariance is ``a aᴴ + σ² Ω``: ``a`` sums the direct path and the
    first echoes, ``σ²`` is the power of the rest of the reverberation, and ``Ω`` is the
    coherence of a diffuse field.

    Parameters
    ----------
    n_echoes : int, default=0
        How many early echoes to model at each microphone. They need a room, and help only
        if positions and walls are known to a centimetre or two.

    Examples
    --------
    >>> from sksep import RoomGeometryPrior
    >>> from sksep.datasets import duong_scene, make_mixtures
    >>> X, y = make_mixtures(duong_scene(), duration=1)
    >>> [recording] = RoomGeometryPrior(n_echoes=3).transform(X)
    >>> recording.prior
    Prior(4 sources, 2 channels, n_echoes=3)
    """

    _stateless = True

    def __init__(self, n_echoes: int = 0) -> None:
        self.n_echoes = n_echoes

    def fit(self, X: list[Recording], y: Any = None) -> Self:
        """Check the parameters. Nothing is learned."""
        check_integer("n_echoes", self.n_echoes, 0, MAX_ECHOES)
        check_recordings(X)
        return self

    def transform(self, X: list[Recording]) -> list[Recording]:
        """Give the recordings, each with the prior of its scene.

        One that has a measured prior passes through, as does one with any prior and no source
        positions to make another.
        """
        n_echoes = check_integer("n_echoes", self.n_echoes, 0, MAX_ECHOES)
        return [_with_prior(recording, n_echoes) for recording in check_recordings(X)]


def _with_prior(recording: Recording, n_echoes: int) -> Recording:
    scene, prior = recording.scene, recording.prior
    if prior and (prior.is_measured or not (scene and scene.n_sources)):
        return recording
    if scene is None:
        raise ValueError("the recording has no scene: pass Recording(..., scene=scene)")
    return recording.replace(prior=scene_prior(scene, n_echoes))


def known_prior(recording: Recording) -> Prior | None:
    """Give a recording's prior, or else the one that its sources' positions predict, if any."""
    scene = recording.scene
    return recording.prior or (scene_prior(scene, 0) if scene and scene.n_sources else None)


@lru_cache(maxsize=256)
def scene_prior(scene: Scene, n_echoes: int) -> EchoPrior:
    """Compute a prior. A search asks for the same one in every fold, so it is cached."""
    if scene.sources is None:
        raise ValueError(
            "the scene has no sources: give their positions, or put SourceLocalizer before "
            "RoomGeometryPrior in the pipeline"
        )
    if n_echoes and scene.room is None:
        raise ValueError(f"n_echoes={n_echoes} needs a room, and the scene has none: add one")
    room = scene.room or TYPICAL_ROOM
    if n_echoes or not geometry.is_convex(room.corners):
        lengths, orders, _ = first_paths(room, scene.microphones, scene.sources, 1 + n_echoes)
    else:
        lengths = geometry.distances(scene.sources, scene.microphones)[..., None]
        orders = np.zeros(lengths.shape)
    gains = (1 - room.absorption) ** (orders / 2) * acoustics.spreading(lengths)
    echo_power = (gains[..., 1:] ** 2).sum(axis=2).mean(axis=1)
    diffuse = room.diffuse_power
    return Prior.from_echoes(
        lengths / room.speed_of_sound,
        gains,
        microphones=scene.microphones,
        diffuse_power=np.maximum(diffuse - echo_power, _LEAST_DIFFUSE_SHARE * diffuse),
        t60=room.t60,
        speed_of_sound=room.speed_of_sound,
    ).as_geometric()
