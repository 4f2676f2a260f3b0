"""Who spoke when."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .._basics.checks import check_number, count_of
from .._io import rttm
from .._io.files import PathLike, naming, write_text
from .value import ComparableValue

type Turn = tuple[str, float, float]


class Turns(ComparableValue):
    """Who spoke when. It iterates over ``(name, start, end)`` in order of start.

    Parameters
    ----------
    turns : iterable of (str, float, float), optional
        A person's name, and the start and end of one of their turns in seconds. Turns may
        overlap and come in any order. Those of no length are dropped.

    Examples
    --------
    >>> from sksep import Turns
    >>> turns = Turns([("Bo", 2.5, 4), ("Ann", 0, 3), ("Bo", 4.25, 5)])
    >>> turns.names
    ('Ann', 'Bo')
    >>> turns.talk_time
    {'Ann': 3.0, 'Bo': 2.25}
    >>> list(turns.merged(gap=0.3))
    [('Ann', 0.0, 3.0), ('Bo', 2.5, 5.0)]
    """

    _turns: tuple[Turn, ...]

    def __init__(self, turns: Iterable[Turn] = ()) -> None:
        if isinstance(turns, str) or not isinstance(turns, Iterable):
            raise ValueError(
                f"turns must be a list of (name, start, end), got {turns!r:.80}: "
                "Turns.from_file reads an RTTM file"
            )
        checked = sorted(map(_check_turn, turns), key=lambda turn: (turn[1], turn[2], turn[0]))
        self._set(_turns=tuple(turn for turn in checked if turn[2] > turn[1]))

    @classmethod
    def from_file(cls, path: PathLike, recording: str | None = None) -> Turns:
        """Read an RTTM file.

        Parameters
        ----------
        path : path-like
        recording : str, optional
            Which recording to read, as the second column names it. It is needed only if the
            file holds several.
        """
        with naming(path):
            return cls(rttm.choose(rttm.read(path), recording))

    def to_file(self, path: PathLike, recording: str | None = None) -> None:
        """Write an RTTM file, whole or not at all, with times to the microsecond.

        Parameters
        ----------
        path : path-like
        recording : str, optional
            The name in the second column. By default it is the file's, less its suffix.
        """
        write_text(path, self.to_rttm(Path(path).stem if recording is None else recording))

    def to_rttm(self, recording: str) -> str:
        """Give the text of an RTTM file. The texts of several recordings can be joined."""
        return rttm.dumps(self, recording)

    @property
    def names(self) -> tuple[str, ...]:
        """The people, in order of first speech."""
        return tuple(dict.fromkeys(name for name, _, _ in self))

    @property
    def talk_time(self) -> dict[str, float]:
        """The seconds for which each person spoke. Their own overlaps count once."""
        seconds = dict.fromkeys(self.names, 0.0)
        for name, start, end in self.merged():
            seconds[name] += end - start
        return seconds

    def merged(self, gap: float = 0) -> Turns:
        """Join each person's turns that overlap, or are at most ``gap`` seconds apart."""
        gap = check_number("gap", gap)
        finished: list[Turn] = []
        latest: dict[str, Turn] = {}
        for name, start, end in self:
            if name in latest:
                _, earlier_start, earlier_end = latest[name]
                if start <= earlier_end + gap:
                    start, end = earlier_start, max(end, earlier_end)
                else:
                    finished.append(latest[name])
            latest[name] = name, start, end
        return Turns([*finished, *latest.values()])

    def __iter__(self) -> Iterator[Turn]:
        return iter(self._turns)

    def __len__(self) -> int:
        return len(self._turns)

    def __repr__(self) -> str:
        return f"Turns({count_of(len(self), 'turn')}, {count_of(len(self.names), 'talker')})"


def _check_turn(turn: Any) -> Turn:
    try:
        name, start, end = turn
    except TypeError, ValueError:
        raise ValueError(f"a turn must be (name, start, end), got {turn!r:.80}") from None
    if not (isinstance(name, str) and name.strip()):
        raise ValueError(f"a turn starts with a name, a non-empty string, got {turn!r:.80}")
    start = check_number(f"the start of a turn of {name!r}, in seconds,", start)
    end = check_number(f"the end of a turn of {name!r}, in seconds,", end)
    if end < start:
        raise ValueError(
            f"a turn of {name!r} ends at {end:g} s, before it starts at {start:g} s: "
            "give its end, not its duration"
        )
    return str(name), start, end
