"""Random rooms and arrays, with the flaws of real ones."""

from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._engine.stft import Stft
from .._estimators.geometry_prior import scene_prior
from .._values.prior import Prior
from .._values.room import Room
from .._values.scene import Scene
from ..datasets import perturb_scene, random_scene, room_responses
from ..datasets._noise import diffuse_field

# Echoes up to this order are simulated, and from this many seconds on they are noise.
_EARLY_ORDER, _MIXING_TIME = 9, 0.055


@dataclass(frozen=True)
class Place:
    """A scene, and its responses, ``(n_sources, n_taps, n_channels)``."""

    scene: Scene
    responses: Array
    sample_rate: int

    @classmethod
    def draw(cls, n_channels: int, n_sources: int, rate: int, rng: np.random.Generator) -> Place:
        """Half are pure image sources. The rest have a tail of noise, and a T60 of up to 1 s."""
        scene = random_scene(n_channels, n_sources, rng)
        assert scene.room is not None
        if rng.random() < 0.5:
            return cls(scene, room_responses(scene, rate).astype(np.float32), rate)
        room = Room.shoebox(scene.room.size, t60=0.15 + 0.85 * rng.random() ** 1.5)
        scene = Scene(scene.microphones, scene.sources, room)
        early = room_responses(scene, rate, _EARLY_ORDER)
        tailed = [_with_tail(response, scene, room.t60, rate, rng) for response in early]
        return cls(scene, np.array(tailed, np.float32), rate)

    def heard(self, rng: np.random.Generator) -> Array:
        """Give the responses, perhaps with uneven microphones, and a baffle that shades them."""
        (n_sources, _, n_channels), scene = self.responses.shape, self.scene
        if rng.random() < 0.4:
            return self.responses
        taps = rng.normal(size=(1, n_channels, 3)) * [0.1, 0.04, 0.04] * rng.random() + [1, 0, 0]
        if rng.random() < 0.35:
            assert scene.sources is not None
            toward, outward = (
                offsets / (np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-9)
                for offsets in (scene.sources - scene.center, scene.microphones - scene.center)
            )
            facing = toward @ outward.T + rng.normal(0, 0.3, (n_sources, n_channels))
            taps = taps + facing[..., None] * [0.55, -0.4, 0] * rng.random()
        taps = np.broadcast_to(taps, (n_sources, n_channels, 3)).astype(np.float32)
        shifted = [np.roll(self.responses, k, axis=1) for k in range(3)]
        return np.einsum("jik,kjti->jti", taps, shifted)

    def prior(self, n_sources: int, rng: np.random.Generator) -> Prior:
        """Give the prior of the first sources, from a scene that is often mismeasured."""
        scene, n_echoes = self.scene, 0
        assert scene.sources is not None
        scene = Scene(scene.microphones, scene.sources[:n_sources], scene.room)
        if rng.random() < 0.55:
            azimuth, distance, t60 = rng.uniform(0, [6, 0.25, 0.5])
            scene = perturb_scene(scene, azimuth, distance, t60, random_state=rng)
            # Sound takes longer round a head or a case than the array's size predicts.
            shrunk = rng.uniform(0.75, 1) if rng.random() < 0.2 else 1
            microphones = scene.center + shrunk * (scene.microphones - scene.center)
            scene = Scene(microphones, scene.sources, scene.room)
        elif rng.random() < 0.25:
            n_echoes = int(rng.integers(1, 7))
        return scene_prior(scene, n_echoes)


def _with_tail(
    early: Array, scene: Scene, t60: float, rate: int, rng: np.random.Generator
) -> Array:
    """Go on from the early echoes with diffuse noise, whose highs die sooner, as in real rooms."""
    stft, time = Stft.at(rate, 256), np.arange(int((0.1 + 0.8 * t60) * rate)) / rate
    since = (time - abs(early).max(axis=1).argmax() / rate - _MIXING_TIME)[:, None]
    response = np.pad(early, ((0, len(time)), (0, 0)))[: len(time)]
    lows = 1 / (1 + (stft.frequencies / 2000) ** 2)
    tail = np.zeros(response.shape)
    for shares, seconds in (lows, t60), (1 - lows, t60 * rng.uniform(0.6, 1)):
        field = diffuse_field(rng.normal(size=response.shape), scene, stft, np.sqrt(shares))
        tail += field * 10 ** (-3 * since / seconds)
    # Image sources all have one sign, and pile up at low frequencies. Differences leave that out.
    joint = (since[:, 0] < 0) & (since[:, 0] > -0.03)
    before, after = (np.diff(part[joint], axis=0).std() for part in (response, tail))
    return np.where(since < 0, response, tail * before / after)
