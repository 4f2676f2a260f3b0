"""Running the diarization over a recording, wherever its audio is kept."""

from collections.abc import Iterator

import numpy as np

from .._basics.progress import progress_bar
from .._basics.types import Array
from .._engine.blocks import read_blocks
from .._engine.spectra import Spectra
from .._engine.threads import Threads
from .._models.diarization import Diarization, Diarizing
from .inspection import Inspection

# More channels tell seats apart no better, and cost their square.
_MOST_CHANNELS = 8
_USUAL_PASSES = 4


def hear_talkers(
    inspection: Inspection, count: int | None, threads: Threads, verbose: int | None
) -> Diarization | None:
    """Find who talks when, if anyone does. ``count`` is the number of people, if it is known."""
    recording, pauses = inspection.healthy, inspection.pauses
    if not pauses.changing.any():
        return None
    if recording.n_channels > _MOST_CHANNELS:
        spread = np.linspace(0, recording.n_channels - 1, _MOST_CHANNELS)
        recording = recording.pick(spread.round().astype(int))
    sounding = ~(pauses.faint | pauses.steady)
    with progress_bar(_USUAL_PASSES * int(sounding.sum()), "frame", verbose) as bar:

        def read(frames: Array, longest: int) -> Iterator[Spectra]:
            for block in read_blocks(recording.samples, pauses.stft, frames, longest, threads, 0):
                bar.update(min(block.n_frames, bar.total - bar.n))
                yield block

        found = Diarizing(read, sounding, pauses.stft, threads).find(count)
        bar.update(bar.total - bar.n)
    return found
