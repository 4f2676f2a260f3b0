"""``sksep live``"""

import os
import signal
import sys
import threading
import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from pathlib import Path

import numpy as np

from .._basics.checks import check_integer, check_sample_rate
from .._basics.types import Array
from .._estimators.online import OnlineSeparator
from .._io.audio import check_channels
from .._io.capture import Inbox, list_cards, recording_card
from .._io.decoding import STANDARD_INPUT
from .._io.files import write_text
from .._io.output_folder import Outputs, output_folder
from .._io.outputs import source_paths
from .._io.pcm import GrowingWav, Pcm, PcmReader
from .._tasks.meeting import TURNS_NAME
from .._tasks.stream import LARGEST_SAMPLE, Stream
from .._values.prior import Prior
from .._values.scene import Scene
from ._console import MISTAKE, MISTAKES, complain, print_paths
from ._status import Status

_MOST_STORED_CHANNELS = 1024
# Audio is pushed in pieces no longer than this, so that the status line keeps up with a backlog.
_SECONDS_A_PUSH = 0.25
# Room that is held back, so that the turns can still be written when the disk is full.
_RESERVED_BYTES = 1 << 20


def run(arguments: Namespace) -> int:
    if arguments.list_devices:
        print_paths(list_cards() or ["no device can record"])
        return 0
    _check(arguments)
    scene = Scene.from_file(arguments.scene) if arguments.scene else None
    prior = Prior.load(arguments.prior) if arguments.prior else None
    if not (prior or (scene and scene.n_sources) or arguments.n_sources is not None):
        raise ValueError("pass --n-sources N, a --scene that has [[sources]], or a --prior")
    pcm, reader, inbox = _described(arguments), None, Inbox()
    if arguments.device is None:
        reader = PcmReader(_opened(arguments.input), pcm)
        pcm = reader.pcm
    assert pcm is not None
    channels = [*range(pcm.n_channels)]
    if arguments.channels is not None:
        channels = [*check_channels(arguments.channels, pcm.n_channels)]
    if reader:  # A recorder upstream must not wait while the stream compiles.
        inbox.fill_from(reader.chunks())

    is_piped = arguments.output == "-"
    separator = OnlineSeparator(arguments.latency, arguments.n_sources, noise=True)
    stream = Stream(
        separator, pcm.sample_rate, len(channels), scene, prior, mono=True, keep_turns=not is_piped
    )
    is_file = reader is not None and reader.is_file
    status = Status(stream, inbox, channels, is_live=not is_file, verbose=arguments.verbose)
    outputs = None
    with _ending_on_signals(inbox, is_file=is_file), ExitStack() as stack:
        if is_piped:
            write = _to_stdout(pcm)
        else:
            folder = Path(arguments.output)
            inputs = arguments.input, arguments.scene, arguments.prior
            outputs = stack.enter_context(
                output_folder(folder, inputs=filter(None, inputs), overwrite=arguments.force)
            )
            write = stack.enter_context(_to_files(outputs, folder, stream))
        with ExitStack() as card:
            if reader is None:
                card.enter_context(recording_card(arguments.device, pcm, inbox))
            # What has been heard cannot be heard again, so a failure keeps it.
            failure = _separate(stream, inbox, channels, write, status, is_aligned=not is_piped)
        status.close(reader.n_stray if reader else 0)
        if not status.n_times:
            raise failure or ValueError("no audio arrived, so nothing is written")
    if outputs:
        print_paths(outputs.paths)
    if failure:
        complain(failure)
    return MISTAKE if failure else 0


def _check(arguments: Namespace) -> None:
    if arguments.output is None:
        raise ValueError("pass -o DIR, or -o - to write to the next program")
    if arguments.output == "-" and sys.stdout.isatty():
        raise ValueError("-o - writes raw samples: pipe them to a program, or redirect them")
    if arguments.input == STANDARD_INPUT and sys.stdin.isatty():
        raise ValueError("- reads the standard input: pipe a recorder into it, or pass --device")


