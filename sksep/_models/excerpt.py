"""A sample of each band's bins, in the strongest components, which stands for all the spectra."""

from dataclasses import dataclass, replace

import numpy as np

from .._basics.types import Array
from .._engine.spectra import Spectra
from .bands import Bands
from .gaussian import BinRange, bin_ranges


@dataclass(frozen=True)
class Excerpt:
    """Some bins and components of white spectra, with their covariances and prior."""

    spectra: Spectra
    covariances: Array
    prior: Array
    bins: Array
    edges: Array
    """Of the bands, in these bins."""
    widths: Array
    """Of the bands, in all the bins."""

    @classmethod
    def of(
        cls,
        spectra: Spectra,
        bands: Bands,
        counts: Array,
        n_components: int,
        covariances: Array,
        prior: Array,
    ) -> Excerpt:
        """Take ``counts`` evenly spaced bins from each band."""
        edges, band = np.r_[0, np.cumsum(counts)], np.repeat(np.arange(len(counts)), counts)
        places = 2 * (np.arange(edges[-1]) - edges[band]) + 1
        bins = bands.edges[band] + places * bands.widths[band] // (2 * counts[band])
        if (len(bins), n_components) != spectra.values.shape[:2]:
            first = slice(n_components)
            spectra = replace(spectra, values=np.ascontiguousarray(spectra.values[bins, first]))
            covariances, prior = (
                np.ascontiguousarray(part[bins, :, first, first]) for part in (covariances, prior)
            )
        return cls(spectra, covariances, prior, bins, edges, bands.widths)

    def parts(self, n_weights: int) -> list[BinRange]:
        """Cut a pass over it into tasks."""
        return bin_ranges(self.spectra, n_weights, self.edges, self.widths)

    def put_back(self, covariances: Array, n_sources: int) -> None:
        """Write the first sources' covariances into those of all the spectra.

        In the components that were left out, a source is as loud as in the others, and has no
        direction.
        """
        if covariances is self.covariances or not n_sources:
            return
        found, n = self.covariances[:, :n_sources], self.covariances.shape[2]
        if n < covariances.shape[2]:
            levels = np.einsum("fjii->fj", found) / n
            covariances[self.bins, :n_sources] = 0
            np.einsum("fjii->fji", covariances)[self.bins, :n_sources] = levels[..., None]
        covariances[self.bins, :n_sources, :n, :n] = found
