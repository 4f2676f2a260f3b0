"""What the engine asks of a model, and what a model gives back."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._basics.types import Array
from .._kernels import passes
from .spectra import Spectra, put_frames, take_frames
from .threads import Threads, even_slices

# A task is about this many matrix entries, which fit a core's cache in float64.
_ENTRIES_A_TASK = 1 << 17
_FEWEST_TASKS, _MOST_TASKS = 2, 32


@dataclass(frozen=True)
class Layout:
    """The images that a separator gives for one recording."""

    sources: tuple[str, ...]
    """The names of the first images."""
    noise: str | None
    """The name of one more, last, image that holds the background, if there is one."""
    ordered: bool
    """Whether the sources come in an order that the user gave, and so in that of ``y``."""

    @property
    def names(self) -> tuple[str, ...]:
        """One for each image."""
        return self.sources if self.noise is None else (*self.sources, self.noise)


@dataclass(frozen=True)
class Part:
    """Some frames of a block in which only some sources sound, with covariances of their own."""

    frames: Array
    rows: Array
    """Which of the estimate's variances are in use."""
    covariances: Array
    """Packed ``(n_bins, len(rows), n_channels, n_channels)``."""


@dataclass(frozen=True)
class Estimate:
    """What a model has found in some frames."""

    variances: Array
    """float32 ``(n, n_bins, padded frames)``, for the sources and any background."""
    covariances: Array
    """Packed float64 ``(n_bins, n, n_channels, n_channels)``."""
    loss: Array = field(default_factory=lambda: np.empty(0))
    """The loss at the start of each iteration."""
    prior: Array | None = None
    """The M that the covariances were drawn to, if any."""
    has_background: bool = False
    """Whether the last of the n is the background, and no source."""
    sources: Array | None = None
    """Which of the recording's sources it has, if not all."""
    parts: tuple[Part, ...] = ()
    """If there are any, they make the images, and ``covariances`` only sums them up. All the
    covariances are then normalized."""

    @property
    def n_sources(self) -> int:
        return len(self.variances) - self.has_background

    def normalized(self) -> Estimate:
        """Give the same model with each R at a trace of ``n_channels``, so that v is power."""
        levels = np.einsum("fjii->fj", self.covariances) / self.covariances.shape[2] + 1e-30
        variances = self.variances * levels.T[..., None].astype(np.float32, order="C")
        covariances = self.covariances / levels[..., None, None]
        return replace(self, variances=variances, covariances=covariances)


class Model:
    """Turns frames into estimates, and estimates into the frames of the images.

    A model never changes. All that it remembers from one step to the next is in a state, which
    is ``None`` at first. So a whole recording, blocks from disk and a stream drive it alike.
    """

    def step(self, state: Any, frames: Spectra, threads: Threads) -> tuple[Any, Estimate]:
        """Fit the next frames, and give the next state with the estimate."""
        raise NotImplementedError

    def render(self, frames: Spectra, estimate: Estimate, threads: Threads) -> Array:
        """Give the sources' images, complex64 ``(n_sources, n_bins, n_channels, padded frames)``.

        They need not sum to the mixture: the rest is the background.
        """
        if not estimate.parts:
            return wiener_filter(frames, estimate, threads, estimate.n_sources)
        images = np.zeros((estimate.n_sources, *frames.values.shape), np.complex64)

        def fill(part: Part) -> None:
            own, sources = frames.take(part.frames), part.rows[part.rows < estimate.n_sources]
            variances = np.stack(
                [take_frames(estimate.variances[j], part.frames, 1) for j in part.rows]
            )
            found = wiener_filter(
                own, Estimate(variances, part.covariances), Threads(), len(sources)
            )
            for j, image in zip(sources, found, strict=True):
                put_frames(images[j], part.frames, image)

        threads.map(fill, estimate.parts)
        return images


def n_tasks(spectra: Spectra) -> int:
    """Give the number of tasks into which a pass over some spectra is cut."""
    entries = spectra.values.size * spectra.values.shape[1]
    return int(np.clip(2 * round(entries / _ENTRIES_A_TASK / 2), _FEWEST_TASKS, _MOST_TASKS))


def wiener_filter(
    spectra: Spectra, estimate: Estimate, threads: Threads, n_images: int | None = None
) -> Array:
    """Give ``v_j R_j Σ⁻¹ x`` for the first ``n_images`` of an estimate, or for all of it."""
    n_images = len(estimate.variances) if n_images is None else n_images
    images = np.empty((n_images, *spectra.values.shape), np.complex64)
    channels = (0,) * spectra.values.shape[1]

    def run(bins: slice) -> None:
        passes.wiener(
            channels,
            spectra.values,
            bins.start,
            bins.stop,
            estimate.variances,
            estimate.covariances,
            images,
        )

    threads.map(run, even_slices(len(spectra.values), n_tasks(spectra)))
    return images
