"""Spectral atoms, one block for each speaker."""

import difflib
from collections.abc import Mapping
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from .._basics.checks import check_names, check_numbers, count_of
from .._basics.limits import MAX_ATOMS
from .._basics.types import Array
from .._io.archive import Archive, OverLimitError, read_archive, write_archive
from .._io.files import BUNDLED, PathLike
from .value import Value

FORMAT_VERSION = 1
_POOLED = "universal"
_MOST_NAME_BYTES = 1 << 24
# Learned atoms hardly compress, so a file may hold this many values, or so many for each byte.
_MOST_VALUES, _MOST_VALUES_A_BYTE = 1 << 24, 4


class Dictionary(Value):
    """Power spectra whose non-negative sums describe a kind of sound.

    :class:`DictionaryLearner` learns one. A dictionary knows its frequencies, so it serves
    any window and sample rate; above its highest frequency, variances are free.

    Parameters
    ----------
    blocks : mapping of str to array-like of shape (n_frequencies, n_atoms)
        Each speaker's atoms, as power spectral densities.
    frequencies : array-like of shape (n_frequencies,)
        In Hz, rising.

    Attributes
    ----------
    atoms : ndarray of shape (n_frequencies, n_atoms)
        All the blocks, side by side.
    speakers : tuple of str
        The names of the blocks, in order. ``dictionary[name]`` is one block.

    Examples
    --------
    >>> from sksep import Dictionary
    >>> Dictionary.speech()
    Dictionary(512 atoms, universal, up to 8000 Hz)
    """

    atoms: Array
    frequencies: Array
    speakers: tuple[str, ...]
    _sizes: tuple[int, ...]

    def __init__(self, blocks: Mapping[str, ArrayLike], frequencies: ArrayLike) -> None:
        hertz = check_numbers("frequencies", frequencies)
        if hertz.ndim != 1 or len(hertz) < 2 or hertz[0] < 0 or (np.diff(hertz) <= 0).any():
            raise ValueError("frequencies must be two or more rising values in Hz")
        if not isinstance(blocks, Mapping) or not blocks:
            raise ValueError("blocks must map at least one speaker's name to atoms")
        checked = []
        for name in check_names("speakers", blocks):
            block = check_numbers(f"the block of {name!r}", blocks[name]).astype(np.float32)
            if block.ndim != 2 or len(block) != len(hertz) or not block.size:
                raise ValueError(
                    f"the atoms of {name!r} must have shape ({len(hertz)}, n_atoms), "
                    f"got {block.shape}"
                )
            if (block < 0).any() or not block.any(axis=0).all():
                raise ValueError(f"the atoms of {name!r} must be non-negative, and none all zero")
            checked.append(block)
        sizes = tuple(block.shape[1] for block in checked)
        check_atom_count(sum(sizes))
        self._set(atoms=np.hstack(checked), frequencies=hertz, speakers=tuple(blocks), _sizes=sizes)

    @staticmethod
    @cache
    def speech() -> Dictionary:
        """Give the bundled universal dictionary, learned from LibriSpeech."""
        return Dictionary.load(BUNDLED / "speech.npz")

    @property
    def n_atoms(self) -> int:
        """The number of atoms in all the blocks."""
        return sum(self._sizes)

    @property
    def is_universal(self) -> bool:
        """Whether this is a :meth:`pooled` dictionary, which serves every speaker."""
        return self.speakers == (_POOLED,)

    def pooled(self) -> Dictionary:
        """Give the universal dictionary: all the atoms in one block."""
        return self._of(**{**vars(self), "speakers": (_POOLED,), "_sizes": (self.n_atoms,)})

    def __contains__(self, speaker: object) -> bool:
        return speaker in self.speakers

    def __getitem__(self, speaker: str) -> Array:
        if speaker not in self.speakers:
            nearest = difflib.get_close_matches(str(speaker), self.speakers, n=5, cutoff=0)
            raise ValueError(
                f"the dictionary has no speaker {speaker!r}. Its nearest names are "
                f"{', '.join(map(repr, nearest))}; its .pooled() form serves anyone"
            )
        index = self.speakers.index(speaker)
        start = sum(self._sizes[:index])
        return self.atoms[:, start : start + self._sizes[index]]

    def save(self, path: PathLike) -> None:
        """Write a versioned ``.npz`` archive under exactly this name, whole or not at all."""
        arrays = {"atoms": self.atoms, "frequencies": self.frequencies}
        write_archive(
            path, FORMAT_VERSION, arrays | {"speakers": self.speakers, "sizes": self._sizes}
        )

    @classmethod
    def load(cls, path: PathLike) -> Dictionary:
        """Read what :meth:`save` wrote. Nothing in the file is run or unpickled."""
        with read_archive(path, "dictionary", FORMAT_VERSION) as archive:
            n_frequencies, n_atoms = _checked_shape(archive)
            [n_speakers], _ = archive.header("speakers")
            if n_speakers > n_atoms:
                raise ValueError("it has more speakers than atoms")
            speakers = archive.read(
                "speakers", (n_speakers,), itemsize=_MOST_NAME_BYTES // max(n_speakers, 1)
            )
            names = check_names("speakers", speakers.tolist())
            sizes = archive.read("sizes", (n_speakers,))
            frequencies = archive.read("frequencies", (n_frequencies,))
            atoms = archive.read("atoms", (n_frequencies, n_atoms))
            *blocks, spare = np.split(atoms, np.cumsum(sizes), axis=1)
            if spare.size or [block.shape[1] for block in blocks] != sizes.tolist():
                raise ValueError("its blocks do not add up")
            return cls(dict(zip(names, blocks, strict=True)), frequencies)

    def __repr__(self) -> str:
        kind = _POOLED if self.is_universal else count_of(len(self.speakers), "speaker")
        top = f"up to {self.frequencies[-1]:.0f} Hz"
        return f"Dictionary({count_of(self.n_atoms, 'atom')}, {kind}, {top})"


def _checked_shape(archive: Archive) -> tuple[int, int]:
    """Give the shape of a file's atoms, if loading them takes memory in proportion to the file."""
    (n_frequencies, n_atoms), _ = archive.header("atoms")
    try:
        check_atom_count(n_atoms)
    except ValueError as error:
        raise OverLimitError(error) from None
    most = max(_MOST_VALUES, _MOST_VALUES_A_BYTE * archive.stored_bytes)
    if n_frequencies * max(n_atoms, 1) > most:
        raise OverLimitError(
            f"it unpacks to {n_atoms} atoms of {n_frequencies} frequencies, and the limit for a "
            f"file of its size is {most} values"
        )
    return n_frequencies, n_atoms


def check_atom_count(n_atoms: int) -> None:
    """Refuse a dictionary past the limit."""
    if n_atoms > MAX_ATOMS:
        raise ValueError(f"the dictionary has {n_atoms} atoms, and the limit is {MAX_ATOMS}")
