"""Finding the sources of a recording whose scene has only microphones."""

import math
import warnings
from typing import Any, Self

import numpy as np
import scipy.fft
from scipy.ndimage import maximum_filter1d

from .._basics.checks import check_integer, check_number, count_of, is_auto
from .._basics.limits import MAX_LENGTH, MAX_SOURCES
from .._basics.progress import progress_bar
from .._basics.types import Array
from .._engine.blocks import read_blocks
from .._engine.jobs import map_jobs, n_cores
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
from .._values.localization import Localization
from .._values.recording import Recording, check_recordings
from .._values.scene import Scene
from .base import RecordingTransformer
from .inspection import Inspection

_MOST_COUNTED = 8
_BLOCK_SECONDS = 20
_FEWEST_ONSETS, _FEWEST_EVENTS = 60, 1.8
_AMBIGUITY = {
    1: "A line of microphones hears only the angle from its axis. It cannot tell front from "
    "back, nor height, so the sources are put level with it and on one side.",
    2: "A plane of microphones cannot tell its two sides apart, so the sources are put on one: "
    "above it, if it is level.",
    3: None,
}


class SourceLocalizer(RecordingTransformer):
    """Find the directions of the sources, given only the positions of the microphones.

    There may be more sources than microphones. A line cannot tell front from back, nor
    height: its sources are put level with it, on its +y side (+x, for a line along y). A
    plane cannot tell its sides apart: they are put above it. Where the room leaves space only
    on the other side, they go there. The ambiguity does not harm a separation without echoes.

    Locate once, before a search, and score with ``make_scorer(permute=True)``.

    Parameters
    ----------
    n_sources : int or "auto"
        "auto" counts them, up to 8. Asking for more than are audible gives a warning.
    distance : float, default=1
        About how far the sources are from the centre of the array, in metres. A source is
        brought nearer if that is needed to keep it in the room.
    n_jobs : int, optional
        The most cores to use. ``None`` follows the BLAS thread limit.
    verbose : bool, optional
        Show a progress bar. By default, only for long work on a terminal.

    Examples
    --------
    >>> from sksep import Scene, SourceLocalizer
    >>> from sksep.datasets import duong_scene, make_mixtures
    >>> [recording], _ = make_mixtures(duong_scene(t60=0.13), duration=5)
    >>> unplaced = recording.replace(scene=Scene(recording.scene.microphones))
    >>> [located] = SourceLocalizer(4).transform([unplaced])
    >>> located.scene.azimuth.round(-1)
    array([ 20.,  80., 120., 150.])
    """

    _stateless = True

    def __init__(
        self,
        n_sources: int | str,
        distance: float = 1,
        *,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self.n_sources = n_sources
        self.distance = distance
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: list[Recording], y: Any = None) -> Self:
        """Check the parameters. Nothing is learned."""
        n_cores(self.n_jobs)
        for recording in check_recordings(X):
            self._checked_scene(recording)
        return self

    def transform(self, X: list[Recording]) -> list[Recording]:
        """Give the recordings with their sources filled in, by rising azimuth.

        Any earlier sources, names, speakers and prior are dropped: their order no longer holds.
        """
        X = check_recordings(X)
        found = map_jobs(self._locate, X, self.n_jobs, self.verbose)
        return [
            r.with_found(scene=one.scene, localization=one) for r, one in zip(X, found, strict=True)
        ]

    def localize(self, recording: Recording) -> Localization:
        """Locate the sources of one recording, and keep the map."""
        [found] = map_jobs(self._locate, check_recordings([recording]), self.n_jobs, False)
        return found

    def _checked_scene(self, recording: Recording) -> Scene:
        if not is_auto(self.n_sources):
            check_integer("n_sources, unless 'auto',", self.n_sources, 1, MAX_SOURCES)
        if check_number("distance", self.distance, positive=True) > MAX_LENGTH / 4:
            raise ValueError(f"distance is in metres, got {self.distance:g}")
        if recording.scene is None:
            raise ValueError(
                "SourceLocalizer needs the microphones' positions: pass "
                "Recording(..., scene=Scene(microphones))"
            )
        if recording.n_channels < 2:
            raise ValueError("the recording has 1 channel, and locating needs at least 2")
        return recording.scene

    def _locate(self, recording: Recording, threads: Threads) -> Localization:
        scene = self._checked_scene(recording)
        inspection = Inspection.of(recording, threads, "locating")
        model = direction_model(inspection, self.distance, threads, self.verbose)
        search = Search(model, threads)
        found = (
            search.count(_MOST_COUNTED)
            if is_auto(self.n_sources)
            else search.find(int(self.n_sources))
        )
        if found.n_audible < len(found.vectors):
            warnings.warn(
                f"asked for {count_of(len(found.vectors), 'source')}, but fewer seem audible: "
                "some directions may be echoes, as steady sounds cannot be located. Lower "
                "n_sources, or use 'auto'",
                UserWarning,
                stacklevel=2,
            )
        sources = _positions(scene, model.shape, found.vectors, self.distance)
        order = np.argsort(geometry.directions(sources - scene.center)[0], kind="stable")
        grid, votes = search.profile()
        return Localization(
            Scene(scene.microphones, sources[order], scene.room),
            found.shares[order],
            *geometry.directions(grid),
            votes,
            _AMBIGUITY[model.shape.rank],
        )


