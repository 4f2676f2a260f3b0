from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sksep import FullRankMAPSeparator, Prior, Recording, RoomGeometryPrior, Stft, separate

DATA = Path(__file__).with_name("data")
KINDS = ["geometric", "echoes", "responses", "recordings", "covariances", "learned"]


@pytest.fixture(scope="module")
def priors(recording, images):
    result = separate(FullRankMAPSeparator(n_iter=2).fit([recording]), recording)
    return {
        "geometric": recording.prior,
        "echoes": Prior.from_echoes(recording.prior.delays, 1, t60=0.7),
        "responses": Prior.from_responses(images[:, 8000:8300], 8000),
        "recordings": Prior.from_recordings([Recording(image, 16000) for image in images]),
        "covariances": Prior.from_covariances(recording.prior.covariances(16000, 255), 16000, 255),
        "learned": result.as_prior(),
    }


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_comes_back_from_a_file(kind, priors, recording, tmp_path):
    prior = priors[kind]
    prior.save(tmp_path / "seats")
    loaded = Prior.load(tmp_path / "seats")
    assert (repr(loaded), loaded.t60) == (repr(prior), prior.t60)
    assert_array_equal(loaded.covariances(16000), prior.covariances(16000))
    assert_array_equal(loaded.transfer_functions(16000), prior.transfer_functions(16000))
    [after] = RoomGeometryPrior(n_echoes=1).transform([recording.replace(prior=loaded)])
    assert (after.prior is loaded) == (kind != "geometric")


def test_files_of_version_1_open():
    phase = np.exp(2j * np.pi * np.fft.rfftfreq(64))  # Channel 2 is one sample late.
    for kind in "echoes", "responses", "covariances":
        [covariances] = Prior.load(DATA / f"prior-v1-{kind}.npz").covariances(8000, 64)
        assert_allclose(covariances[:, 0, 1], phase, atol=0.11)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_ones_own_covariances_separate(scale, recording, images):
    spectra = np.stack([Stft.at(16000).forward(image) for image in images]).astype(complex)
    prior = Prior.from_covariances(scale * (spectra.swapaxes(2, 3) @ spectra.conj()), 16000)
    ours, geometric = [recording.replace(prior=prior)], [recording]
    separator = FullRankMAPSeparator().fit(ours)
    assert separator.score(ours, [images]) > separator.score(geometric, [images]) - 0.5


@pytest.mark.parametrize(
    ("matrix", "shape", "n_fft", "cause"),
    [
        (np.eye(2), (33,), None, "n_sources, n_bins"),
        (np.eye(2), (1025, 3), None, "n_sources, n_bins"),
        (np.eye(2), (1, 33), 128, "65 bins"),
        (np.eye(2), (1, 1), None, "1 bin"),
        ([[1, 1j], [1j, 1]], (1, 33), None, "Hermitian"),
        ([[1, 2], [2, 1]], (1, 33), None, "negative eigenvalue"),
        ([[1, np.nan], [0, 1]], (1, 33), None, "finite"),
        (np.zeros((2, 2)), (1, 33), None, "source 1 are all zero"),
    ],
)
def test_bad_covariances_are_refused(matrix, shape, n_fft, cause):
    with pytest.raises(ValueError, match=cause):
        Prior.from_covariances(np.tile(matrix, (*shape, 1, 1)), 16000, n_fft)


@pytest.mark.parametrize("kind", ["geometric", "responses", "covariances"])
def test_a_changed_file_is_refused(kind, priors, tmp_path):
    path = tmp_path / "seats.npz"
    priors[kind].save(path)
    with np.load(path) as archive:
        arrays = dict(archive)
    changes = [{"kind": "other"}, {"version": 2}]
    changes += [{name: a * np.nan} for name, a in arrays.items() if a.dtype.kind == "f"]
    changes += [{name: a.ravel()[:3]} for name, a in arrays.items() if a.ndim]
    for change in changes:
        np.savez(path, **arrays | change)
        cause = "upgrade" if "version" in change else "damaged"
        with pytest.raises(ValueError, match=rf"seats\.npz: .*{cause}"):
            Prior.load(path)


def test_a_small_file_that_unpacks_to_a_huge_prior_is_refused(tmp_path):
    huge = np.broadcast_to(np.float16(1), (1, 1 << 23, 2))
    with np.load(DATA / "prior-v1-responses.npz") as archive:
        np.savez_compressed(tmp_path / "huge.npz", **dict(archive) | {"responses": huge})
    with pytest.raises(ValueError, match="limit"):
        Prior.load(tmp_path / "huge.npz")


def test_a_dictionary_is_not_a_prior():
    with pytest.raises(ValueError, match="not a sksep prior"):
        Prior.load(DATA / "dictionary-v1.npz")