def _described(arguments: Namespace) -> Pcm | None:
    """Give the layout that the options describe, if they do."""
    given = {"--format": arguments.format, "--rate": arguments.rate}
    given["--n-channels"] = arguments.n_channels
    if arguments.device is not None:
        given["--format"] = arguments.format or "s16le"
    missing = [option for option, value in given.items() if value is None]
    if len(missing) == len(given):
        return None
    if missing:
        kind = "raw input" if arguments.device is None else "a sound card"
        raise ValueError(f"{kind} needs {' and '.join(missing)} too")
    n_channels = check_integer("--n-channels", arguments.n_channels, 1, _MOST_STORED_CHANNELS)
    return Pcm(given["--format"], check_sample_rate(arguments.rate), n_channels)


def _opened(path: Path) -> BufferedReader:
    # Python aborts at exit if a thread still waits on sys.stdin's own buffer.
    source = sys.stdin.fileno() if path == STANDARD_INPUT else path
    return open(source, "rb", closefd=path != STANDARD_INPUT)


def _separate(
    stream: Stream,
    inbox: Inbox,
    channels: list[int],
    write: Callable[[Array], None],
    status: Status,
    *,
    is_aligned: bool,
) -> BaseException | None:
    """Run until the input ends, and give the error that ended it, if one did.

    Files line up with the input, so they skip the delay. A pipe gets a sample for each sample.
    """
    n_early, longest = stream.delay * is_aligned, round(_SECONDS_A_PUSH * stream.sample_rate)

    def send(images: Array) -> None:
        nonlocal n_early
        write(images[:, n_early:, 0])
        n_early = max(n_early - images.shape[1], 0)

    try:
        with warnings.catch_warnings():
            # The status says it, in the input's own numbers.
            warnings.filterwarnings("ignore", r"channel \d+ has gone silent")
            for chunk in inbox:
                for start in range(0, len(chunk), longest):
                    began, samples = time.perf_counter(), chunk[start : start + longest, channels]
                    is_bad = ~(abs(samples) <= LARGEST_SAMPLE)
                    images = stream.push(np.where(is_bad, 0, samples))
                    status.update(len(samples), int(is_bad.sum()), time.perf_counter() - began)
                    send(images)
            send(stream.flush())
    except BrokenPipeError:
        return None
    except MISTAKES as error:
        return error
    return inbox.error


def _to_stdout(pcm: Pcm) -> Callable[[Array], None]:
    """Give a writer of the talkers, without the noise. Nothing waits in a buffer."""

    def write(images: Array) -> None:
        data = memoryview(pcm.encode(images[:-1].T))
        while data:
            data = data[os.write(sys.stdout.fileno(), data) :]

    return write


@contextmanager
def _to_files(outputs: Outputs, folder: Path, stream: Stream) -> Iterator[Callable[[Array], None]]:
    paths = [outputs.stage(path) for path in source_paths(folder, stream.names, numbering=True)]
    turns = outputs.stage(folder / TURNS_NAME)
    with ExitStack() as stack:
        raw = [stack.enter_context(path.open("wb", buffering=0)) for path in paths]
        files = [GrowingWav(file, stream.sample_rate) for file in raw]

        def write(images: Array) -> None:
            for file, image in zip(files, images, strict=True):
                file.write(image)

        reserve = turns.with_suffix(".room")
        reserve.write_bytes(bytes(_RESERVED_BYTES))
        yield write
        reserve.unlink()
        for file in files:
            file.finish()
    write_text(turns, stream.turns.to_rttm("live"))


@contextmanager
def _ending_on_signals(inbox: Inbox, *, is_file: bool) -> Iterator[None]:
    """Make Ctrl-C, a hang-up or a request to stop end the input.

    What has arrived is still separated, unless it is from a file or Ctrl-C comes again.
    """
    is_main = threading.current_thread() is threading.main_thread()
    names = ("SIGINT", "SIGTERM", "SIGHUP") if is_main else ()
    before = {one: signal.getsignal(one) for one in signal.Signals if one.name in names}

    def stop(number: int, _: object) -> None:
        inbox.is_abandoned |= is_file or (number == signal.SIGINT and bool(heard))
        heard.append(number)
        inbox.end()

    heard: list[int] = []
    for one, handler in before.items():
        if handler is not signal.SIG_IGN:
            signal.signal(one, stop)
    try:
        yield
    finally:
        for one, handler in before.items():
            signal.signal(one, handler)
