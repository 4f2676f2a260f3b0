from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import csd

from sksep import Recording, Scene
from sksep.datasets import (
    draw_conversation,
    make_conversations,
    make_mixtures,
    mix,
    swaying_responses,
    table_scene,
)

RATE = 16000
SCENE = table_scene(3, [20, 140, 260], t60=0.1)


def decibels(signal, other):
    return 10 * np.log10(np.mean(signal**2) / np.mean(other**2))


def activity(conversation):
    names, active = conversation.turns.names, np.zeros(conversation.signals.shape, bool)
    for name, start, end in conversation.turns:
        active[names.index(name), round(start * RATE) : round(end * RATE)] = True
    return active


@settings(max_examples=100)
@given(st.integers(1, 8), st.floats(4.5, 30), st.integers(0, 9999))
def test_everyone_speaks_in_order_and_only_in_their_turns(voices, n_people, duration, seed):
    names = tuple("hgfedcba"[:n_people])
    conversation = draw_conversation(names, voices, duration=duration, random_state=seed)
    assert conversation.turns.names == names
    assert max(end for _, _, end in conversation.turns) <= duration
    active = activity(conversation)
    assert not conversation.signals[~active].any()
    levels = [decibels(s[a], 1) for s, a in zip(conversation.signals, active, strict=True)]
    assert np.ptp(levels) <= 8


