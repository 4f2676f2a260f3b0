"""One pool of threads for a call, with BLAS held to one thread inside it."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  The controller sees only the libraries that are loaded.
from threadpoolctl import ThreadpoolController

# joblib sets both in its workers, and Dask the second.
_LIMIT_VARIABLES = ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS")
_limit_lock = threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _blas_counts() -> list[int]:
    return [library.num_threads or 1 for library in _blas().lib_controllers]


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, and undo only what this call changed.

    A limit may be the whole process's, and threadpoolctl lets only the thread that set it lift
    it. A call that finds another's limit must not later "restore" it, for that would be for good.
    """
    with ExitStack() as limit:
        if max(_blas_counts(), default=1) > 1:
            with _limit_lock:
                before = _blas_counts()
                limit.enter_context(_blas().limit(limits=1))
                if _blas_counts() == before:
                    limit.close()
        try:
            yield
        finally:
            with _limit_lock:
                limit.close()


def blas_threads() -> int | None:
    """Give the BLAS thread limit in force, or None if there is none to be found."""
    # threadpoolctl cannot see Apple's Accelerate, whose limit is in the environment.
    words = (os.environ.get(name, "") for name in _LIMIT_VARIABLES)
    return min(_blas_counts() or [int(word) for word in words if word.isdecimal()], default=None)


class Threads:
    """Run tasks that release the GIL on ``count`` threads, the caller's among them.

    Callers cut their work into tasks by its size alone, never by ``count``, so that results
    are the same to the bit on any number of cores. The thread that enters it must leave it.
    """

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(max(count - 1, 1), "sksep")
        self._exit = ExitStack()

    def __enter__(self) -> Threads:
        self._exit.enter_context(_one_blas_thread())
        self._exit.enter_context(self._pool)
        return self

    def __exit__(self, *error: object) -> None:
        self._exit.close()

    def map_nested[Item, Result](
        self, function: Callable[[Item, Threads], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Give ``function(item, threads)`` for each item. A lone item has all the threads."""
        if len(items) == 1:
            return [function(items[0], self)]
        return self.map(lambda item: function(item, Threads()), items)

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Give ``function(item)`` for each item, in order."""
        results: dict[int, Result] = {}
        queue = iter(range(len(items)))

        def work() -> None:
            # Some limits are a thread's own, and a concurrent call may have lifted a shared one.
            with _one_blas_thread():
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
