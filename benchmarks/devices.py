"""What each device of the default separator earns, and the best weight for a measured prior."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from _common import print_header, print_row, run_sections, sdrs
from scipy.signal import lfilter
from sklearn.pipeline import make_pipeline

from sksep import FullRankMAPSeparator, Prior, Recording, RoomGeometryPrior, Scene, datasets
from sksep._models.tuning import Tuning

RATE, SECONDS = 16000, 6
# The constants that turn each device off.
DEVICES = {
    "The hedge": {"hedge": 0.0},
    "The blur": {"direction_error": 0.0},
    "Calibration: gains": {"fits_gains": False},
    "Calibration: mixture share": {"mixture_share": 0.0},
    "The memory": {"memory_weight": 0.0},
    "Adaptive atoms, and so the hedge": {"n_adaptive": 0},
    "Neighbouring frames": {"beside": 0.0},
    "Waiting": {"n_waiting": 0},
    "The free iteration": {"n_free": 0},
    "Ringing on": {"tails": (0.0, 0.0)},
    "Haste": {"haste": 0.0},
    "Damping": {"damping": 0.0},
    "The background": {"loudest_background": 0.0},
}
GAMMAS = 0.03, 0.15, 1, 3, 30

type Data = tuple[list[Recording], list[np.ndarray]]


def tuned(**constants: object) -> FullRankMAPSeparator:
    """Give the default separator, with some of its constants changed."""

    class Tuned(FullRankMAPSeparator):
        _tuning = replace(Tuning(), **constants)

    return Tuned()


def _rooms(n: int, first_seed: int) -> list[Scene]:
    """Draw scenes that have, by turns, more and fewer sources than microphones."""
    return [datasets.random_scene(2 + 2 * (k % 2), 3, first_seed + k) for k in range(n)]


def _played(scenes: list[Scene], signals: list[np.ndarray]) -> Data:
    pairs = [datasets.simulate(*pair) for pair in zip(scenes, signals, strict=True)]
    return [recording for recording, _ in pairs], [images for _, images in pairs]


def _uneven(X: list[Recording], y: list[np.ndarray], rng: np.random.Generator) -> Data:
    """Give each microphone a gain within 3 dB, and a hiss of its own 35 dB down."""
    y = [images * 10 ** (rng.uniform(-3, 3, images.shape[2]) / 20) for images in y]
    mixtures = [images.sum(axis=0) for images in y]
    noisy = [audio + 0.018 * audio.std() * rng.normal(size=audio.shape) for audio in mixtures]
    return [r.replace(audio=audio) for r, audio in zip(X, noisy, strict=True)], y


def _widened(scene: Scene, width: float) -> Scene:
    offsets = scene.microphones - scene.center
    offsets *= width / 2 / np.linalg.norm(offsets, axis=1).max()
    return Scene(scene.center + offsets, scene.sources, scene.room)


def _melody(rng: np.random.Generator) -> np.ndarray:
    """Play plucked notes of one timbre, within an octave."""
    time = np.arange(RATE // rng.choice([2, 3, 4])) / RATE
    lowest, timbre = rng.uniform(80, 400), rng.uniform(0.2, 1, 9) / np.arange(1, 10)
    pitches = lowest * 2 ** (rng.integers(12, size=4 * SECONDS) / 12)
    partials = np.sin(2 * np.pi * pitches[:, None, None] * np.arange(1, 10) * time[:, None])
    notes = partials @ timbre * np.exp(-rng.uniform(2, 8) * time) * np.minimum(time / 0.005, 1)
    return notes.ravel()[: SECONDS * RATE]


def _machine(rng: np.random.Generator) -> np.ndarray:
    """Run a motor: a wavering buzz, and resonant noise that throbs."""
    time = np.arange(SECONDS * RATE) / RATE
    turns = rng.uniform(40, 160) * time + 0.3 * np.sin(rng.uniform(1, 4) * time)
    throb = 1 + 0.7 * np.sin(rng.uniform(5, 40) * time)
    resonance = [1, -1.9 * np.cos(rng.uniform(0.1, 1.2)), 0.95**2]
    return lfilter([1], resonance, turns % 1 - 0.5 + 0.2 * throb * rng.normal(size=len(time)))


def scenes(arguments: Namespace) -> Iterator[tuple[str, Data]]:
    """Yield the name and the ``X, y`` of each kind of scene."""
    speech, n = datasets.load_speech(arguments.data), arguments.n_mixtures
    make = partial(datasets.make_mixtures, speech=speech, duration=SECONDS)
    rng = np.random.default_rng(0)
    yield "Clean", make(_rooms(n, 0))
    yield "Noise at 10 dB", make(_rooms(n, 100), snr=10)
    compact = [_widened(scene, 0.06) for scene in _rooms(n, 200)]
    yield "Uneven microphones", _uneven(*make(compact), rng)

    X, y = make([_widened(scene, 0.6) for scene in _rooms(n, 300)])
    mismeasure = partial(datasets.perturb_scene, azimuth=5, distance=0.2, random_state=rng)
    yield "Wide, mismeasured", ([r.replace(scene=mismeasure(r.scene)) for r in X], y)

    voices = [np.resize(voice.audio[:, 0], 80 * RATE) for voice in speech[:4]]
    dry = np.stack([voice / voice.std() for voice in voices])
    dry[:2, 20 * RATE : 70 * RATE] = 0
    yield "Long, two silent", _played([datasets.duong_scene()], [dry])
    yield "Conversation", datasets.make_conversations(_rooms(2, 400), speech, duration=40)

    for name, sound, seed in ("Music", _melody, 500), ("Machines", _machine, 600):
        sounds = np.array([[sound(rng) for _ in range(3)] for _ in range(n)])
        yield name, _played(_rooms(n, seed), list(sounds / sounds.std(axis=2, keepdims=True)))


def devices(arguments: Namespace) -> None:
    """Mean SDR of the default in dB, and how much of it is lost without each device"""
    kinds = dict(scenes(arguments))

    def scores(**constants: object) -> np.ndarray:
        estimator = make_pipeline(RoomGeometryPrior(), tuned(**constants))
        return np.array([sdrs(estimator, *data).mean() for data in kinds.values()])

    print_header("Device", *kinds)
    default = scores()
    print_row("The default's SDR", *(f"{score:.2f}" for score in default))
    for device, constants in DEVICES.items():
        print_row(device, *(f"{gain:+.2f}" for gain in default - scores(**constants)))


def _measured_priors(scene: Scene, speech: list[Recording], seed: int) -> dict[str, Prior]:
    """Measure a scene in each way, with the heads in their places and 5 cm from them."""
    steps = np.random.default_rng(seed).normal(size=scene.sources.shape)
    moved = scene.sources + 0.05 * steps / np.linalg.norm(steps, axis=1, keepdims=True)
    priors = {}
    for how, sources in ("", scene.sources), (", 5 cm off", moved):
        placed = Scene(scene.microphones, sources, scene.room)
        _, [solos] = datasets.make_mixtures(placed, speech, duration=3, random_state=1000 + seed)
        priors[f"Solos of 3 s{how}"] = Prior.from_recordings([Recording(x, RATE) for x in solos])
        priors[f"Responses{how}"] = Prior.from_responses(datasets.room_responses(placed), RATE)
    return priors


def gamma(arguments: Namespace) -> None:
    """Mean SDR with a measured prior, in dB, by gamma"""
    speech, rooms = datasets.load_speech(arguments.data), _rooms(arguments.n_mixtures, 700)
    X, y = datasets.make_mixtures(rooms, speech, duration=SECONDS, snr=30)
    priors = [_measured_priors(scene, speech, seed) for seed, scene in enumerate(rooms)]
    rows = {"Geometry": RoomGeometryPrior().transform(X)}
    for how in priors[0]:
        rows[how] = [r.replace(scene=None, prior=p[how]) for r, p in zip(X, priors, strict=True)]
    print_header("Prior", *map(str, GAMMAS))
    for how, known in rows.items():
        found = [sdrs(FullRankMAPSeparator(gamma=g), known, y).mean() for g in GAMMAS]
        print_row(how, *(f"{score:.2f}" for score in found))


if __name__ == "__main__":
    run_sections(__doc__, [devices, gamma], n_mixtures=6)
