"""The live separator, and the guarantees of a stream."""

import copy
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sksep import (
    Dereverberator,
    FullRankMAPSeparator,
    OnlineSeparator,
    Prior,
    Recording,
    RoomGeometryPrior,
    Scene,
    SourceLocalizer,
    Stream,
    separate,
)
from sksep._engine import synthesis
from sksep._engine.stft import LowDelayStft
from sksep._kernels import frame as kernels
from sksep._kernels.hermitian import pack, unpack
from sksep.datasets import (
    make_conversations,
    mix,
    random_scene,
    room_responses,
    table_scene,
)
from sksep.metrics import diarization_error, sdr

RATE = 16000


@pytest.fixture(scope="module")
def talk():
    """Three people who take turns at a table, with their images."""
    scene = table_scene(4, [20, 140, 250], t60=0.25)
    [recording], [images] = make_conversations(scene, duration=20, n_turns=[None] * 3)
    return recording, images


def streamed(stream, audio, cuts=()):
    """Give the images with the delay taken off."""
    parts = [*map(stream.push, np.split(audio, sorted(cuts))), stream.flush()]
    return np.concatenate(parts, axis=1)[:, stream.delay :]


def open_stream(recording, **parameters):
    return Stream(OnlineSeparator(**parameters), RATE, scene=recording.scene)


def snr(images, found):
    """Give each image's error at the first microphone, in dB below it."""
    errors = (images[..., 0] - found[: len(images), :, 0]) ** 2
    return 10 * np.log10((images[..., 0] ** 2).sum(axis=1) / errors.sum(axis=1))


@pytest.mark.parametrize(("latency", "least"), [(0.064, 6), (0.032, 5.5), (0.016, 4)])
def test_it_separates_more_talkers_than_microphones(duong, latency, least):
    pipe = make_pipeline(RoomGeometryPrior(), OnlineSeparator(latency))
    assert pipe.fit(duong[0]).score(*duong) > least


def test_known_seats_give_each_talker_their_turns_and_azimuth(talk):
    recording, images = talk
    stream = Stream(OnlineSeparator(noise=True), RATE, scene=recording.scene, keep_turns=True)
    assert stream.names == (*recording.names, "noise")
    active, parts = [], []
    for chunk in recording.audio.reshape(-1, 1600, 4):
        parts.append(stream.push(chunk))
        active.append(stream.active)
    found = np.concatenate([*parts, stream.flush()], axis=1)[:, stream.delay :]
    assert snr(images, found).min() > 12
    assert diarization_error(recording.turns, stream.turns) < 0.2
    np.testing.assert_allclose(stream.azimuth, recording.scene.azimuth, atol=10)
    for name, start, end in recording.turns:
        during = np.array(active)[round(10 * start) : round(10 * end), recording.names.index(name)]
        assert end - start < 2 or during.mean() > 0.6
    assert np.mean(active) < 0.5


def test_a_measured_prior_needs_no_scene(talk):
    recording, images = talk
    prior = Prior.from_responses(room_responses(recording.scene), RATE)
    stream = Stream(OnlineSeparator(noise=True), RATE, prior=prior)
    assert snr(images, streamed(stream, recording.audio)).min() > 12
    assert stream.azimuth is None


@pytest.mark.parametrize("noise", [False, True])
def test_new_talkers_take_free_places_and_the_rest_stay_silent(talk, noise):
    recording, images = talk
    pipe = make_pipeline(RoomGeometryPrior(), OnlineSeparator(n_sources=5, noise=noise))
    stream = Stream(pipe, RATE, scene=Scene(recording.scene.microphones))
    assert np.isnan(stream.azimuth).all()
    found = streamed(stream, recording.audio)
    assert snr(images, found).min() > 6
    assert abs(found[3:5]).max() < 1e-6
    np.testing.assert_allclose(stream.azimuth, [20, 140, 250, np.nan, np.nan], atol=12)
    np.testing.assert_allclose(found.sum(axis=0), recording.audio, atol=1e-6)


