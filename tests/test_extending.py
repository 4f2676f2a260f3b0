"""The examples of docs/extending.md do what it says, and mistakes in such code are named."""

import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose
from oracles import wiener
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from troubles import SCENES, default, hiss, score, spliced, talkers

from sksep import Recording, RoomGeometryPrior, Separator, Stft, separate, separate_file
from sksep.metrics import sdr

PAGE = (Path(__file__).parents[1] / "docs/extending.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def from_the_page(name, end=None):
    """Run the block that defines something, up to some text, and give that thing."""
    [block] = [block for block in BLOCKS if re.search(rf"^(class|def) {name}\b", block, re.M)]
    names = {"np": np}
    exec(block.partition(end)[0] if end else block, names)
    return names[name]


class Gives(Separator):
    def __init__(self, function):
        self.function = function

    def estimate(self, spectra, recording, stft):
        return self.function(spectra)


@pytest.fixture
def on_disk(tmp_path):
    soundfile.write(tmp_path / "in.wav", talkers()[0].audio, 16000, "FLOAT")
    return tmp_path / "in.wav"


def separated_file(estimator, path):
    paths = separate_file(estimator, path, path.parent / "out", SCENES[4])
    return np.stack([soundfile.read(each)[0] for each in paths])


def true_powers(images):
    return np.stack([(abs(Stft.at(16000).forward(image)) ** 2).mean(axis=2) for image in images])


def test_the_page_uses_only_public_names():
    assert not re.search(r"(\.|import )_[a-z]", "".join(BLOCKS))


def test_the_example_separator_fits_scores_and_streams_a_file(on_disk):
    recording, images = talkers()
    pipe = make_pipeline(RoomGeometryPrior(), from_the_page("SoftMask")()).fit([recording])
    assert pipe.score([recording], [images]) > 4
    pipe[-1].block_duration = 1
    streamed = separated_file(pipe, on_disk)
    pipe[-1].block_duration = None
    assert_allclose(streamed, pipe.transform([recording])[0], atol=1e-5)


def test_the_example_separator_is_spared_a_dead_microphone():
    recording, images = talkers()
    pipe = make_pipeline(RoomGeometryPrior(), from_the_page("SoftMask")(n_fft=1024))
    without = score(recording.pick([0, 1, 2]), images[..., :3], pipe)
    dead = recording.replace(audio=recording.audio * np.float32([1, 1, 1, 0]))
    with pytest.warns(UserWarning, match="channel 4"):
        assert score(dead, images, pipe, channels=[0, 1, 2]) == pytest.approx(without, abs=0.01)


def test_the_example_step_filters_from_disk_as_in_memory(on_disk):
    recording, images = talkers()
    high_pass = from_the_page("high_pass", end="\npipe =")
    pipe = make_pipeline(FunctionTransformer(high_pass, kw_args={"cutoff": 10}), *default())
    streamed = separated_file(pipe, on_disk)
    assert_allclose(streamed.sum(axis=0), high_pass([recording], 10)[0].audio, atol=1e-5)
    assert_allclose(streamed, pipe.fit_transform([recording])[0], atol=1e-4)
    assert sdr(images, streamed).mean() > 8


def test_a_step_that_asks_for_all_the_audio_works_from_disk(on_disk):
    halve = FunctionTransformer(lambda X: [r.replace(audio=r.audio / 2) for r in X])
    assert (
        sdr(talkers()[1] / 2, separated_file(make_pipeline(halve, *default()), on_disk)).min() > 6
    )


def test_variances_alone_are_a_mask():
    recording, images = talkers()
    powers, stft = true_powers(images), Stft.at(16000)
    masked = (powers / powers.sum(axis=0))[..., None] * stft.forward(recording.audio)
    found = separate(Gives(lambda spectra: 1e6 * powers), recording).images
    assert sdr(stft.inverse(masked, recording.n_times), found).min() > 50


def test_with_covariances_they_are_the_wiener_filter():
    recording, images = talkers()
    powers, stft = true_powers(images), Stft.at(16000)
    solos = np.stack([stft.forward(image) for image in images])
    covariances = np.einsum("jfni,jfnk,jfn->jfik", solos, solos.conj(), 1 / powers)
    covariances += 1e-4 * solos.shape[2] * np.eye(4)
    expected = stft.inverse(wiener(stft.forward(recording.audio), powers, covariances), 64000)
    found = separate(Gives(lambda spectra: (powers, covariances)), recording).images
    assert sdr(expected, found).min() > 40


@pytest.mark.parametrize("whole", [False, True])
def test_a_refiner_is_heeded_across_pauses_and_blocks(whole):
    recording, images = talkers()
    longer, times = spliced(recording, hiss(recording, 5, -50), 32000)
    truth = np.zeros((3, *longer.audio.shape), np.float32)
    truth[:, times] = images
    powers, seen = true_powers(truth), []

    def oracle(spectra, estimate):
        seen.append(estimate.frames)
        assert_allclose(spectra, Stft.at(16000).forward(longer.audio)[:, seen[-1]], atol=1e-4)
        return powers if whole else powers[..., estimate.frames]

    refined, plain = (default(refiner=f, block_duration=2.5) for f in (oracle, None))
    assert score(longer, images, refined, times) > score(longer, images, plain, times) + 1
    assert len(seen) == 2
    assert sum(map(len, seen)) < 70


def test_a_refiner_that_changes_nothing_changes_nothing():
    recording, _ = talkers()

    def same(spectra, estimate):
        assert estimate.names == ("source1", "source2", "source3", "noise")
        assert estimate.covariances.shape == (4, 1025, 4, 4)
        return estimate.variances

    plain, refined = (separate(default(noise=True, refiner=f), recording) for f in (None, same))
    assert sdr(plain.images[:3], refined.images[:3]).min() > 40


def ones(spectra):
    return np.ones((3, *spectra.shape[:2]))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda spectra: None, "real variances of shape"),
        (lambda spectra: ones(spectra)[:2], r"\(3, 1025, 64\), got float64 of shape \(2,"),
        (lambda spectra: 1j * ones(spectra), "got complex128"),
        (lambda spectra: -ones(spectra), "negative variance"),
        (lambda spectra: np.nan * ones(spectra), "NaN"),
    ],
)
def test_wrong_variances_are_named(function, cause):
    refined = default(n_iter=1, refiner=lambda spectra, estimate: function(spectra))
    for estimator in Gives(function), refined:
        with pytest.raises(ValueError, match=cause):
            separate(estimator, talkers()[0])


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda spectra: (ones(spectra), np.eye(4)), "covariances of shape"),
        (lambda spectra: (ones(spectra),), "variances, or a pair"),
        (lambda spectra: (ones(spectra), -np.tile(np.eye(4), (3, 1025, 1, 1))), "covariances of"),
    ],
)
def test_wrong_covariances_are_named(function, cause):
    with pytest.raises(ValueError, match=cause):
        separate(Gives(function), talkers()[0])


def test_masks_of_zeros_share_the_mixture_equally():
    recording, _ = talkers()
    found = separate(Gives(lambda spectra: 0 * ones(spectra)), recording).images
    assert_allclose(found, np.stack([recording.audio / 3] * 3), atol=1e-6)


def test_a_separator_says_what_it_lacks():
    recording, _ = talkers()
    with pytest.raises(NotImplementedError, match="does not supply estimate"):
        separate(Separator(), recording)
    with pytest.raises(ValueError, match="how many sources"):
        separate(Gives(ones), Recording(recording.audio, 16000))
