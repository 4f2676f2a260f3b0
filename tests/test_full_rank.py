import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import butter, resample_poly, sosfilt
from sklearn.pipeline import make_pipeline

from sksep import DictionaryLearner, FullRankMAPSeparator, Recording, RoomGeometryPrior, separate
from sksep.datasets import duong_scene, make_mixtures, simulate, table_scene
from sksep.metrics import make_scorer, sdr

PAPER_MODE = {"dictionary": None, "gamma": 50, "n_fft": 1024, "n_iter": 20}


def pipeline(**parameters):
    return make_pipeline(RoomGeometryPrior(), FullRankMAPSeparator(**parameters))


def score(X, y, **parameters):
    return pipeline(**parameters).fit(X, y).score(X, y)


def separation(recording, **parameters):
    return separate(pipeline(**parameters).fit([recording]), recording)


def test_the_default_beats_the_paper(duong):
    assert score(*duong) > score(*duong, **PAPER_MODE) + 1.5


@pytest.mark.parametrize("gamma", [0, 1, 50])
def test_ems_loss_never_rises(recording, gamma):
    loss = separation(recording, dictionary=None, gamma=gamma, n_iter=40).loss
    assert (np.diff(loss) < 0).all()


def test_the_joint_loss_falls(recording):
    assert (np.diff(separation(recording).loss) < 0).all()


@pytest.mark.parametrize("dictionary", [None, "speech"])
def test_a_huge_gamma_pins_the_covariances_to_the_prior(recording, dictionary):
    found = separation(recording, dictionary=dictionary, gamma=1e12).covariances
    assert_allclose(found, recording.prior.covariances(16000), atol=3e-4)


def test_gamma_and_m_act_through_their_product(recording):
    first, second = (separation(recording, gamma=g, m=m).images for g, m in [(2, 2), (1, 6)])
    assert_array_equal(first, second)


def test_no_gamma_is_maximum_likelihood(recording):
    first, second = (separation(recording, dictionary=None, gamma=0, m=m) for m in (1.5, 40))
    assert_array_equal(first.images, second.images)
    assert first.loss[-1] < first.loss[0]


@pytest.mark.parametrize("m", [1, 0.5, True, "fit", np.inf])
def test_m_must_suit_the_channels(recording, m):
    with pytest.raises(ValueError, match=r"m must .* above n_channels - 1 = 1"):
        FullRankMAPSeparator(m=m).fit([recording])


def test_the_learned_m_rises_with_t60():
    learned = [
        pipeline(m="learn", n_fft=1024).fit(*make_mixtures(duong_scene(t60), duration=4))[-1].m_
        for t60 in (0.05, 0.13, 0.25)
    ]
    assert 1 < learned[0] < learned[1] < learned[2] < 8


def test_learning_says_what_it_needs(duong, separake):
    with pytest.raises(ValueError, match="needs the true images"):
        pipeline(m="learn").fit(duong[0])
    with pytest.raises(ValueError, match="one channel count"):
        pipeline(m="learn").fit(duong[0] + separake[0], duong[1] + separake[1])


def test_a_blind_start_needs_no_scene(duong):
    X = [Recording(recording.audio, 16000) for recording in duong[0][:2]]
    blind = FullRankMAPSeparator(**{**PAPER_MODE, "gamma": 0}, init="blind", n_sources=4).fit(X)
    assert make_scorer(permute=True)(blind, X, duong[1][:2]) > 2
    with pytest.raises(ValueError, match="needs n_sources"):
        FullRankMAPSeparator(init="blind").fit(X)


def test_speakers_own_atoms_are_learned_from_y(duong):
    fitted = pipeline(dictionary=DictionaryLearner(12, n_iter=30)).fit(*duong)
    assert sorted(fitted[-1].dictionary_.speakers) == ["baker", "gardener", "keeper", "pilot"]
    assert fitted.score(*duong) > score(*duong)
    shuffled = [r.replace(speakers=np.roll(r.speakers, 1)) for r in duong[0]]
    assert fitted.score(shuffled, duong[1]) < fitted.score(*duong)


