"""Random recordings, separated by the default: what the refiner learns to mend."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.signal import resample_poly

from .._basics.types import Array
from .._engine.model import Estimate
from .._engine.spectra import Spectra
from .._engine.stft import Stft
from .._engine.threads import Threads
from .._estimators.dereverberator import Dereverberator
from .._estimators.full_rank import FullRankMAPSeparator
from .._models.features import Evidence, View, channel_pair
from .._models.full_rank import Refiner
from .._values.recording import Recording
from .._values.turns import Turns
from ..datasets import draw_conversation, mix
from ..datasets._conversations import early_part
from ..datasets._noise import background
from ._rooms import Place
from ._sounds import RATE, Sounds

_CHANNELS = {2: 0.62, 3: 0.08, 4: 0.16, 5: 0.01, 6: 0.05, 7: 0.03, 8: 0.04, 12: 0.01}
_SOURCES = {2: 0.15, 3: 0.35, 4: 0.45, 5: 0.05}
_KINDS = {"talk": 0.66, "babble": 0.08, "conversation": 0.08, "music": 0.11, "noises": 0.07}
_RECORDINGS_A_ROOM = 2
FEWEST_FRAMES = 16
_SOLOS_A_CONVERSATION = 2


class Example(NamedTuple):
    """What a refiner is given for one block, and the true images at a pair of its channels."""

    evidence: Evidence
    references: Array
    """Complex ``(n_sources, n_bins, 2, padded frames)``."""


class _Take(NamedTuple):
    """A recording, and the images to be had from it."""

    recording: Recording
    images: Array
    dry: bool


class _Spy(FullRankMAPSeparator):
    """Keeps what a refiner would be given."""

    seen: list[tuple[Spectra, Estimate]]

    def _network(self, stft: Stft) -> Refiner:
        def keep(frames: Spectra, estimate: Estimate, threads: Threads) -> Estimate:
            own = replace(estimate, variances=estimate.variances.copy())
            self.seen.append((frames, own))
            return estimate

        return keep


def _pick[Key](odds: dict[Key, float], rng: np.random.Generator) -> Key:
    return list(odds)[rng.choice(len(odds), p=list(odds.values()))]


def make_examples(view: View, sounds: Sounds, rng: np.random.Generator) -> list[Example]:
    """Simulate a room and a few recordings in it, and separate them."""
    kind, rate = _pick(_KINDS, rng), RATE // (2 if rng.random() < 0.1 else 1)
    n_channels, n_sources = _pick(_CHANNELS, rng), _pick(_SOURCES, rng)
    n_strays = int(rng.random() < 0.12)
    if kind == "babble":
        n_sources, n_strays = int(rng.choice([1, 2, 2, 2, 3])), int(rng.choice([0, 0, 3, 5]))
    if kind == "conversation" and rng.random() < 0.5:
        n_channels = int(rng.choice([4, 4, 6, 7]))
    place = Place.draw(n_channels, n_sources + n_strays, rate, rng)
    examples = []
    for _ in range(_RECORDINGS_A_ROOM if kind != "conversation" else 1):
        with warnings.catch_warnings(action="ignore"):  # Scenes are wrong on purpose.
            take = _record(kind, place, n_sources, sounds, rng)
            examples += _separate(view, take, rng)
    return examples


def _record(
    kind: str, place: Place, n_sources: int, sounds: Sounds, rng: np.random.Generator
) -> _Take:
    rate, responses, turns = place.sample_rate, place.heard(rng), None
    n_times = int(RATE * (30 if kind == "conversation" else rng.uniform(3.5, 11)))
    if kind == "conversation":
        voices = [Recording(talk, RATE) for talk in sounds.talkers(n_sources, 15 * RATE, rng)]
        names = [f"talker{j}" for j in range(n_sources)]
        spoken = draw_conversation(names, voices, duration=n_times / RATE, random_state=rng)
        signals, turns = list(spoken.signals), _found_turns(spoken.turns, rng)
    else:
        signals = _signals(kind, n_sources, n_times, sounds, rng)
    for _ in responses[n_sources:]:
        is_talk = kind == "babble" or rng.random() < 0.3
        signals.append((sounds.babble if is_talk else sounds.noise)(n_times, rng))
    signals = list(resample_poly(signals, rate, RATE, axis=1))
    images = mix(signals, responses)

    audio = images[:n_sources].sum(axis=0)
    noises = []
    if len(images) > n_sources:
        strays, snr = images[n_sources:].sum(axis=0), rng.uniform(5, 17)
        noises.append(strays * (audio.std() / (strays.std() or 1) * 10 ** (-snr / 20)))
    elif kind == "babble":
        babble = Recording(sounds.babble(3 * n_times, rng), RATE)
        noises.append(background(audio, place.scene, rate, rng.uniform(4, 17), babble, rng))
    if rng.random() < (0.95 if turns else 0.3):
        sound = Recording(sounds.noise(2 * n_times, rng), RATE) if rng.random() < 0.35 else None
        noises.append(background(audio, place.scene, rate, rng.uniform(8, 35), sound, rng))
    if rng.random() < 0.3:
        hiss = rng.standard_normal(audio.shape, np.float32)
        noises.append(hiss * audio.std() * 10 ** -rng.uniform(1.3, 3.5))

    prior = None if turns else place.prior(n_sources, rng)
    recording = Recording(audio + sum(noises), rate, prior=prior, turns=turns)
    dry = rng.random() < (0.6 if turns else 0.15 * (kind in ("talk", "babble")))
    if dry:
        images = mix(signals, early_part(responses, round(0.05 * rate)))
        if rng.random() < 0.85:
            [recording] = Dereverberator(n_jobs=1).transform([recording])
    order = [names.index(name) for name in turns.names] if turns else range(n_sources)
    return _Take(recording, images[order], dry)


def _signals(
    kind: str, n_sources: int, n_times: int, sounds: Sounds, rng: np.random.Generator
) -> list[Array]:
    """Give sources that all sound at once, at uneven levels, and some with a pause."""
    signals = sounds.talkers(n_sources, n_times, rng)
    if kind in ("music", "noises"):
        count = n_sources if rng.random() < 0.6 else int(rng.integers(1, n_sources))
        noises = [sounds.noise(n_times, rng) for _ in range(count * (kind == "noises"))]
        signals[:count] = noises or sounds.band(count, n_times, rng)
    spread = rng.choice([1, 3, 6])
    for signal in signals:
        signal *= 10 ** (rng.uniform(-spread, spread) / 20)
        if rng.random() < 0.15:
            start, length = rng.integers(n_times), rng.integers(n_times // 8, 2 * n_times // 3)
            signal[max(start - length // 2, 0) : start + length // 2] = 0
    return signals


def _found_turns(turns: Turns, rng: np.random.Generator) -> Turns:
    """Move the ends of the turns, as a diarizer would."""
    moved = [
        (name, max(start - abs(rng.normal(0, 0.1)), 0), end + abs(rng.normal(0, 0.15)))
        for name, start, end in turns
    ]
    return Turns(moved).merged()


def _separate(view: View, take: _Take, rng: np.random.Generator) -> list[Example]:
    recording, spy = take.recording, _Spy(noise=True, random_state=int(rng.integers(1 << 30)))
    spy.seen = []
    try:
        run = spy.fit([recording]).run(recording, Threads(), mono=True, quiet=True)
    except ValueError:  # A tiny array that hears one steady sound is mono in effect.
        return []
    for _ in run.pieces:
        pass
    channels = channel_pair(recording.n_channels)
    truths = [run.stft.analyze(image[:, channels]) for image in take.images]
    usable = [
        (frames, estimate)
        for frames, estimate in spy.seen
        if frames.n_frames >= FEWEST_FRAMES and frames.values.shape[1] == recording.n_channels
    ]
    examples, n_solos = [], 0
    for index in rng.permutation(len(usable)):
        frames, estimate = usable[index]
        n_solos += estimate.n_sources == 1
        if estimate.n_sources > 1 or n_solos <= _SOLOS_A_CONVERSATION:
            evidence = Evidence.of(view, frames, estimate, run.stft, take.dry)
            own = truths if estimate.sources is None else [truths[j] for j in estimate.sources]
            references = [
                truth.take(frames.index).values[: evidence.edges[-1]] * (truth.scale / frames.scale)
                for truth in own
            ]
            examples.append(Example(evidence, np.stack(references)))
    return examples
