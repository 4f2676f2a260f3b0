"""What is known of the acoustics before a recording is heard."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from .._basics.checks import (
    check_audio,
    check_number,
    check_numbers,
    check_positions,
    check_sample_rate,
    count_of,
)
from .._basics.limits import MAX_CHANNELS, MAX_ECHOES, MAX_T60
from .._basics.types import Array
from .._engine.stft import Stft, check_stft
from .._io.archive import Archive, OverLimitError, read_archive, write_archive
from .._io.files import PathLike
from .._kernels import hermitian
from .._models import acoustics, geometry
from .._models.measurement import measure, regrid
from .prior_checks import (
    check_broadcast,
    check_counts,
    check_grid,
    check_measurements,
    read_numbers,
)
from .room import TYPICAL_ROOM
from .value import Value

FORMAT_VERSION = 1
# A small file may unpack to a great many zeros. Measurements never deflate by much.
_VALUES_IN_ANY_FILE, _MOST_VALUES_A_BYTE = 1 << 23, 8
_DIFFUSE_SHARE = 0.1


@runtime_checkable
class _Solo(Protocol):
    """What a prior needs of a Recording, which holds priors and so cannot be imported here."""

    sample_rate: int

    @property
    def audio(self) -> Array: ...


class Prior(Value):
    """How each source is expected to sound at the microphones.

    :class:`RoomGeometryPrior` makes one from a scene. To make one from measurements, use
    :meth:`from_echoes`, :meth:`from_responses`, :meth:`from_recordings` or
    :meth:`from_covariances`, and pass it to ``Recording(..., prior=prior)``. A separator
    evaluates it at its own frequencies. :meth:`save` and :meth:`load` keep any kind in a file.

    Attributes
    ----------
    n_sources, n_channels : int
    t60 : float
        The reverberation time that ``m="auto"`` goes by; 0.3 s where it is not known.
    is_measured : bool
        False only for a prior that :class:`RoomGeometryPrior` made, which it will make anew.
    delays, gains : ndarray of shape (n_sources, n_channels, 1 + n_echoes)
        In a prior of echoes: each path's delay in seconds and its amplitude, the direct
        path first.
    diffuse_power : ndarray of shape (n_sources,)
        In a prior of echoes: the power of the reverberation that the paths leave out.

    Examples
    --------
    >>> from sksep import Prior
    >>> prior = Prior.from_echoes(delays=[[[0.0030, 0.009], [0.0031, 0.008]]], gains=[1, 0.4])
    >>> prior
    Prior(1 source, 2 channels, n_echoes=1)
    >>> prior.covariances(16000, n_fft=1024).shape
    (1, 513, 2, 2)
    """

    n_sources: int
    n_channels: int
    t60: float = TYPICAL_ROOM.t60
    is_measured: bool = True
    _KIND: ClassVar[str]

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError(
            "make a prior with RoomGeometryPrior, or with Prior.from_echoes, "
            "Prior.from_responses, Prior.from_recordings or Prior.from_covariances"
        )

    @staticmethod
    def from_echoes(
        delays: ArrayLike,
        gains: ArrayLike,
        *,
        microphones: ArrayLike | None = None,
        diffuse_power: ArrayLike | None = None,
        t60: float = TYPICAL_ROOM.t60,
        speed_of_sound: float = acoustics.SPEED_OF_SOUND,
    ) -> EchoPrior:
        """Describe each source by its direct path and early echoes.

        Parameters
        ----------
        delays : array-like of shape (n_sources, n_channels, n_paths)
            In seconds, the direct path first. Only their differences within a source matter.
        gains : array-like
            The amplitude of each path at the microphone, in a shape that broadcasts to that
            of ``delays``. Pad a shorter list of paths with gains of 0.
        microphones : array-like of shape (n_channels, 3), optional
            Their positions give the coherence of the reverberation. Without them it is taken
            as uncorrelated between microphones.
        diffuse_power : float or array-like of shape (n_sources,), optional
            The power of what the paths leave out, in the units of ``gains ** 2``. By default,
            a tenth of the paths' own.
        t60 : float, default=0.3
            In seconds.
        speed_of_sound : float, default=343
            In metres a second.
        """
        delays = check_numbers("delays", delays)
        if delays.ndim != 3 or not delays.size:
            raise ValueError(
                f"delays must have shape (n_sources, n_channels, n_paths), got {delays.shape}"
            )
        n_sources, n_channels, n_paths = delays.shape
        check_counts(n_sources, n_channels)
        if n_paths - 1 > MAX_ECHOES:
            raise ValueError(f"there are {n_paths - 1} echoes, and the limit is {MAX_ECHOES}")
        if abs(delays).max() > MAX_T60:
            raise ValueError(f"delays are in seconds, not samples: got {abs(delays).max():g}")
        gains = check_broadcast("gains", gains, delays.shape)
        power = (gains**2).sum(axis=2).mean(axis=1)
        for j in np.flatnonzero(power == 0):
            raise ValueError(f"the gains of source {j + 1} are all zero")
        diffuse = _DIFFUSE_SHARE * power if diffuse_power is None else diffuse_power
        diffuse = check_broadcast("diffuse_power", diffuse, power.shape)
        check_number("diffuse_power", diffuse.min())
        spacing = None
        if microphones is not None:
            microphones = check_positions("microphones", microphones, MAX_CHANNELS)
            if len(microphones) != n_channels:
                raise ValueError(
                    f"the delays are for {count_of(n_channels, 'channel')}, "
                    f"but there are {count_of(len(microphones), 'microphone')}"
                )
            speed = check_number("speed_of_sound", speed_of_sound, positive=True)
            spacing = geometry.distances(microphones, microphones) / speed
        return EchoPrior._of(
            n_sources=n_sources,
            n_channels=n_channels,
            t60=check_number("t60", t60),
            delays=delays,
            gains=gains,
            diffuse_power=diffuse,
            _spacing=spacing,
        )

    @staticmethod
    def from_responses(responses: Iterable[ArrayLike], sample_rate: int) -> Prior:
        """Describe each source by its impulse responses.

        Parameters
        ----------
        responses : array-like of shape (n_sources, n_times, n_channels)
            Or a list of ``(n_times, n_channels)`` arrays of different lengths.
        sample_rate : int
            That of the responses. A recording may have another.
        """
        each = [check_audio(f"response {j + 1}", h) for j, h in enumerate(responses)]
        check_measurements(each, "response")
        stacked = np.zeros((len(each), max(map(len, each)), each[0].shape[1]), np.float32)
        for row, response in zip(stacked, each, strict=True):
            row[: len(response)] = response / abs(response).max()
        return _ResponsePrior._of(
            n_sources=len(each),
            n_channels=stacked.shape[2],
            _responses=stacked,
            _sample_rate=check_sample_rate(sample_rate),
        )

    @staticmethod
    def from_recordings(solos: Iterable[_Solo]) -> Prior:
        """Calibrate from one :class:`Recording` of each seat alone, in the sources' order.

        A few seconds of anyone's speech, or of noise, in a quiet room are enough.
        """
        solos = list(solos) if isinstance(solos, Iterable) else []
        if not solos or not all(isinstance(solo, _Solo) for solo in solos):
            raise ValueError("solos must be a list of Recordings, one for each source")
        check_measurements([solo.audio for solo in solos], "recording")
        stft = Stft.at(max(solo.sample_rate for solo in solos))
        measured = [measure(solo.audio, solo.sample_rate, stft) for solo in solos]
        # The level in each bin is the talker's, not the room's.
        return GridPrior.of(acoustics.normalize(np.stack(measured, axis=1), 0), stft, locked=False)

    @staticmethod
    def from_covariances(
        covariances: ArrayLike,
        sample_rate: int,
        n_fft: int | None = None,
        *,
        t60: float = TYPICAL_ROOM.t60,
    ) -> Prior:
        """Describe each source by spatial covariances of your own.

        Parameters
        ----------
        covariances : complex array-like of shape (n_sources, n_bins, n_channels, n_channels)
            The mean of ``x xᴴ`` in each bin from 0 Hz up, at any scale. A separator with
            other bins interpolates them.
        sample_rate : int
        n_fft : int, optional
            That of the bins. By default, ``2 * (n_bins - 1)``.
        t60 : float, default=0.3
            In seconds.
        """
        values = np.asarray(covariances)
        stft = check_grid(values.shape, sample_rate, n_fft)
        packed = hermitian.pack(hermitian.check_covariances("covariances", values).swapaxes(0, 1))
        for j in np.flatnonzero(~packed.any(axis=(0, 2, 3))):
            raise ValueError(f"the covariances of source {j + 1} are all zero")
        packed /= abs(packed).max(axis=(0, 2, 3), keepdims=True)
        return GridPrior.of(packed, stft, locked=False, t60=check_number("t60", t60))

    def save(self, path: PathLike) -> None:
        """Write a versioned ``.npz`` archive under exactly this name, whole or not at all."""
        shared = {"kind": self._KIND, "t60": self.t60, "is_measured": self.is_measured}
        write_archive(path, FORMAT_VERSION, shared | self._arrays())

    @staticmethod
    def load(path: PathLike) -> Prior:
        """Read what :meth:`save` wrote. Nothing in the file is run or unpickled."""
        kinds = {kind._KIND: kind for kind in (EchoPrior, _ResponsePrior, GridPrior)}
        with read_archive(path, "prior", FORMAT_VERSION) as archive:
            n_values = sum(math.prod(archive.header(name)[0]) for name in archive)
            most = _VALUES_IN_ANY_FILE + _MOST_VALUES_A_BYTE * archive.stored_bytes
            if n_values > most:
                raise OverLimitError(
                    f"it unpacks to {n_values} numbers, and the limit for a prior file of its "
                    f"size is {most}"
                )
            prior = kinds[archive.read("kind", (), itemsize=64).item()]._from_arrays(archive)
            t60 = check_number("t60", archive.read("t60", ()).item())
            return prior._with(t60=t60, is_measured=bool(archive.read("is_measured", ())))

    def _arrays(self) -> dict[str, Any]:
        """Give what a file holds of this kind of prior."""
        raise NotImplementedError

    @classmethod
    def _from_arrays(cls, archive: Archive) -> Prior:
        """Undo :meth:`_arrays`, and check what it gave."""
        raise NotImplementedError

    def _with(self, **changes: Any) -> Self:
        return self._of(**{**vars(self), **changes})

    def covariances(self, sample_rate: int, n_fft: int | None = None) -> Array:
        """Give the expected spatial covariances, each with a trace of about ``n_channels``.

        Returns
        -------
        complex ndarray of shape (n_sources, n_bins, n_channels, n_channels)
        """
        stft = check_stft(check_sample_rate(sample_rate), n_fft, None)
        return hermitian.unpack(self.expected(stft)).swapaxes(0, 1)

    def transfer_functions(self, sample_rate: int, n_fft: int | None = None) -> Array:
        """Give the transfer functions: the sum of the paths, or the best rank-1 fit.

        Returns
        -------
        complex ndarray of shape (n_sources, n_bins, n_channels)
        """
        stft = check_stft(check_sample_rate(sample_rate), n_fft, None)
        return self.transfer(stft).swapaxes(0, 1)

    def pick(self, channels: Array) -> Prior:
        """Give the prior of some of the channels, counted from 0."""
        return self._with(**self._picked(channels), n_channels=len(channels))

    def _picked(self, channels: Array) -> dict[str, Array | None]:
        """Give the attributes that have an axis of channels, cut to some of them."""
        raise NotImplementedError

    def expected(self, stft: Stft) -> Array:
        """Give M, packed, ``(n_bins, n_sources, n_channels, n_channels)``."""
        return acoustics.normalize(self._second_moments(stft))

    def _second_moments(self, stft: Stft) -> Array:
        """Give a new array like M, at the level that each frequency really has."""
        raise NotImplementedError

    def transfer(self, stft: Stft) -> Array:
        """Give H, ``(n_bins, n_sources, n_channels)``."""
        return hermitian.principal(hermitian.unpack(self._second_moments(stft)))

    def coherence(self, stft: Stft) -> Array:
        """Give Ω, ``(n_bins, n_channels, n_channels)``: the identity if it is not known."""
        return np.tile(np.eye(self.n_channels), (stft.n_bins, 1, 1))

    def _origin(self) -> str:
        return "measured"

    def __repr__(self) -> str:
        counts = count_of(self.n_sources, "source"), count_of(self.n_channels, "channel")
        return f"Prior({', '.join(counts)}, {self._origin()})"


class EchoPrior(Prior):
    """A few discrete paths and a diffuse field: ``M = a aᴴ + σ² Ω``."""

    _KIND = "echoes"
    delays: Array
    gains: Array
    diffuse_power: Array
    _spacing: Array | None

    @property
    def n_echoes(self) -> int:
        return int(self.delays.shape[2]) - 1

    def as_geometric(self) -> Self:
        """Mark a prior as predicted from a scene."""
        return self._with(is_measured=False)

    def _arrays(self) -> dict[str, Any]:
        paths = {"delays": self.delays, "gains": self.gains, "diffuse_power": self.diffuse_power}
        return paths if self._spacing is None else paths | {"spacing": self._spacing}

    @classmethod
    def _from_arrays(cls, archive: Archive) -> Prior:
        delays = read_numbers(archive, "delays")
        gains = archive.read("gains", delays.shape)
        diffuse = archive.read("diffuse_power", delays.shape[:1])
        prior = cls.from_echoes(delays, gains, diffuse_power=diffuse)
        if "spacing" not in archive:
            return prior
        spacing = check_numbers("spacing", archive.read("spacing", (prior.n_channels,) * 2))
        if not np.array_equal(spacing, spacing.T):
            raise ValueError("its spacing is not that of any microphones")
        return prior._with(_spacing=spacing)

    def _picked(self, channels: Array) -> dict[str, Array | None]:
        spacing = None if self._spacing is None else self._spacing[np.ix_(channels, channels)]
        paths = {"delays": self.delays[:, channels], "gains": self.gains[:, channels]}
        return {**paths, "_spacing": spacing}

    def transfer(self, stft: Stft) -> Array:
        return acoustics.transfer_functions(self.delays, self.gains, stft).transpose(2, 0, 1)

    def coherence(self, stft: Stft) -> Array:
        if self._spacing is None:
            return super().coherence(stft)
        return acoustics.diffuse_coherence(self._spacing, stft.frequencies)

    def blurred(self, stft: Stft, degrees: float) -> Array:
        """Give M for directions that are known only to within some angle."""
        return acoustics.normalize(self._second_moments(stft, degrees))

    def _second_moments(self, stft: Stft, degrees: float = 0) -> Array:
        moments = hermitian.packed_outer(self.transfer(stft))
        if degrees and self._spacing is not None:
            blur = acoustics.blurred_coherence(self._spacing, stft.frequencies, degrees)
            moments *= blur[:, None]
        moments += self.diffuse_power[:, None, None] * self.coherence(stft)[:, None]
        return moments

    def _origin(self) -> str:
        return f"n_echoes={self.n_echoes}"


class _ResponsePrior(Prior):
    """Whole responses. Their covariance depends on how much of them one window holds."""

    _KIND = "responses"
    _responses: Array
    _sample_rate: int

    def _arrays(self) -> dict[str, Any]:
        return {"responses": self._responses, "sample_rate": self._sample_rate}

    @classmethod
    def _from_arrays(cls, archive: Archive) -> Prior:
        responses = read_numbers(archive, "responses")
        n_sources, _, n_channels = responses.shape
        check_counts(n_sources, n_channels)
        return cls.from_responses(responses, archive.read("sample_rate", ()).item())

    def _picked(self, channels: Array) -> dict[str, Array | None]:
        return {"_responses": self._responses[..., channels]}

    def _second_moments(self, stft: Stft) -> Array:
        return np.stack([measure(h, self._sample_rate, stft) for h in self._responses], axis=1)


class GridPrior(Prior):
    """Covariances on the bins of one STFT. If ``locked``, they serve no other."""

    _KIND = "covariances"
    _moments: Array
    _stft: Stft
    _locked: bool

    @classmethod
    def of(
        cls, moments: Array, stft: Stft, *, locked: bool, t60: float = TYPICAL_ROOM.t60
    ) -> GridPrior:
        _, n_sources, n_channels, _ = moments.shape
        return cls._of(
            n_sources=n_sources,
            n_channels=n_channels,
            t60=t60,
            _moments=moments,
            _stft=stft,
            _locked=locked,
        )

    def _arrays(self) -> dict[str, Any]:
        grid = {"sample_rate": self._stft.sample_rate, "n_fft": self._stft.n_fft}
        return {"packed": self._moments.swapaxes(0, 1), "locked": self._locked, **grid}

    @classmethod
    def _from_arrays(cls, archive: Archive) -> Prior:
        grid = (archive.read(name, ()).item() for name in ("sample_rate", "n_fft"))
        stft = check_grid(archive.header("packed")[0], *grid)
        moments = np.ascontiguousarray(read_numbers(archive, "packed").swapaxes(0, 1))
        for group in np.array_split(moments, 16):  # The check makes several complex copies.
            hermitian.check_covariances("its covariances", hermitian.unpack(group))
        return cls.of(moments, stft, locked=bool(archive.read("locked", ())))

    def _picked(self, channels: Array) -> dict[str, Array | None]:
        return {"_moments": self._moments.take(channels, axis=2).take(channels, axis=3)}

    def _second_moments(self, stft: Stft) -> Array:
        own = self._stft
        if self._locked and (own.sample_rate, own.n_fft) != (stft.sample_rate, stft.n_fft):
            raise ValueError(
                f"this prior was learned with an STFT of n_fft={own.n_fft} at {own.sample_rate} "
                f"Hz, and cannot serve n_fft={stft.n_fft} at {stft.sample_rate} Hz: use the same"
            )
        return regrid(self._moments, own, stft)

    def _origin(self) -> str:
        return f"learned at n_fft={self._stft.n_fft}" if self._locked else super()._origin()