def direction_model(
    inspection: Inspection, distance: float, threads: Threads, verbose: int | None
) -> DirectionModel:
    """Gather the onsets of a recording's healthy channels."""
    recording, pauses = inspection.healthy, inspection.pauses
    assert recording.scene is not None
    microphones, speed = recording.scene.microphones, recording.scene.speed_of_sound
    # A window must be long beside the time that sound takes to cross the array.
    seconds = max(WINDOW_SECONDS, 8 * geometry.distances(microphones, microphones).max() / speed)
    hop = scipy.fft.next_fast_len(round(seconds * recording.sample_rate / 2), True)
    stft = Stft.at(recording.sample_rate, 2 * hop)
    band = slice(*np.searchsorted(stft.frequencies, BAND))
    heard = pauses.on(stft, recording.n_times, maximum_filter1d(pauses.changing, 7))
    longest = _BLOCK_SECONDS * recording.sample_rate / hop
    n_blocks = math.ceil(heard.sum() / longest)
    # A longer recording keeps more points, so that its rarer talkers are among them.
    n_points, onsets = round(POINTS_A_BIN * min(n_blocks, 64) ** 0.5), None
    blocks = read_blocks(recording.samples, stft, heard, longest, threads, n_pauses=0)
    with progress_bar(n_blocks, "block", verbose if n_blocks > 1 else False, blocks) as bar:
        for frames in bar:
            onsets = Onsets.of(frames, band, n_points).joined(onsets).best(n_points)
    begun = np.empty(0, int) if onsets is None else onsets.frames[onsets.found]
    n_events = count_events(*np.unique(begun, return_counts=True))
    if onsets is None or len(begun) < _FEWEST_ONSETS or n_events < _FEWEST_EVENTS:
        raise ValueError(
            "there is nothing to locate: sources are found where their sound begins again and "
            "again, as speech does. This recording is silent or too short, or holds only a bang "
            "or steady sound, such as hiss, a tone or a motor"
        )
    return DirectionModel(onsets, stft.frequencies[band], microphones, distance, speed)


def _positions(scene: Scene, shape: ArrayShape, vectors: Array, distance: float) -> Array:
    """Put each source at ``distance``, on the side of the array that has room for them."""
    sides = [scene.center + distance * side for side in (vectors, shape.mirrored(vectors))]
    if scene.room is not None:
        usual, other = sides = [scene.room.pull_inside(side, scene.center) for side in sides]
        reach = [np.linalg.norm(side - scene.center, axis=1).sum() for side in (usual, other)]
        sides = [other] if reach[0] < 0.6 * reach[1] else [usual]
    # A source that falls on a microphone steps toward the centre.
    touching = geometry.distances(sides[0], scene.microphones).min(axis=1, keepdims=True) < 2e-3
    return sides[0] + touching * 0.05 * (scene.center - sides[0])
