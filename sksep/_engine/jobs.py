"""Sharing the cores among recordings, here or on a cluster."""

import numbers
import sys
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import joblib
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from .._basics.progress import progress_bar
from .threads import Threads, blas_threads

_ITEMS_A_CORE = 4


def _on_dask_worker() -> bool:
    dask = sys.modules.get("distributed")
    if dask is None:
        return False
    try:
        dask.get_worker()
    except ValueError:
        return False
    return True


_cpu_count = cache(joblib.cpu_count)


def n_cores(n_jobs: Any) -> int:
    """Give the most cores that a call may use."""
    available = _cpu_count()
    if n_jobs is None:
        # joblib limits BLAS in its worker processes, but cannot in its worker threads.
        in_thread = threading.current_thread() is not threading.main_thread()
        if in_thread and get_active_backend()[0].nesting_level:
            return 1
        return min(blas_threads() or available, available)
    if not isinstance(n_jobs, numbers.Integral) or isinstance(n_jobs, bool) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, got {n_jobs!r}")
    return min(int(n_jobs), available) if int(n_jobs) > 0 else max(available + 1 + int(n_jobs), 1)


def _on_threads[Item, Result](
    function: Callable[[Item, Threads], Result], item: Item, n_jobs: Any
) -> Result:
    with Threads(n_cores(n_jobs)) as threads:
        return function(item, threads)


def map_jobs[Item, Result](
    function: Callable[[Item, Threads], Result],
    items: Sequence[Item],
    n_jobs: int | None,
    verbose: int | None,
    unit: str = "recording",
    *,
    threaded: bool = True,
) -> list[Result]:
    """Give ``function(item, threads)`` for each item, on at most ``n_jobs`` cores in all.

    The kernels release the GIL, so joblib's threads do as well as processes and copy no
    audio. A ``parallel_config`` that names a backend takes their place. ``threaded`` tells
    whether ``function`` can use more than one thread.
    """
    backend, configured = get_active_backend()
    # Inside a search's task, the search has already spread the work.
    nested = bool(backend.nesting_level) or _on_dask_worker()
    cores = n_cores(configured if n_jobs is None and configured and not nested else n_jobs)
    each: int | None
    if nested or len(items) == 1:
        n_tasks, each = 1, cores
    elif getattr(get_active_backend(prefer="threads")[0], "uses_threads", False):
        # A few items are done sooner in turn, each on all the cores, than by starting a pool.
        n_tasks = cores if len(items) >= _ITEMS_A_CORE * cores or not threaded else 1
        each = cores // n_tasks
    else:
        # The user has named processes or a cluster. With no bound, each worker follows its own.
        n_tasks = n_jobs or configured or -1
        each = None if n_tasks == -1 else 1

    results = []
    with Threads(), progress_bar(len(items), unit, verbose if len(items) > 1 else False) as bar:
        made = (_on_threads(function, item, each) for item in items)
        if n_tasks != 1:
            return_as = "generator" if backend.supports_return_generator else "list"
            parallel = Parallel(n_tasks, prefer="threads", return_as=return_as)
            made = parallel(delayed(_on_threads)(function, item, each) for item in items)
        for result in made:
            results.append(result)
            bar.update()
    return results
