"""Refiner files: ONNX networks, run by onnxruntime."""

import os
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from .._basics.types import Array
from .._engine.stft import Stft
from .._engine.threads import even_slices
from .._models.features import FEWEST_BINS, FIRST_VIEW, SHARE_SCALE, View
from .._models.network import Network
from .archive import other_format
from .files import BUNDLED, PathLike, naming
from .onnx_runtime import open_session

FORMAT_KEY, FORMAT_VERSION = "sksep_refiner_version", 2
VIEW_KEY = "sksep_refiner_view"
_BIN_WIDTHS = (6.5, 11.0)
_LARGEST_FILE = 64 << 20  # Far more than the bundled network. Parsing takes twice a file's size.
# The network runs on this many frames of all sources at once, to bound its memory.
_FRAMES_A_RUN = 800


def check_refiner(refiner: Any, stft: Stft) -> Path:
    """Give the file that a ``refiner`` parameter names, if it suits the STFT."""
    if not isinstance(refiner, str | os.PathLike):
        raise ValueError(f"refiner must be None, 'speech', a path or a function, got {refiner!r}")
    path = BUNDLED / "speech.onnx" if refiner == "speech" else Path(refiner)
    if not path.is_file():
        raise ValueError(f"refiner must be None, 'speech' or a file, and there is no file {path}")
    if not _BIN_WIDTHS[0] <= stft.bin_width <= _BIN_WIDTHS[1] or stft.n_bins < FEWEST_BINS:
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
    opened = partial(_open, Path(path).absolute(), (status.st_mtime_ns, status.st_size), n_threads)
    view = opened(os.getpid()).view

    def run(features: Array) -> Array:
        n_sources, _, n_rows, n_frames = features.shape
        changes = np.empty((n_sources, n_rows, n_frames), np.float32)
        longest = max(_FRAMES_A_RUN // n_sources, 4 * view.context, 1)
        for part in even_slices(n_frames, -(-n_frames // longest)):
            start = max(part.start - view.context, 0)
            with naming(path):
                wide = opened(os.getpid()).run(features[..., start : part.stop + view.context])
            changes[..., part] = wide[..., part.start - start : part.stop - start]
        return changes

    return Network(view, run)


@lru_cache(maxsize=4)
def _open(path: Path, stamp: object, n_threads: int, process: int) -> Network:
    """Open and check a file. It is opened anew when it changes, and in a forked process."""
    with naming(path):
        session = open_session(path, n_threads)
        metadata = session.get_modelmeta().custom_metadata_map
        version = metadata.get(FORMAT_KEY)
        if version is None:
            raise ValueError("this ONNX model is not a sksep refiner: see sksep train-refiner")
        if version == "1":
            network = Network(FIRST_VIEW, partial(_run_first_format, session))
        elif version == str(FORMAT_VERSION):
            view = View.from_json(metadata.get(VIEW_KEY, ""))
            network = Network(view, partial(_run, session, "changes"))
        else:
            raise ValueError(other_format("refiner", version, FORMAT_VERSION))
        network.run(np.zeros((2, len(network.view.features), network.view.n_rows, 8), np.float32))
    return network


def _run(session: Any, output: str, features: Array) -> Array:
    try:
        [found] = session.run([output], {"features": np.ascontiguousarray(features)})
    except Exception as error:
        raise ValueError(f"the refiner does not take sksep's features ({error})") from error
    if found.shape != features[:, 0].shape or not np.isfinite(found).all():
        raise ValueError("the refiner is damaged: its output is not finite, or has the wrong shape")
    return np.asarray(found)


def _run_first_format(session: Any, features: Array) -> Array:
    """Format 1 gives the new logarithms of the shares, and its first feature holds the old."""
    return _run(session, "logits", features) - SHARE_SCALE * features[:, 0]
