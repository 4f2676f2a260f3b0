"""Taking in audio on a thread of its own, so that a slow moment downstream loses none of it."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from .._basics.extras import require
from .._basics.types import Array
from .pcm import Pcm

_MOST_BYTES = 64 << 20
_CARD_SECONDS = 0.008
_POLL_SECONDS = 0.1


class Inbox:
    """Chunks that have arrived and wait their turn, in bounded memory."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[Array | None] = SimpleQueue()
        self._room = threading.Condition()
        self._n_bytes, self._is_stopped = 0, False
        self.error: BaseException | None = None
        """What ended the input, if it did not end well."""
        self.is_abandoned = False
        """Set this to give out no more of what is waiting."""
        self.n_waiting = 0
        """The samples in it."""
        self.n_dropped = 0
        """The samples that found it full, for which silence stands in."""
        self.n_overflows = 0
        """How often a sound card has lost audio of unknown length before it got here."""

    def put(self, chunk: Array, *, may_wait: bool) -> None:
        """Add ``(n, n_channels)`` samples. If it is full, wait, or else note their loss."""
        with self._room:
            while may_wait and self._n_bytes > _MOST_BYTES and not self._is_stopped:
                self._room.wait(_POLL_SECONDS)
            if self._is_stopped:
                return
            if self._n_bytes > _MOST_BYTES:
                self.n_dropped += len(chunk)
                chunk = np.broadcast_to(np.float32(0), chunk.shape)
            self._n_bytes += _held(chunk)
            self.n_waiting += len(chunk)
        self._queue.put(chunk)

    def end(self, error: BaseException | None = None) -> None:
        """Take no more. What has arrived is still given out. A signal handler may call it."""
        if not self._is_stopped:
            self._is_stopped, self.error = True, error
        self._queue.put(None)

    def fill_from(self, chunks: Iterable[Array]) -> None:
        """Start a thread that adds some chunks. It may be left waiting on a pipe at exit."""

        def fill() -> None:
            try:
                for chunk in chunks:
                    self.put(chunk, may_wait=True)
                    if self._is_stopped:
                        return
            except Exception as error:
                self.end(error)
            else:
                self.end()

        threading.Thread(target=fill, name="sksep input", daemon=True).start()

    def __iter__(self) -> Iterator[Array]:
        while not self.is_abandoned:
            try:  # On Windows, Ctrl-C does not interrupt a wait that has no limit.
                item = self._queue.get(timeout=_POLL_SECONDS)
            except Empty:
                continue
            if item is None:
                return
            with self._room:
                self._n_bytes -= _held(item)
                self.n_waiting -= len(item)
                self._room.notify()
            yield item


def _held(chunk: Array) -> int:
    return chunk.nbytes if any(chunk.strides) else 0


def _sounddevice() -> Any:
    try:
        return require("sounddevice", "live", "a sound card")
    except OSError as error:
        raise OSError(f"{error}: install it, as with apt install libportaudio2") from error


def list_cards() -> list[str]:
    """Describe each device that can record, with the number that picks it."""
    return [
        f"{device['index']}: {device['name']} ({device['max_input_channels']} channels)"
        for device in _sounddevice().query_devices()
        if device["max_input_channels"]
    ]


@contextmanager
def recording_card(name: str, pcm: Pcm, inbox: Inbox) -> Iterator[None]:
    """Fill an inbox from a sound card, which is picked by its number or by part of its name."""
    sounddevice, is_wanted = _sounddevice(), True

    def receive(samples: Array, n: int, time: Any, status: Any) -> None:
        inbox.n_overflows += status.input_overflow
        inbox.put(samples.copy(), may_wait=False)

    def finish() -> None:
        inbox.end(OSError(f"the device {name!r} has stopped") if is_wanted else None)

    try:
        card = sounddevice.InputStream(
            pcm.sample_rate,
            max(round(_CARD_SECONDS * pcm.sample_rate), 1),
            int(name) if name.isdecimal() else name,
            pcm.n_channels,
            "float32",
            callback=receive,
            finished_callback=finish,
        )
        card.start()
    except (sounddevice.PortAudioError, ValueError) as error:
        raise OSError(
            f"cannot record {pcm.n_channels} channels at {pcm.sample_rate} Hz from {name!r}: "
            f"{str(error).splitlines()[0]}. See sksep live --list-devices"
        ) from error
    try:
        yield
    finally:
        is_wanted = False
        card.close()
