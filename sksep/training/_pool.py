"""The supply of examples: other processes simulate rooms, and a pool lets each be used again."""

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
import torch
from joblib.externals.loky.backend.context import get_context
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader, Dataset

from .._basics.progress import use_thread_lock
from .._models.features import View
from ._batch import Batch
from ._examples import FEWEST_FRAMES, make_examples
from ._sounds import Sounds

# In frames. Most are short, for variety, and some are long, for the network's memory.
_CROP_LENGTHS = (48, 64, 64, 96)
_BATCHES_A_POOL = 60
_ROOMS_AHEAD = 6  # For each process. Some rooms take ten times as long as others.


@dataclass(frozen=True)
class Rooms(Dataset[list[Batch]]):
    """The examples of each room, which depend only on its number and the seed."""

    view: View
    sounds: Sounds
    seed: int

    def __getitem__(self, number: int) -> list[Batch]:
        rng = np.random.default_rng([self.seed, number])
        while not (examples := make_examples(self.view, self.sounds, rng)):
            pass
        return [Batch.of(example) for example in examples]

    def simulate(
        self, numbers: range, n_workers: int, device: torch.device
    ) -> Generator[list[Batch]]:
        """Give some rooms in turn, on a device."""
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=numbers,
            num_workers=n_workers,
            pin_memory=device.type == "cuda",
            # Unlike Python's own processes, these do not run the user's script again.
            multiprocessing_context=get_context("loky") if n_workers else None,
            worker_init_fn=_start_worker,
            prefetch_factor=_ROOMS_AHEAD if n_workers else None,
        )
        for room in loader:
            yield [example.to(device) for example in room]


def _start_worker(number: int) -> None:
    threadpool_limits(1)
    use_thread_lock()
    # With the default, each tensor is fetched in an exchange that waits for the busy worker.
    torch.multiprocessing.set_sharing_strategy("file_system")


class Pool:
    """Recent examples."""

    def __init__(self, batch_size: int) -> None:
        self._batch_size = batch_size
        self._examples: deque[tuple[torch.Size, int, Batch]] = deque(
            maxlen=_BATCHES_A_POOL * batch_size
        )

    def add(self, examples: list[Batch]) -> None:
        """Take some in, in place of the oldest."""
        self._examples.extend((one.covariances.shape, one.n_frames, one) for one in examples)

    def draw(self, rng: np.random.Generator) -> Batch:
        """Crop some examples of one shape.

        There are few lengths, since PyTorch prepares its convolutions anew for each.
        """
        shape, n_frames, _ = self._examples[rng.integers(len(self._examples))]
        most = max(n for n in (FEWEST_FRAMES, 32, *_CROP_LENGTHS) if n <= n_frames)
        length = min(int(rng.choice(_CROP_LENGTHS)), most)
        alike = [one for own, n, one in self._examples if own == shape and n >= length]
        chosen = [alike[i] for i in np.resize(rng.permutation(len(alike)), self._batch_size)]
        return Batch.join(
            [one.crop(int(rng.integers(one.n_frames - length + 1)), length) for one in chosen]
        )
