"""Word errors and early SDR on conversations, beside guided source separation (GSS).

Each talker's true turns are cut from the first channel of their track. Whisper's transcript of
that is compared with its own transcript of the dry speech. It needs torch, transformers, jiwer
and nara_wpe, and downloads the model once.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from pathlib import Path

import jiwer
import numpy as np
from _common import print_header, print_row
from _conversations import five_conversations
from _gss import gss
from _recogniser import Recogniser, cut_turn
from scipy.optimize import linear_sum_assignment
from sklearn.pipeline import make_pipeline

from sksep import (
    Dereverberator,
    FullRankMAPSeparator,
    Recording,
    RoomGeometryPrior,
    meeting_pipeline,
    separate,
)
from sksep.datasets import RecordedConversation, load_speech
from sksep.metrics import sdr

# A method gives the tracks to recognise and those to score by SDR, each (n_sources, n_times).
type Method = Callable[[RecordedConversation], tuple[np.ndarray, np.ndarray]]


def one_microphone(heard: RecordedConversation) -> tuple[np.ndarray, np.ndarray]:
    """Give every talker the first channel as it is."""
    tracks = np.tile(heard.recording.audio[:, 0], (len(heard.images), 1))
    return tracks, tracks


def true_early_images(heard: RecordedConversation) -> tuple[np.ndarray, np.ndarray]:
    """Give what a perfect front end would. Its errors are the recogniser's own."""
    tracks = heard.early_images()[..., 0]
    return tracks, tracks


def with_seats(*steps: object) -> Method:
    """Give a pipeline the true scene, but not the turns."""

    def method(heard: RecordedConversation) -> tuple[np.ndarray, np.ndarray]:
        result = separate(make_pipeline(*steps), heard.recording.replace(turns=None))
        tracks = result.images[: len(heard.images), :, 0]
        return tracks, tracks

    return method


def blind(estimator: object) -> Method:
    """Give a pipeline only the audio. Its last image must be the noise.

    Each talker gets one track, in the order that fits best. One who is not found gets silence.
    """

    def method(heard: RecordedConversation) -> tuple[np.ndarray, np.ndarray]:
        bare = Recording(heard.recording.audio, heard.recording.sample_rate)
        found, true = separate(estimator, bare).images[:-1, :, 0], heard.images[..., 0]
        likeness = (true @ found.T) ** 2 / (
            np.outer(np.vecdot(true, true), np.vecdot(found, found)) + 1e-20
        )
        talkers, chosen = linear_sum_assignment(likeness, maximize=True)
        tracks = np.zeros_like(true)
        tracks[talkers] = found[chosen]
        return tracks, tracks

    return method


ROWS: dict[str, Method] = {
    "One microphone": one_microphone,
    "GSS, true turns": lambda heard: gss(heard.recording),
    "The default, true seats": with_seats(RoomGeometryPrior(), FullRankMAPSeparator()),
    "`Dereverberator`, then the default": with_seats(
        Dereverberator(), RoomGeometryPrior(), FullRankMAPSeparator()
    ),
    "The meeting pipeline, told nothing": blind(meeting_pipeline()),
    "The true early images": true_early_images,
}


def transcripts(
    recogniser: Recogniser, heard: RecordedConversation, tracks: np.ndarray
) -> list[list[str]]:
    """Give the words of each true turn, cut from its talker's track."""
    owned = dict(zip(heard.recording.names, tracks, strict=True))
    return recogniser.words([cut_turn(owned[who], *span) for who, *span in heard.recording.turns])


def count_errors(reference: list[list[str]], found: list[list[str]]) -> int:
    """Count the words that are changed, lost or added."""
    edits = jiwer.process_words(*([" ".join(clip) for clip in it] for it in (reference, found)))
    return edits.substitutions + edits.deletions + edits.insertions


def measure(rows: dict[str, Method], arguments: argparse.Namespace) -> None:
    """Print a row for each method, on rounds of the conversations until there are enough words."""
    recogniser, voices = Recogniser(arguments.output / "transcripts"), load_speech(arguments.data)
    n_words, n_errors, scores = defaultdict(int), defaultdict(int), defaultdict(list)
    for seed in count(arguments.seed):
        made = five_conversations(voices, seed, arguments.measured, duration=arguments.duration)
        for scene, heard in made.items():
            reference = transcripts(recogniser, heard, heard.conversation.signals)
            n_words[scene] += sum(map(len, reference))
            early = heard.early_images()[..., 0]
            for name, method in rows.items():
                tracks, scored = method(heard)
                found = transcripts(recogniser, heard, tracks)
                n_errors[name, scene] += count_errors(reference, found)
                scores[name].append(sdr(early, scored).mean())
        if sum(n_words.values()) >= arguments.n_words:
            break
    print(f"\n## Word errors in {sum(n_words.values()):,} words, and early SDR at channel 1\n")
    print_header("Method", *n_words, "Mean", "Early SDR, dB")
    for name in rows:
        rates = [n_errors[name, scene] / n for scene, n in n_words.items()]
        print_row(name, *(f"{r:.1%}" for r in [*rates, np.mean(rates)]), np.mean(scores[name]))


def parse_arguments() -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("rows", nargs="*", metavar="TEXT", help="only the rows whose names hold one of these")
    add("--data", type=Path, help="speech, a subfolder a speaker (default: the bundled voices)")
    add("--measured", type=Path, help="a folder with rooms/dirha, for the two measured rooms")
    add("--n-words", type=int, default=3000, help="the fewest words (default: 3000)")
    add("--duration", type=float, default=60, help="of each conversation, in seconds")
    add("--seed", type=int, default=0, help="of the first round of conversations")
    add("-o", "--output", type=Path, default=Path("results"), help="keeps the transcripts")
    arguments = parser.parse_args()
    for text in arguments.rows:
        if not any(text in name for name in ROWS):
            parser.error(f"no row's name holds {text!r}: they are {', '.join(map(repr, ROWS))}")
    return arguments


if __name__ == "__main__":
    given = parse_arguments()
    names = [name for name in ROWS if any(text in name for text in given.rows or [""])]
    measure({name: ROWS[name] for name in names}, given)
