"""The refiner's rounds in PyTorch: the Wiener filter, and the features that follow its images.

Separating does this with compiled kernels, which have no gradient and cannot use a GPU. The tests
hold the two to the same numbers.
"""

from functools import cache, cached_property

import torch
from torch import Tensor
from torch.nn import functional

from .._models.features import LEAST_SHARE, SHARE_SCALE, View, channel_pair
from ._batch import Batch
from ._network import RefinerNetwork

_TINY = 1e-12


def refine(network: RefinerNetwork, batch: Batch) -> Tensor:
    """Give the images after all the rounds, shaped as the references."""
    view, (n_examples, n_sources) = network.design.view, batch.features.shape[:2]
    change = batch.variances.new_zeros(())
    # A processor that has to emulate bfloat16 is far faster without it.
    is_half = not change.is_cpu or torch.cpu.get_capabilities().get("avx512_bf16", False)
    for round_ in range(view.n_rounds):
        features = Filter(view, batch, change.detach()).features() if round_ else batch.features
        features = features.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        features = features if is_half else features.float()
        with torch.autocast(features.device.type, torch.bfloat16, enabled=is_half):
            change = change + network(features, n_examples).unflatten(0, (-1, n_sources))
    return Filter(view, batch, change).images()


class Filter:
    """The Wiener filter after ``(n, n_sources, n_rows, n_frames)`` changes of log v."""

    def __init__(self, view: View, batch: Batch, change: Tensor) -> None:
        self.view, self.batch = view, batch
        self.rows, self.widths = _rows(view.edges, batch.x.shape[1], change.device)
        before = batch.variances.log()
        logs = before[:, :, :-1] + change.transpose(1, 2).index_select(1, self.rows)
        if not view.has_background:
            logs = logs + (before[:, :, :-1].logsumexp(2) - logs.logsumexp(2)).unsqueeze(2)
        self.shares = torch.cat([logs, before[:, :, -1:]], dim=2).softmax(2) + 1e-7
        sigma = batch.covariances.flatten(3).mT @ self.shares.detach().to(batch.x.dtype)
        self.inverse = _inverted(sigma.unflatten(2, batch.covariances.shape[3:]))
        self.y = self._solve(batch.x)

    def images(self) -> Tensor:
        """Give the images at a pair of channels, shaped as the references.

        Σ is inverted outside the graph. One step of Newton's method from the solution changes
        nothing, but has its exact gradient.
        """
        rest = _scaled(self._pulled, self.shares.detach() - self.shares).sum(2)
        outputs = self.batch.outputs[:, :, :-1, channel_pair(self.y.shape[2])]
        return _scaled(_times(outputs, self.y + self._solve(rest)), self.shares[:, :, :-1])

    def features(self) -> Tensor:
        """Give the features for the next round."""
        batch, n_channels = self.batch, self.y.shape[2]
        total, shares = batch.variances.sum(2, keepdim=True), self.shares[:, :, :-1]
        images = _scaled(_times(batch.outputs, self.y), self.shares)
        x, images, pair = images.sum(2, keepdim=True), images[:, :, :-1], channel_pair(n_channels)
        traces = batch.covariances[:, :, :-1].flatten(3).conj() @ self.inverse.flatten(2, 3)
        a = _real_dot(self._pulled[:, :, :-1], self.y.unsqueeze(2)) / total
        a, b = (self._pooled(one * shares) + _TINY for one in (a.clamp(min=0), traces.real))
        again = _to_frames(to_sound(images[:, :, :, pair]))
        found = {
            "share": _log(self._pooled(shares * total) / self._pooled(total)),
            "slope": _log(a / b, 1e-3) * 2,
            "freedom": b * (3 / n_channels) / self.widths,
            **self._energies(x, images),
            **self._energies(x[:, :, :, pair], again, "consistent_"),
        }
        features = batch.features.clone()
        for name, values in found.items():
            features[:, :, self.view.features.index(name), : len(self.widths)] = values
        return features

    @cached_property
    def _pulled(self) -> Tensor:
        return _times(self.batch.covariances, self.y)

    def _solve(self, x: Tensor) -> Tensor:
        return (self.inverse * x.unsqueeze(2)).sum(3)

    def _pooled(self, values: Tensor) -> Tensor:
        """Sum ``(n, n_bins, k, n_frames)`` over each row, to ``(n, k, n_rows, n_frames)``."""
        out = values.new_zeros(len(values), len(self.widths), *values.shape[2:])
        return out.index_add_(1, self.rows, values).transpose(1, 2)

    def _energies(self, x: Tensor, images: Tensor, prefix: str = "") -> dict[str, Tensor]:
        energy = self._pooled(_real_dot(x, x)) + _TINY
        return {
            f"{prefix}energy": _log(self._pooled(_real_dot(images, images)) / energy),
            f"{prefix}projection": (self._pooled(_real_dot(images, x)) / energy).clamp(-1, 2) * 2,
        }


def to_sound(frames: Tensor) -> Tensor:
    """Turn ``(n, n_bins, ..., n_frames)`` into ``(n, ..., n_frames + 1, hop)`` samples.

    Frames overlap by half.
    """
    hop = frames.shape[1]
    spans = torch.fft.irfft(frames.movedim(1, -1), 2 * hop) * _window(hop, frames.device)
    first, second = spans.chunk(2, dim=-1)
    return functional.pad(first, (0, 0, 0, 1)) + functional.pad(second, (0, 0, 1, 0))


def _to_frames(sound: Tensor) -> Tensor:
    hop = sound.shape[-1]
    spans = sound.flatten(-2).unfold(-1, 2 * hop, hop) * _window(hop, sound.device)
    return torch.fft.rfft(spans)[..., :hop].movedim(-1, 1).contiguous()


@cache
def _window(hop: int, device: torch.device) -> Tensor:
    return torch.signal.windows.cosine(2 * hop, device=device)


@cache
def _rows(edges: tuple[int, ...], n_bins: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Give each bin's row, and a column of the rows' widths."""
    widths = torch.tensor([edge for edge in edges if edge <= n_bins]).diff()
    return torch.repeat_interleave(widths).to(device), widths[:, None].to(device)


def _log(ratio: Tensor, floor: float = LEAST_SHARE) -> Tensor:
    return (ratio + floor).log() / SHARE_SCALE


def _times(matrices: Tensor, y: Tensor) -> Tensor:
    """Apply each source's matrix to the frames."""
    return (matrices.flatten(2, 3) @ y).unflatten(2, matrices.shape[2:4])


def _scaled(images: Tensor, gains: Tensor) -> Tensor:
    return torch.view_as_complex(torch.view_as_real(images) * gains[:, :, :, None, :, None])


def _real_dot(first: Tensor, second: Tensor) -> Tensor:
    products = (torch.view_as_real(first) * torch.view_as_real(second)).sum(3)
    return products[..., 0] + products[..., 1]


def _inverted(matrices: Tensor) -> Tensor:
    """Invert positive definite ``(..., n, n, n_frames)`` in place. LAPACK is slow on so many."""
    flat = matrices.flatten(0, -4)
    for k in range(flat.shape[1]):
        scale = 1 / flat[:, k, k].real.clamp(min=_TINY)
        row, column = flat[:, k] * scale[:, None], flat[:, :, k].clone()
        flat.addcmul_(column[:, :, None], row[:, None], value=-1)
        flat[:, k], flat[:, :, k], flat[:, k, k] = row, -column * scale[:, None], scale
    return matrices
