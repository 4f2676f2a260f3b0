"""Running one job for each recording: in turn, side by side on the cores, or on a cluster."""

import os
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from .._basics.extras import require
from .._basics.progress import use_thread_lock
from ._console import MISTAKES, describe, note

type Job = Callable[[], Any]


@dataclass(frozen=True)
class Outcome:
    """How the job of some ``index`` ended. It holds only what can be sent between machines."""

    index: int
    result: Any = None
    error: str | None = None
    warnings: list[str] = field(default_factory=list)


class _Warnings:
    """Gathers each thread's warnings apart, as a cluster's worker runs several jobs at once.

    ``catch_warnings`` changes the whole process, so the first job enters it and the last leaves.
    """

    def __init__(self) -> None:
        self._lock, self._catching = threading.Lock(), ExitStack()
        self._lists: dict[int, list[str]] = {}

    def _show(self, message: object, *where: object, **more: object) -> None:
        if (own := self._lists.get(threading.get_ident())) is None:
            note(f"warning: {message}")
        elif str(message) not in own:
            own.append(str(message))

    @contextmanager
    def gathered(self) -> Iterator[list[str]]:
        with self._lock:
            if not self._lists:
                self._catching.enter_context(warnings.catch_warnings())
                warnings.simplefilter("always", UserWarning, append=True)
                warnings.showwarning = self._show
            own = self._lists[threading.get_ident()] = []
        try:
            yield own
        finally:
            with self._lock:
                del self._lists[threading.get_ident()]
                if not self._lists:
                    self._catching.close()


_WARNINGS = _Warnings()


def _attempt(index: int, job: Job) -> Outcome:
    with _WARNINGS.gathered() as heard:
        try:
            return Outcome(index, job(), warnings=heard)
        except MISTAKES as error:
            return Outcome(index, error=describe(error), warnings=heard)
        except Exception as error:  # Even a fault of sksep's must not cost the other recordings.
            return Outcome(index, error=f"failed unexpectedly: {error!r}", warnings=heard)


def _attempt_in_worker(folder: Path, index: int, job: Job) -> Outcome:
    os.chdir(folder)  # joblib reuses its workers, which may have started somewhere else.
    use_thread_lock()
    return _attempt(index, job)


def run_here(jobs: Sequence[Job], n_workers: int) -> Generator[Outcome]:
    """Yield each job's outcome as it ends. One worker is this process, and more are others."""
    parallel = Parallel(n_workers, return_as="generator_unordered", batch_size=1)
    attempt = delayed(partial(_attempt_in_worker, Path.cwd()) if n_workers > 1 else _attempt)
    try:
        yield from parallel(attempt(index, job) for index, job in enumerate(jobs))
    except BrokenExecutor:
        raise MemoryError(
            "a worker was killed, most likely for want of memory: pass a lower --n-jobs. "
            "The recordings listed so far are whole"
        ) from None


def run_on_cluster(jobs: Sequence[Job], address: str) -> Generator[Outcome]:
    """Yield each job's outcome as it ends on a Dask cluster."""
    dask = require("distributed", "dask", "--scheduler")
    with dask.Client(address, set_as_default=False) as client:
        futures = {
            client.submit(_attempt, index, job, pure=False): index for index, job in enumerate(jobs)
        }
        for future in dask.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except Exception as error:  # Its worker died, or cannot import sksep.
                yield Outcome(futures[future], error=f"the cluster could not run it: {error!r}")
