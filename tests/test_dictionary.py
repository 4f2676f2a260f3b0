import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import resample_poly

from sksep import Dictionary, DictionaryLearner, FullRankMAPSeparator, Recording
from sksep._engine.stft import Stft
from sksep._models.learning import factorize, learn_atoms

SMALL = Dictionary({"ann": [[1, 2], [3, 4], [5, 6]], "Zoë/..": [[7], [8], [9]]}, [0, 500, 4000])


def divergence(power, model):
    return np.mean(power / model - np.log(power / model) - 1)


def test_known_atoms_are_recovered(rng):
    true = rng.uniform(0, 1, (30, 3)) ** 6 + 1e-3
    power = ((rng.uniform(0, 1, (400, 3)) ** 8 + 1e-4) @ true.T).astype(np.float32)
    found = learn_atoms(power, 3, 500, rng)
    assert_allclose(found.sum(axis=0), 1, rtol=1e-5)
    assert np.corrcoef(true.T, found.T)[:3, 3:].max(axis=1).min() > 0.99
    assert divergence(power, factorize(power, found, 200, learn=False)[1] @ found.T) < 0.01


def test_activations_rebuild_the_spectrogram_better_with_more_atoms(voices):
    voice = Recording(np.tile(voices[0].audio, (4, 1)), 16000, speakers=["long"])
    spectra = Stft.at(16000).analyze(voice.audio)
    power = (spectra.power[:, : spectra.n_frames].T + 1e-6) * spectra.scale**2
    fits = []
    for n_atoms in 2, 12:
        learner = DictionaryLearner(n_atoms, n_iter=20)
        [activations] = learner.fit_transform([voice])
        assert learner.components_.shape == (n_atoms, 1025)
        assert activations.shape == (len(power), n_atoms)
        fits.append(divergence(power, learner.inverse_transform([activations])[0]))
    assert fits[1] < fits[0] < 3


def test_silence_level_and_company_do_no_harm(voices):
    learner, voice = DictionaryLearner(4, n_iter=15), voices[0]
    expected = learner.fit([voice]).dictionary_["baker"]
    padded = Recording(
        1e-5 * np.pad(voice.audio, ((20480, 99999), (0, 0))), 16000, speakers=["baker"]
    )
    assert_allclose(learner.fit([voices[1], padded]).dictionary_["baker"], expected, atol=1e-4)


def test_a_dictionary_serves_another_window_and_rate(voices, recording, images):
    low = [Recording(resample_poly(v.audio, 1, 2), 8000, speakers=v.speakers) for v in voices[:2]]
    dictionary = DictionaryLearner(12, 30, n_fft=512).fit(low + voices[2:]).dictionary_
    assert dictionary.frequencies[-1] == 4000
    assert (
        FullRankMAPSeparator(dictionary=dictionary).fit([recording]).score([recording], [images])
        > 6
    )


@pytest.mark.parametrize(
    ("audio", "speakers", "cause"),
    [(0, ["ann"], "'ann' is all silence"), (1, None, "speakers="), (1, ["a", "b"], "one speaker")],
)
def test_bad_training_audio_is_refused(audio, speakers, cause):
    with pytest.raises(ValueError, match=cause):
        DictionaryLearner().fit([Recording(np.full(999, float(audio)), 8000, speakers=speakers)])


def test_a_file_keeps_everything(tmp_path):
    SMALL.save(tmp_path / "team.dictionary")
    loaded = Dictionary.load(tmp_path / "team.dictionary")
    assert [path.name for path in tmp_path.iterdir()] == ["team.dictionary"]
    assert loaded.speakers == SMALL.speakers
    assert_array_equal(loaded["Zoë/.."], [[7], [8], [9]])
    assert_array_equal(loaded.pooled().atoms, SMALL.atoms)


def test_a_file_of_format_1_still_opens():
    loaded = Dictionary.load(Path(__file__).parent / "data" / "dictionary-v1.npz")
    assert loaded.speakers == SMALL.speakers
    assert_array_equal(loaded.atoms, SMALL.atoms)
    assert_array_equal(loaded.frequencies, SMALL.frequencies)


@given(st.floats(0, 0.999), st.booleans())
def test_a_damaged_file_is_refused_or_unharmed(tmp_path_factory, where, cut):
    path = tmp_path_factory.mktemp("damage") / "team.npz"
    SMALL.save(path)
    content = bytearray(path.read_bytes())
    index = int(where * len(content))
    content[index] ^= 0xFF
    path.write_bytes(content[:index] if cut else content)
    try:
        outcome = np.array_equal(Dictionary.load(path).atoms, SMALL.atoms)
    except ValueError as error:
        outcome = "team.npz: damaged" in str(error)
    assert outcome


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"version": 2}, "version 2.*upgrade"),
        ({"version": 0}, "version 0(?!.*upgrade)"),
        ({"version": np.array([{}])}, "damaged"),
        ({}, "not a sksep"),
    ],
)
def test_a_newer_or_pickled_file_is_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "other.npz", **arrays)
    with pytest.raises(ValueError, match=cause):
        Dictionary.load(tmp_path / "other.npz")


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "cause"),
    [
        ("atoms", (3, 6_000_000), "u1", "npz: the dictionary has 6000000 atoms"),
        ("atoms", (3000, 9000), "u1", "the limit for a file of its size"),
        ("frequencies", 20_000_000, "u1", "damaged"),
        ("speakers", 5_000_000, "U1", "damaged"),
        ("speakers", 2, "U4000000", "damaged"),
        ("sizes", 20_000_000, "u1", "damaged"),
        ("version", 20_000_000, "u1", "damaged"),
    ],
)
def test_a_small_file_of_huge_arrays_is_refused_unloaded(tmp_path, name, shape, dtype, cause):
    SMALL.save(tmp_path / "team.npz")
    with np.load(tmp_path / "team.npz") as arrays:
        np.savez_compressed(tmp_path / "huge.npz", **{**arrays, name: np.ones(shape, dtype)})
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=cause):
            Dictionary.load(tmp_path / "huge.npz")
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
