"""Who spoke when."""

import warnings
from contextlib import suppress
from functools import partial
from typing import Any, Self

from scipy.optimize import linear_sum_assignment

from .._basics.checks import check_integer, is_auto
from .._basics.limits import MAX_SOURCES
from .._basics.types import Array
from .._engine.jobs import map_jobs, n_cores
from .._engine.threads import Threads
from .._models import activity
from .._models.diarization import LIKELY_ONE, SURELY_ONE, Diarization
from .._values.recording import Recording, check_recordings
from .._values.scene import Scene
from .._values.turns import Turns
from .base import RecordingTransformer
from .geometry_prior import known_prior
from .hearing import hear_talkers
from .inspection import Inspection
from .locating import NothingToLocate, hides_more, locate_in_turn, place_sources, search_onsets
from .separator import check_n_sources

_ASSUMED_DISTANCE = 1.0


class Diarizer(RecordingTransformer):
    """Find who spoke when in a conversation, from the places that the voices come from.

    It needs no scene. People must take turns for the most part, and sit at least about 40 cm
    apart. A head may sway, but a person who changes seat is found as two: give the two one name
    in the turns, and separate again.

    - With no sources known, the people are ``talker1``, ``talker2`` and so on, in order of first
      speech. If the scene has microphones, it gains each one's direction, at an assumed 1 m.
    - With sources in the scene, or a prior, the turns have their names.
    - A recording that has turns passes through.
    - If nobody speaks, the turns are empty.

    Parameters
    ----------
    n_sources : int or "auto", default="auto"
        The number of people who speak. Finding fewer gives a warning.
    n_jobs : int, optional
        The most cores to use. ``None`` follows the BLAS thread limit.
    verbose : bool, optional
        Show a progress bar. By default, only for long work on a terminal.

    Examples
    --------
    >>> from sksep import Diarizer, Recording
    >>> from sksep.datasets import make_conversations, table_scene
    >>> from sksep.metrics import diarization_error
    >>> [known], _ = make_conversations(table_scene(4, [20, 150], t60=0.2), duration=15)
    >>> [found] = Diarizer().transform([Recording(known.audio, known.sample_rate)])
    >>> found.turns.names
    ('talker1', 'talker2')
    >>> diarization_error(known.turns, found.turns) < 0.05
    True
    """

    _stateless = True

    def __init__(
        self,
        n_sources: int | str = "auto",
        *,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self.n_sources = n_sources
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: list[Recording], y: Any = None) -> Self:
        """Check the parameters. Nothing is learned."""
        n_cores(self.n_jobs)
        for recording in check_recordings(X):
            self._count(recording)
        return self

    def transform(self, X: list[Recording]) -> list[Recording]:
        """Give the recordings, each with its ``turns``."""
        X = check_recordings(X)
        verbose = self.verbose if len(X) == 1 else False
        return map_jobs(partial(self._diarize, verbose), X, self.n_jobs, self.verbose)

    def _count(self, recording: Recording) -> int | None:
        """Give the number of people, if the user has."""
        if recording.n_channels < 2 and recording.turns is None:
            raise ValueError(
                "the recording has 1 channel. Voices are told apart by the differences between "
                "microphones, so it needs at least 2"
            )
        if is_auto(self.n_sources):
            return None
        count = check_integer("n_sources, unless 'auto',", self.n_sources, 1, MAX_SOURCES)
        check_n_sources(count, recording, None)
        return count

    def _diarize(self, verbose: int | None, recording: Recording, threads: Threads) -> Recording:
        count = self._count(recording)
        if recording.turns is not None:
            return recording
        inspection = Inspection.of(recording, threads, "telling voices apart")
        prior = known_prior(inspection.healthy)
        found = hear_talkers(inspection, None if prior else count, threads, verbose)
        # Geometry can settle a doubtful case.
        has_geometry = prior is not None or recording.scene is not None
        if found is None or (
            found.unity < (SURELY_ONE if has_geometry else LIKELY_ONE) and count != 1
        ):
            return self._at_once(recording, inspection, found, count, threads)
        if prior is not None:
            likeness = found.likeness_to(prior.expected(found.stft))
            return recording.replace(
                turns=_turns(found, [recording.names[j] for j in _match(likeness)], recording)
            )
        n_found, scene = len(found.active), recording.scene
        if scene and count is None and hides_more(inspection, n_found, _ASSUMED_DISTANCE, threads):
            return self._at_once(recording, inspection, found, count, threads)
        if n_found < (count or 0):
            message = f"asked for {count} people, but {n_found} can be told apart"
            warnings.warn(message, UserWarning, stacklevel=2)
        names = _talker_names(n_found)
        if scene is not None:
            vectors = locate_in_turn(inspection, found.active, _ASSUMED_DISTANCE, threads)
            scene = Scene(
                scene.microphones,
                place_sources(scene, vectors, _ASSUMED_DISTANCE),
                scene.room,
                names,
            )
        return recording.with_found(scene=scene, turns=_turns(found, names, recording))

    def _at_once(
        self,
        recording: Recording,
        inspection: Inspection,
        found: Diarization | None,
        count: int | None,
        threads: Threads,
    ) -> Recording:
        """Deal with a recording in which no one is plainly heard alone. Only geometry can help."""
        changing, scene = inspection.pauses.changing, recording.scene
        heard = activity.spans(changing[None], inspection.pauses.stft, recording.duration)
        start, end = (heard[0][1], heard[-1][2]) if heard else (0, 0)
        if found is not None and known_prior(recording) is not None:
            return recording.replace(turns=Turns((name, start, end) for name in recording.names))
        if scene is not None and not scene.n_sources:
            with suppress(NothingToLocate):
                search = search_onsets(inspection, _ASSUMED_DISTANCE, threads)
                sources = place_sources(scene, search.choose(count).vectors, _ASSUMED_DISTANCE)
                names = _talker_names(len(sources))
                return recording.with_found(
                    scene=Scene(scene.microphones, sources, scene.room, names),
                    turns=Turns((name, start, end) for name in names),
                )
        if found is None:
            return recording.replace(turns=Turns())
        raise ValueError(
            "several people seem to talk at once throughout, so their voices cannot be told apart "
            "by their turns. Give the microphones' positions in a scene, and use 'sksep separate' "
            "(in Python, SourceLocalizer, RoomGeometryPrior and FullRankMAPSeparator)"
        )


def _talker_names(count: int) -> list[str]:
    return [f"talker{j + 1}" for j in range(count)]


def _match(likeness: Array) -> Array:
    """Give each seat a source of its own while they last, and then the one that it is most like."""
    sources = likeness.argmax(axis=1)
    seats, own = linear_sum_assignment(likeness, maximize=True)
    sources[seats] = own
    return sources


def _turns(found: Diarization, names: list[str], recording: Recording) -> Turns:
    spans = activity.spans(found.active, found.stft, recording.duration)
    return Turns((names[j], start, end) for j, start, end in spans).merged(activity.LONGEST_PAUSE)