def test_turns_are_tight_though_the_speech_has_long_pauses(voices, rng):
    def halting(voice):
        pieces = [np.pad(piece, (0, RATE)) for piece in np.split(voice.audio[:, 0], 10)]
        audio = np.concatenate(pieces)
        return Recording(audio + 1e-3 * audio.std() * rng.normal(size=len(audio)), RATE)

    conversation = draw_conversation(["a", "b"], list(map(halting, voices)), levels=[0, 0])
    for name, start, end in conversation.turns:
        turn = conversation.signals["ab".index(name), round(start * RATE) : round(end * RATE)]
        loud = np.flatnonzero(turn.reshape(-1, 160).var(axis=1) > 1e-4)
        assert max(loud[0], len(turn) // 160 - 1 - loud[-1]) <= 1
        assert np.diff(loud).max() <= 35


def test_people_take_turns_as_documented(voices):
    conversation = draw_conversation(list("abcd"), voices, duration=600, n_turns=[None] * 3 + [2])
    turns, n_talking = list(conversation.turns), activity(conversation).sum(axis=0)
    assert all(0.99 < end - start < 6.01 for _, start, end in turns[:-1])
    assert 0.4 < np.mean([after[1] < before[2] for before, after in pairwise(turns)]) < 0.6
    assert 0.08 < np.sum(n_talking > 1) / np.sum(n_talking > 0) < 0.32
    assert [name for name, _, _ in turns].count("d") == 2
    assert conversation.turns.merged(0.35) == conversation.turns


def test_a_recording_is_its_talkers_and_noise_at_the_snr(voices):
    X, y = make_conversations(SCENE, voices, n_conversations=2, duration=8, snr=12)
    [clean, _], _ = make_conversations(SCENE, voices, n_conversations=2, duration=8, snr=None)
    assert (X[0].scene, X[0].turns.names) == (SCENE, SCENE.names)
    assert clean.turns == X[0].turns != X[1].turns
    assert (y[0].shape, y[0].dtype, X[0].audio.dtype) == ((3, 8 * RATE, 3), np.float32, np.float32)
    talkers = y[0].sum(axis=0)
    assert decibels(talkers, X[0].audio - talkers) == pytest.approx(12, abs=0.01)
    assert_array_equal(
        make_conversations(SCENE, voices, duration=8, snr=12)[0][0].audio, X[0].audio
    )


def test_measured_responses_give_images_and_early_images(voices):
    conversation = draw_conversation(["a", "b"], voices, duration=12, levels=[0, -10])
    active, (a, b) = activity(conversation), conversation.signals
    assert decibels(a[active[0]], b[active[1]]) == pytest.approx(10, abs=0.01)
    responses = np.zeros((2, 2000, 3))
    responses[:, [500, 1250, 1350]] = np.array([1, 0.3, 0.4])[:, None]
    recorded = conversation.record(responses, Scene(SCENE.microphones))
    [scaled] = recorded.responses
    assert 0 < np.ptp(20 * np.log10(scaled[0, 500])) <= 2
    assert_allclose(recorded.images, mix(conversation.signals, scaled), atol=1e-6)
    assert_allclose(recorded.early_images(), mix(conversation.signals, scaled[:, :1300]), atol=1e-6)


def test_each_turn_is_spoken_from_its_pose(voices):
    conversation = draw_conversation(["a"], voices, duration=20)
    poses = np.arange(len(conversation.turns)) % 2
    seats = np.eye(2).reshape(2, 1, 1, 2)
    [image] = conversation.record(seats, Scene(SCENE.microphones[:2]), poses=poses).images
    for (_, start, end), pose in zip(conversation.turns, poses, strict=True):
        heard = image[round(start * RATE) : round(end * RATE)].any(axis=0)
        assert heard.tolist() == [pose == 0, pose == 1]


def test_heads_sway_by_no_more_than_was_asked():
    arrivals = abs(swaying_responses(SCENE, 0.2, max_order=0)).argmax(axis=2)
    assert 0.05 < np.ptp(arrivals, axis=0).max() * 343 / RATE < 0.23


@pytest.mark.parametrize("kind", ["default", "array", "recording", "file", "folder"])
def test_noise_is_a_diffuse_field(kind, voices, rng, tmp_path):
    sound = rng.normal(size=10 * RATE) / 8
    soundfile.write(tmp_path / "fan.wav", sound, RATE)
    noise = {"array": sound, "recording": Recording(sound, 32000), "file": tmp_path / "fan.wav"}
    noise |= {"folder": str(tmp_path), "default": None}
    [x], [images] = make_mixtures(SCENE, voices, snr=-3, noise=noise[kind])
    rest = x.audio - images.sum(axis=0)
    assert decibels(images.sum(axis=0), rest) == pytest.approx(-3, abs=0.01)
    assert abs(x.audio).max() == pytest.approx(0.5)
    (f, cross), (_, own) = (csd(rest[:, 0], rest[:, i], RATE) for i in (1, 0))
    gap = np.linalg.norm(SCENE.microphones[0] - SCENE.microphones[1])
    assert_allclose((cross / own)[2:64], np.sinc(2 * f * gap / 343)[2:64], atol=0.15)
    fall = 10 * np.log10(own[8].real / own[32].real)
    assert fall == pytest.approx(6 if kind == "default" else 0, abs=1.2)


def test_a_sparse_noise_still_reaches_its_level(voices):
    knock = np.pad(np.ones(10), 30 * RATE)
    [x], [images] = make_mixtures(SCENE, voices, duration=0.5, snr=5, noise=knock)
    talkers = images.sum(axis=0)
    assert decibels(talkers, x.audio - talkers) == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"duration": 1}, "duration must be from"),
        ({"duration": 1e9}, "duration must be from"),
        ({"snr": np.nan}, "snr"),
        ({"snr": None, "noise": np.ones(9)}, "pass snr"),
        ({"noise": np.zeros(9)}, "noise: it is silent"),
        ({"levels": [0, 0]}, "levels must have one item for each"),
        ({"n_turns": [0, 1, 1]}, "n_turns"),
        ({"sway": 10}, "metres"),
        ({"speech": [Recording(np.zeros(RATE), RATE, speakers=["mute"])]}, "mute: it is silent"),
    ],
)
def test_a_bad_option_is_refused(options, cause, voices):
    with pytest.raises(ValueError, match=cause):
        make_conversations(SCENE, **{"speech": voices, "duration": 5, "max_order": 0, **options})
