"""The engine gives the same images however the audio and its frames are cut up."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from troubles import default, talkers

from sksep import Stft, separate
from sksep._engine.blocks import join_images, read_blocks, separate_blocks
from sksep._engine.model import Estimate, Layout, Model
from sksep._engine.samples import InMemory, Picked, Tape, read_whole
from sksep._engine.synthesis import Synthesizer
from sksep._engine.threads import Threads
from sksep.metrics import sdr

stfts = st.builds(
    lambda n_fft, share: Stft(8000, n_fft, max(int(share * n_fft), 1)),
    st.integers(16, 70),
    st.floats(0.1, 0.75),
)
cuts = st.lists(st.floats(0, 1), max_size=6)


def noise(n_times, seed=0):
    return np.random.default_rng(seed).normal(size=(n_times, 2)).astype(np.float32)


def places(shares, length):
    return sorted(int(share * length) for share in shares)


@dataclass
class Chunked:
    """Samples that arrive in pieces, some of them empty."""

    audio: np.ndarray
    cuts: list
    n_channels = 2
    dtype = np.float32

    @property
    def n_times(self):
        return len(self.audio)

    def chunks(self):
        yield from np.split(self.audio, places(self.cuts, len(self.audio)))


class Shares(Model):
    """Gives the first of two sources a quarter of each frame, and remembers which it has seen."""

    def __init__(self):
        self.states = []

    def step(self, state, frames, threads):
        self.states.append(state)
        n_bins, n_channels, _ = frames.values.shape
        variances = np.float32([1, 3])[:, None, None] * np.ones_like(frames.power)
        covariances = np.tile(np.eye(n_channels), (n_bins, 2, 1, 1))
        return (state or ()) + tuple(frames.index), Estimate(variances, covariances)


@given(cuts, st.lists(st.tuples(st.integers(-30, 130), st.integers(0, 80)), min_size=1))
def test_a_tape_reads_any_rising_spans_with_zeros_outside(shares, spans):
    audio = noise(100)
    tape, padded = Tape.of(Chunked(audio, shares)), np.pad(audio, [(30, 120), (0, 0)])
    for start, length in sorted(spans):
        assert_array_equal(tape.read(start, start + length), padded[30 + start :][:length])


def test_a_tape_takes_only_the_chunks_that_it_needs():
    chunks = iter(np.split(noise(100), 10))
    Tape(chunks, 2, np.float32).read(15, 30)
    assert len(list(chunks)) == 7


@given(cuts)
def test_picked_samples_are_some_channels_times_their_signs(shares):
    picked = Picked(Chunked(noise(100), shares), np.array([1, 0]), np.array([-1, 1]))
    assert_array_equal(read_whole(picked), noise(100)[:, ::-1] * [-1, 1])


@given(stfts, st.integers(1, 500), cuts, st.integers(0, 99))
def test_a_synthesizer_fed_in_pieces_is_the_inverse_stft(stft, n_times, shares, seed):
    rng, audio = np.random.default_rng(seed), noise(n_times)
    spectra = stft.forward(audio)
    masked = rng.uniform(size=(2, *spectra.shape)) * spectra
    synthesizer, pieces = Synthesizer(stft, 2, 2, has_noise=True), []
    n_frames = spectra.shape[1]
    for start, stop in pairwise(sorted({0, n_frames, *places(shares, n_frames)})):
        first, scale = synthesizer.position, 10 ** rng.uniform(-3, 3)
        if rng.random() < 0.3:
            masked[:, :, start:stop] = 0
            signals = synthesizer.skip(stop - start)
        else:
            values = (masked[:, :, start:stop] / scale).swapaxes(2, 3).astype(np.complex64)
            signals = synthesizer.add(values, scale, Threads())
        begin, end = np.clip([first, synthesizer.position], 0, n_times)
        pieces.append(synthesizer.images(signals, begin - first, audio[begin:end], Threads()))
    images, expected = np.concatenate(pieces, axis=1), stft.inverse(masked, n_times)
    assert_allclose(images, [*expected, audio - expected.sum(axis=0)], atol=1e-4)


@given(stfts, st.integers(1, 900), cuts, st.integers(2, 40), st.sampled_from([0, 0.3, 0.9, 1]))
def test_blocks_hand_on_their_state_and_leave_pauses_to_the_noise(
    stft, n_times, shares, longest, paused
):
    audio, model, threads = noise(n_times), Shares(), Threads()
    samples = Chunked(audio, shares)
    fitted = np.random.default_rng(n_times).random(stft.n_frames(n_times)) >= paused
    blocks = read_blocks(samples, stft, fitted, longest, threads)
    layout = Layout(("a", "b"), "noise", ordered=True)
    images = join_images(separate_blocks(samples, blocks, stft, model, layout, threads), n_times)

    heard = stft.inverse(stft.forward(audio) * fitted[:, None], n_times)
    assert_allclose(images, [heard / 4, heard * 3 / 4, audio - heard], atol=1e-4)
    assert len(model.states) == -(-fitted.sum() // longest)
    assert model.states[:1] in ([], [None])
    for earlier, later in pairwise(model.states):
        assert 0 < len(later) - len(earlier or ()) <= longest
        assert later == tuple(np.flatnonzero(fitted)[: len(later)])


def test_a_block_is_shown_the_pauses_beside_it():
    stft, audio = Stft(8000, 32, 16), noise(1600)
    fitted = np.arange(stft.n_frames(1600)) >= 40
    [frames] = read_blocks(InMemory(audio), stft, fitted, 100, Threads())
    spectra = stft.forward(audio)
    assert_allclose(frames.at_true_level(), spectra[:, 40:], atol=1e-4)
    assert_allclose(frames.pauses.swapaxes(1, 2) * frames.scale, spectra[:, :40], atol=1e-4)


def test_an_unfitted_pipeline_separates_and_stays_unfitted():
    recording, images = talkers()
    pipe = default()
    found = separate(pipe, recording).images
    assert not hasattr(pipe[-1], "dictionary_")
    assert sdr(images, found).mean() > 8
    assert_array_equal(found, pipe.fit_transform([recording])[0])


def test_one_that_must_learn_says_so():
    with pytest.raises(ValueError, match="needs the true images"):
        separate(default(m="learn"), talkers()[0])
