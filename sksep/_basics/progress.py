"""Progress bars."""

import threading
from typing import Any

from tqdm import tqdm

# On a terminal, work that ends sooner than this shows no bar.
_QUIET_SECONDS = 2.0
_THREAD_LOCK = threading.RLock()


def progress_bar(total: float, unit: str, verbose: int | None, items: Any = None) -> Any:
    """Give a bar that shows always if ``verbose``, never if false, and on a terminal if None."""
    if verbose is None:
        return tqdm(items, total=total, unit=unit, disable=None, delay=_QUIET_SECONDS, leave=False)
    return tqdm(items, total=total, unit=unit, disable=not verbose)


def use_thread_lock() -> None:
    """Call this in a worker process. tqdm's own lock is a semaphore, which a worker can leak."""
    tqdm.set_lock(_THREAD_LOCK)
