"""The refiner's network: a U-Net over bins and frames that treats the sources alike."""

import logging
import warnings
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .._io.files import PathLike, replacing
from .._io.refiner import FORMAT_KEY, FORMAT_VERSION, VIEW_KEY
from .._models.features import FEATURES, FIRST_VIEW, View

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

    def forward(self, x: Tensor, n_examples: int | None) -> Tensor:
        if n_examples is None:
            # In onnxruntime, a product is ten times as fast as a mean over the first axis.
            shares = torch.ones_like(x[None, :, 0, 0, 0]) / x.shape[0]
            mean = (shares @ x.flatten(1)).view(1, *x.shape[1:])
            return x + functional.relu(self.own(x) + self.shared(mean))

        def by_example(one: Tensor) -> Tensor:
            """Training keeps channels last in memory, and is slow unless each step does."""
            return one.movedim(1, -1).unflatten(0, (n_examples, -1))

        shared = self.shared(by_example(x).mean(dim=1).movedim(-1, 1))
        both = by_example(self.own(x)) + by_example(shared)
        return x + functional.relu(both).flatten(0, 1).movedim(-1, 1)


class _Chain(nn.ModuleList):
    """Modules in a row, of which the layers are told how many examples there are."""

    def __init__(self, *modules: nn.Module) -> None:
        super().__init__(modules)

    def forward(self, x: Tensor, n_examples: int | None) -> Tensor:
        for module in self:
            x = module(x, n_examples) if isinstance(module, _Layer) else module(x)
        return x


class _Attention(nn.Module):
    """Each frame of a source looks over all its others, which tell what its voice is like."""

    def __init__(self, width: int, n_heads: int = 4) -> None:
        super().__init__()
        self.n_heads = n_heads
        self.project = _Convolution(width, 3 * width)
        self.merge = _Convolution(width, width, gain=0.3)

    def forward(self, x: Tensor) -> Tensor:
        scaled = x * torch.rsqrt(x.square().mean(dim=1, keepdim=True) + 1e-3)
        heads = self.project(scaled).squeeze(2).unflatten(1, (3, self.n_heads, -1))
        query, key, value = heads.mT.unbind(1)
        weights = (query @ key.mT * query.shape[-1] ** -0.5).softmax(-1)
        return x + self.merge((weights @ value).mT.flatten(1, 2).unsqueeze(2))


@dataclass(frozen=True)
class Design:
    """The shape of a network. Each format of checkpoint has one."""

    view: View
    widths: tuple[int, ...]
    """The channels at each level, each of which has half the rows of the last."""
    stem_rows: int
    has_memory: bool
    """Whether the whole band attends to all the frames, and answers each row on its own."""


_WHOLE_BAND = 128
# Rows are single bins up to 1.25 kHz, where speech has its energy, and 250 Hz wide above 4 kHz.
_EDGES = (*range(160), *range(160, 256, 2), *range(256, 512, 8), *range(512, 1025, 32))
DESIGN = Design(
    View(_EDGES, tuple(FEATURES), context=24, n_rounds=2), (32, 40, 56, 72, 96), 2, True
)
FIRST_DESIGN = Design(FIRST_VIEW, (32, 48, 64, 96, 128), 4, False)
"""That of every checkpoint of format 1."""


class RefinerNetwork(nn.Module):
    """Maps features to changes in the logarithms of the shares. The batch axis is the sources."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design, widths, n_features = design, design.widths, len(design.view.features)
        top, bottom, whole = widths[0], widths[-1], _WHOLE_BAND
        n_coarse = design.view.n_rows >> len(widths)
        steps = list(zip(pairwise(widths), _DILATIONS[1:], strict=True))
        self.stem = _Convolution(n_features, top, (design.stem_rows, 3), stride=2, gain=1.4)
        self.down = nn.ModuleList(
            _Chain(_Convolution(fine, coarse, (2, 1), stride=2), _Layer(coarse, dilation))
            for (fine, coarse), dilation in steps
        )
        # One column for the whole band hears who talks in a frame, and at what pitch.
        self.whole_band = _Chain(
            _Convolution(bottom, whole, (n_coarse, 1), stride=n_coarse),
            _Layer(whole, 1, n_bins=1),
            *[_Attention(whole)] * design.has_memory,
            _Layer(whole, 3, n_bins=1),
            _Convolution(whole, bottom * (n_coarse if design.has_memory else 1), gain=0.3),
        )
        self.up = nn.ModuleList(
            _Chain(_Layer(coarse, 1), _Convolution(coarse, fine, gain=0.5))
            for (fine, coarse), _ in steps
        )
        self.detail = _Convolution(n_features, top, (2, 1), stride=2)
        self.last = _Layer(top, 1)
        self.head = _Convolution(top, 2, gain=0.01)

    def forward(self, features: Tensor, n_examples: int | None = None) -> Tensor:
        """Take the sources of one example or, in training, of several in turn."""
        x = functional.relu(self.stem(features))
        skips = []
        for down in self.down:
            skips.append(x)
            x = down(x, n_examples)
        x = x + self.whole_band(x, n_examples).squeeze(2).unflatten(1, (x.shape[1], -1))
        for up in reversed(self.up):
            coarse = up(x, n_examples)
            with torch.autocast(x.device.type, enabled=False):  # CUDA would go to float32.
                x = skips.pop() + functional.interpolate(coarse, scale_factor=(2.0, 1.0))
        pairs = self.head(self.last(x + self.detail(features), n_examples)).float()
        return pairs.transpose(1, 2).flatten(1, 2)


def export(network: RefinerNetwork, path: PathLike) -> None:
    """Write an ONNX file for any number of sources and frames, with nothing of this machine."""
    copy, view = RefinerNetwork(network.design).eval(), network.design.view
    copy.load_state_dict(network.state_dict())
    axes = {0: torch.export.Dim("n_sources"), 3: torch.export.Dim("n_frames")}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            copy,
            (torch.zeros(3, len(view.features), view.n_rows, 32),),
            input_names=["features"],
            output_names=["changes"],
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
    model.metadata_props.add(key=VIEW_KEY, value=view.to_json())
    model.ir_version = 8  # All that opset 18 needs, so that an older onnxruntime opens it.
    with replacing(path) as partial:
        partial.write_bytes(model.SerializeToString())
