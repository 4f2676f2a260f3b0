"""What ``sksep live`` says while it runs."""

import math
import shutil
import sys
import time
from contextlib import suppress

import numpy as np

from .._basics.checks import count_of
from .._io.capture import Inbox
from .._tasks.stream import Stream
from ._console import note, printable

_SECONDS_A_LINE, _SECONDS_A_WARNING, _LOAD_SECONDS = 0.2, 10, 2
# A backlog that is long and growing, of audio that takes longer to separate than to play.
_BEHIND_SECONDS = 0.5


class Status:
    """Shows who is talking and the time to spare, and says whatever is lost or late."""

    def __init__(
        self,
        stream: Stream,
        inbox: Inbox,
        channels: list[int],
        *,
        is_live: bool,
        verbose: bool | None,
    ) -> None:
        self._stream, self._inbox, self._channels, self._is_live = stream, inbox, channels, is_live
        self._is_shown = sys.stderr.isatty() if verbose is None else verbose
        self.n_times = self._n_bad = self._width = 0
        self._worked = self._heard = 0.0
        self._shown_at = self._began = time.monotonic()
        self._said: dict[str, tuple[str, float]] = {}
        self._dead = stream.dead

    def update(self, n_times: int, n_bad: int, seconds: float) -> None:
        """Note a push of some samples, of which some were not finite, and how long it took."""
        stream, now = self._stream, time.monotonic()
        self.n_times, self._n_bad = self.n_times + n_times, self._n_bad + n_bad
        kept = math.exp(-n_times / stream.sample_rate / _LOAD_SECONDS)
        self._worked = kept * self._worked + seconds
        self._heard = kept * self._heard + n_times / stream.sample_rate
        for i in np.flatnonzero(stream.dead != self._dead):
            news = (
                "is back" if self._dead[i] else "has gone silent: it is left out until it is back"
            )
            self._warn(f"{i} {news}", f"at {self._clock}, channel {self._channels[i] + 1} {news}")
        self._dead = stream.dead
        # A pipe that is fed from a file has a backlog too, but is separated faster than it plays.
        waiting = self._inbox.n_waiting / stream.sample_rate
        behind = min(waiting, now - self._began - self.n_times / stream.sample_rate)
        if self._is_live and behind > _BEHIND_SECONDS:
            self._warn(
                "behind",
                f"not keeping up: {behind:.1f} s behind. Use a lower rate, fewer channels or "
                "sources, a longer --latency, or a faster program after it",
            )
        self._tell_losses()
        if self._is_shown and now - self._shown_at > _SECONDS_A_LINE:
            self._shown_at = now
            self._show(self._line())

    def close(self, n_stray: int) -> None:
        """Clear the line, and give the totals. ``n_stray`` bytes made no whole frame."""
        self._said = {kind: (text, -math.inf) for kind, (text, _) in self._said.items()}
        self._tell_losses()
        if self._inbox.is_abandoned and self._inbox.n_waiting:
            seconds = self._inbox.n_waiting / self._stream.sample_rate
            self._warn("left", f"the last {seconds:.1f} s were still waiting, and are not written")
        if n_stray:
            self._warn("stray", f"the input ends with {count_of(n_stray, 'byte')} of a cut frame")
        self._show("")

    def _tell_losses(self) -> None:
        inbox = self._inbox
        if self._n_bad:
            found = count_of(self._n_bad, "sample")
            self._warn("bad", f"silence stands in for {found} of NaN, infinity or absurd size")
        if inbox.n_dropped:
            seconds = inbox.n_dropped / self._stream.sample_rate
            self._warn("dropped", f"too far behind: silence stands in for {seconds:.2f} s of audio")
        if inbox.n_overflows:
            times = count_of(inbox.n_overflows, "time")
            self._warn("overflow", f"the sound card has lost audio {times}: the computer is busy")

    def _warn(self, kind: str, text: str) -> None:
        """Say what is new, but no kind of thing too often."""
        said, when = self._said.get(kind, ("", -math.inf))
        if text != said and time.monotonic() - when > _SECONDS_A_WARNING:
            self._said[kind] = text, time.monotonic()
            self._show("")
            with suppress(OSError):  # After a hang-up there is no terminal.
                note(f"warning: {text}")

    @property
    def _clock(self) -> str:
        minutes, seconds = divmod(self.n_times // self._stream.sample_rate, 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"

    def _line(self) -> str:
        stream, azimuth = self._stream, self._stream.azimuth
        talkers = [
            stream.names[j]
            + ("" if azimuth is None or np.isnan(azimuth[j]) else f" at {azimuth[j]:.0f} deg")
            for j in np.flatnonzero(stream.active)
        ]
        spare = max(1 - self._worked / self._heard, 0)
        return f"{self._clock}  {spare:4.0%} to spare  talking: {', '.join(talkers) or 'nobody'}"

    def _show(self, line: str) -> None:
        line = printable(line)[: shutil.get_terminal_size().columns - 1]
        if line or self._width:
            with suppress(OSError):
                print(
                    f"\r{line:{self._width}}", end="" if line else "\r", file=sys.stderr, flush=True
                )
        self._width = len(line)
