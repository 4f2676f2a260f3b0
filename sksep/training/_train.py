"""The training loop."""

from collections import deque
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .._basics.checks import check_integer
from .._basics.progress import progress_bar
from .._basics.types import Array
from .._engine.jobs import n_cores
from .._engine.threads import Threads
from .._io.files import PathLike
from .._models.density import softmax
from .._values.recording import Recording
from ..datasets import load_speech
from ._checkpoint import load_checkpoint, save_checkpoint
from ._examples import CROP_FRAMES, SPEECH_RATE, Example, make_example
from ._loss import sdr_and_gradient
from ._network import RefinerNetwork, export

_CROPS_A_STEP = 4
_STEPS_AN_EXAMPLE = 2
_POOL_SIZE = 200
_LEARNING_RATE = 2e-3
_WARM_UP_STEPS, _COOL_DOWN_SHARE = 100, 0.5
_STEPS_A_CHECKPOINT = 250


class _Trainer:
    """Learns from a pool of recent examples, since each costs more to make than to use."""

    def __init__(self, voices: list[Recording], device: str, threads: Threads) -> None:
        self.voices, self.device, self.threads = voices, torch.device(device), threads
        self.network = RefinerNetwork().to(self.device)
        head = self.network.head.weight
        hidden = [p for p in self.network.parameters() if p.ndim == 2 and p is not head]
        others = [p for p in self.network.parameters() if p.ndim != 2 or p is head]
        self.optimizers = [
            torch.optim.Muon(hidden, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0),
        ]
        self.pool: deque[Example] = deque(maxlen=_POOL_SIZE)

    def logits(self, features: Array) -> Tensor:
        inputs = torch.from_numpy(features).to(self.device, memory_format=torch.channels_last)
        with torch.autocast(self.device.type, torch.bfloat16):
            return self.network(inputs)

    def add_example(self, rng: np.random.Generator) -> None:
        self.pool.append(make_example(self.voices, rng, self.threads))

    def step(self, rate: float, rng: np.random.Generator) -> float:
        """Take one step, and give the mean SDR on the crops that it saw."""
        mean_sdr = 0.0
        for index in rng.integers(len(self.pool), size=_CROPS_A_STEP):
            example = self.pool[index]
            start = rng.integers(example.band.spectra.n_frames - CROP_FRAMES + 1)
            features, spectra, estimate, references = example.crop(int(start), CROP_FRAMES)
            logits = self.logits(features)
            shares = softmax(logits.detach().cpu().numpy()) + np.float32(1e-7)
            refined = replace(estimate, variances=np.ascontiguousarray(shares))
            sdr, gradient = sdr_and_gradient(spectra, refined, references)
            logits.backward(torch.from_numpy(gradient).to(self.device) / _CROPS_A_STEP)
            mean_sdr += sdr / _CROPS_A_STEP
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 2.0, error_if_nonfinite=True)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()
        return mean_sdr


def train_refiner(
    speech: PathLike | None,
    output: PathLike,
    *,
    n_steps: int = 12000,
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
    n_steps : int, default=12000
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
    voices = load_speech(speech, SPEECH_RATE)
    torch.manual_seed(random_state)
    torch.set_num_threads(n_cores(n_jobs))
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    with Threads(n_cores(n_jobs)) as threads, progress_bar(n_steps, "step", verbose) as bar:
        trainer = _Trainer(voices, device, threads)
        state = trainer.network, trainer.optimizers
        first = load_checkpoint(checkpoint, *state) if checkpoint.exists() else 0
        save_checkpoint(checkpoint, *state, first)
        bar.update(min(first, n_steps))
        rng = np.random.default_rng([random_state, first])
        for _ in range(min(_POOL_SIZE // 4, (n_steps - first + 1) // 2)):
            trainer.add_example(rng)
        recent: deque[float] = deque(maxlen=_STEPS_A_CHECKPOINT)
        for step in range(first + 1, n_steps + 1):
            if step % _STEPS_AN_EXAMPLE == 0:
                trainer.add_example(rng)
            cooling = (n_steps - step + 1) / (_COOL_DOWN_SHARE * n_steps)
            recent.append(
                trainer.step(_LEARNING_RATE * min(step / _WARM_UP_STEPS, cooling, 1), rng)
            )
            bar.set_postfix_str(f"SDR {np.mean(recent):.2f} dB", refresh=False)
            bar.update()
            if step % _STEPS_A_CHECKPOINT == 0 or step == n_steps:
                save_checkpoint(checkpoint, *state, step)
        export(trainer.network, output)
