"""Refiner files: ONNX networks, run by onnxruntime."""

import os
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from .._basics.types import Array
from .._engine.stft import Stft
from .._engine.threads import even_slices
from .._models.network import N_BINS, N_FEATURES, Network
from .archive import other_format
from .files import BUNDLED, PathLike, naming
from .onnx_runtime import open_session

FORMAT_KEY, FORMAT_VERSION = "sksep_refiner_version", 1
_BIN_WIDTHS = (6.5, 11.0)
_LARGEST_FILE = 64 << 20  # Fifteen times the bundled network. Parsing takes twice a file's size.
# The network runs on this many frames of all sources at once, to bound its memory, with
# more context on each side than it can see.
_FRAMES_A_RUN, _CONTEXT = 800, 20


def check_refiner(refiner: Any, stft: Stft) -> Path:
    """Give the file that a ``refiner`` parameter names, if it suits the STFT."""
    if not isinstance(refiner, str | os.PathLike):
        raise ValueError(f"refiner must be None, 'speech', a path or a function, got {refiner!r}")
    path = BUNDLED / "speech.onnx" if refiner == "speech" else Path(refiner)
    if not path.is_file():
        raise ValueError(f"refiner must be None, 'speech' or a file, and there is no file {path}")
    if not _BIN_WIDTHS[0] <= stft.bin_width <= _BIN_WIDTHS[1] or stft.n_bins < N_BINS:
        raise ValueError(
            "a refiner needs a sample rate of at least 6000 Hz and a window of about 128 ms, "
            f"got n_fft={stft.n_fft} at {stft.sample_rate} Hz: leave n_fft at None"
        )
    return path


def load_network(path: PathLike, n_threads: int) -> Network:
    """Give a refiner file's network."""
    status = Path(path).stat()
    if status.st_size > _LARGEST_FILE:
        raise ValueError(
            f"{path}: it is too large for a refiner: it has {status.st_size >> 20} MB, and the "
            f"limit is {_LARGEST_FILE >> 20} MB"
        )
    session = partial(
        _session, Path(path).absolute(), (status.st_mtime_ns, status.st_size), n_threads
    )
    session(os.getpid())

    def network(features: Array) -> Array:
        running = session(os.getpid())
        n_sources, _, _, n_frames = features.shape
        logits = np.empty((n_sources, N_BINS, n_frames), np.float32)
        longest = max(_FRAMES_A_RUN // n_sources, 4 * _CONTEXT)
        for run in even_slices(n_frames, -(-n_frames // longest)):
            start = max(run.start - _CONTEXT, 0)
            with naming(path):
                wide = _run(running, features[..., start : run.stop + _CONTEXT])
            logits[..., run] = wide[..., run.start - start : run.stop - start]
        return logits

    return network


@lru_cache(maxsize=4)
def _session(path: Path, stamp: object, n_threads: int, process: int) -> Any:
    """Open and check a file. It is opened anew when it changes, and in a forked process."""
    with naming(path):
        session = open_session(path, n_threads)
        version = session.get_modelmeta().custom_metadata_map.get(FORMAT_KEY)
        if version is None:
            raise ValueError("this ONNX model is not a sksep refiner: see sksep train-refiner")
        if version != str(FORMAT_VERSION):
            raise ValueError(other_format("refiner", version, FORMAT_VERSION))
        _run(session, np.zeros((2, N_FEATURES, N_BINS, 8), np.float32))
    return session


def _run(session: Any, features: Array) -> Array:
    try:
        [logits] = session.run(["logits"], {"features": np.ascontiguousarray(features)})
    except Exception as error:
        raise ValueError(f"the refiner does not take sksep's features ({error})") from error
    if logits.shape != features[:, 0].shape or not np.isfinite(logits).all():
        raise ValueError("the refiner is damaged: its output is not finite, or has the wrong shape")
    return np.asarray(logits)
