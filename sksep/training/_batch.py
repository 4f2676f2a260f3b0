"""Examples as tensors, so that all of a training step runs on one device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._basics.types import Array
from .._engine.threads import Threads
from .._kernels.hermitian import unpack
from .._models.whitening import Whitening
from ._examples import Example

_N_FRAMED = 4


class Batch(NamedTuple):
    """Examples of one shape, along the first axis. The first four have the frames last.

    Where there are ``n_sources + 1`` the last is the background.
    """

    features: Tensor
    """``(n, n_sources, n_features, n_rows, n_frames)``, for the first round."""
    x: Tensor
    """The whitened mixture, ``(n, n_bins, n_channels, n_frames)``."""
    variances: Tensor
    """``(n, n_bins, n_sources + 1, n_frames)``."""
    references: Tensor
    """``(n, n_bins, n_sources, 2, n_frames)``."""
    covariances: Tensor
    """Whitened, ``(n, n_bins, n_sources + 1, n_channels, n_channels)``."""
    outputs: Tensor
    """The same, with the whitening undone on the left."""
    dry: Tensor

    @classmethod
    def of(cls, example: Example) -> Batch:
        """Give a batch of one."""
        evidence, threads = example.evidence, Threads()
        spectra, estimate = evidence.spectra, evidence.estimate
        whitening = Whitening.of(spectra, estimate.covariances, threads)
        covariances = unpack(whitening.covariances(estimate.covariances, threads))

        def tensor(array: Array, dtype: type = np.complex64) -> Tensor:
            return torch.from_numpy(np.ascontiguousarray(array[None], dtype))

        real = np.s_[..., : spectra.n_frames]
        return cls(
            tensor(evidence.features(estimate.variances, threads), np.float32).bfloat16(),
            tensor(whitening.frames(spectra, threads).values[real]),
            tensor(estimate.variances[real].swapaxes(0, 1), np.float32),
            tensor(example.references[real].swapaxes(0, 1)),
            tensor(covariances),
            tensor(whitening.inverse[:, None] @ covariances),
            tensor(np.array(evidence.dry), np.float32),
        )

    @classmethod
    def join(cls, batches: Sequence[Batch]) -> Batch:
        """Make one of several."""
        return cls(*map(torch.cat, zip(*batches, strict=True)))

    @property
    def n_frames(self) -> int:
        return self.x.shape[-1]

    def crop(self, start: int, n_frames: int) -> Batch:
        """Give some of the frames."""
        framed = (one.narrow(-1, start, n_frames) for one in self[:_N_FRAMED])
        return Batch(*framed, *self[_N_FRAMED:])

    def to(self, device: torch.device) -> Batch:
        """Give a copy on a device, which frees the memory that carried it between processes."""
        return Batch(*(one.to(device, non_blocking=True, copy=True) for one in self))
