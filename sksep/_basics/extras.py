"""Imports of optional dependencies."""

import importlib
from typing import Any


def require(module: str, extra: str, purpose: str) -> Any:
    """Import a module, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}, from the extra sksep[{extra}]: "
            f'run pip install ".[{extra}]" in a clone of sksep'
        ) from error
