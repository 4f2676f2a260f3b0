"""Dereverberation alone, beside nara_wpe.

Early SDR here is of the whole mixture, against the talkers with only the first 50 ms of their
responses. The noise counts as error.
"""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator

import numpy as np
from _common import milliseconds, print_header, print_row, run_sections
from _conversations import five_conversations, hard_conversations, simulated_conversation
from _gss import nara_wpe
from threadpoolctl import threadpool_limits

from sksep import Dereverberator, Recording
from sksep.datasets import RecordedConversation, load_speech
from sksep.metrics import sdr

RATE = 16000


def ours(recording: Recording) -> np.ndarray:
    """Give the audio after the default dereverberator."""
    return Dereverberator(n_jobs=1, verbose=False).transform([recording])[0].audio


def early_sdr(early: np.ndarray, audio: np.ndarray) -> float:
    """Score ``(n_times, n_channels)`` audio."""
    return float(sdr(early[None], audio[None])[0])


def timed(method: Callable, recording: Recording) -> tuple[np.ndarray, float]:
    """Give a method's result, and the seconds that it takes of one core."""
    with threadpool_limits(1):
        start = time.process_time()
        return method(recording), time.process_time() - start


def dereverberation(arguments: Namespace) -> None:
    """Early SDR in dB, and processor time on one core"""
    voices = load_speech(arguments.data)
    made = five_conversations(voices, 0, arguments.measured) | hard_conversations(voices)
    ours(made["stereo"].recording)  # Loads the kernels.
    scores = "Untreated", "nara_wpe", "sksep"
    print_header("Conversation", "Channels", *scores, "nara_wpe's time", "sksep's", "Times as fast")
    for name, heard in made.items():
        recording, early = heard.recording, heard.early_images().sum(axis=0)
        results, times = zip(*(timed(it, recording) for it in (nara_wpe, ours)), strict=True)
        scores = [early_sdr(early, audio) for audio in (recording.audio, *results)]
        print_row(name, recording.n_channels, *scores, *milliseconds(times), times[0] / times[1])


def _pair(heard: RecordedConversation) -> tuple[np.ndarray, np.ndarray]:
    return heard.recording.audio, heard.early_images().sum(axis=0)


def _awkward_cases(voices: list[Recording]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield a name, some audio, and the early sound at its first few channels, which are sound."""
    rng, board = np.random.default_rng(0), simulated_conversation("board", voices)
    audio, early = _pair(board)
    clip, level = slice(5 * RATE, 7 * RATE), audio.std()
    yield "The board as it is", audio, early
    yield "A 2 s clip", audio[clip], early[clip]
    yield "One channel", audio[:, :1], early[:, :1]
    for snr, noise in (20, "noise 20 dB down"), (None, "no noise"):
        dry = _pair(simulated_conversation("board", voices, t60=0.12, snr=snr))
        yield f"T60 of 0.12 s, {noise}", *dry
        yield "A 2 s clip of that", dry[0][clip], dry[1][clip]
    for name, height in ("zeros", 0), ("hiss", 0.01 * level):
        pause = height * rng.normal(size=(60 * RATE, audio.shape[1]))
        pairs = (audio, pause), (early, 0 * pause)
        paused = [np.insert(sound, 30 * RATE, gap, axis=0) for sound, gap in pairs]
        yield f"A minute of {name} in the middle", *paused
    faults = {
        "dead": 0 * audio[:, 3],
        "noisy": audio[:, 3] + 3 * level * rng.normal(size=len(audio)),
        "copied": audio[:, 0],
    }
    for name, channel in faults.items():
        yield f"A {name} channel, scored on the others", np.c_[audio[:, :3], channel], early[:, :3]
    seats = board.responses[0], np.roll(board.responses[0], 1, axis=0)
    poses = [start // 20 % 2 for _, start, _ in board.conversation.turns]
    moved = board.conversation.record(seats, board.recording.scene, poses=poses)
    yield "All change seat every 20 s", *_pair(moved)


def harm(arguments: Namespace) -> None:
    """The change in early SDR, in dB, where dereverberation could do harm"""
    print_header("Case", "Untreated", "nara_wpe", "sksep")
    for name, audio, early in _awkward_cases(load_speech(arguments.data)):
        recording, n_scored = Recording(audio, RATE), early.shape[1]
        results = audio, nara_wpe(recording), ours(recording)
        before, *after = (early_sdr(early, result[:, :n_scored]) for result in results)
        print_row(name, before, *(f"{score - before:+.1f}" for score in after))


if __name__ == "__main__":
    run_sections(__doc__, [dereverberation, harm])