@pytest.mark.parametrize("hiss", [0, 1e-3])
def test_a_talker_keeps_their_place_through_a_long_silence(talk, hiss, rng):
    recording, images = talk
    stream = Stream(OnlineSeparator(n_sources=4, noise=True), RATE, 4)
    stream.push(recording.audio)
    size = len(pickle.dumps(stream._driver.state))
    for _ in range(9):
        stream.push(hiss * rng.normal(size=(10 * RATE, 4)))
    assert not stream.active.any()
    assert abs(len(pickle.dumps(stream._driver.state)) - size) < 100
    found = streamed(stream, recording.audio)
    assert snr(images, found).min() > 10
    assert abs(found[3]).max() < 1e-6


def test_it_follows_a_talker_who_walks(voices):
    """The walker takes a step of 2.5 degrees every quarter of a second."""
    path, n_step = 100 + 2.5 * np.arange(32), RATE // 4
    dry = [np.resize(voice.audio[:, 0], 32 * n_step) / voice.audio.std() for voice in voices[:2]]
    seat, *steps = room_responses(table_scene(4, [0, *path[:31]], t60=0.15))
    weights = np.maximum(1 - abs(np.arange(32 * n_step) / n_step - np.arange(31)[:, None]), 0)
    images = np.stack([mix(dry[:1], [seat])[0], mix(dry[1] * weights, steps).sum(axis=0)])
    stream = Stream(OnlineSeparator(), RATE, scene=table_scene(4, [0, 100], t60=0.15))
    found = streamed(stream, images.sum(axis=0))
    assert snr(images[:, -3 * RATE :], found[:, -3 * RATE :]).min() > 12
    np.testing.assert_allclose(np.sin(np.radians(stream.azimuth - [0, path[30]]) / 2), 0, atol=0.1)


@settings(max_examples=10)
@given(st.lists(st.integers(0, 12000), max_size=30), st.sampled_from([0.016, 0.05]), st.booleans())
def test_no_bit_depends_on_the_chunks_and_transform_is_the_stream(recording, cuts, latency, knows):
    short = Recording(recording.audio[:12000], RATE, recording.scene if knows else None)
    separator = OnlineSeparator(latency, n_sources=4)
    found = streamed(Stream(separator, RATE, 2, short.scene), short.audio, cuts)
    np.testing.assert_array_equal(found, separator.fit_transform([short])[0])


@settings(max_examples=10)
@given(st.integers(1, 11999), st.floats(0.016, 0.2))
def test_the_output_never_depends_on_later_input(recording, time, latency):
    audio = recording.audio[:12000]
    changed = np.concatenate([audio[:time], 3 * audio[time:, ::-1] + 0.1])
    stream = open_stream(recording, latency=latency)
    first, second = stream.push(audio), open_stream(recording, latency=latency).push(changed)
    assert stream.delay <= latency * RATE
    np.testing.assert_array_equal(first[:, :time], second[:, :time])
    delayed = np.pad(audio, ((stream.delay, 0), (0, 0)))[: len(audio)]
    np.testing.assert_allclose(first.sum(axis=0), delayed, atol=1e-6)


