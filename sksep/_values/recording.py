"""One sample of ``X``: audio, and what is known of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._basics.checks import as_samples, check_audio, check_sample_rate, count_of
from .._basics.types import Array
from .._io.audio import AudioReader
from .._io.files import PathLike
from .prior import Prior
from .scene import Scene
from .value import Value

_KEEP: Any = object()


@dataclass(frozen=True)
class Setup:
    """All of a recording but its samples, which may still be on disk."""

    sample_rate: int
    n_channels: int
    scene: Scene | None = None
    speakers: tuple[str | None, ...] | None = None
    prior: Prior | None = None

    def __post_init__(self) -> None:
        for name, kind in ("scene", Scene), ("prior", Prior):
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

    def _counts(self) -> dict[str, int]:
        counts = {
            "prior": self.prior.n_sources if self.prior else 0,
            "scene": self.scene.n_sources if self.scene else 0,
            "speakers": len(self.speakers or ()),
        }
        return {name: count for name, count in counts.items() if count}

    @property
    def n_sources(self) -> int:
        """The number of sources; 0 if nothing tells."""
        return max(self._counts().values(), default=0)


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

    Examples
    --------
    >>> import numpy as np
    >>> from sksep import Recording
    >>> Recording(np.zeros((32000, 2), np.int16), 16000)
    Recording(2 s, 2 channels, 16000 Hz)
    """

    audio: Array
    _setup: Setup

    def __init__(
        self,
        audio: ArrayLike,
        sample_rate: int,
        scene: Scene | None = None,
        speakers: Iterable[str | None] | None = None,
        prior: Prior | None = None,
    ) -> None:
        samples = check_audio("the audio", audio)
        if isinstance(scene, Scene) and len(samples) == scene.n_channels != samples.shape[1]:
            raise ValueError(
                f"the audio looks transposed: its shape is {samples.shape}, and the scene has "
                f"{count_of(scene.n_channels, 'microphone')}. Pass its .T"
            )
        if samples.flags.writeable and np.may_share_memory(samples, np.asarray(audio)):
            samples = samples.copy()
        rate = check_sample_rate(sample_rate)
        setup = Setup(rate, samples.shape[1], scene, check_speakers(speakers), prior)
        self._set(audio=samples, _setup=setup)

    @classmethod
    def from_file(
        cls,
        path: PathLike | Sequence[PathLike],
        scene: Scene | None = None,
        speakers: Iterable[str | None] | None = None,
        prior: Prior | None = None,
    ) -> "Recording":
        """Read any audio file that soundfile reads, or a list of one file a microphone."""
        reader = AudioReader(path)
        setup = Setup(reader.sample_rate, reader.n_channels, scene, check_speakers(speakers), prior)
        return cls._of(audio=reader.read(), _setup=setup)

    def replace(
        self,
        *,
        scene: Scene | None = _KEEP,
        speakers: Iterable[str | None] | None = _KEEP,
        prior: Prior | None = _KEEP,
    ) -> "Recording":
        """Give a recording that shares this audio, with another scene, speakers or prior."""
        setup = Setup(
            self.sample_rate,
            self.n_channels,
            self.scene if scene is _KEEP else scene,
            self.speakers if speakers is _KEEP else check_speakers(speakers),
            self.prior if prior is _KEEP else prior,
        )
        return self._with(setup)

    def _with(self, setup: Setup) -> "Recording":
        return self if setup is self._setup else self._of(audio=self.audio, _setup=setup)

    @property
    def sample_rate(self) -> int:
        """In Hz."""
        return self._setup.sample_rate

    @property
    def scene(self) -> Scene | None:
        """Where the microphones and the sources are."""
        return self._setup.scene

    @property
    def speakers(self) -> tuple[str | None, ...] | None:
        """Who talks, one name a source."""
        return self._setup.speakers

    @property
    def prior(self) -> Prior | None:
        """What is known of the acoustics."""
        return self._setup.prior

    @property
    def n_times(self) -> int:
        """The number of samples in each channel."""
        return len(self.audio)

    @property
    def n_channels(self) -> int:
        """The number of channels."""
        return self._setup.n_channels

    @property
    def duration(self) -> float:
        """In seconds."""
        return self.n_times / self.sample_rate

    def __repr__(self) -> str:
        parts = [f"{self.duration:.4g} s", count_of(self.n_channels, "channel")]
        parts.append(f"{self.sample_rate} Hz")
        if self._setup.n_sources:
            parts.append(count_of(self._setup.n_sources, "source"))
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
        if images.shape[1:] != recording.audio.shape:
            raise ValueError(
                f"y[{index}] must have shape (n_sources, {recording.n_times}, "
                f"{recording.n_channels}) to match its recording, got {images.shape}"
            )
    return checked
