"""The training loop."""

from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._basics.checks import check_integer
from .._basics.progress import progress_bar
from .._engine.jobs import n_cores
from .._engine.threads import Threads
from .._io.files import PathLike
from ..datasets import load_speech
from ._checkpoint import checkpoint_design, load_checkpoint, save_checkpoint
from ._examples import Example, make_examples
from ._loss import Scorer
from ._network import DESIGN, Design, RefinerNetwork, export
from ._sounds import RATE, Sounds

_CROPS_A_STEP = 4
# In frames. Most are short, for variety, and some are long, for the network's memory.
_CROP_LENGTHS, _CROP_UNIT = (48, 48, 48, 64, 96), 16
_STEPS_A_ROOM = 3
_POOL_SIZE, _FIRST_ROOMS = 300, 50
_LEARNING_RATE = 2e-3
_WARM_UP_STEPS, _COOL_DOWN_SHARE = 100, 0.5
_STEPS_A_CHECKPOINT = 250


class _Trainer:
    """Learns from a pool of recent examples, since each can be used a few times.

    The threads each take a whole crop, which is faster than sharing out each small convolution.
    """

    def __init__(self, design: Design, sounds: Sounds, device: str, threads: Threads) -> None:
        self.sounds, self.device, self.threads = sounds, torch.device(device), threads
        self.network = RefinerNetwork(design).to(self.device)
        head = self.network.head.weight
        hidden = [p for p in self.network.parameters() if p.ndim == 2 and p is not head]
        others = [p for p in self.network.parameters() if p.ndim != 2 or p is head]
        self.optimizers = [
            torch.optim.Muon(hidden, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0),
        ]
        self.pool: deque[Example] = deque(maxlen=_POOL_SIZE)

    def simulate(self, rng: np.random.Generator) -> list[Example]:
        """Give the examples of a new room."""
        view, examples = self.network.design.view, list[Example]()
        while not examples:
            examples = make_examples(view, self.sounds, rng, Threads())
        return examples

    def gradients(self, example: Example) -> tuple[float, tuple[Tensor, ...]]:
        """Give the SDR of a refined example, and the gradients of its negative."""
        evidence, change = example.evidence, torch.zeros((), device=self.device)
        for round_ in range(evidence.view.n_rounds):
            variances = evidence.estimate.variances
            if round_:
                variances = evidence.changed(change.detach().cpu().numpy())
            features = torch.from_numpy(evidence.features(variances, Threads()))
            with torch.autocast(self.device.type, torch.bfloat16):
                change = change + self.network(
                    features.to(self.device, memory_format=torch.channels_last)
                )
        sdr = Scorer(example, self.device).sdr(change)
        return sdr.item(), torch.autograd.grad(-sdr, list(self.network.parameters()))

    def step(self, rate: float, rng: np.random.Generator, n_rooms: int = 0) -> float:
        """Take one step beside the simulation of some rooms. Give the mean SDR of its crops."""
        chosen = rng.integers(len(self.pool), size=_CROPS_A_STEP)
        crops = sorted((_crop(self.pool[i], rng) for i in chosen), key=lambda e: -e.references.size)
        tasks: list[Callable[[], Any]] = [partial(self.simulate, own) for own in rng.spawn(n_rooms)]
        tasks += [partial(self.gradients, crop) for crop in crops]
        results = self.threads.map(lambda task: task(), tasks)
        for examples in results[:n_rooms]:
            self.pool.extend(examples)
        sdrs, gradients = zip(*results[n_rooms:], strict=True)
        for weight, *each in zip(self.network.parameters(), *gradients, strict=True):
            weight.grad = torch.stack(each).mean(dim=0)
        # One freak example must not end hours of work.
        if torch.nn.utils.clip_grad_norm_(self.network.parameters(), 2.0).isfinite():
            for optimizer in self.optimizers:
                optimizer.param_groups[0]["lr"] = rate
                optimizer.step()
        return float(np.mean(sdrs))


def _crop(example: Example, rng: np.random.Generator) -> Example:
    """Cut one of a few lengths, since PyTorch prepares its convolutions anew for each."""
    n_frames = example.evidence.spectra.n_frames
    length = min(int(rng.choice(_CROP_LENGTHS)), n_frames - n_frames % _CROP_UNIT)
    return example.crop(int(rng.integers(n_frames - length + 1)), length)


def train_refiner(
    speech: PathLike | None,
    output: PathLike,
    *,
    noise: PathLike | None = None,
    n_steps: int = 14600,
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
    n_steps : int, default=14600
        The total, with those of the checkpoint. The learning rate falls over the last half.
    device : str, optional
        A PyTorch device. By default, a CUDA GPU if there is one.
    n_jobs : int, optional
        The most cores to use.
    random_state : int, default=0
    verbose : bool, optional
        Show a progress bar. By default, only on a terminal.
    """
    check_integer("n_steps", n_steps, 1)
    checkpoint = Path(f"{output}.checkpoint")
    sounds = Sounds(load_speech(speech, RATE), [] if noise is None else load_speech(noise, RATE))
    design = checkpoint_design(checkpoint) if checkpoint.exists() else DESIGN
    torch.manual_seed(random_state)
    torch.set_num_threads(1)
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    with Threads(n_cores(n_jobs)) as threads, progress_bar(n_steps, "step", verbose) as bar:
        trainer = _Trainer(design, sounds, device, threads)
        state = trainer.network, trainer.optimizers
        first = load_checkpoint(checkpoint, *state) if checkpoint.exists() else 0
        save_checkpoint(checkpoint, *state, first)
        bar.update(min(first, n_steps))
        rng = np.random.default_rng([random_state, first])
        n_rooms = np.clip(n_steps - first, 0, _FIRST_ROOMS)
        for examples in threads.map(trainer.simulate, rng.spawn(n_rooms)):
            trainer.pool.extend(examples)
        recent: deque[float] = deque(maxlen=4 * _STEPS_A_CHECKPOINT)
        for step in range(first + 1, n_steps + 1):
            cooling = (n_steps - step + 1) / (_COOL_DOWN_SHARE * n_steps)
            rate = _LEARNING_RATE * min(step / _WARM_UP_STEPS, cooling, 1)
            recent.append(trainer.step(rate, rng, step % _STEPS_A_ROOM == 0))
            bar.set_postfix_str(f"SDR {np.nanmean(recent):.2f} dB", refresh=False)
            bar.update()
            if step % _STEPS_A_CHECKPOINT == 0 or step == n_steps:
                save_checkpoint(checkpoint, *state, step)
        export(trainer.network, output)
