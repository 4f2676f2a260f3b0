"""onnxruntime, with its telemetry off, and safe across a fork."""

import ctypes
import importlib
import os
import sys
import weakref
from pathlib import Path
from typing import Any

_sessions: weakref.WeakSet[Any] = weakref.WeakSet()


def _abandon_sessions() -> None:
    """Never free a parent's sessions, as that waits for threads that a forked child lacks."""
    for session in _sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_abandon_sessions)


def open_session(path: Path, n_threads: int) -> Any:
    """Open an ONNX model on the CPU. It serves only the process that opened it."""
    runtime = importlib.import_module("onnxruntime")
    runtime.disable_telemetry_events()  # The only switch left if the user loaded it first.
    options = runtime.SessionOptions()
    options.intra_op_num_threads = n_threads
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # It would set memory aside for each new length.
    # Its threads would otherwise spin on the cores that the kernels need next.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A model's external data is found from its path, but onnxruntime takes only UTF-8 paths.
    model: str | bytes = str(path)
    try:
        str(path).encode()
    except UnicodeEncodeError:
        model = path.read_bytes()
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", os.fsencode(path.parent)
        )
    try:
        session = runtime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base.
        raise ValueError(f"damaged, or not an ONNX model ({error})") from error
    _sessions.add(session)
    return session
