"""The steady background of a block: its level and its covariance, measured where it is alone."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from .._basics.types import Array
from .._engine.spectra import Spectra, mean_power
from .._kernels.hermitian import pack
from .._kernels.passes import VARIANCE_FLOOR
from . import acoustics
from .bands import Bands
from .places import Places
from .tuning import Tuning

# A band must hold many bins for the level of steady noise to hold still in it.
_NARROWEST_BAND_HZ, _SHARPNESS = 300, 5
_SMOOTHED_HZ = 70
_LOADING = 1e-6


@dataclass(frozen=True)
class Background:
    """Noise that does not change."""

    power: Array
    """``(n_bins,)``, on the scale of the block's spectra."""
    covariance: Array
    """Packed ``(n_bins, n_channels, n_channels)``, with a trace of ``n_channels``."""

    @classmethod
    def of(
        cls, frames: Spectra, places: Places | None, bin_width: float, tuning: Tuning
    ) -> Background:
        """Average the pauses, and the frames that lie on the floor of each wide band.

        Where the floor comes from the sources' places, as a motor's does, there is none.
        """
        n_bins, n_channels, _ = frames.values.shape
        bands = Bands.proportional(n_bins, _SHARPNESS, round(_NARROWEST_BAND_HZ / bin_width))
        values = frames.values[..., : frames.n_frames]
        pauses = values[..., :0] if frames.pauses is None else frames.pauses
        levels = bands.mean(frames.power[:, : frames.n_frames])
        alone, trust = _alone(levels, bands.mean(mean_power(pauses)), tuning)
        nothing = cls(np.full(n_bins, VARIANCE_FLOOR), np.tile(np.eye(n_channels), (n_bins, 1, 1)))
        if not trust:
            return nothing
        values = np.concatenate([values, pauses], axis=2)
        observed = np.zeros((n_bins, n_channels, n_channels), complex)
        for (start, stop), chosen in zip(bands.limits, alone, strict=True):
            quiet = values[start:stop][..., chosen].astype(complex)
            observed[start:stop] = quiet @ quiet.conj().swapaxes(1, 2) / max(chosen.sum(), 1)
        power = np.einsum("fii->f", observed).real / n_channels
        # Sound that is all floor is no background to anything.
        if power.mean() > tuning.loudest_background or (
            places and places.owns(observed[places.bins])
        ):
            return nothing

        # With few frames for its channels, a bin leans on its neighbours.
        counts = np.repeat(alone.sum(axis=1), bands.widths)
        own = counts / (counts + tuning.floor_frames * n_channels)
        size = 1 + 2 * round(_SMOOTHED_HZ / bin_width / 2)
        power, covariance = (
            (own * part.T + (1 - own) * np.maximum(uniform_filter1d(part.T, size), low)).T
            for part, low in [(power, 0), (acoustics.normalize(pack(observed), 0), -np.inf)]
        )
        covariance = acoustics.normalize(np.ascontiguousarray(covariance), _LOADING)
        return cls(trust * power + VARIANCE_FLOOR, covariance)


def _alone(levels: Array, pauses: Array, tuning: Tuning) -> tuple[Array, float]:
    """Tell where the background is alone, ``(n_bands, n_frames + n_pauses)``, and how surely.

    A true floor gathers many frames. Where few gather, they are only the sources' reverberation.
    A pause counts only if it has the floor's level in nearly every band.
    """
    floor = np.quantile(levels, tuning.floor_quantile, axis=1, keepdims=True) + 1e-30
    lowest, highest = floor / tuning.floor_depth, tuning.floor_spread * floor
    on_floor, paused = ((lowest <= part) & (part <= highest) for part in (levels, pauses))
    fits = paused.mean(axis=0) >= 0.75
    gathered = on_floor.mean() + fits.sum() / levels.shape[1]
    trust = float(np.interp(gathered, tuning.floor_shares, (0, 1)))
    return np.hstack([on_floor, np.tile(fits, (len(levels), 1))]), trust
