"""One sample of ``X``: audio, and what is known of it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._basics.checks import as_samples, check_audio, check_sample_rate, count_of
from .._basics.limits import MAX_SOURCES
from .._basics.types import Array
from .._engine.samples import InMemory, Picked, Samples, read_whole
from .._io.audio import AudioReader
from .._io.files import PathLike, naming
from .localization import Localization
from .prior import Prior
from .scene import Scene, numbered_names
from .turns import Turns
from .value import Value

_KEEP: Any = object()


class Recording(Value):
    """Audio from a microphone array, with what is known of it.

    One recording is one sample: estimators take a list of them, of any lengths, rates
    and arrays.

    Parameters
    ----------
    audio : array-like of shape (n_times, n_channels)
        1-D audio is mono. Integers are scaled to ±1 by their type. The audio is copied,
        unless it is read-only, as a memory map can be.
    sample_rate : int
        In Hz.
    scene : Scene, optional
        Where the microphones and the sources are.
    speakers : list of str, optional
        Who talks, one name a source: it picks that speaker's atoms in a
        :class:`Dictionary`. ``None`` in the list is an unknown speaker.
    prior : Prior, optional
        With one, the recording can go straight to a separator.
    turns : Turns, optional
        Who spoke when. With a scene that has sources, the names must be the scene's.

    Attributes
    ----------
    ordered : bool
        Whether the order of the sources is the user's. It is not if a step found them.
    localization : Localization or None
        What :class:`SourceLocalizer` found, if the sources are from there.

    Examples
    --------
    >>> import numpy as np
    >>> from sksep import Recording
    >>> Recording(np.zeros((32000, 2), np.int16), 16000)
    Recording(2 s, 2 channels, 16000 Hz)
    """

    samples: Samples
    sample_rate: int
    scene: Scene | None
    speakers: tuple[str | None, ...] | None
    prior: Prior | None
    turns: Turns | None
    ordered: bool = True
    localization: Localization | None = None

    def __init__(
        self,
        audio: ArrayLike,
        sample_rate: int,
        scene: Scene | None = None,
        speakers: Iterable[str | None] | None = None,
        prior: Prior | None = None,
        turns: Turns | None = None,
    ) -> None:
        samples = check_audio("the audio", audio)
        if isinstance(scene, Scene) and len(samples) == scene.n_channels != samples.shape[1]:
            raise ValueError(
                f"the audio looks transposed: its shape is {samples.shape}, and the scene has "
                f"{count_of(scene.n_channels, 'microphone')}. Pass its .T"
            )
        if samples.flags.writeable and np.may_share_memory(samples, np.asarray(audio)):
            samples = samples.copy()
        self._set(samples=InMemory(samples), sample_rate=check_sample_rate(sample_rate))
        self._set(scene=scene, speakers=check_speakers(speakers), prior=prior, turns=turns)
        self._check()

    @classmethod
    def from_file(
        cls,
        path: PathLike | Sequence[PathLike],
        scene: Scene | None = None,
        speakers: Iterable[str | None] | None = None,
        prior: Prior | None = None,
        turns: Turns | None = None,
        *,
        channels: Sequence[int] | None = None,
    ) -> Recording:
        """Read any audio file that soundfile reads, or a list of one file a microphone.

        ``channels`` picks and orders the file's channels, counting from 0.
        """
        on_disk = cls.open(path, scene, speakers, prior, turns, channels=channels)
        return on_disk.replace(samples=InMemory(read_whole(on_disk.samples)))

    @classmethod
    def open(
        cls,
        path: PathLike | Sequence[PathLike],
        scene: Scene | None = None,
        speakers: Iterable[str | None] | None = None,
        prior: Prior | None = None,
        turns: Turns | None = None,
        *,
        channels: Sequence[int] | None = None,
    ) -> Recording:
        """Do as :meth:`from_file` does, but leave the audio on disk.

        The steps of sksep read it a piece at a time. Asking for ``audio`` reads all of it.
        """
        reader = AudioReader(path, channels, ordered=scene is not None or prior is not None)
        with naming(reader.paths[0]):
            bare = cls._of(samples=reader, sample_rate=reader.sample_rate)
            return bare.replace(scene=scene, speakers=speakers, prior=prior, turns=turns)

    def replace(
        self,
        *,
        scene: Scene | None = _KEEP,
        speakers: Iterable[str | None] | None = _KEEP,
        prior: Prior | None = _KEEP,
        turns: Turns | None = _KEEP,
        audio: ArrayLike = _KEEP,
        samples: Samples = _KEEP,
    ) -> Recording:
        """Give a recording like this one, with some things changed. The audio is shared.

        A step of your own that filters the sound gives ``audio``. One that works from disk gives
        ``samples``: any object with ``n_times``, ``n_channels``, ``dtype`` and ``chunks()``.
        """
        given = {"scene": scene, "speakers": speakers, "prior": prior, "turns": turns}
        changes: dict[str, Any] = {name: it for name, it in given.items() if it is not _KEEP}
        if speakers is not _KEEP:
            changes["speakers"] = check_speakers(speakers)
        if scene is not _KEEP:
            changes |= {"ordered": True, "localization": None}
        if audio is not _KEEP:
            samples = Recording(audio, self.sample_rate).samples
        if samples is not _KEEP:
            changes["samples"] = samples
        return self._changed(**changes)

    def with_found(self, **found: Any) -> Recording:
        """Give a recording whose sources a step has found, and so are in no order of the user's.

        ``found`` is any of ``scene``, ``turns`` and ``localization``. What followed the earlier
        order is dropped.
        """
        return self._changed(
            **{"speakers": None, "prior": None, "turns": None, **found}, ordered=False
        )

    def pick(self, channels: ArrayLike, signs: ArrayLike = 1) -> Recording:
        """Give the recording of some channels, counted from 0, each multiplied by a sign."""
        picked, scene = np.arange(self.n_channels)[np.asarray(channels)], self.scene
        return self._changed(
            samples=Picked(self.samples, picked, np.broadcast_to(signs, picked.shape)),
            scene=scene and scene.pick(picked),
            prior=self.prior and self.prior.pick(picked),
        )

    def _changed(self, **changes: Any) -> Recording:
        made = self._of(**{**vars(self), **changes})
        made._check()
        return made

    def _check(self) -> None:
        for name, kind in ("scene", Scene), ("prior", Prior), ("turns", Turns):
            if not isinstance(value := getattr(self, name), kind | None):
                raise ValueError(f"{name} must be a {kind.__name__}, got {type(value).__name__}")
        channels = f"the recording has {count_of(self.n_channels, 'channel')}"
        if self.scene and self.scene.n_channels != self.n_channels:
            found = count_of(self.scene.n_channels, "microphone")
            raise ValueError(f"{channels} but its scene has {found}")
        if self.prior and self.prior.n_channels != self.n_channels:
            raise ValueError(f"{channels} but its prior has {self.prior.n_channels}")
        counts = self._counts()
        if len(set(counts.values())) > 1:
            found = ", ".join(f"{count} in its {name}" for name, count in counts.items())
            raise ValueError(f"the recording's counts of sources differ: {found}")
        for name in self.turns.names if self.turns else ():
            if name not in self.names:
                raise ValueError(
                    f"the turns name {name!r}, but the recording's sources are "
                    f"{', '.join(map(repr, self.names))}: use the same names in both"
                )
        if self.n_sources > MAX_SOURCES:
            raise ValueError(f"there are {self.n_sources} sources, and the limit is {MAX_SOURCES}")

    def _counts(self) -> dict[str, int]:
        counts = {
            "prior": self.prior.n_sources if self.prior else 0,
            "scene": self.scene.n_sources if self.scene else 0,
            "speakers": len(self.speakers or ()),
        }
        return {name: count for name, count in counts.items() if count}

    @property
    def names(self) -> tuple[str, ...]:
        """The sources' names: the scene's, or else the turns', or else numbered."""
        if self.scene and self.scene.n_sources:
            return self.scene.names
        numbered = numbered_names(max(self._counts().values(), default=0))
        spoken = tuple(self.turns.names) if self.turns else ()
        is_own_list = len(numbered) in (0, len(spoken)) and not set(spoken) <= set(numbered)
        return spoken if is_own_list else numbered

    @property
    def n_sources(self) -> int:
        """The number of sources; 0 if nothing tells."""
        return len(self.names)

    @property
    def audio(self) -> Array:
        """All the samples, ``(n_times, n_channels)``, which cannot be changed."""
        samples = self.samples
        audio = (samples.audio if isinstance(samples, InMemory) else read_whole(samples)).view(
            np.ndarray
        )
        audio.flags.writeable = False
        return audio

    def chunks(self) -> Iterator[Array]:
        """Yield the audio as consecutive ``(n, n_channels)`` arrays, wherever it is kept."""
        return self.samples.chunks()

    @property
    def n_times(self) -> int:
        """The number of samples in each channel."""
        return self.samples.n_times

    @property
    def n_channels(self) -> int:
        """The number of channels."""
        return self.samples.n_channels

    @property
    def duration(self) -> float:
        """In seconds."""
        return self.n_times / self.sample_rate

    def __repr__(self) -> str:
        parts = [f"{self.duration:.4g} s", count_of(self.n_channels, "channel")]
        parts.append(f"{self.sample_rate} Hz")
        if self.n_sources:
            parts.append(count_of(self.n_sources, "source"))
        if self.turns is not None:
            parts.append(count_of(len(self.turns), "turn"))
        return f"Recording({', '.join(parts)}{', with a prior' if self.prior else ''})"


