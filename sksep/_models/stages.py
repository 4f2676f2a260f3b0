"""The course of the joint model's fit, from rough and cheap to fine."""

from typing import NamedTuple

import numpy as np

from .._basics.types import Array
from .._engine.spectra import Spectra
from .bands import Bands
from .tuning import Tuning


class Stage(NamedTuple):
    """Some iterations of one kind."""

    n_iter: int
    extent: tuple[Array, int]
    """How many bins of each band it fits, and how many components."""
    n_moving: int
    """The number of sources whose covariances are updated: all or none."""
    damping: float = 0.0
    is_fine: bool = False
    """Whether it has the whole dictionaries, or only their sketches."""
    n_catching_up: int = 0
    """The first iterations, in which the activations wait for bins that have just joined."""


def stages(
    n_iter: int, spectra: Spectra, bands: Bands, n_sources: int, tuning: Tuning
) -> list[Stage]:
    """Share out the iterations, bar the free ones. Only the last few have all the spectra."""
    widths, n_channels = bands.widths, spectra.values.shape[1]
    # Loud bands matter most, so one with more than the mean power has all its bins.
    levels = bands.mean(spectra.power.sum(axis=1, dtype=float))
    shares = levels / (np.average(levels, weights=widths) + 1e-30)
    counts = np.maximum(tuning.sampling // widths, (shares * widths).astype(int))
    counts = np.minimum(np.maximum(counts, tuning.fewest_bins), widths)
    few, more = (
        min(max(least, n_sources + spare), n_channels) for least, spare in tuning.components
    )
    most = n_channels if spectra.n_frames >= tuning.frames_a_channel * n_channels else more

    n_iter -= min(n_iter // 6, tuning.n_free)
    n_waiting = min(n_iter // 6, tuning.n_waiting)
    n_whole = min(tuning.n_whole, n_iter - n_waiting)
    n_sampled = n_iter - n_waiting - n_whole
    n_fine = round(tuning.fine_share * n_sampled)
    n_catching_up = min(tuning.n_catching_up, n_whole - 2) if n_sampled else 0
    every = [
        Stage(n_waiting, (counts, few), 0),
        Stage(n_sampled - n_fine, (counts, few), n_sources, tuning.damping),
        Stage(n_fine, (counts, more), n_sources, tuning.damping, is_fine=True),
        Stage(n_whole, (widths, most), n_sources, 0.0, True, n_catching_up),
    ]
    return [stage for stage in every if stage.n_iter]
