"""One pool of threads for a call, with BLAS held to one thread inside it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  The controller sees only the libraries that are loaded.
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


class _BlasLimit:
    """The process has one BLAS limit, so the last of any concurrent calls restores it."""

    def __init__(self) -> None:
        self.libraries = ThreadpoolController().select(user_api="blas")
        self.lock = threading.Lock()
        self.restore = ExitStack()
        self.n_holders = 0

    @contextmanager
    def hold(self) -> Iterator[None]:
        with self.lock:
            if not self.n_holders:
                self.restore.enter_context(self.libraries.limit(limits=1))
            self.n_holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.n_holders -= 1
                if not self.n_holders:
                    self.restore.close()


_blas_limit = cache(_BlasLimit)


def blas_threads() -> int | None:
    """Give the BLAS thread limit in force, or None if this BLAS does not tell."""
    return min(
        (found.num_threads for found in _blas_limit().libraries.lib_controllers), default=None
    )


class Threads:
    """Run tasks that release the GIL on ``count`` threads, the caller's among them.

    Callers cut their work into tasks by its size alone, never by ``count``, so that results
    are the same to the bit on any number of cores.
    """

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(max(count - 1, 1), "sksep")
        self._exit = ExitStack()

    def __enter__(self) -> "Threads":
        self._exit.enter_context(_blas_limit().hold())
        self._exit.enter_context(self._pool)
        return self

    def __exit__(self, *error: object) -> None:
        self._exit.close()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Give ``function(item)`` for each item, in order."""
        results: dict[int, Result] = {}
        queue = iter(range(len(items)))

        def work() -> None:
            for index in queue:
                results[index] = function(items[index])

        helpers = [self._pool.submit(work) for _ in range(min(self.count, len(items)) - 1)]
        try:
            work()
        finally:
            list(queue)  # After an error or Ctrl-C, leave the helpers nothing more to start.
            wait(helpers)
        for helper in helpers:
            helper.result()
        return [results[index] for index in range(len(items))]


def even_slices(length: int, count: int) -> list[slice]:
    """Cut ``range(length)`` into at most ``count`` slices of nearly one size."""
    count = max(min(count, length), 1)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]
