"""The conversations that the meeting benchmarks share, in simulated and measured rooms.

Each function takes ``speech`` (a folder with a subfolder a speaker, a list of voices, or None for
the bundled ones) and a seed. The seed draws the voices, the turns, the seats and the noise.
"""

import json
from pathlib import Path

import numpy as np
import soundfile

from sksep import Recording, Room, Scene
from sksep.datasets import (
    RecordedConversation,
    draw_conversation,
    load_speech,
    swaying_responses,
)

type Speech = Path | list[Recording] | None

_ROOM_SIZE, _ARRAY_CENTER = (6.6, 5.1, 2.8), np.array([3.1, 2.4, 0.8])
# Enough reflections for the response to fall by 40 dB, and so below the noise.
_REFLECTIONS_A_SECOND = 80


def _ring(count: int, radius: float) -> np.ndarray:
    angles = 2 * np.pi * np.arange(count) / count
    return radius * np.stack([np.cos(angles), np.sin(angles), np.zeros(count)], axis=1)


ARRAYS = {
    "board": _ring(4, 0.032),
    "stereo": _ring(2, 0.05),
    "circle": np.vstack([np.zeros(3), _ring(6, 0.0425)]),
}
# The array of ``rooms/dirha`` that stands for each room, and the microphones taken from it.
MEASURED = {"living room": ("ceiling", slice(None)), "office": ("line", slice(4, 8))}
HARD_T60 = {"board": 0.6, "circle": 0.7}


def seated_scene(array: str, t60: float, rng: np.random.Generator) -> Scene:
    """Seat people 1 to 1.7 m from an array: four around it, or three on one side of a pair."""
    if array == "stereo":
        azimuth = np.array([35, 90, 145]) + rng.uniform(-10, 10, 3)
    else:
        azimuth = rng.uniform(0, 90) + np.arange(0, 360, 90) + rng.uniform(-20, 20, 4)
    return Scene.from_directions(
        _ARRAY_CENTER + ARRAYS[array],
        rng.permutation(azimuth),
        rng.uniform(12, 22, len(azimuth)),
        rng.uniform(1, 1.7, len(azimuth)),
        Room.shoebox(_ROOM_SIZE, t60=t60),
    )


def simulated_conversation(
    array: str,
    speech: Speech = None,
    seed: int = 0,
    *,
    duration: float = 60,
    t60: float = 0.45,
    snr: float | None = 20,
    sway: float = 0,
    levels: np.ndarray | None = None,
) -> RecordedConversation:
    """Give a conversation around one of ``ARRAYS``, in a room of 6.6 x 5.1 x 2.8 m."""
    rng = np.random.default_rng([seed, list(ARRAYS).index(array), round(1000 * t60)])
    scene = seated_scene(array, t60, rng)
    order = round(_REFLECTIONS_A_SECOND * t60)
    responses = swaying_responses(scene, sway, max_order=order, random_state=rng)
    spoken = draw_conversation(
        scene.names, speech, duration=duration, levels=levels, random_state=rng
    )
    return spoken.record(responses, scene, snr=snr, random_state=rng)


def measured_conversation(
    room: str, measured: Path, speech: Speech = None, seed: int = 0, *, duration: float = 60
) -> RecordedConversation:
    """Give a conversation of three people in one of ``MEASURED``.

    ``measured`` is the folder that holds ``rooms/dirha``.
    """
    rng = np.random.default_rng([seed, len(ARRAYS) + list(MEASURED).index(room)])
    folder, (array, channels) = Path(measured) / "rooms/dirha", MEASURED[room]
    known = json.loads((folder / "geometry.json").read_text())
    seats = rng.permutation(len(known["source_xyz_m"]))
    microphones = np.array(known[f"{array}_mic_xyz_m"])[channels]
    scene = Scene(microphones, np.array(known["source_xyz_m"])[seats])
    responses = [soundfile.read(folder / f"{array}_source{j + 1}.wav")[0] for j in seats]
    spoken = draw_conversation(scene.names, speech, duration=duration, random_state=rng)
    return spoken.record(np.array(responses)[..., channels], scene, random_state=rng)


def five_conversations(
    speech: Speech = None, seed: int = 0, measured: Path | None = None, *, duration: float = 60
) -> dict[str, RecordedConversation]:
    """Give the board, stereo and circle, and with ``measured`` the living room and the office."""
    voices = _voices(speech)
    found = {name: simulated_conversation(name, voices, seed, duration=duration) for name in ARRAYS}
    for room in MEASURED if measured else ():
        found[room] = measured_conversation(room, measured, voices, seed, duration=duration)
    return found


def hard_conversations(
    speech: Speech = None, seed: int = 0, *, duration: float = 120
) -> dict[str, RecordedConversation]:
    """Give the board and the circle with longer echoes, more noise, and heads that move.

    One of the three people who talk throughout is 10 dB below the loudest.
    """
    voices, rng, found = _voices(speech), np.random.default_rng(seed), {}
    for array, t60 in HARD_T60.items():
        levels = np.append(rng.permutation([0, -10, rng.uniform(-8, 0)]), rng.uniform(-8, 0))
        found[f"hard {array}"] = simulated_conversation(
            array, voices, seed, duration=duration, t60=t60, snr=15, sway=0.1, levels=levels
        )
    return found


def _voices(speech: Speech) -> list[Recording]:
    return speech if isinstance(speech, list) else load_speech(speech)
