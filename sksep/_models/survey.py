"""One cheap pass over a whole recording, which tells its pauses and its bad microphones."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._engine.blocks import block_frames, read_blocks
from .._engine.samples import Samples, Tape
from .._engine.spectra import Spectra
from .._engine.stft import Stft
from .._engine.threads import Threads
from .onsets import Onsets

CELL_SECONDS = 0.016
_BAND_EDGES_HZ = (30, 120, 400, 800, 1500, 2500, 4000, 8000, 16000)
_FEWEST_BINS_A_BAND = 24
_FRAMES_A_BLOCK = 256
_ONSET_HZ, _ONSET_BINS, _ONSETS_A_BIN = (300, 5000), 64, 12
LOW_HZ = 1000
"""Cross-spectra are kept up to here, where an error in a position hardly turns the phase."""


@dataclass(frozen=True)
class Survey:
    """The levels of a recording through time, and how its channels relate."""

    stft: Stft
    bands: Array
    """The power in wide bands, ``(n_frames, n_channels, n_bands)``. The first band is hum."""
    cells: Array
    """The power of the changes from sample to sample in short cells, ``(n_cells, n_channels)``."""
    gram: Array
    """The products of those changes, ``(n_channels, n_channels)``."""
    cross: Array
    """The sum of ``x xᴴ`` in the bins up to ``LOW_HZ``, complex ``(n, n_channels, n_channels)``."""
    onset_bins: Array
    onsets: Onsets
    """A sample of them, in those bins."""

    @classmethod
    def of(cls, samples: Samples, sample_rate: int, threads: Threads) -> Survey:
        """Measure some audio. Powers are relative to its first sound, so that any level fits."""
        stft, n_channels = Stft.at(sample_rate), samples.n_channels
        edges = np.searchsorted(stft.frequencies, _BAND_EDGES_HZ)
        edges = edges[edges <= stft.n_bins - _FEWEST_BINS_A_BAND]
        hertz = np.linspace(*_ONSET_HZ, _ONSET_BINS)
        onset_bins = np.searchsorted(stft.frequencies, hertz * min(sample_rate / 3 / hertz[-1], 1))
        n_low, cell = np.searchsorted(stft.frequencies, LOW_HZ), round(CELL_SECONDS * sample_rate)

        bands = np.empty((stft.n_frames(samples.n_times), n_channels, len(edges)), np.float32)
        cells = np.zeros((samples.n_times // cell, n_channels), np.float32)
        gram = np.zeros((n_channels, n_channels))
        cross = np.zeros((n_low, n_channels, n_channels), complex)
        onsets, unit, n_cells, shared = None, 0.0, 0, _Shared(samples)

        longest = min(block_frames(stft, n_channels, 4, None), _FRAMES_A_BLOCK)
        for frames in read_blocks(shared, stft, np.ones(len(bands), bool), longest, threads):
            unit = unit or frames.scale
            gain = min((frames.scale / (unit or 1)) ** 2, 1e20)
            bands[frames.index] = gain * _band_powers(frames, edges)
            low = frames.values[:n_low]
            cross += gain * (low @ low.conj().swapaxes(1, 2))
            onsets = Onsets.of(frames, onset_bins, _ONSETS_A_BIN).joined(onsets).best(_ONSETS_A_BIN)

            stop = min((frames.index[-1] + 1) * stft.hop_length // cell, len(cells))
            changes = _changes(shared.behind.read(n_cells * cell, stop * cell), cell, unit or 1)
            cells[n_cells:stop] = np.einsum("cit,cit->ci", changes, changes)
            gram += (changes @ changes.swapaxes(1, 2)).sum(axis=0, dtype=float)
            n_cells = stop
        assert onsets is not None
        return cls(stft, bands, cells, gram, cross, onset_bins, onsets)


def _band_powers(frames: Spectra, edges: Array) -> Array:
    """Sum ``|x|²`` in the bands that start at some bins: ``(n_frames, n_channels, n_bands)``."""
    bands = np.split(frames.values.view(np.float32), edges)[1:]
    squares = np.stack([np.einsum("fin,fin->ni", band, band) for band in bands], axis=2)
    return (squares[::2] + squares[1::2])[: frames.n_frames]


def _changes(audio: Array, cell: int, unit: float) -> Array:
    """Give the steps from sample to sample, ``(n_cells, n_channels, cell - 1)``, in some unit."""
    scaled = np.divide(audio.T, unit, out=np.empty(audio.shape[::-1], np.float32))
    return np.diff(scaled.reshape(len(scaled), -1, cell)).swapaxes(0, 1)


class _Shared:
    """Samples that are decoded once, and can be read again just behind their reader."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self.n_times, self.n_channels = samples.n_times, samples.n_channels
        self.dtype = samples.dtype
        self.behind = Tape((), samples.n_channels, samples.dtype)

    def chunks(self) -> Iterator[Array]:
        for chunk in self._samples.chunks():
            self.behind.append(chunk)
            yield chunk


def decibels(power: Array) -> Array:
    """Give levels relative to the highest, and never more than 120 dB below it."""
    return 10 * np.log10(power / (power.max(initial=0) or 1) + 1e-12)
