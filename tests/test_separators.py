"""Facts that hold for every separator."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from sksep import (
    BinaryMaskSeparator,
    FullRankMAPSeparator,
    MultichannelNMFSeparator,
    Recording,
    RoomGeometryPrior,
    Scene,
    separate,
)
from sksep.datasets import random_scene
from sksep.metrics import sdr

INFORMED = {
    "default": FullRankMAPSeparator(n_iter=12),
    "paper": FullRankMAPSeparator(dictionary=None, gamma=50, n_fft=1024, n_iter=20),
    "ml": FullRankMAPSeparator(dictionary=None, gamma=0),
    "refiner": FullRankMAPSeparator(n_iter=12, refiner="speech"),
    "em": MultichannelNMFSeparator(n_iter=40),
    "mask": BinaryMaskSeparator(),
}
OTHERS = {
    "noise": FullRankMAPSeparator(n_iter=12, noise=True),
    "blind": FullRankMAPSeparator(dictionary=None, gamma=0, init="blind", n_fft=128),
    "em-learn": MultichannelNMFSeparator(transfer="learn", n_iter=10),
    "mu-learn": MultichannelNMFSeparator(solver="mu", transfer="learn", n_iter=10),
}
informed = pytest.mark.parametrize("separator", INFORMED.values(), ids=INFORMED)
every = pytest.mark.parametrize("separator", (INFORMED | OTHERS).values(), ids=INFORMED | OTHERS)

AWKWARD = {
    "silence": np.zeros_like,
    "one sample": lambda audio: audio[5000:5001],
    "less than a window": lambda audio: audio[5000:5100],
    "integers": lambda audio: (audio * 30000).astype(np.int16),
    "quiet": lambda audio: audio * 2e-8,
    "loud": lambda audio: audio * 2e8,
    "constant": np.ones_like,
    "one click": lambda audio: np.where(np.arange(len(audio))[:, None] == 900, audio, 0),
    "float64": lambda audio: audio.astype(np.float64) * 1e-100,
}


def run(separator, audio, scene):
    [recording] = RoomGeometryPrior().transform([Recording(audio, 16000, scene)])
    return clone(separator).fit_transform([recording])[0]


def assert_sums_to(images, mixture):
    assert images.dtype == mixture.dtype
    assert np.isfinite(images).all()
    tolerance = 1e-5 if mixture.dtype == np.float32 else 1e-12
    assert_allclose(images.sum(axis=0), mixture, rtol=0, atol=tolerance * abs(mixture).max())


@every
@pytest.mark.parametrize("change", AWKWARD.values(), ids=AWKWARD)
def test_images_are_finite_and_sum_to_the_mixture(separator, change, recording):
    audio = change(recording.audio[:12000])
    images = run(separator, audio, recording.scene)
    assert images.shape == (4 + getattr(separator, "noise", 0), *audio.shape)
    assert_sums_to(images, Recording(audio, 16000).audio)


@informed
@pytest.mark.parametrize("kind", ["integers", "quiet", "loud", "float64"])
def test_the_type_and_level_of_the_samples_do_not_change_the_score(
    separator, kind, recording, images
):
    """Synthesis makes any images sum to the mixture, so only a score shows that they are right."""
    audio = Recording(AWKWARD[kind](recording.audio), 16000).audio
    gain = abs(recording.audio).max() / abs(audio).max()
    usual, found = (run(separator, each, recording.scene) for each in (recording.audio, audio))
    assert sdr(images, gain * found).mean() == pytest.approx(sdr(images, usual).mean(), abs=0.3)


@pytest.mark.parametrize("separator", OTHERS.values(), ids=OTHERS)
def test_the_uninformed_give_more_than_equal_shares(separator, recording, images):
    found = run(separator, recording.audio, recording.scene)[:4]
    assert sdr(np.stack([recording.audio / 4] * 4), found).max() < 15
    assert sdr(images, found, permute=True).mean() > 0


@given(
    st.integers(2, 4),
    st.integers(1, 5),
    st.integers(1, 9000),
    st.sampled_from([8000, 22050]),
    st.integers(0, 99),
)
def test_any_shape_separates(n_channels, n_sources, n_times, rate, seed):
    audio = np.random.default_rng(seed).normal(size=(n_times + 4, n_channels)).astype(np.float32)
    X = RoomGeometryPrior(seed % 3).transform(
        [Recording(audio, rate, random_scene(n_channels, n_sources, seed))]
    )
    for name in "default", "paper", "em":
        [images] = clone(INFORMED[name]).fit_transform(X)
        assert len(images) == n_sources
        assert_sums_to(images, audio)


@informed
def test_each_beats_the_mixture_over_j(separator, recording, images):
    nothing = sdr(images, np.stack([recording.audio / 4] * 4)).mean()
    assert clone(separator).fit([recording]).score([recording], [images]) > nothing + 1


@informed
def test_reordering_the_sources_reorders_the_output(separator, recording):
    scene, order = recording.scene, [2, 0, 3, 1]
    reordered = Scene(scene.microphones, scene.sources[order], scene.room)
    expected = run(separator, recording.audio, scene)[order]
    assert sdr(expected, run(separator, recording.audio, reordered)).min() > 50


@informed
def test_moving_and_turning_the_scene_changes_nothing(separator, recording):
    points = recording.scene.microphones, recording.scene.sources
    turn = Rotation.from_rotvec([0.3, -1, 2])
    moved = Scene(*(turn.apply(part.copy()) + np.array([3, -7, 1]) for part in points))
    expected = run(separator, recording.audio, Scene(*points))
    assert sdr(expected, run(separator, recording.audio, moved)).min() > 50


@informed
@pytest.mark.parametrize("gain", [1e-6, 1e5])
def test_gain_in_is_gain_out(separator, gain, recording):
    expected = gain * run(separator, recording.audio, recording.scene)
    assert sdr(expected, run(separator, gain * recording.audio, recording.scene)).min() > 50


@every
def test_cores_do_not_change_the_result_nor_transform_the_estimator(separator, recording):
    fitted = clone(separator).set_params(n_jobs=1).fit([recording])
    before = pickle.dumps(fitted)
    [expected] = fitted.transform([recording])
    assert pickle.dumps(fitted) == before
    twin = pickle.loads(before).set_params(n_jobs=2)
    for images in *twin.transform([recording] * 2), separate(twin, recording).images:
        assert_array_equal(images, expected)


@informed
def test_mistakes_in_the_call_show_the_right_one(separator, recording):
    with pytest.raises(NotFittedError):
        clone(separator).transform([recording])
    for X, advice in [
        (recording, r"pass \[recording\]"),
        (recording.audio, r"\[Recording\(audio"),
        ([recording.audio], r"X\[0\] is ndarray"),
        ([], "empty"),
        ([recording.replace(prior=None)], "RoomGeometryPrior"),
        ([Recording(np.ones(99), 8000)], "at least 2"),
    ]:
        with pytest.raises(ValueError, match=advice):
            clone(separator).fit_transform(X)


@pytest.mark.parametrize(
    "parameters",
    [
        {"gamma": -1},
        {"gamma": np.nan},
        {"gamma": "high"},
        {"n_iter": 0},
        {"n_fft": 2**20},
        {"n_fft": 1024.5},
        {"hop_length": 2048},
        {"n_sources": 3},
        {"dictionary": "music"},
        {"block_duration": -1},
        {"n_jobs": 0},
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", [FullRankMAPSeparator, MultichannelNMFSeparator])
def test_fit_names_a_bad_parameter(kind, parameters, recording):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        kind(**parameters).fit([recording])


def test_a_memory_map_is_used_in_place(recording, tmp_path):
    np.save(tmp_path / "audio.npy", recording.audio)
    mapped = np.load(tmp_path / "audio.npy", mmap_mode="r")
    on_disk = Recording(mapped, 16000, prior=recording.prior)
    assert np.shares_memory(on_disk.audio, mapped)
    assert_array_equal(*clone(INFORMED["paper"]).fit_transform([on_disk, recording]))


def test_a_separation_holds_its_model(recording):
    found = separate(FullRankMAPSeparator(n_iter=9, noise=True).fit([recording]), recording)
    assert found.names == ("source1", "source2", "source3", "source4", "noise")
    assert found.variances.shape == (5, len(found.frequencies), len(found.times))
    assert found.covariances.shape == (5, 1025, 2, 2)
    assert found.loss.shape == (9,)
    assert (np.linalg.eigvalsh(found.covariances) > 0).all()
    # By Parseval's theorem, the variances add up to about the energy of the mixture.
    assert found.variances.sum() / 1024 == pytest.approx((recording.audio**2).sum() / 2, rel=0.5)
