"""The refiner's network: a U-Net over bins and frames that treats the sources alike."""

import logging
import warnings
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .._io.files import PathLike, replacing
from .._io.refiner import FORMAT_KEY, FORMAT_VERSION
from .._models.network import N_BINS, N_FEATURES, SHARE_FEATURE, SHARE_SCALE

_WIDTHS = (32, 48, 64, 96, 128)
_DILATIONS = (1, 1, 2, 2, 4)


class _Convolution(nn.Module):
    """A convolution over (bins, frames) whose weight is a matrix, as Muon needs."""

    def __init__(
        self,
        n_in: int,
        n_out: int,
        size: tuple[int, int] = (1, 1),
        *,
        stride: int = 1,
        dilation: int = 1,
        gain: float = 1.0,
    ) -> None:
        super().__init__()
        fan_in = n_in * size[0] * size[1]
        self.weight = nn.Parameter(torch.randn(n_out, fan_in) * gain / fan_in**0.5)
        self.bias = nn.Parameter(torch.zeros(n_out))
        self.shape = (n_out, *size, n_in)
        self.stride, self.dilation = (stride, 1), (1, dilation)
        self.padding = ((size[0] - stride) // 2, dilation * (size[1] // 2))

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.view(self.shape).permute(0, 3, 1, 2)
        return functional.conv2d(x, weight, self.bias, self.stride, self.padding, self.dilation)


class _Layer(nn.Module):
    """A residual layer in which each source also sees the mean over the sources."""

    def __init__(self, width: int, dilation: int, n_bins: int = 3) -> None:
        super().__init__()
        self.own = _Convolution(width, width, (n_bins, 3), dilation=dilation, gain=0.5)
        self.shared = _Convolution(width, width, gain=0.5)

    def forward(self, x: Tensor) -> Tensor:
        # Training keeps channels last in memory, and a mean is slow unless it runs that way.
        if self.training:
            mean = x.permute(0, 2, 3, 1).sum(dim=0, keepdim=True).permute(0, 3, 1, 2) / len(x)
        else:
            mean = x.mean(dim=0, keepdim=True)
        return x + functional.relu(self.own(x) + self.shared(mean))


class RefinerNetwork(nn.Module):
    """Maps the features of ``_models.network`` to logits. The batch axis is the sources."""

    def __init__(self) -> None:
        super().__init__()
        top, bottom = _WIDTHS[0], _WIDTHS[-1]
        n_coarse = N_BINS >> len(_WIDTHS)
        steps = list(zip(pairwise(_WIDTHS), _DILATIONS[1:], strict=True))
        self.stem = _Convolution(N_FEATURES, top, (4, 3), stride=2, gain=1.4)
        self.down = nn.ModuleList(
            nn.Sequential(_Convolution(fine, coarse, (2, 1), stride=2), _Layer(coarse, dilation))
            for (fine, coarse), dilation in steps
        )
        # One column for the whole band hears who talks in a frame, and at what pitch.
        self.whole_band = nn.Sequential(
            _Convolution(bottom, bottom, (n_coarse, 1), stride=n_coarse),
            _Layer(bottom, 1, n_bins=1),
            _Layer(bottom, 3, n_bins=1),
            _Convolution(bottom, bottom, gain=0.3),
        )
        self.up = nn.ModuleList(
            nn.Sequential(_Layer(coarse, 1), _Convolution(coarse, fine, gain=0.5))
            for (fine, coarse), _ in steps
        )
        self.detail = _Convolution(N_FEATURES, top, (2, 1), stride=2)
        self.last = _Layer(top, 1)
        self.head = _Convolution(top, 2, gain=0.01)

    def forward(self, features: Tensor) -> Tensor:
        x = functional.relu(self.stem(features))
        skips = []
        for down in self.down:
            skips.append(x)
            x = down(x)
        x = x + self.whole_band(x)
        for up in reversed(self.up):
            x = skips.pop() + functional.interpolate(up(x), scale_factor=(2.0, 1.0))
        pairs = self.head(self.last(x + self.detail(features))).float()
        change = pairs.transpose(1, 2).flatten(1, 2)
        return change + SHARE_SCALE * features[:, SHARE_FEATURE]


def export(network: RefinerNetwork, path: PathLike) -> None:
    """Write an ONNX file for any number of sources and frames, with nothing of this machine."""
    copy = RefinerNetwork().eval()
    copy.load_state_dict(network.state_dict())
    axes = {0: torch.export.Dim("n_sources"), 3: torch.export.Dim("n_frames")}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            copy,
            (torch.zeros(3, N_FEATURES, N_BINS, 32),),
            input_names=["features"],
            output_names=["logits"],
            dynamic_shapes=(axes,),
            opset_version=18,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model: Any = program.model_proto
    graph = model.graph
    for part in (
        model,
        graph,
        *graph.node,
        *graph.value_info,
        *graph.input,
        *graph.output,
        *graph.initializer,
    ):
        del part.metadata_props[:]  # These hold stack traces, with the paths of the install.
    model.metadata_props.add(key=FORMAT_KEY, value=str(FORMAT_VERSION))
    model.ir_version = 8  # All that opset 18 needs, so that an older onnxruntime opens it.
    with replacing(path) as partial:
        partial.write_bytes(model.SerializeToString())
