"""The SDR after the Wiener filter and the inverse STFT, in PyTorch, for its gradient."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .._engine.threads import Threads
from .._kernels.hermitian import unpack
from .._models.whitening import Whitening
from ._examples import Example

# Errors this far below a source, or below the mean source, are not worth more effort.
_OWN_FLOOR, _COMMON_FLOOR = 5e-4, 1.5e-3
# Highs hold little of the energy but much of the words, so a share of the loss raises them.
_BRIGHT_SHARE = 0.2


class Scorer:
    """Scores the changes that a network makes to one example."""

    def __init__(self, example: Example, device: torch.device) -> None:
        evidence, n_frames = example.evidence, example.evidence.spectra.n_frames
        whitening = Whitening.of(evidence.spectra, evidence.estimate.covariances, Threads())
        covariances = unpack(whitening.covariances(evidence.estimate.covariances, Threads()))
        outputs = whitening.inverse[:, None, example.channels] @ covariances[:, :-1]

        def tensor(array: np.ndarray, dtype: torch.dtype = torch.complex64) -> Tensor:
            return torch.from_numpy(np.ascontiguousarray(array)).to(device, dtype)

        self.x = tensor(whitening.frames(evidence.spectra, Threads()).values[..., :n_frames])
        self.covariances, self.outputs = tensor(covariances), tensor(outputs)
        self.logs = tensor(evidence.estimate.variances[..., :n_frames], torch.float32).log()
        self.rows = tensor(
            np.repeat(np.arange(len(evidence.edges) - 1), np.diff(evidence.edges)), torch.long
        )
        self.has_background = evidence.view.has_background
        self.references = tensor(example.references[..., :n_frames].transpose(0, 2, 3, 1))
        n_bins = len(self.rows)
        self.window = torch.sin(
            torch.pi * (torch.arange(2 * n_bins, device=device) + 0.5) / (2 * n_bins)
        )
        self.energies = self._energies(self.references)

    def images(self, change: Tensor) -> Tensor:
        """Give the images after ``(n_sources, n_rows, n_frames)`` changes of log v."""
        logs = self.logs[:-1] + change.index_select(1, self.rows)
        if not self.has_background:
            logs = logs - logs.logsumexp(0) + self.logs[:-1].logsumexp(0)
        return self._wiener(torch.cat([logs, self.logs[-1:]]).softmax(0) + 1e-7)

    def sdr(self, change: Tensor) -> Tensor:
        """Give the mean SDR of those images, in dB."""
        errors = self._energies(self.images(change) - self.references)
        floor = _COMMON_FLOOR * self.energies.mean(1, keepdim=True) + 1e-6
        ratios = (self.energies + floor) / (errors + _OWN_FLOOR * self.energies + floor)
        plain, bright = 10 * ratios.log10().mean(1)
        return torch.lerp(plain, bright, _BRIGHT_SHARE)

    def _wiener(self, variances: Tensor) -> Tensor:
        """Give the images, ``(n_sources, 2, n_frames, n_bins)``.

        Σ is inverted outside the graph. One step of Newton's method from the solution changes
        nothing, but has its exact gradient.
        """
        n_bins, _, n_channels, _ = self.covariances.shape
        v = variances.transpose(0, 1)
        with torch.no_grad():
            sigma = self.covariances.flatten(2).mT @ v.to(torch.complex64)
            inverse = _inverted(sigma.view(n_bins, n_channels, n_channels, -1))
            y = (inverse * self.x[:, None]).sum(2)
            pulled = torch.view_as_real(self.covariances.flatten(1, 2) @ y)
            pulled = pulled.unflatten(1, (-1, n_channels))
        rest = torch.view_as_complex((pulled * (v.detach() - v)[:, :, None, :, None]).sum(1))
        y = y + (inverse * rest[:, None]).sum(2)
        images = torch.view_as_real(self.outputs.flatten(1, 2) @ y).unflatten(1, (-1, 2))
        return torch.view_as_complex(images * v[:, :-1, None, :, None]).permute(1, 2, 3, 0)

    def _energies(self, frames: Tensor) -> Tensor:
        """Give each source's energy as sound, plain and bright. Frames overlap by half."""
        n_bins = frames.shape[-1]
        signals = torch.fft.irfft(functional.pad(frames, (0, 1))) * self.window
        sound = signals[:, :, 1:, :n_bins] + signals[:, :, :-1, n_bins:]
        bright = sound.diff(dim=-1)
        return torch.stack([sound.square().sum((1, 2, 3)), bright.square().sum((1, 2, 3))]) * n_bins


def _inverted(matrices: Tensor) -> Tensor:
    """Invert positive definite ``(n_bins, n, n, n_frames)`` in place. LAPACK is slow on so many."""
    for k in range(matrices.shape[1]):
        scale = 1 / matrices[:, k, k].real.clamp(min=1e-12)
        row, column = matrices[:, k] * scale[:, None], matrices[:, :, k].clone()
        matrices.addcmul_(column[:, :, None], row[:, None], value=-1)
        matrices[:, k], matrices[:, :, k], matrices[:, k, k] = row, -column * scale[:, None], scale
    return matrices
