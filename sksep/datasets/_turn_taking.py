"""Who says what when: dry speech cut into turns, on a grid of 10 ms frames."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import binary_dilation, binary_opening

from .._basics.types import Array

FRAMES_A_SECOND = 100
LEAST_FRAMES_A_TURN = 50
"""Turns are shortened to this, at most, to let everyone speak in a short conversation."""

# All of these are in frames.
_SHORTEST, _LONGEST = 100, 600
_SHORTEST_RARE = 200  # A turn of someone who says little.
_GAPS, _OVERLAPS = (10, 80), (30, 200)
_OWN_GAP = 40  # More than the 0.35 s across which a person's turns count as one.
_PAUSE_MARGIN = 15  # Kept on each side of a pause, which so stays under 0.35 s.
_CUT_SLACK = 25  # How far a turn's end may move to fall between words.
_SHORTEST_SOUND = 3

# Below this share of the vowels' power lie breaths, and the noise of the dry recording.
_LEAST_SPEECH = 10 ** (-27 / 10)
_FADE_SHARE = 0.5


class Talker:
    """Reads through one voice, going round, with its long pauses shortened."""

    def __init__(self, signal: Array, frame_length: int, rng: np.random.Generator) -> None:
        frames = signal[: len(signal) // frame_length * frame_length].reshape(-1, frame_length)
        power = frames.var(axis=1, dtype=float)
        if not power.any():
            raise ValueError("it is silent")
        vowels = np.average(power, weights=power)
        sounds = binary_opening(power > _LEAST_SPEECH * vowels, np.ones(_SHORTEST_SOUND))
        if not sounds.any():
            raise ValueError("it holds only clicks")
        kept = binary_dilation(sounds, iterations=_PAUSE_MARGIN)
        self.frames, self.power, self.sounds = frames[kept], power[kept], sounds[kept]
        self.place = int(rng.integers(len(self.frames)))
        self._cut(1, 2 * _CUT_SLACK)

    def _cut(self, least: int, most: int) -> Array:
        """Give the next frames, which start and end with sound and are followed by the least."""
        self.place += int(np.roll(self.sounds, -self.place).argmax())
        ahead = (self.place + np.arange(most + _SHORTEST_SOUND)) % len(self.frames)
        after = np.convolve(self.power[ahead[1:]], np.ones(_SHORTEST_SOUND), "valid")
        ends = np.flatnonzero(self.sounds[ahead[:most]])
        ends = ends[ends >= min(least - 1, ends[-1])]
        length = int(ends[after[ends].argmin()]) + 1
        self.place += length
        return self.frames[ahead[:length]]

    def say(self, wanted: int, least: int, most: int) -> Array:
        """Give about ``wanted`` frames, and at most ``most``, as ``(n_frames, frame_length)``."""
        most = min(max(wanted, least) + _CUT_SLACK, most)
        frames = self._cut(min(max(most - 2 * _CUT_SLACK, least), most), most)
        fade = np.linspace(0, 1, int(_FADE_SHARE * frames.shape[1]) + 2)[1:-1]
        frames[0, : len(fade)] *= fade
        frames[-1, -len(fade) :] *= fade[::-1]
        return frames


def take_turns(
    talkers: Sequence[Talker],
    n_turns: Sequence[int | None],
    n_frames: int,
    rng: np.random.Generator,
) -> Iterator[tuple[int, int, Array]]:
    """Yield each turn's talker, first frame and frames. They first speak in their own order.

    ``n_turns`` fixes the turns of some talkers. The others share the rest of the time.
    """
    regulars = [j for j, count in enumerate(n_turns) if count is None]
    owed = np.array([count or 1 for count in n_turns])
    shortest = min(_SHORTEST, n_frames // int(owed.sum()))
    ends = np.full(len(talkers), -_OWN_GAP)
    who, start, n_heard = -1, -1, 0
    while True:
        n_owed, left = int(owed.sum()), n_frames - int(ends.max(initial=0))
        # Turns that are owed are spread over the time that is left, but everyone who will
        # speak often comes in at once.
        usual_turns_left = 2 * left / (_SHORTEST + _LONGEST)
        if n_heard <= max(regulars, default=0):
            who = n_heard
        elif n_owed and (not regulars or rng.random() * (usual_turns_left - 2) < n_owed):
            who = _another(np.flatnonzero(owed[: n_heard + 1]).tolist(), who, rng)
        elif regulars:
            who = _another(regulars, who, rng)
        else:
            return
        overlaps = n_heard and rng.random() < 0.5
        shift = int(-rng.integers(*_OVERLAPS) if overlaps else rng.integers(*_GAPS))
        begin = max(n_frames - left + shift, start + shortest // 3, int(ends[who]) + _OWN_GAP)
        if not n_owed and begin > n_frames - shortest:
            return
        owed[who] = max(owed[who] - 1, 0)
        n_to_fit = int(owed.sum()) + 1
        start = max(min(begin, n_frames - n_to_fit * shortest), start + 1)
        least = shortest if who in regulars else _SHORTEST_RARE
        most = min(_LONGEST, (n_frames - start) // n_to_fit)
        frames = talkers[who].say(int(rng.integers(least, _LONGEST)), least, most)
        yield who, start, frames
        ends[who], n_heard = start + len(frames), max(n_heard, who + 1)


def _another(candidates: list[int], last: int, rng: np.random.Generator) -> int:
    """Choose a talker, and not the last one if there is any other."""
    return int(rng.choice([j for j in candidates if j != last] or candidates))
