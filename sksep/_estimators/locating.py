"""Finding directions in a recording whose microphones' positions are known."""

import math
from contextlib import suppress

import numpy as np
import scipy.fft
from scipy.ndimage import maximum_filter1d

from .._basics.progress import progress_bar
from .._basics.types import Array
from .._engine.blocks import read_blocks
from .._engine.stft import Stft
from .._engine.threads import Threads
from .._models import geometry
from .._models.array_shape import ArrayShape
from .._models.localization import (
    BAND,
    POINTS_A_BIN,
    WINDOW_SECONDS,
    DirectionModel,
    Search,
    count_events,
)
from .._models.onsets import Onsets
from .._values.scene import Scene
from .inspection import Inspection

_BLOCK_SECONDS = 20
_FEWEST_ONSETS, _FEWEST_EVENTS = 60, 1.8
# So many frames of the survey, about 10 s, are plenty to locate one person.
_FRAMES_A_TALKER = 160
_TOO_CLOSE = 2e-3
CONVERSATION_SECONDS = 11
"""In less time than this, few turns are taken, and some people may never be heard alone."""


class NothingToLocate(ValueError):
    """The recording holds no sound whose direction can be found."""


def search_onsets(
    inspection: Inspection, distance: float, threads: Threads, verbose: int | None = False
) -> Search:
    """Start to search for the directions that together explain a recording's onsets."""
    heard = maximum_filter1d(inspection.pauses.changing, 7)
    stft, [onsets] = _gather(inspection, heard[None], threads, verbose)
    begun = np.empty(0, int) if onsets is None else onsets.frames[onsets.found]
    n_events = count_events(*np.unique(begun, return_counts=True))
    if onsets is None or len(begun) < _FEWEST_ONSETS or n_events < _FEWEST_EVENTS:
        raise NothingToLocate(
            "there is nothing to locate: sources are found where their sound begins again and "
            "again, as speech does. This recording is silent or too short, or holds only a bang "
            "or steady sound, such as hiss, a tone or a motor"
        )
    return _search(inspection, stft, onsets, distance, threads)


def hides_more(inspection: Inspection, n_talkers: int, distance: float, threads: Threads) -> bool:
    """Tell whether a brief recording has more sources than the people who take turns in it.

    With a lone talker, or only two microphones, more directions are too often echoes.
    """
    recording = inspection.healthy
    if n_talkers > 1 and recording.n_channels > 2 and recording.duration < CONVERSATION_SECONDS:
        with suppress(NothingToLocate):
            found = search_onsets(inspection, distance, threads).choose(None)
            return len(found.vectors) > n_talkers
    return False


def locate_in_turn(
    inspection: Inspection, active: Array, distance: float, threads: Threads
) -> Array:
    """Give a unit vector for each row of ``active``, from the frames where it alone is true."""
    alone = active & (active.sum(axis=0) == 1)
    heard = np.where(alone.any(axis=1, keepdims=True), alone, active)
    heard &= np.cumsum(heard, axis=1) <= _FRAMES_A_TALKER
    stft, each = _gather(inspection, heard, threads, False)
    searches = (_search(inspection, stft, onsets, distance, threads) for onsets in each if onsets)
    return np.vstack([search.choose(1).vectors for search in searches])


def _gather(
    inspection: Inspection, heard: Array, threads: Threads, verbose: int | None
) -> tuple[Stft, list[Onsets | None]]:
    """Give the sharpest onsets in each of some sets of the survey's frames."""
    recording, scene = inspection.healthy, inspection.healthy.scene
    assert scene is not None
    # A window must be long beside the time that sound takes to cross the array.
    crossing = geometry.distances(scene.microphones, scene.microphones).max() / scene.speed_of_sound
    hop = round(max(WINDOW_SECONDS, 8 * crossing) * recording.sample_rate / 2)
    stft = Stft.at(recording.sample_rate, 2 * scipy.fft.next_fast_len(hop, real=True))
    heard = np.array([inspection.pauses.on(stft, recording.n_times, own) for own in heard])
    anyone = heard.sum(axis=0) > 0
    longest = _BLOCK_SECONDS * recording.sample_rate / stft.hop_length
    n_blocks = math.ceil(anyone.sum() / longest)
    # A longer recording keeps more points, so that its rarer talkers are among them.
    n_points = round(POINTS_A_BIN * np.clip(n_blocks / len(heard), 1, 64) ** 0.5)
    each: list[Onsets | None] = [None] * len(heard)
    blocks = read_blocks(recording.samples, stft, anyone, longest, threads, n_pauses=0)
    with progress_bar(n_blocks, "block", verbose if n_blocks > 1 else False, blocks) as bar:
        for frames in bar:
            for j, own in enumerate(heard[:, frames.index]):
                if own.any():
                    some = frames if own.all() else frames.take(np.flatnonzero(own))
                    each[j] = Onsets.of(some, _band(stft), n_points).joined(each[j]).best(n_points)
    return stft, each


def _band(stft: Stft) -> slice:
    return slice(*np.searchsorted(stft.frequencies, BAND))


def _search(
    inspection: Inspection, stft: Stft, onsets: Onsets, distance: float, threads: Threads
) -> Search:
    scene = inspection.healthy.scene
    assert scene is not None
    frequencies = stft.frequencies[_band(stft)]
    return Search(
        DirectionModel(onsets, frequencies, scene.microphones, distance, scene.speed_of_sound),
        threads,
    )


def place_sources(scene: Scene, vectors: Array, distance: float) -> Array:
    """Put each source at ``distance``, on the side of the array that has room for them."""
    mirrored = ArrayShape.of(scene.microphones).mirrored(vectors)
    sides = [scene.center + distance * side for side in (vectors, mirrored)]
    if scene.room is not None:
        usual, other = sides = [scene.room.pull_inside(side, scene.center) for side in sides]
        reach = [np.linalg.norm(side - scene.center, axis=1).sum() for side in (usual, other)]
        sides = [other] if reach[0] < 0.6 * reach[1] else [usual]
    # A source that falls on a microphone, or on another source, steps toward the centre.
    sources = sides[0]
    for j in range(len(sources)):
        taken = np.vstack([scene.microphones, sources[:j]])
        for _ in range(len(taken)):
            if geometry.distances(sources[j, None], taken).min() < _TOO_CLOSE:
                sources[j] += 0.05 * (scene.center - sources[j])
    return sources