@pytest.mark.parametrize("rate", [1000, 8000, 44100])
@pytest.mark.parametrize("latency", [0.016, 0.064, 1])
def test_the_low_delay_transform_is_exact(rate, latency, rng):
    stft, audio = LowDelayStft.within(rate, latency), rng.normal(size=(rate // 3, 2))
    assert stft.delay <= latency * rate
    np.testing.assert_allclose(stft.inverse(stft.forward(audio), len(audio)), audio, atol=1e-4)
    scene = Scene([[0, 0, 0], [0.1, 0, 0]])
    found = streamed(Stream(OnlineSeparator(latency, 2), rate, scene=scene), audio)
    np.testing.assert_allclose(found.sum(axis=0), audio, atol=1e-4)


@pytest.mark.parametrize("gain", [1e-20, 1e20])
def test_gain_in_is_gain_out(recording, gain):
    usual = streamed(open_stream(recording), recording.audio)
    scaled = streamed(open_stream(recording), gain * recording.audio)
    assert snr(usual, scaled / gain).min() > 40


@pytest.mark.parametrize(
    ("chunk", "words"),
    [
        (np.full((9, 2), np.nan), "contains NaN"),
        (np.full((9, 2), np.inf), "contains infinity"),
        (np.full((9, 2), 1e200), "full scale is 1"),
        (np.zeros((2, 9)), r"shape \(n, 2\)"),
        (np.zeros(18), r"shape \(n, 2\)"),
        (np.zeros((9, 2), complex), "real numbers"),
    ],
)
def test_a_bad_chunk_is_refused_and_the_stream_goes_on(recording, chunk, words):
    audio, stream = recording.audio[:8000], open_stream(recording)
    before = stream.push(audio[:3000])
    with pytest.raises(ValueError, match=words):
        stream.push(chunk)
    found = np.concatenate([before, stream.push(audio[3000:])], axis=1)
    np.testing.assert_array_equal(found, open_stream(recording).push(audio))


def test_a_reused_buffer_of_integers_from_changing_threads_is_fine(recording):
    audio = (recording.audio[:8000] * 32768).astype(np.int16)
    stream, buffer, parts = open_stream(recording), np.empty((400, 2), np.int16), []
    for chunk in audio.reshape(-1, 400, 2):
        buffer[:] = chunk
        with ThreadPoolExecutor(1) as pool:
            parts.append(pool.submit(stream.push, buffer).result())
    expected = open_stream(recording).push(audio / 32768)
    np.testing.assert_array_equal(np.concatenate(parts, axis=1), expected)


def test_a_flushed_stream_is_over(recording):
    stream = open_stream(recording)
    assert not stream.flush().any()
    with pytest.raises(ValueError, match="flushed"):
        stream.push(recording.audio)
    with pytest.raises(ValueError, match="keep_turns=True"):
        _ = stream.turns


@pytest.mark.parametrize("n_places", [None, 3])
def test_opening_compiles_everything(talk, n_places):
    recording = talk[0].pick([0, 1, 2])
    scene = Scene(recording.scene.microphones) if n_places else recording.scene
    stream = Stream(OnlineSeparator(n_sources=n_places), RATE, scene=scene)
    compiled = [it for it in (vars(kernels) | vars(synthesis)).values() if hasattr(it, "overloads")]
    before = [copy.copy(it.signatures) for it in compiled]
    streamed(stream, recording.audio[: 8 * RATE], [1, 2, 700])
    assert [it.signatures for it in compiled] == before


@pytest.mark.parametrize("knows", [True, False])
@pytest.mark.parametrize("start", [0, 8])
def test_a_microphone_that_dies_costs_only_itself(talk, knows, start):
    recording, images = talk
    audio, gap = np.tile(recording.audio, (2, 1)), slice(start * RATE, 20 * RATE)
    audio[gap, 2] = 0.01
    stream = Stream(
        OnlineSeparator(n_sources=3, noise=True), RATE, 4, recording.scene if knows else None
    )
    with pytest.warns(UserWarning, match="channel 3 has gone silent"):
        first = stream.push(audio[: 19 * RATE])
    assert stream.dead.tolist() == [False, False, True, False]
    found = np.concatenate([first, stream.push(audio[19 * RATE :]), stream.flush()], axis=1)
    during, after = np.split(found[:, stream.delay :], 2, axis=1)
    assert not stream.dead.any()
    assert snr(images, during).mean() > (12 if knows else 7)
    assert snr(images, after).mean() > 11


def test_mono_images_move_to_the_next_microphone_when_the_first_dies(talk):
    recording, images = talk
    audio = recording.audio.copy()
    audio[5 * RATE :, 0] = 0
    stream = Stream(OnlineSeparator(noise=True), RATE, scene=recording.scene, mono=True)
    with pytest.warns(UserWarning, match="channel 1"):
        found = streamed(stream, audio)
    assert snr(images[:, 6 * RATE :, 1:], found[:, 6 * RATE :]).min() > 12


def test_a_search_tunes_it_and_a_stream_takes_the_winner(duong):
    pipe = make_pipeline(RoomGeometryPrior(), OnlineSeparator())
    search = GridSearchCV(pipe, {"onlineseparator__latency": [0.016, 0.064]}, cv=2).fit(*duong)
    assert Stream(search, RATE, scene=duong[0][0].scene).delay == 1023


def test_separate_keeps_the_model_and_the_turns(talk):
    recording, images = talk
    result = separate(OnlineSeparator(noise=True), recording.replace(turns=None))
    assert sdr(images[..., :1], result.images[:3, :, :1]).min() > 12
    assert diarization_error(recording.turns, result.turns) < 0.2


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (FullRankMAPSeparator(), "needs an OnlineSeparator"),
        (make_pipeline(Dereverberator(), OnlineSeparator(n_sources=2)), "Dereverberator needs"),
        (make_pipeline(SourceLocalizer(2), OnlineSeparator()), "SourceLocalizer needs"),
        (OnlineSeparator(), "needs n_sources"),
        (OnlineSeparator(64, 2), "latency is in seconds"),
        (OnlineSeparator(0.01, 2), "from 0.016"),
        (OnlineSeparator(n_sources=2, memory=0), "memory must be"),
    ],
)
def test_what_cannot_be_streamed_is_refused(recording, estimator, words):
    with pytest.raises(ValueError, match=words):
        Stream(estimator, RATE, scene=Scene(recording.scene.microphones))


