"""People who take turns, in a noisy room, with the truth of who spoke when."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._basics.checks import (
    check_integer,
    check_names,
    check_number,
    check_numbers,
    check_sample_rate,
    count_of,
)
from .._basics.limits import MAX_SOURCES
from .._basics.types import Array
from .._io.files import naming
from .._values.recording import Recording
from .._values.scene import Scene
from .._values.turns import Turns
from ._noise import Noise, background, check_snr
from ._scenes import Seed
from ._simulate import mix, peak_gain, room_responses
from ._speech import Speech, check_speech, choose_voices, dry_signal, speaker_names
from ._turn_taking import FRAMES_A_SECOND, LEAST_FRAMES_A_TURN, Talker, take_turns

_LEVEL_RANGE_DB, _GAIN_ERROR_DB = 8.0, 1.0
# Each pose costs a simulation of the room.
_N_POSES = 4
_WIDEST_SWAY = 2.0
_LONGEST_SECONDS = 4 * 3600


@dataclass(frozen=True, eq=False, repr=False)
class Conversation:
    """Dry speech of people who take turns. :func:`draw_conversation` makes one.

    Attributes
    ----------
    signals : ndarray of shape (n_sources, n_times)
        In the order of ``turns.names``. Each is exactly zero outside its owner's turns.
    turns : Turns
        Each starts and ends with sound, and holds no pause of 0.35 s.
    speakers : tuple of str
        Whose voice each person has, or None where it has no name.
    sample_rate : int
    """

    signals: Array
    turns: Turns
    speakers: tuple[str | None, ...]
    sample_rate: int

    def record(
        self,
        responses: ArrayLike,
        scene: Scene,
        *,
        snr: float | None = 20,
        noise: Noise = None,
        poses: ArrayLike | None = None,
        random_state: Seed = 0,
    ) -> RecordedConversation:
        """Play the conversation in a room, to microphones whose gains are up to 1 dB off.

        Parameters
        ----------
        responses : array-like of shape ([n_poses,] n_sources, n_taps, n_channels)
            Simulated or measured, at the conversation's sample rate. With several poses, each
            turn is spoken from one of them.
        scene : Scene
            Its microphones give the coherence of the noise. If it has sources, their names
            must be the conversation's.
        snr, noise
            As for :func:`make_conversations`.
        poses : array-like of int of shape (n_turns,), optional
            The pose of each of ``turns``, as for a person who changes seat. By default, random.
        random_state : int or Generator, default=0
        """
        check_snr(snr, noise)
        rng, names = np.random.default_rng(random_state), self.turns.names
        if not isinstance(scene, Scene) or scene.names not in ((), names):
            raise ValueError(f"expected a Scene with no sources or with {names}, got {scene!r}")
        filters = check_numbers("responses", responses)
        filters = filters[None] if filters.ndim == 3 else filters
        if filters.ndim != 4 or filters.shape[1::2] != (len(names), scene.n_channels):
            raise ValueError(
                f"responses must have shape ([n_poses,] {len(names)}, n_taps, "
                f"{scene.n_channels}), got {np.shape(responses)}"
            )
        filters *= 10 ** (rng.uniform(-_GAIN_ERROR_DB, _GAIN_ERROR_DB, scene.n_channels) / 20)
        drawn = rng.integers(len(filters), size=len(self.turns))
        poses = drawn if poses is None else np.asarray(poses)
        if poses.shape != drawn.shape or not np.isin(poses, range(len(filters))).all():
            raise ValueError(
                f"poses must be {count_of(len(drawn), 'number')} from 0 to {len(filters) - 1}, "
                f"one for each turn, got {poses.tolist()!r:.80}"
            )
        poses = poses.astype(int)
        images = _play(self, filters, poses)
        audio = images.sum(axis=0)
        audio += background(audio, scene, self.sample_rate, snr, noise, rng)
        gain = peak_gain(audio)
        images *= gain
        recording = Recording(
            gain * audio, self.sample_rate, scene, self.speakers, turns=self.turns
        )
        return RecordedConversation(recording, images, self, gain * filters, poses)

    def __repr__(self) -> str:
        return f"Conversation({self.signals.shape[1] / self.sample_rate:.4g} s, {self.turns})"


@dataclass(frozen=True, eq=False, repr=False)
class RecordedConversation:
    """A conversation as an array heard it. :meth:`Conversation.record` makes one.

    Attributes
    ----------
    recording : Recording
        The mixture, with its scene and true turns, and a peak of 0.5.
    images : ndarray of shape (n_sources, n_times, n_channels)
        The talkers alone. The noise is the recording less their sum.
    conversation : Conversation
    responses : ndarray of shape (n_poses, n_sources, n_taps, n_channels)
        With the microphones' gains and the recording's level in them.
    poses : ndarray of shape (n_turns,)
    """

    recording: Recording
    images: Array
    conversation: Conversation
    responses: Array
    poses: Array

    def early_images(self, seconds: float = 0.05) -> Array:
        """Give ``images`` with only the start of each response: the goal of dereverberation.

        ``seconds`` counts from the direct sound, the first tap with half the largest's height.
        """
        n_taps = round(check_number("seconds", seconds, positive=True) * self.recording.sample_rate)
        return _play(self.conversation, early_part(self.responses, n_taps), self.poses)

    def __repr__(self) -> str:
        return f"RecordedConversation({self.recording})"


def early_part(responses: Array, n_taps: int) -> Array:
    """Silence ``(..., n_times, n_channels)`` responses from ``n_taps`` after the direct sound."""
    height = abs(responses).max(axis=-1)
    direct = (height >= height.max(axis=-1, keepdims=True) / 2).argmax(axis=-1)
    return responses * (np.arange(height.shape[-1]) <= direct[..., None] + n_taps)[..., None]


def _play(conversation: Conversation, responses: Array, poses: Array) -> Array:
    """Give the images, by convolving each turn with the responses of its pose."""
    names, rate = conversation.turns.names, conversation.sample_rate
    n_taps, n_channels = responses.shape[2:]
    images = np.zeros((*conversation.signals.shape, n_channels), np.float32)
    for (name, start, end), pose in zip(conversation.turns, poses, strict=True):
        j, first = names.index(name), round(start * rate)
        dry = np.pad(conversation.signals[j, first : round(end * rate)], (0, n_taps - 1))
        heard = images[j, first : first + len(dry)]
        heard += mix([dry], [responses[pose, j]])[0, : len(heard)]
    return images


def draw_conversation(
    names: Iterable[str],
    speech: Speech = None,
    *,
    duration: float = 60,
    levels: ArrayLike | None = None,
    n_turns: Sequence[int | None] | None = None,
    sample_rate: int = 16000,
    random_state: Seed = 0,
) -> Conversation:
    """Cut dry speech into turns of 1 to 6 s, half of which begin before the last has ended.

    Everyone speaks, and for the first time in the order of ``names``. So the order of the
    sources is the same whether a scene or the turns give it.

    Parameters
    ----------
    names : list of str
        The people, such as a scene's ``names``.
    speech, duration, levels, n_turns, sample_rate, random_state
        As for :func:`make_conversations`.

    Examples
    --------
    >>> from sksep.datasets import draw_conversation
    >>> conversation = draw_conversation(["Ann", "Bo"], duration=10, levels=[0, -10])
    >>> conversation.signals.shape, conversation.turns.names
    ((2, 160000), ('Ann', 'Bo'))
    """
    names, rate = check_names("names", names), check_sample_rate(sample_rate)
    n_sources = check_integer("the number of people", len(names), 1, MAX_SOURCES)
    rng = np.random.default_rng(random_state)
    # Both are always drawn, so that choosing the levels leaves the same words at the same times.
    drawn_levels, n_rare = rng.uniform(-_LEVEL_RANGE_DB, 0, n_sources), int(rng.integers(1, 3))
    levels = drawn_levels if levels is None else check_numbers("levels", levels)
    if n_turns is None:
        n_turns = [*[None] * (n_sources - 1), n_rare if n_sources > 2 else None]
    for name, values in ("levels", levels), ("n_turns", n_turns):
        if np.shape(np.array(values, object)) != (n_sources,):
            raise ValueError(f"{name} must have one item for each of {names}, got {values!r}")
    n_owed = sum(1 if n is None else check_integer("each of n_turns", n, 1) for n in n_turns)
    least = n_owed * LEAST_FRAMES_A_TURN / FRAMES_A_SECOND
    if not least <= check_number("duration", duration) <= _LONGEST_SECONDS:
        raise ValueError(
            f"duration must be from {least:g} s, which {count_of(n_owed, 'turn')} would need, "
            f"to {_LONGEST_SECONDS} s, got {duration:g}"
        )

    voices = choose_voices(check_speech(speech, rate), n_sources, rng)
    frame_length = rate // FRAMES_A_SECOND
    talkers = []
    for voice, speaker in zip(voices, speaker_names(voices), strict=True):
        with naming(f"the speech of {speaker or 'a speaker'}"):
            talkers.append(Talker(dry_signal(voice, rate), frame_length, rng))
    signals, spans = np.zeros((n_sources, round(duration * rate)), np.float32), []
    for j, start, frames in take_turns(talkers, n_turns, signals.shape[1] // frame_length, rng):
        first = start * frame_length
        signals[j, first : first + frames.size] += frames.ravel()
        spans.append((names[j], first / rate, (first + frames.size) / rate))
    turns = Turns(spans).merged()
    for signal, level, seconds in zip(signals, levels, turns.talk_time.values(), strict=True):
        power = np.sum(np.square(signal, dtype=float)) / (seconds * rate)
        signal *= 10 ** (level / 20) / np.sqrt(power)
    return Conversation(signals, turns, speaker_names(voices), rate)


def swaying_responses(
    scene: Scene,
    sway: float,
    sample_rate: int = 16000,
    max_order: int | None = None,
    random_state: Seed = 0,
) -> Array:
    """Simulate a scene's responses from a few poses of each head, at most ``sway`` metres apart.

    The other parameters are those of :func:`room_responses`.

    Returns
    -------
    ndarray of shape (n_poses, n_sources, n_taps, n_channels)
        There are four poses, or one if ``sway`` is 0.
    """
    if check_number("sway", sway) > _WIDEST_SWAY:
        raise ValueError(f"sway is in metres, and at most {_WIDEST_SWAY:g}, got {sway:g}")
    if not (sway and isinstance(scene, Scene) and scene.room and scene.sources is not None):
        return room_responses(scene, sample_rate, max_order)[None]
    steps = np.random.default_rng(random_state).normal(size=(_N_POSES, scene.n_sources, 3))
    steps *= sway / 2 / np.linalg.norm(steps, axis=2, keepdims=True)
    each = []
    for places in scene.sources + steps:
        places = np.where(scene.room.contains(places)[:, None], places, scene.sources)
        posed = Scene(scene.microphones, places, scene.room)
        each.append(room_responses(posed, sample_rate, max_order))
    n_taps = max(h.shape[1] for h in each)
    return np.stack([np.pad(h, ((0, 0), (0, n_taps - h.shape[1]), (0, 0))) for h in each])


def make_conversations(
    scenes: Scene | Sequence[Scene],
    speech: Speech = None,
    *,
    n_conversations: int = 1,
    duration: float = 60,
    snr: float | None = 20,
    noise: Noise = None,
    sway: float = 0,
    levels: ArrayLike | None = None,
    n_turns: Sequence[int | None] | None = None,
    sample_rate: int = 16000,
    max_order: int | None = None,
    random_state: Seed = 0,
) -> tuple[list[Recording], list[Array]]:
    """Simulate ``X, y``: people who take turns, in noise, in given scenes.

    Turns last 1 to 6 s, and half begin before the last has ended. For measured responses, or
    for the dry signals, use :func:`draw_conversation` and :meth:`Conversation.record`.

    Parameters
    ----------
    scenes : Scene or list of Scene
        Each with a room, and a source for each person.
    speech : path or list of Recording, optional
        As for :func:`make_mixtures`.
    n_conversations : int, default=1
        How many to make in each scene.
    duration : float, default=60
        In seconds, up to four hours.
    snr : float or None, default=20
        How far the noise is below all the talkers together, in dB. None gives no noise.
    noise : path, array-like or Recording, optional
        A sound to play as a diffuse field: a file, a folder from which each recording draws a
        file, or samples at ``sample_rate``. By default, noise that falls by 3 dB an octave.
        Either way each microphone adds hiss, 20 dB further down.
    sway : float, default=0
        How far a head may move between turns, in metres.
    levels : array-like of shape (n_sources,), optional
        The level of each person's dry speech in dB. By default, random within 8 dB.
    n_turns : list of int or None, optional
        How many turns each person takes, where None is a full share. By default the last of
        three or more people says little: one turn or two.
    sample_rate : int, default=16000
    max_order : int, optional
        As for :func:`room_responses`.
    random_state : int or Generator, default=0

    Returns
    -------
    X : list of Recording
        Each with its scene and its true ``turns``, which pass through a pipeline. To have
        them found, give it ``Recording(x.audio, x.sample_rate)``.
    y : list of ndarray of shape (n_sources, n_times, n_channels)
        The talkers alone, without the noise.

    Examples
    --------
    >>> from sksep.datasets import make_conversations, table_scene
    >>> [recording], [images] = make_conversations(table_scene(4, t60=0.15), duration=20)
    >>> recording.turns.names, images.shape
    (('source1', 'source2', 'source3', 'source4'), (4, 320000, 4))
    """
    check_integer("n_conversations", n_conversations, 1)
    check_snr(snr, noise)
    voices = check_speech(speech, check_sample_rate(sample_rate))
    rng = np.random.default_rng(random_state)
    X, y = [], []
    for scene in scenes if isinstance(scenes, Iterable) else [scenes]:
        # With a seed for each part, another snr or sway leaves the same words at the same times.
        responses = swaying_responses(scene, sway, sample_rate, max_order, _seed(rng))
        for _ in range(n_conversations):
            recorded = draw_conversation(
                scene.names,
                voices,
                duration=duration,
                levels=levels,
                n_turns=n_turns,
                sample_rate=sample_rate,
                random_state=_seed(rng),
            ).record(responses, scene, snr=snr, noise=noise, random_state=_seed(rng))
            X.append(recorded.recording)
            y.append(recorded.images)
    return X, y


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(1 << 62))