def test_microphones_of_unequal_gain_do_little_harm():
    [recording], [images] = make_mixtures(table_scene(4, [20, 130, 250]), duration=3)
    gains = np.float32([1, 0.8, 1.3, 0.9])
    uneven = Recording(recording.audio * gains, 16000, recording.scene)
    assert score([uneven], [images * gains]) > score([recording], [images]) - 1


def test_the_noise_image_takes_noise_from_the_talkers(recording, images, rng):
    noise = (0.3 * recording.audio.std() * rng.normal(size=recording.audio.shape)).astype("f4")
    X = [Recording(recording.audio + noise, 16000, recording.scene)]
    assert sdr(noise[None], pipeline(noise=True).fit_transform(X)[0][-1:]) > 2
    assert score(X, [images], noise=True) > score(X, [images])


def test_the_sample_rate_hardly_matters(recording, images):
    high = resample_poly(images, 3, 1, axis=1)
    at_48k = score([Recording(high.sum(axis=0), 48000, recording.scene)], [high])
    assert at_48k == pytest.approx(score([recording], [images]), abs=0.5)


def test_sound_above_the_dictionarys_band_is_separated(rng):
    hiss = sosfilt(butter(12, 10000, "high", fs=48000, output="sos"), rng.normal(size=(2, 96000)))
    bursts = hiss * (np.sin(np.outer([7, 11], np.arange(96000) / 48000)) > 0)
    recording, images = simulate(table_scene(3, [20, 150], t60=0.15), bursts, 48000)
    assert score([recording], [images]) > 10


@pytest.mark.parametrize(
    "parameters", [{}, {"gamma": 0}, {"dictionary": None, "gamma": 0}], ids=str
)
@pytest.mark.parametrize("gains", [(0, 0), (1, 0), (1, 1)], ids=str)
def test_a_thousand_iterations_stay_finite(recording, parameters, gains):
    clip = Recording(recording.audio[:3000, :1] * gains, 16000, recording.scene)
    found = separation(clip, n_iter=1000, n_fft=256, **parameters)
    for part in found.images, found.variances, found.covariances, found.loss:
        assert np.isfinite(part).all()
    assert abs(found.images).max() < 10


def test_blocks_leave_no_seam_and_a_silent_talker_stays_quiet(voices):
    dry = np.stack([np.tile(voice.audio[:, 0] / voice.audio.std(), 3) for voice in voices[:3]])
    dry[0, 100000:400000] = 0
    recording, images = simulate(table_scene(2, [20, 80, 150], t60=0.2), dry)
    whole, blocks = (separation(recording, block_duration=s) for s in (np.inf, 8))
    assert sdr(images, blocks.images).mean() > sdr(images, whole.images).mean() - 1
    assert blocks.variances.shape == whole.variances.shape
    assert np.corrcoef(*(s.variances[1].sum(axis=0) for s in (whole, blocks)))[0, 1] > 0.95
    assert_allclose(blocks.images.sum(axis=0), recording.audio, atol=1e-4)
    assert blocks.images[0, 130000:380000].std() < 0.2 * images[1].std()
    steps = abs(np.diff(blocks.images - images, axis=1)).max(axis=(0, 2))
    assert steps.max() < 2 * abs(np.diff(whole.images - images, axis=1)).max()


@pytest.mark.parametrize(
    "parameters", [{}, {"gamma": 0}, {"dictionary": None, "gamma": 0}], ids=str
)
@pytest.mark.parametrize("duration", [0.1, 0.5])
def test_fewer_frames_than_channels_keep_the_covariances_positive(parameters, duration):
    [recording], _ = make_mixtures(table_scene(16, t60=0.1), duration=duration, sample_rate=2000)
    found = separation(recording, n_iter=150, **parameters)
    assert (np.linalg.eigvalsh(found.covariances) > 0).all()
    assert abs(found.images).max() < 5 * abs(recording.audio).max()


def test_an_array_with_more_channels_than_frames_keeps_its_prior(voices):
    X, y = make_mixtures(table_scene(24, t60=0.15), voices, duration=1, max_order=4)
    assert score(X, y) > 12