def test_the_kernels_of_one_frame_match_their_formulas(rng):
    n, n_bins, channels = 3, 8, (0, 0, 0)
    roots = rng.normal(size=(2, n_bins, n, 6, 2)) @ [1, 1j]
    r = roots @ roots.conj().swapaxes(-1, -2)
    v = rng.uniform(0.5, 2, (2, n_bins)).astype(np.float32)
    x = (rng.normal(size=(n, n_bins, 2)) @ [1, 1j]).astype(np.complex64)
    packed = np.ascontiguousarray(np.moveaxis(pack(r), 1, -1), np.float32)
    p = np.linalg.inv(np.einsum("jf,jfik->fik", v, r))
    y = np.einsum("fik,kf->fi", p, x)
    a, b = np.einsum("fi,jfik,fk->jf", y.conj(), r, y).real, np.einsum("jfik,fki->jf", r, p).real

    lanes, statistics = (channels, x, np.zeros(n), v, packed), np.empty((2, 2, n_bins), np.float32)
    kernels.weigh(*lanes, statistics)
    np.testing.assert_allclose(statistics, [a, b], rtol=1e-4)
    images = np.empty((2, n, n_bins), np.complex64)
    kernels.wiener(*lanes, images)
    np.testing.assert_allclose(images, np.einsum("jf,jfik,fk->jif", v, r, y), atol=1e-5)

    prior, sums = packed.copy(), np.zeros_like(packed)
    kernels.learn(*lanes, np.ones_like(v), np.arange(2), 0, n_bins, 10.0, 2.0, prior, sums)
    g = y[:, :, None] * y[:, None].conj() - p
    new = (2 + np.minimum(1, v * b))[..., None, None] * r + v[..., None, None] * (r @ g @ r)
    new *= n / np.einsum("jfii->jf", new).real[..., None, None]
    np.testing.assert_allclose(unpack(np.moveaxis(packed, -1, 1)), new, atol=1e-4)


def test_the_first_talker_does_not_swallow_the_others_at_a_compact_array():
    scene = random_scene(6, 3, random_state=3)
    [recording], [images] = make_conversations(scene, duration=12, max_order=12)
    [found] = OnlineSeparator(noise=True).fit_transform([recording])
    assert sdr(images[:3], found[:3]).mean() > 10.5


def test_the_few_channels_that_fit_the_variances_are_live_ones():
    scene = table_scene(6, [20, 140], t60=0.2)
    [recording], [images] = make_conversations(scene, duration=8, max_order=8)
    audio = recording.audio * np.float32([0, 1, 0, 0, 1, 1])
    with warnings.catch_warnings(action="ignore"):
        [found] = OnlineSeparator(noise=True).fit_transform([Recording(audio, 16000, scene)])
    assert sdr(images[..., 1], found[:2, :, 1]).mean() > 10


def test_a_large_array_is_fitted_on_some_channels_and_separated_on_all():
    scene = table_scene(17, [20, 140], t60=0.2)
    [recording], [images] = make_conversations(scene, duration=6, max_order=8)
    [found] = OnlineSeparator(noise=True).fit_transform([recording])
    for channel in range(17):
        assert sdr(images[..., channel], found[:2, :, channel]).mean() > 10
