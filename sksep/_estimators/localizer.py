"""Finding the sources of a recording whose scene has only microphones."""

import warnings
from typing import Any, Self

import numpy as np

from .._basics.checks import check_integer, check_number, count_of, is_auto
from .._basics.limits import MAX_LENGTH, MAX_SOURCES
from .._engine.jobs import map_jobs, n_cores
from .._engine.threads import Threads
from .._models import geometry
from .._models.diarization import SURELY_ONE
from .._models.localization import Found
from .._values.localization import Localization
from .._values.recording import Recording, check_recordings
from .._values.scene import Scene
from .base import RecordingTransformer
from .hearing import hear_talkers
from .inspection import Inspection
from .locating import CONVERSATION_SECONDS, hides_more, locate_in_turn, place_sources, search_onsets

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

    Sources are found where their sound begins, so steady ones such as hiss, a tone or a motor are
    not located, and neither is one bang. People who take turns are told apart as
    :class:`Diarizer` does it. Locate once, before a search.

    Parameters
    ----------
    n_sources : int or "auto"
        "auto" counts them: up to 8, if they sound at once. Asking for more than are audible
        gives a warning.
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

    def _in_turn(self, inspection: Inspection, count: int | None, threads: Threads) -> Found | None:
        """Locate people who take turns one by one, so that no echo can pass for another."""
        if count is not None and inspection.healthy.duration < CONVERSATION_SECONDS:
            return None
        talkers = hear_talkers(inspection, count, threads, self.verbose)
        if (
            talkers is None
            or talkers.unity < SURELY_ONE
            or count not in (None, len(talkers.active))
            or hides_more(inspection, len(talkers.active), self.distance, threads)
        ):
            return None
        vectors = locate_in_turn(inspection, talkers.active, self.distance, threads)
        return Found(vectors, talkers.active.sum(axis=1) / talkers.active.sum())

    def _locate(self, recording: Recording, threads: Threads) -> Localization:
        scene = self._checked_scene(recording)
        inspection = Inspection.of(recording, threads, "locating")
        count = None if is_auto(self.n_sources) else int(self.n_sources)
        search = search_onsets(inspection, self.distance, threads, self.verbose)
        in_turn = self._in_turn(inspection, count, threads)
        found = in_turn or search.choose(count)
        if in_turn is None and found.n_audible < len(found.vectors):
            warnings.warn(
                f"asked for {count_of(len(found.vectors), 'source')}, but fewer seem audible: "
                "some directions may be echoes, as steady sounds cannot be located. Lower "
                "n_sources, or use 'auto'",
                UserWarning,
                stacklevel=2,
            )
        sources = place_sources(scene, found.vectors, self.distance)
        order = np.argsort(geometry.directions(sources - scene.center)[0], kind="stable")
        grid, votes = search.profile()
        return Localization(
            Scene(scene.microphones, sources[order], scene.room),
            found.shares[order],
            *geometry.directions(grid),
            votes,
            _AMBIGUITY[search.model.shape.rank],
        )
