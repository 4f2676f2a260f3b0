"""Orders, names, priors and parameters mean what a user takes them to."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from troubles import AZIMUTH, RING, SCENES, default, hiss, talkers

from sksep import (
    Dictionary,
    FullRankMAPSeparator,
    MultichannelNMFSeparator,
    Prior,
    Recording,
    RoomGeometryPrior,
    Scene,
    SourceLocalizer,
    separate,
)
from sksep.datasets import simulate
from sksep.metrics import sdr

UNORDERED = {
    "located": make_pipeline(SourceLocalizer(3), *default()),
    "blind": FullRankMAPSeparator(init="blind", n_iter=10),
    "learned": MultichannelNMFSeparator(transfer="learn", n_iter=10),
    "learned, with speech atoms": MultichannelNMFSeparator(
        Dictionary.speech(), transfer="learn", n_iter=10
    ),
}
unordered = pytest.mark.parametrize("estimator", UNORDERED.values(), ids=UNORDERED)


def named(recording):
    scene = recording.scene
    scene = Scene(scene.microphones, scene.sources, scene.room, names=["ann", "bo", "cy"])
    return Recording(recording.audio, recording.sample_rate, scene)


@unordered
def test_images_in_no_known_order_are_scored_in_their_best(estimator):
    recording, images = talkers()
    fitted = sklearn.clone(estimator).fit([recording])
    scores = [fitted.score([recording], [images[order]]) for order in ([0, 1, 2], [2, 0, 1])]
    assert scores[0] == pytest.approx(scores[1])


@unordered
def test_nor_do_they_carry_the_talkers_names(estimator):
    assert separate(estimator, named(talkers()[0])).names == ("source1", "source2", "source3")


def test_images_in_the_scenes_order_are_named_and_scored_in_it():
    recording, images = talkers()
    pipe = default().fit([recording])
    assert separate(pipe, named(recording)).names == ("ann", "bo", "cy")
    assert pipe.score([recording], [images[::-1]]) < pipe.score([recording], [images]) - 5


def test_a_pipeline_scores_with_metadata_routing_on():
    recording, images = talkers()
    expected = default().fit([recording]).score([recording], [images])
    with sklearn.config_context(enable_metadata_routing=True):
        assert default().fit([recording]).score([recording], [images]) == expected
        pipe = default().fit([recording])
        pipe[-1].set_score_request(sample_weight=True)
        weighted = pipe.score([recording] * 2, [images, images[::-1]], sample_weight=[1, 0])
    assert weighted == pytest.approx(expected)


def test_a_measured_prior_is_kept_and_a_geometric_one_replaced():
    recording, images = talkers()
    measured = Prior.from_recordings([Recording(image, 16000) for image in images])
    [kept] = RoomGeometryPrior().transform([recording.replace(prior=measured)])
    assert kept.prior is measured
    [replaced] = RoomGeometryPrior(2).transform(RoomGeometryPrior().transform([recording]))
    assert replaced.prior.delays.shape[-1] == 3


def test_blocks_are_as_short_as_asked_or_refused():
    recording, _ = talkers()
    lengths = []

    def note_length(spectra, estimate):
        lengths.append(spectra.shape[1] * 0.016)
        return estimate.variances

    default(block_duration=0.25, n_fft=512, n_iter=2, refiner=note_length).fit_transform(
        [recording]
    )
    assert 0.2 < max(lengths) < 0.3
    with pytest.raises(ValueError, match=r"block_duration must be at least 0\.96 s"):
        default(block_duration=0.25).fit([recording])


def not_sources():
    recording, _ = talkers()
    quiet, time = hiss(recording, 4, -40), np.arange(64000) / 16000
    clap = np.random.default_rng(0).normal(size=64000) * np.exp(-200 * abs(time - 2)) * (time >= 2)
    one_place = Scene(RING, SCENES[4].sources[:1], SCENES[4].room)
    heard = {
        "a clap": clap,
        "a tone": np.sin(2000 * np.pi * time),
        "white noise": np.random.default_rng(1).normal(size=64000),
    }
    found = {
        name: simulate(one_place, [dry], max_order=10)[0].audio[8000:] + quiet[8000:]
        for name, dry in heard.items()
    }
    return found | {"hiss": quiet, "common noise": quiet + 10 * quiet[:, :1], "zeros": 0 * quiet}


@pytest.mark.parametrize("n_sources", [1, "auto"])
def test_the_localizer_refuses_what_it_cannot_locate(n_sources):
    for audio in not_sources().values():
        with pytest.raises(ValueError, match=r"nothing to locate.*steady sound"):
            SourceLocalizer(n_sources).localize(Recording(audio, 16000, Scene(RING)))


@pytest.mark.parametrize("kind", ["hiss", "common noise", "a clap"])
def test_nor_does_it_count_them_beside_talkers(kind):
    recording, _ = talkers()
    other = not_sources()[kind]
    if kind == "a clap":
        other = 10 * other[:, [1, 2, 3, 0]]
    audio = np.concatenate([other, recording.audio])
    found = SourceLocalizer("auto").localize(Recording(audio, 16000, Scene(RING)))
    assert_allclose(found.scene.azimuth, AZIMUTH, atol=6)


def test_nor_a_nearly_dead_channel(rng):
    audio = talkers()[0].audio.copy()
    audio[:, 2] = rng.integers(-1, 2, len(audio)) / 32768
    with pytest.warns(UserWarning, match="channel 3 is silent"):
        found = SourceLocalizer("auto").localize(Recording(audio, 16000, Scene(RING)))
    assert_allclose(found.scene.azimuth, AZIMUTH, atol=8)


def test_located_talkers_separate_as_well_as_measured_ones():
    recording, images = talkers()
    placed, located = (separate(p, recording).images for p in (default(), UNORDERED["located"]))
    assert sdr(images, located).mean() > sdr(images, placed).mean() - 0.7


@pytest.mark.parametrize("unit", [100, 1000])
def test_an_array_in_the_wrong_unit_is_refused(unit):
    with pytest.raises(ValueError, match="centimetres or millimetres"):
        Scene.from_directions((RING - RING.mean(axis=0)) * unit, AZIMUTH)


@pytest.mark.parametrize(
    ("microphones", "sources"), [(RING[[0, 1, 1]], [[1, 1, 1]]), (RING, [[1, 1, 1]] * 2)]
)
def test_two_things_at_one_point_are_refused(microphones, sources):
    with pytest.raises(ValueError, match=r"same|one point"):
        Scene(microphones, sources)
