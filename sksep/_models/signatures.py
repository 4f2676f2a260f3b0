"""What the sound of a moment says of the place that it came from, with no geometry.

A point's *direction* u is its vector of channels, whitened by the room's reverberation and scaled
to unit length. A *signature* is the mean of ``u uᴴ`` less its trace, in each band. Its trend over
frequency tells the direction of the direct sound. The ripple on that trend is made by the echoes,
and is a fingerprint of the seat. Below 1 kHz it outlasts a sway of the head, and is unrelated
between people who sit only a shoulder's width apart, whatever the array.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from .._basics.types import Array
from .._engine.spectra import Spectra, direction_covariance, mean_power
from .._engine.stft import Stft
from .._kernels.hermitian import unit_diagonal
from .bands import Bands

FRAMES_A_MOMENT = 4
_BAND_HZ, _FINGERPRINT_HZ = (125, 5000), (200, 1100)
_TREND_BINS = 21
_LOADING = 1e-3
_LEAST_SNR, _MOST_WEIGHT = 6.0, 3.0
_TAIL = 0.5
_TIMBRE_BANDS, _FAINTEST_WEIGHT = 7, 0.05


@dataclass(frozen=True)
class Directions:
    """Turns the frames of one recording into directions."""

    bins: slice
    bands: Bands
    """Over those bins: single ones where the fingerprint is, and wider above."""
    fingerprint: slice
    """The bands that hold it."""
    whitening: Array
    floor: Array
    """The background's power in each bin, at the level of the audio."""

    @classmethod
    def of(cls, frames: Spectra, stft: Stft) -> Directions:
        """Measure the reverberation and the background on a sample of the frames."""
        start, first, last, stop = np.searchsorted(
            stft.frequencies[:-1], np.sort([*_BAND_HZ, *_FINGERPRINT_HZ])
        ).tolist()
        edges = list(range(start, last + 1))
        while edges[-1] < stop:
            edges.append(min(edges[-1] + edges[-1] // 40, stop))
        bins = slice(start, stop)
        power = frames.power[bins, : frames.n_frames]
        decays = power < np.roll(power, 1, axis=1)
        total = direction_covariance(
            frames.values[bins, :, : frames.n_frames], decays[:, None] + 1e-3
        )
        powers, vectors = np.linalg.eigh(
            uniform_filter1d(unit_diagonal(total), _TREND_BINS, axis=0)
        )
        # The symmetric root is the one that changes smoothly from bin to bin.
        scales = (np.maximum(powers, 0) + _LOADING) ** -0.5
        root = (vectors * scales[:, None]) @ vectors.conj().swapaxes(1, 2)
        gains = np.sqrt(np.einsum("fii->i", total).real) + 1e-30
        whitening = (root * (gains.mean() / gains)).astype(np.complex64)
        floor = np.maximum(np.quantile(power, 0.08, axis=1), 1e-4 * power.mean(axis=1))
        floor = uniform_filter1d(floor, 5) * np.float64(frames.scale) ** 2
        fingerprint = slice(first - start, last - start)
        return cls(bins, Bands(np.array(edges) - start), fingerprint, whitening, floor)

    def __call__(self, frames: Spectra) -> tuple[Array, Array]:
        """Give u, ``(n_bins, n_channels, padded frames)``, and how much each point is worth.

        A point counts by how far it stands above the background, and little if it is dying away.
        """
        values, power = self.whitening @ frames.values[self.bins], frames.power[self.bins]
        values /= np.sqrt(values.shape[1] * mean_power(values) + np.float32(1e-30))[:, None]
        floor = np.clip(self.floor / (frames.scale**2 or 1), 1e-20, 1e20).astype(np.float32)
        weights = np.log(np.maximum(power / (_LEAST_SNR * floor[:, None]), 1))
        before = np.roll(power, 1, axis=1) + np.float32(1e-20)
        return values, np.minimum(weights, _MOST_WEIGHT) * np.minimum(_TAIL * power / before, 1)


@dataclass(frozen=True)
class Signatures:
    """Those of n moments, or of n groups of moments."""

    sums: Array
    """``(n, n_bands, n_channels²)``"""
    tallies: Array
    """``(n, 3, n_bands)``: over the moments, the sums of the weight, of its square, and of the
    squared length of ``sums``. The last two take each moment's noise out of a group's length."""
    counts: Array
    """The number of moments."""

    @classmethod
    def of(
        cls, directions: Array, weights: Array, bands: Bands, n_frames: int = FRAMES_A_MOMENT
    ) -> Signatures:
        """Give one for every ``n_frames`` frames, from what :class:`Directions` gives."""
        n_bins, n_channels, _ = directions.shape
        points = (directions * np.sqrt(weights)[:, None]).reshape(n_bins, n_channels, -1, n_frames)
        n_moments = points.shape[2]
        sums = np.empty((n_moments, len(bands.widths), n_channels, n_channels), np.float32)
        for band, (start, stop) in enumerate(bands.limits):
            own = points[start:stop].transpose(2, 1, 0, 3).reshape(n_moments, n_channels, -1)
            outer = own @ own.conj().swapaxes(1, 2)
            np.add(outer.real, outer.imag, out=sums[:, band])
        sums /= bands.widths[:, None, None] ** 0.5
        totals = np.einsum("nbii->nb", sums).copy()
        np.einsum("nbii->nbi", sums)[:] -= totals[..., None] / n_channels
        sums = sums.reshape(*totals.shape, -1)
        tallies = np.stack([totals, totals**2, np.einsum("nbk,nbk->nb", sums, sums)], axis=1)
        return cls(sums, tallies, np.ones(n_moments, np.float32))

    @classmethod
    def joined(cls, parts: Iterable[Signatures]) -> Signatures:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.sums)

    def __getitem__(self, rows: Array) -> Signatures:
        return Signatures(*(part[rows] for part in vars(self).values()))

    def grouped(self, labels: Array, n_groups: int | None = None) -> Signatures:
        """Add up those with each label, from 0 on. A negative label is left out."""
        groups = np.arange(labels.max(initial=-1) + 1 if n_groups is None else n_groups)
        members = (labels == groups[:, None]).astype(np.float32)
        return Signatures(*(np.tensordot(members, part, 1) for part in vars(self).values()))

    @property
    def weights(self) -> Array:
        """``(n, n_bands)``"""
        return self.tallies[:, 0]

    def trends(self) -> Array:
        """Give the means, smoothed over the bands."""
        sums, weights = (
            uniform_filter1d(part, _TREND_BINS, axis=1) for part in (self.sums, self.weights)
        )
        return sums / (abs(weights[..., None]) + np.float32(1e-3))

    def timbres(self) -> Array:
        """Give each one's mean spectrum, less its level. Distances between them are RMS."""
        levels = np.log(self.weights / np.maximum(self.counts, 1)[:, None] + _FAINTEST_WEIGHT)
        levels = uniform_filter1d(levels, _TIMBRE_BANDS, axis=1)
        return (levels - levels.mean(axis=1, keepdims=True)) / levels.shape[1] ** 0.5

    def profile(self, bands: slice, *, ripple: bool) -> Profile:
        """Give the means in some bands, or only the ripple on their trend."""
        weight, square, own = self.tallies[..., bands].astype(float).swapaxes(0, 1)
        means = self.sums[:, bands] / (weight[..., None] + 1e-6).astype(np.float32)
        pairs, squares = np.maximum(weight**2 - square, 0), np.einsum("nbk,nbk->nb", means, means)
        noise = np.maximum(own - square * squares, 0) / (pairs + 0.02 * square + 1e-6)
        if ripple:
            means -= self.trends()[:, bands]
            squares = np.einsum("nbk,nbk->nb", means, means)
        sureness = (pairs / (pairs + 2 * square + 10)).astype(np.float32)
        rows = (means * sureness[..., None]).reshape(len(self), -1)
        return Profile(
            rows, np.maximum(squares - 0.85 * noise, 0.15 * squares) * sureness, sureness
        )


@dataclass(frozen=True)
class Profile:
    """Signatures that are ready to be compared."""

    rows: Array
    lengths: Array
    """``(n, n_bands)``: each band's squared length without its noise, times its sureness."""
    sureness: Array

    def products(self, other: Profile) -> tuple[Array, Array]:
        """Give the inner products of each pair, and those that they would have if alike.

        Both are means over the bands in which both were heard, so that voices do not matter.
        """
        shared = self.sureness @ other.sureness.T + 1e-6
        norms = (self.lengths @ other.sureness.T) * (self.sureness @ other.lengths.T)
        return self.rows @ other.rows.T / shared, np.sqrt(norms) / shared
