"""Conversations, with nothing known but the audio: separation, turns and the count."""

from argparse import Namespace

import numpy as np
from _common import pipeline, print_header, print_row, run_sections
from _conversations import (
    five_conversations,
    hard_conversations,
    seated_scene,
    simulated_conversation,
)
from scipy.optimize import linear_sum_assignment

from sksep import Diarizer, Recording, datasets, meeting_pipeline, separate
from sksep.metrics import diarization_error, sdr

_FAR_FROM_SPEAKING = 0.5


def bare(recording: Recording) -> Recording:
    """Give the audio alone."""
    return Recording(recording.audio, recording.sample_rate)


def matched(reference: np.ndarray, talkers: np.ndarray) -> np.ndarray:
    """Give each reference its best track. A person who was missed gets silence."""
    likeness = np.einsum("jt,kt->jk", reference[..., 0], talkers[..., 0])
    likeness /= np.linalg.norm(reference[..., 0], axis=1)[:, None] ** 2
    tracks = np.zeros_like(reference)
    people, found = linear_sum_assignment(likeness, maximize=True)
    tracks[people] = talkers[found]
    return tracks


def leak(recording: Recording, tracks: np.ndarray) -> float:
    """Give the tracks' level against the mixture's, where their owners are far from speaking."""
    times, heard, mixed = np.arange(recording.n_times) / recording.sample_rate, 0.0, 0.0
    for name, track in zip(recording.names, tracks, strict=True):
        silent = np.ones(len(times), bool)
        for _, start, end in (turn for turn in recording.turns if turn[0] == name):
            silent &= (times < start - _FAR_FROM_SPEAKING) | (times > end + _FAR_FROM_SPEAKING)
        heard += np.sum(track[silent] ** 2, dtype=float)
        mixed += np.sum(recording.audio[silent] ** 2, dtype=float)
    return 10 * np.log10(heard / mixed + 1e-10)


def conversations(arguments: Namespace) -> None:
    """Mean SDR, early SDR and leak in dB, and diarization error in percent"""
    speech, rows = datasets.load_speech(arguments.data), {}
    for seed in range(arguments.n_mixtures):
        five = five_conversations(speech, seed, arguments.measured)
        for name, one in (five | hard_conversations(speech, seed)).items():
            known, images, early = one.recording, one.images, one.early_images()
            [seated] = pipeline().fit_transform([known.replace(turns=None)])
            found = separate(meeting_pipeline(dereverberate=False), bare(known))
            tracks = matched(images, found.images[:-1])
            told = bare(known).replace(turns=known.turns)
            [guided] = meeting_pipeline(dereverberate=False).fit_transform([told])
            [dry] = meeting_pipeline().fit_transform([bare(known)])
            row = [sdr(images, each).mean() for each in (seated, tracks, guided[:-1])]
            row += [sdr(early, each).mean() for each in (seated, matched(early, dry[:-1]))]
            row += [leak(known, tracks), 100 * diarization_error(known.turns, found.turns)]
            rows.setdefault(name, []).append(row)
    print_header(
        "Conversation",
        "SDR: default, true seats",
        "SDR: meeting, told nothing",
        "SDR: meeting, true turns",
        "Early SDR: default, true seats",
        "Early SDR: meeting, dereverberated",
        "Leak",
        "Diarization error",
    )
    means = {name: np.mean(own, axis=0) for name, own in rows.items()}
    for title, is_hard in ("Mean of the ordinary ones", False), ("Mean of the hard ones", True):
        own = {name: row for name, row in means.items() if name.startswith("hard") == is_hard}
        for name, row in own.items():
            print_row(name.capitalize(), *row)
        print_row(f"**{title}**", *np.mean(list(own.values()), axis=0))


def counts(arguments: Namespace) -> None:
    """Right counts in random rooms, where one person is 10 dB down and one has two turns"""
    speech, rng = datasets.load_speech(arguments.data), np.random.default_rng(0)
    print_header(
        "Channels", *(f"{n} {'people' if n > 1 else 'person'}" for n in range(1, 9)), "Error (%)"
    )
    for n_channels in 2, 4, 6, 8:
        cells, errors = [], []
        for n in range(1, 9):
            levels, n_turns = rng.uniform(-6, 0, n), [None] * n
            levels[:2] = [0, -10][:n]
            n_turns[-1] = 2 if n > 2 else None
            rooms = [datasets.random_scene(n_channels, n, rng) for _ in range(arguments.n_mixtures)]
            X, _ = datasets.make_conversations(
                rooms, speech, duration=40 + 6 * n, levels=levels, n_turns=n_turns, random_state=rng
            )
            found = Diarizer().transform(list(map(bare, X)))
            cells.append(f"{sum(one.n_sources == n for one in found)} of {len(X)}")
            errors += [diarization_error(a.turns, b.turns) for a, b in zip(X, found, strict=True)]
        print_row(n_channels, *cells, 100 * np.mean(errors))


def special(arguments: Namespace) -> None:
    """One person's SDR in dB: speaking alone, and with true turns after a change of seat"""
    speech, pipe = datasets.load_speech(arguments.data), meeting_pipeline(dereverberate=False)
    print_header("Array", "Alone: microphone", "Alone: meeting", "Stays", "Changes seat")
    for array in "board", "stereo", "circle":
        rows = []
        for seed in range(arguments.n_mixtures):
            one = simulated_conversation(array, speech, seed)
            scene, spoken = one.recording.scene, one.conversation
            alone = Recording(one.recording.audio - one.images[1:].sum(axis=0), 16000)
            row = [
                sdr(one.images[:1], it[:1])[0]
                for it in (alone.audio[None], pipe.fit_transform([alone])[0])
            ]

            elsewhere = seated_scene(array, 0.45, np.random.default_rng(seed))
            gaps = np.linalg.norm(elsewhere.sources[:, None] - scene.sources, axis=2).min(axis=1)
            other = datasets.room_responses(elsewhere, max_order=36)[gaps.argmax()]
            responses = np.stack([datasets.room_responses(scene, max_order=36)] * 2)
            responses[1, 0] = 0
            responses[1, 0, : len(other)] = other[: responses.shape[2]]
            for moves in False, True:
                poses = [int(moves and start > 30) for _, start, _ in spoken.turns]
                heard = spoken.record(responses, scene, poses=poses)
                [images] = pipe.fit_transform([bare(heard.recording).replace(turns=spoken.turns)])
                row.append(sdr(heard.images[:1], images[:1])[0])
            rows.append(row)
        print_row(array.capitalize(), *np.mean(rows, axis=0))


if __name__ == "__main__":
    run_sections(__doc__, [conversations, counts, special], n_mixtures=2)
