"""The ``sksep`` command: a thin shell over the API.

Parsing imports nothing heavy, so help is immediate. Each subcommand is a module with a ``run``.
"""

import importlib
import io
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ._console import MISTAKE, MISTAKES, complain, note
from ._parser import build_parser

_INTERRUPTED = 130


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Make a hang-up or a request to stop remove partial files, as Ctrl-C does."""
    is_main = threading.current_thread() is threading.main_thread()
    stops = [one for one in signal.Signals if is_main and one.name in ("SIGTERM", "SIGHUP")]
    # One that is ignored, as under nohup, stays ignored.
    stops = [one for one in stops if signal.getsignal(one) is signal.SIG_DFL]

    def stop(*_: object) -> None:
        for one in stops:  # A closing terminal hangs up twice, which would cut the clearing short.
            signal.signal(one, signal.SIG_IGN)
        raise KeyboardInterrupt

    for one in stops:
        signal.signal(one, stop)
    try:
        yield
    finally:
        for one in stops:
            signal.signal(one, signal.SIG_DFL)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _stopping_cleanly(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *where, **more: note(f"warning: {message}")
            command = importlib.import_module(f"._{arguments.command.replace('-', '_')}", __name__)
            return command.run(arguments) or 0
    except MISTAKES as error:
        complain(error)
        return MISTAKE
    except KeyboardInterrupt:
        with suppress(OSError):  # After a hang-up there is no terminal.
            note("interrupted")
        return _INTERRUPTED
