"""What the turns of a recording tell a separator."""

from dataclasses import dataclass

import numpy as np

from .._basics.types import Array
from .._engine.blocks import block_frames, read_blocks
from .._engine.stft import Stft
from .._engine.threads import Threads
from .._models import activity
from .._models.conversation import Seating
from .._models.tuning import Tuning
from .._values.recording import Recording
from .._values.turns import Turns
from .inspection import Inspection


@dataclass(frozen=True)
class Guidance:
    """Flags are ``(n_sources, n_frames)``."""

    audible: Array
    """Where each may be heard: their turns, and the reverberation after them."""
    fitted: Array
    """The frames in which anyone is."""
    seating: Seating

    @classmethod
    def of(cls, inspection: Inspection, stft: Stft, tuning: Tuning, threads: Threads) -> Guidance:
        """Learn each person's place from their turns, in one pass over the audio."""
        recording, pauses = inspection.healthy, inspection.pauses
        numbers = {name: j for j, name in enumerate(recording.names)}
        turns = [(numbers[name], start, end) for name, start, end in heard_turns(recording)]
        times = stft.times(np.arange(stft.n_frames(recording.n_times)))
        half = stft.n_fft / stft.sample_rate / 2
        talking = activity.flags(turns, len(numbers), times, 0, half)
        audible = activity.flags(turns, len(numbers), times, half + tuning.lead, half + tuning.tail)
        fitted = audible.any(axis=0)
        fitted &= pauses.on(stft, recording.n_times, ~(pauses.faint | pauses.steady))
        longest = block_frames(stft, recording.n_channels, 2, None)
        blocks = read_blocks(recording.samples, stft, fitted, longest, threads, n_pauses=0)
        return cls(audible, fitted, Seating.of(blocks, talking, stft, tuning, threads))


def heard_turns(recording: Recording) -> Turns:
    """Give a recording's turns, cut at its end, with their short pauses bridged."""
    duration = recording.duration
    inside = (
        (name, start, min(end, duration))
        for name, start, end in recording.turns or ()
        if start < duration
    )
    return Turns(inside).merged(activity.LONGEST_PAUSE - 1e-6)
