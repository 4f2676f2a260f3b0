"""One cheap pass over a whole recording, which tells its pauses and its bad microphones."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._engine.blocks import block_frames, read_blocks
from .._engine.samples import Samples, Tape
from .._engine.stft import Stft
from .._engine.threads import Threads
from .onsets import Onsets

CELL_SECONDS = 0.016
_BAND_EDGES_HZ = (30, 120, 400, 800, 1500, 2500, 4000, 8000, 16000)
_FEWEST_BINS_A_BAND = 24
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
    def of(cls, samples: Samples, sample_rate: int, threads: Threads) -> "Survey":
        """Measure some audio. Powers are relative to its first sound, so that any level fits."""
        stft = Stft.at(sample_rate)
        edges = np.searchsorted(stft.frequencies, _BAND_EDGES_HZ)
        edges = edges[edges <= stft.n_bins - _FEWEST_BINS_A_BAND]
        n_low, cell = (
            int(np.searchsorted(stft.frequencies, LOW_HZ)),
            round(CELL_SECONDS * sample_rate),
        )
        everything = np.ones(stft.n_frames(samples.n_times), bool)
        longest = min(block_frames(stft, samples.n_channels, 4, None), 256)
        bands = np.empty((len(everything), samples.n_channels, len(edges)), np.float32)
        cells = np.zeros((samples.n_times // cell, samples.n_channels), np.float32)
        gram = np.zeros((samples.n_channels,) * 2)
        cross = np.zeros((n_low, *gram.shape), complex)

        hertz = np.linspace(*_ONSET_HZ, _ONSET_BINS)
        onset_bins = np.searchsorted(stft.frequencies, hertz * min(sample_rate / 3 / hertz[-1], 1))
        onsets = None

        unit, n_cells, shared = 0.0, 0, _Shared(samples)
        for frames in read_blocks(shared, stft, everything, longest, threads):
            unit = unit or frames.scale
            gain = min((frames.scale / (unit or 1)) ** 2, 1e20)
            parts = frames.values.view(np.float32)
            for band, rows in enumerate(np.split(parts, edges)[1:]):
                squares = np.einsum("fin,fin->ni", rows, rows)[: 2 * frames.n_frames]
                bands[frames.index, :, band] = gain * (squares[::2] + squares[1::2])
            low = frames.values[:n_low]
            cross += gain * (low @ low.conj().swapaxes(1, 2))
            onsets = Onsets.of(frames, onset_bins, _ONSETS_A_BIN).joined(onsets).best(_ONSETS_A_BIN)

            stop = min((frames.index[-1] + 1) * stft.hop_length // cell, len(cells))
            audio = shared.behind.read(n_cells * cell, stop * cell).T
            scaled = np.divide(audio, unit or 1, out=np.empty(audio.shape, np.float32))
            changes = np.diff(scaled.reshape(len(audio), -1, cell))
            cells[n_cells:stop] = np.einsum("ict,ict->ci", changes, changes)
            gram += np.matmul(*(p := changes.swapaxes(0, 1), p.swapaxes(1, 2))).sum(0, dtype=float)
            n_cells = stop
        assert onsets is not None
        return cls(stft, bands, cells, gram, cross, onset_bins, onsets)


class _Shared:
    """Samples that are decoded once, and can be read again just behind their reader."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self.n_times, self.n_channels, self.dtype = (
            samples.n_times,
            samples.n_channels,
            samples.dtype,
        )
        self.behind = Tape((), samples.n_channels, samples.dtype)

    def chunks(self) -> Iterator[Array]:
        for chunk in self._samples.chunks():
            self.behind.append(chunk)
            yield chunk


def decibels(power: Array) -> Array:
    """Give levels relative to the highest, and never more than 120 dB below it."""
    return 10 * np.log10(power / (power.max(initial=0) or 1) + 1e-12)
