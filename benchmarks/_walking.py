"""Two people who talk at once beside a four-microphone board, one of whom may walk round it."""

import numpy as np
from _conversations import ARRAYS
from scipy.signal import fftconvolve

from sksep import Recording, Room, Scene
from sksep.datasets import room_responses

_ROOM_SIZE, _ARRAY_CENTER = (6.6, 5.1, 2.8), np.array([3.1, 2.4, 0.8])
_RATE, _DISTANCE, _ELEVATION = 16000, 1.2, 20
# A step is 2 cm at this distance, which is half a wavelength at the top of the band.
_STEP_DEGREES = 1
_NEAREST, _FARTHEST = 60, 300
_REFLECTIONS_A_SECOND = 60


def path_responses(t60: float, turn: float) -> tuple[Scene, np.ndarray]:
    """Give the scene at the start, and the responses of the seat and of each step of the path.

    The path is an arc that comes to within 60 degrees of the seat at each end.
    """
    room, microphones = Room.shoebox(_ROOM_SIZE, t60=t60), _ARRAY_CENTER + ARRAYS["board"]
    azimuth = turn + np.r_[0, _NEAREST : _FARTHEST + 1 : _STEP_DEGREES]
    scenes = [
        Scene.from_directions(microphones, some, _ELEVATION, _DISTANCE, room)
        for some in [azimuth[:2], *np.array_split(azimuth[2:], 12)]
    ]
    each = [room_responses(s, _RATE, round(_REFLECTIONS_A_SECOND * t60)) for s in scenes]
    n_taps = min(responses.shape[1] for responses in each)
    return scenes[0], np.concatenate([responses[:, :n_taps] for responses in each])


def walk(
    scene: Scene, responses: np.ndarray, dry: np.ndarray, speed: float
) -> tuple[Recording, np.ndarray, np.ndarray]:
    """Give the mixture, the images, and the walker's azimuth at each sample.

    ``speed`` is in degrees a second. Each sample leaves from where the walker then is, between
    two steps of the path, and rings on through the whole response of that place.
    """
    n_times, n_taps = dry.shape[1], responses.shape[1]
    steps = np.minimum(speed * np.arange(n_times) / _RATE / _STEP_DEGREES, len(responses) - 2)
    images = np.zeros((2, n_times + n_taps, responses.shape[2]), np.float32)
    images[0, :-1] = fftconvolve(dry[0, :, None], responses[0], axes=0)
    for step, response in enumerate(responses[1:]):
        if len(near := np.flatnonzero(abs(steps - step) < 1)):
            part = dry[1, near] * (1 - abs(steps[near] - step))
            images[1, near[0] : near[-1] + n_taps] += fftconvolve(part[:, None], response, axes=0)
    images = images[:, :n_times] * np.float32(0.25 / abs(images).max())
    mixture = images.sum(axis=0)
    mixture += (
        10 ** (-30 / 20) * mixture.std() * np.random.default_rng(0).normal(size=mixture.shape)
    )
    return Recording(mixture, _RATE, scene), images, scene.azimuth[1] + _STEP_DEGREES * steps


def two_voices(voices: list[Recording], duration: float, rng: np.random.Generator) -> np.ndarray:
    """Give two dry signals of equal power."""
    picked = [voices[index].audio[:, 0] for index in rng.permutation(len(voices))[:2]]
    return np.array([np.resize(voice, round(duration * _RATE)) / voice.std() for voice in picked])
