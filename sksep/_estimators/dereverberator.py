"""Taking the late reverberation out of recordings."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import scipy.fft

from .._basics.checks import check_integer, check_number
from .._basics.progress import progress_bar
from .._basics.types import Array
from .._engine.jobs import map_jobs, n_cores
from .._engine.samples import InMemory, Picked, Samples, join_chunks
from .._engine.stft import check_stft
from .._engine.threads import Threads
from .._io.spill import Spilled
from .._models.dereverberation import DELAY_SECONDS, WINDOW_SECONDS, Plan, Wpe
from .._values.recording import Recording, check_recordings
from .base import RecordingTransformer

_MOST_TAPS = _LONGEST_DELAY = 64
_MOST_ITERATIONS = 100


class Dereverberator(RecordingTransformer):
    """Take the late reverberation of speech out of every channel.

    It uses multichannel linear prediction (WPE), and needs no scene. The direct sound and the
    early echoes stay, so it can go before any other step. Pauses, bad channels, music,
    dry rooms and frequencies outside 75 Hz to 8 kHz are left as they are.

    The result of a recording on disk is kept in a temporary file, not in memory.

    Parameters
    ----------
    taps : int, optional
        How many past frames predict each frame, at low frequencies. By default they span
        320 ms, or less with over four channels. A short recording gets fewer than are asked.
    delay : int, optional
        How many frames back the prediction starts: echoes sooner than that are kept. By
        default, 48 ms, or the window's length if that is more. Under 4 s of sound gets one more.
    n_iter : int, default=3
        How many times the filter is fitted.
    n_fft : int, optional
        The window in samples. By default, about 48 ms.
    hop_length : int, optional
        By default, half the window.
    block_duration : float, default=30
        The most seconds of sound that share one filter.
    n_jobs : int, optional
        The most cores to use. ``None`` follows the BLAS thread limit.
    verbose : bool, optional
        Show a progress bar. By default, only for long work on a terminal.

    Examples
    --------
    >>> from sksep import Dereverberator
    >>> from sksep.datasets import make_conversations, table_scene
    >>> X, _ = make_conversations(table_scene(4, t60=0.6), duration=10)
    >>> [dry] = Dereverberator().transform(X)
    >>> dry.scene == X[0].scene, bool(dry.audio.std() < X[0].audio.std())
    (True, True)
    """

    _stateless = True

    def __init__(
        self,
        taps: int | None = None,
        delay: int | None = None,
        *,
        n_iter: int = 3,
        n_fft: int | None = None,
        hop_length: int | None = None,
        block_duration: float = 30,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self.taps = taps
        self.delay = delay
        self.n_iter = n_iter
        self.n_fft = n_fft
        self.hop_length = hop_length
        self.block_duration = block_duration
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: list[Recording], y: Any = None) -> Self:
        """Check the parameters. Nothing is learned."""
        n_cores(self.n_jobs)
        for recording in check_recordings(X):
            self._wpe(recording.sample_rate)
        return self

    def transform(self, X: list[Recording]) -> list[Recording]:
        """Give the recordings with drier audio, and all else as it was."""
        X = check_recordings(X)
        dried = map_jobs(self._dry, X, self.n_jobs, self.verbose)
        return [r.replace(samples=samples) for r, samples in zip(X, dried, strict=True)]

    def _wpe(self, sample_rate: int) -> Wpe:
        half = scipy.fft.next_fast_len(round(WINDOW_SECONDS * sample_rate / 2), real=True)
        n_fft = 2 * half if self.n_fft is None else self.n_fft
        stft = check_stft(sample_rate, n_fft, self.hop_length)
        # Frames that share samples would predict each other in any room.
        apart = -(-stft.n_fft // stft.hop_length)
        usual = max(round(DELAY_SECONDS * sample_rate / stft.hop_length), apart)
        if check_number("block_duration", self.block_duration) < 1:
            raise ValueError(f"block_duration must be at least 1 s, got {self.block_duration:g}")
        return Wpe(
            stft,
            None if self.taps is None else check_integer("taps", self.taps, 1, _MOST_TAPS),
            usual if self.delay is None else check_integer("delay", self.delay, 1, _LONGEST_DELAY),
            check_integer("n_iter", self.n_iter, 1, _MOST_ITERATIONS),
            float(self.block_duration),
        )

    def _dry(self, recording: Recording, threads: Threads) -> Samples:
        samples, wpe = recording.samples, self._wpe(recording.sample_rate)
        chunks = _dry_chunks(samples, wpe, threads, self.verbose)
        if _is_in_memory(samples):
            return InMemory(join_chunks(chunks, samples))
        spilled = Spilled(partial(_dry_again, samples, wpe, self.n_jobs), samples)
        spilled.fill(chunks)
        return spilled


def _is_in_memory(samples: Samples) -> bool:
    if isinstance(samples, Picked):
        return _is_in_memory(samples.whole)
    return isinstance(samples, InMemory)


def _dry_chunks(
    samples: Samples, wpe: Wpe, threads: Threads, verbose: int | None
) -> Iterator[Array]:
    rate, done = int(wpe.stft.sample_rate), 0
    with progress_bar(samples.n_times // rate, "s", verbose) as bar:
        for chunk in Plan.of(samples, wpe, threads).run(samples, threads):
            bar.update((done + len(chunk)) // rate - done // rate)
            done += len(chunk)
            yield chunk


def _dry_again(samples: Samples, wpe: Wpe, n_jobs: int | None) -> Iterator[Array]:
    with Threads(n_cores(n_jobs)) as threads:
        yield from _dry_chunks(samples, wpe, threads, False)
