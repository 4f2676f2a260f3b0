"""Running the diarization over a recording, wherever its audio is kept."""

from collections.abc import Iterator

from .._basics.progress import progress_bar
from .._basics.types import Array
from .._engine.blocks import read_blocks
from .._engine.spectra import Spectra
from .._engine.threads import Threads
from .._models.diarization import Diarization, Diarizing
from .._models.geometry import spread_out
from .inspection import Inspection

_USUAL_PASSES = 4


def hear_talkers(
    inspection: Inspection, count: int | None, threads: Threads, verbose: int | None
) -> Diarization | None:
    """Find who talks when, if anyone does. ``count`` is the number of people, if it is known."""
    recording, pauses = inspection.healthy, inspection.pauses
    if not pauses.changing.any():
        return None
    if len(channels := spread_out(recording.n_channels)) < recording.n_channels:
        recording = recording.pick(channels)
    sounding = ~(pauses.faint | pauses.steady)
    with progress_bar(_USUAL_PASSES * int(sounding.sum()), "frame", verbose) as bar:

        def read(frames: Array, longest: int) -> Iterator[Spectra]:
            for block in read_blocks(recording.samples, pauses.stft, frames, longest, threads, 0):
                bar.update(min(block.n_frames, bar.total - bar.n))
                yield block

        found = Diarizing(read, sounding, pauses.stft, threads).find(count)
        bar.update(bar.total - bar.n)
    return found
