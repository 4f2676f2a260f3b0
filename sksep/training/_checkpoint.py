"""Checkpoints: versioned ``.npz`` archives of plain arrays, so that none is unpickled."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from .._io.archive import read_archive, write_archive
from ._network import DESIGN, FIRST_DESIGN, Design, RefinerNetwork

_DESIGNS = {1: FIRST_DESIGN, 2: DESIGN}
"""The network of each format version."""
_MOST_MOMENTS = 4  # Of one weight: Adam keeps three arrays, with its count of steps.


def save_checkpoint(
    path: Path, network: RefinerNetwork, optimizers: Sequence[torch.optim.Optimizer], step: int
) -> None:
    """Write the weights, the optimisers' moments and the step."""
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for number, optimizer in enumerate(optimizers):
        for index, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": value for name, value in moments.items()}
    arrays = {name: value.cpu().numpy() for name, value in tensors.items()}
    [version] = (version for version, design in _DESIGNS.items() if design == network.design)
    write_archive(path, version, {"step": step, **arrays})


def checkpoint_design(path: Path) -> Design:
    """Give the design of a checkpoint's network."""
    with read_archive(path, "checkpoint", max(_DESIGNS)) as archive:
        return _DESIGNS[int(archive["version"])]


def load_checkpoint(
    path: Path, network: torch.nn.Module, optimizers: Sequence[torch.optim.Optimizer]
) -> int:
    """Restore what :func:`save_checkpoint` wrote, and give the step."""
    with read_archive(path, "checkpoint", max(_DESIGNS)) as archive:
        weights = {
            name: torch.from_numpy(archive.read(f"network/{name}", tuple(value.shape)))
            for name, value in network.state_dict().items()
        }
        network.load_state_dict(weights)
        for number, optimizer in enumerate(optimizers):
            state: dict[int, dict[str, Any]] = {}
            shapes = [
                tuple(one.shape) for group in optimizer.param_groups for one in group["params"]
            ]
            for key in archive:
                if key.startswith(f"{number}/"):
                    _, index, name = key.split("/")
                    moments = state.setdefault(int(index), {})
                    if len(moments) == _MOST_MOMENTS:
                        raise ValueError(f"{key!r} is one moment too many")
                    moments[name] = torch.from_numpy(archive.read(key, shapes[int(index)], ()))
            optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        return int(archive.read("step", ()))