def check_speakers(speakers: Iterable[str | None] | None) -> tuple[str | None, ...] | None:
    """Accept a list of names, in which ``None`` is an unknown speaker."""
    if speakers is None:
        return None
    is_list = isinstance(speakers, Iterable) and not isinstance(speakers, str)
    names = tuple(speakers) if is_list else ()
    if not names or not all(isinstance(name, str | None) for name in names):
        raise ValueError(f"speakers must be a list of names, one a source, got {speakers!r}")
    return tuple(None if name is None else str(name) for name in names)


def check_recordings(X: Any, name: str = "X") -> list[Recording]:
    """Accept a non-empty list of recordings, and show the right call for anything else."""
    expected = f"{name} must be a list of Recordings"
    if isinstance(X, Recording):
        raise ValueError(f"{expected}, got a bare Recording: pass [recording]")
    call = "pass [Recording(audio, sample_rate, scene=scene)]"
    is_audio = isinstance(X, np.ndarray) and X.dtype != object
    if is_audio or isinstance(X, str) or not isinstance(X, Iterable):
        raise ValueError(f"{expected}, got {type(X).__name__}: {call}")
    recordings = list(X)
    if not recordings:
        raise ValueError(f"{expected}, got an empty list")
    for index, item in enumerate(recordings):
        if not isinstance(item, Recording):
            raise ValueError(f"{expected}, but {name}[{index}] is {type(item).__name__}: {call}")
    return recordings


def check_references(X: list[Recording], y: Any, needed_by: str) -> list[Array]:
    """Accept the true images of each recording."""
    if y is None:
        raise ValueError(f"{needed_by} needs the true images: pass y, as in fit(X, y)")
    if isinstance(y, np.ndarray) and y.ndim == 3:
        raise ValueError("y must be a list of images, one item a recording: pass [images]")
    if len(y) != len(X):
        raise ValueError(f"X has {count_of(len(X), 'recording')} but y has {len(y)}")
    checked = [as_samples(f"y[{index}]", images) for index, images in enumerate(y)]
    for index, (recording, images) in enumerate(zip(X, checked, strict=True)):
        if images.shape[1:] != (recording.n_times, recording.n_channels):
            raise ValueError(
                f"y[{index}] must have shape (n_sources, {recording.n_times}, "
                f"{recording.n_channels}) to match its recording, got {images.shape}"
            )
    return checked
