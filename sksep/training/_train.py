"""The training loop."""

from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .._basics.checks import check_integer
from .._basics.progress import progress_bar
from .._engine.jobs import n_cores
from .._io.files import PathLike
from ..datasets import load_speech
from ._batch import Batch
from ._checkpoint import checkpoint_design, load_checkpoint, save_checkpoint
from ._loss import score
from ._network import DESIGN, Design, RefinerNetwork, export
from ._pool import Pool, Rooms
from ._rounds import refine
from ._sounds import RATE, Sounds

_STEPS_A_ROOM, _FIRST_ROOMS = 2, 100
_LEARNING_RATE = 2e-3
_WARM_UP_STEPS, _COOL_DOWN_SHARE = 100, 0.5
_STEPS_A_CHECKPOINT = 250


class _Trainer:
    """A network and its optimisers."""

    def __init__(self, design: Design, device: torch.device) -> None:
        self.network = RefinerNetwork(design).to(device)
        head = self.network.head.weight
        hidden = [p for p in self.network.parameters() if p.ndim == 2 and p is not head]
        others = [p for p in self.network.parameters() if p.ndim != 2 or p is head]
        self.optimizers = [
            torch.optim.Muon(hidden, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0),
        ]

    def step(self, batch: Batch, rate: float) -> Tensor:
        """Take one step, and give the batch's mean score. Nothing here waits for the device."""
        self.network.zero_grad()
        mean = score(refine(self.network, batch), batch).mean()
        mean.neg().backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 2.0)
        for weight in self.network.parameters():
            assert weight.grad is not None
            weight.grad.nan_to_num_(0)  # One freak example must not end hours of work.
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
        return mean.detach()


def _learning_rate(step: int, n_steps: int) -> float:
    cooling = (n_steps - step + 1) / (_COOL_DOWN_SHARE * n_steps)
    return _LEARNING_RATE * min(step / _WARM_UP_STEPS, cooling, 1)


def train_refiner(
    speech: PathLike | None,
    output: PathLike,
    *,
    noise: PathLike | None = None,
    n_steps: int = 17800,
    batch_size: int | None = None,
    device: str | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
    verbose: int | None = None,
) -> None:
    """Train a refiner in simulated rooms, and write it as an ONNX file.

    A checkpoint is kept beside ``output``, with ``.checkpoint`` added to its name. If one is
    there, training goes on from it.

    Parameters
    ----------
    speech : path or None
        A folder of clean speech, as for :func:`sksep.datasets.load_speech`.
    output : path
        The file to write. Pass it to ``FullRankMAPSeparator(refiner=output)``.
    noise : path, optional
        A folder of other sounds, to be sources and backgrounds. Music and machines are made up.
    n_steps : int, default=17800
        The total, with those of the checkpoint. The learning rate falls over the last half.
    batch_size : int, optional
        The crops in a step: by default 32 on a GPU, and 4 on a CPU. Each takes about 1 GB of the
        device's memory, with its share of the recent examples.
    device : str, optional
        A PyTorch device. By default, a CUDA GPU if there is one.
    n_jobs : int, optional
        The most cores to use.
    random_state : int, default=0
    verbose : bool, optional
        Show a progress bar. By default, only on a terminal.
    """
    check_integer("n_steps", n_steps, 1)
    place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    if batch_size is None:
        batch_size = 4 if place.type == "cpu" else 32
    pool = Pool(check_integer("batch_size", batch_size, 1))
    checkpoint = Path(f"{output}.checkpoint")
    sounds = Sounds(load_speech(speech, RATE), [] if noise is None else load_speech(noise, RATE))
    design = checkpoint_design(checkpoint) if checkpoint.exists() else DESIGN
    # One core feeds a GPU. A CPU's steps take as long as the simulation, so they have half.
    n_threads = -(-n_cores(n_jobs) // 2) if place.type == "cpu" else 1
    torch.set_num_threads(n_threads)
    torch.manual_seed(random_state)
    trainer = _Trainer(design, place)
    state = trainer.network, trainer.optimizers
    first = load_checkpoint(checkpoint, *state) if checkpoint.exists() else 0
    save_checkpoint(checkpoint, *state, first)

    n_early = min(max(n_steps - first, 0), _FIRST_ROOMS)
    numbers = range(first // _STEPS_A_ROOM, n_steps // _STEPS_A_ROOM + n_early)
    rooms = Rooms(design.view, sounds, random_state).simulate(
        numbers, n_cores(n_jobs) - n_threads, place
    )
    rng, scores = np.random.default_rng([random_state, first]), []
    with closing(rooms), progress_bar(n_steps, "step", verbose) as bar:
        bar.update(min(first, n_steps))
        for room in islice(rooms, n_early):
            pool.add(room)
        for step in range(first + 1, n_steps + 1):
            if step % _STEPS_A_ROOM == 0:
                pool.add(next(rooms))
            scores.append(trainer.step(pool.draw(rng), _learning_rate(step, n_steps)))
            bar.update()
            if step % _STEPS_A_CHECKPOINT == 0 or step == n_steps:
                save_checkpoint(checkpoint, *state, step)
                bar.set_postfix_str(f"{torch.stack(scores).nanmean():.2f} dB", refresh=False)
                scores.clear()
    export(trainer.network, output)
