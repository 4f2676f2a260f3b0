"""Separate the sounds in a microphone-array recording by using what is known of the room."""

import os

import lazy_loader

from ._basics import pickling as _pickling

__version__ = "0.1.0"

# onnxruntime reads this once, as it loads, whether for sksep or for PyTorch's exporter.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_new = _pickling.new


def __getattr__(name: str) -> object:
    value = globals()[name] = _load(name)
    _pickling.pickle_publicly()
    return value
