"""numba's cache on disk, made safe across upgrades, full disks and damaged files."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from numba.core.caching import FunctionCache

# numba notices a change to a kernel's own file. All else that it compiles in is in these layers.
_LAYERS = ("_kernels", "_basics")


@cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for layer in _LAYERS:
        for path in sorted((Path(__file__).parents[1] / layer).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


class KernelCache(FunctionCache):
    """A cache that holds only code compiled from today's source, and never fails a call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # numba names the files after the function, so other source means other files.
        stamped = FunctionType(
            function.__code__, function.__globals__, closure=function.__closure__
        )
        stamped.__qualname__ = f"{function.__qualname__}.{_source_digest()}"
        super().__init__(stamped)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Give the compiled code, or None if it must be compiled."""
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file may raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        """Keep the compiled code if that can be done."""
        with suppress(Exception):  # The disk is full, or a damaged index could not be replaced.
            super().save_overload(sig, data)
