import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sksep import FullRankMAPSeparator, Recording, metrics
from sksep.metrics import bss_eval, make_scorer, si_sdr
from sksep.metrics._references import reference_space


def four(result):
    return np.array([result.sdr, result.isr, result.sir, result.sar])


def by_least_squares(reference, estimate, n_taps):
    def project(signals, image):
        columns = np.hstack(signals)
        shifts = np.hstack([np.pad(columns, ((k, n_taps - 1 - k), (0, 0))) for k in range(n_taps)])
        return shifts @ np.linalg.lstsq(shifts, image, rcond=1e-10)[0]

    rows = []
    for j, pair in enumerate(zip(reference, estimate, strict=True)):
        s, guess = np.pad(pair, ((0, 0), (0, n_taps - 1), (0, 0)))
        own, every = project(reference[j : j + 1], guess), project(reference, guess)
        ratios = [(s, guess - s), (s, own - s), (own, every - own), (every, guess - every)]
        rows.append([10 * np.log10((a**2).sum() / (b**2).sum()) for a, b in ratios])
    return np.transpose(rows)


@pytest.fixture(scope="module")
def pair(recording, images):
    estimate = FullRankMAPSeparator(dictionary=None).fit_transform([recording])[0]
    return images[:2, :16000], estimate[:2, :16000]


@pytest.mark.parametrize("permute", [False, True])
def test_close_microphones_score_as_in_mir_eval(pair, permute):
    arguments = pair[0], pair[1][::-1], permute
    ours, theirs = bss_eval(*arguments), bss_eval(*arguments, backend="mir_eval")
    assert_allclose(four(ours), four(theirs), atol=0.01)
    assert_array_equal(ours.permutation, theirs.permutation)
    assert_allclose(metrics.sdr(*pair), bss_eval(*pair).sdr)


@given(st.integers(2, 4), st.integers(1, 3), st.integers(1, 6), st.integers(0, 99))
def test_the_scores_are_those_of_least_squares(n_sources, n_channels, n_taps, seed):
    rng = np.random.default_rng(seed)
    reference = rng.normal(size=(n_sources, 1200, n_channels)).cumsum(axis=1)
    estimate = (
        reference + 0.3 * np.roll(reference, (1, 2), (0, 1)) + rng.normal(size=reference.shape)
    )
    order = rng.permutation(n_sources)
    result = bss_eval(reference, estimate[order], permute=True, filter_length=n_taps)
    assert_array_equal(order[result.permutation], np.arange(n_sources))
    assert_allclose(four(result), by_least_squares(reference, estimate, n_taps), atol=1e-5)


@pytest.mark.parametrize("second", ["same", "dead", "delayed"])
def test_dependent_channels_score_as_least_squares_does(rng, second):
    first = np.pad(rng.normal(size=(2, 900)), ((0, 0), (0, 9)))
    other = {"same": first, "dead": 0 * first, "delayed": np.roll(first, 2, axis=1)}[second]
    reference = np.stack([first, other], axis=2)
    estimate = reference + 0.2 * reference[::-1] + 0.1 * rng.normal(size=reference.shape)
    found = four(bss_eval(reference, estimate, filter_length=8))
    assert_allclose(found, by_least_squares(reference, estimate, 8), atol=0.01)


def test_perfect_and_silent_estimates_have_their_documented_scores(pair):
    reference = pair[0]
    assert_array_equal(four(bss_eval(reference, reference)), 300)
    assert_allclose(four(bss_eval(reference, 0 * reference))[:, 0], [0, 0, -300, -300], atol=1e-4)
    assert_array_equal(si_sdr(reference, 0 * reference), -300)


@given(st.floats(1e-12, 1e12))
def test_si_sdr_ignores_scale(gain):
    reference, noise = np.random.default_rng(0).normal(size=(2, 2, 5000, 2))
    assert_allclose(si_sdr(reference, gain * (reference + 0.1 * noise)), 20, atol=0.2)


@pytest.mark.parametrize("function", [bss_eval, metrics.sdr, si_sdr])
def test_mismatches_are_named(pair, function):
    reference, estimate = pair
    for arguments, cause in [
        ((reference * [[[1]], [[0]]], estimate), "reference 2 is silent"),
        ((reference, estimate[:1]), "2 sources but the estimate has 1"),
        ((reference, estimate[:, 1:]), "16000 samples"),
        ((reference, estimate * np.nan), "estimate contains NaN"),
        ((reference.swapaxes(1, 2), estimate), "n_sources, n_times, n_channels"),
    ]:
        with pytest.raises(ValueError, match=cause):
            function(*arguments)


def test_the_cache_goes_by_content(pair):
    reference, estimate = pair[0].copy(), pair[1]
    metrics.clear_cache()
    first = four(bss_eval(reference, estimate))
    assert_array_equal(four(bss_eval(reference.copy(), estimate)), first)
    assert len(reference_space.cache) == 1
    reference[1, 7777, 1] += 1
    changed = four(bss_eval(reference, estimate))
    metrics.clear_cache()
    assert_array_equal(four(bss_eval(reference, estimate)), changed)
    assert not np.allclose(changed, first)


def test_scorers_agree_and_ignore_only_a_noise_image(recording, images):
    X, y = [recording], [images]
    noisy = FullRankMAPSeparator(n_iter=6, noise=True).fit(X)
    scores = metrics.bss_eval_scorer(noisy, X, y)
    assert list(scores) == ["sdr", "isr", "sir", "sar"]
    for name, value in scores.items():
        assert getattr(metrics, f"{name}_scorer")(noisy, X, y) == pytest.approx(value)
    assert make_scorer(permute=True)(noisy, X, [images[::-1]]) == pytest.approx(scores["sdr"])
    assert noisy.score(X, [images[::-1]]) < 0
    with pytest.raises(ValueError, match="recording 0: the reference has 3 sources"):
        FullRankMAPSeparator(n_iter=1).fit(X).score(X, [images[:3]])
    with pytest.raises(ValueError, match="metric must be"):
        make_scorer("pesq")


@pytest.mark.parametrize("score", [lambda *a, **k: bss_eval(*a, **k).sdr, metrics.sdr, si_sdr])
def test_every_score_permutes_and_takes_mono(pair, score):
    reference, estimate = pair
    assert_allclose(score(reference, estimate[::-1], permute=True), score(reference, estimate))
    first = score(reference[..., :1], estimate[..., :1])
    assert not np.allclose(first, score(reference, estimate))
    assert_allclose(score(reference[..., 0], estimate), first)
    assert_allclose(score(reference, estimate[::-1, :, :1], permute=True), first)


class Fixed:
    """An estimator that gives the images that it was made with."""

    def __init__(self, *images):
        self.images = list(images)

    def transform(self, X):
        return self.images


def test_a_scorer_takes_any_function_and_mono_references(pair):
    reference, estimate = pair
    X, calls = [Recording(reference.sum(axis=0), 8000)], []

    def huge(truth, guess, sample_rate):
        calls.append((truth.shape, guess.shape, sample_rate))
        return 1e6 * metrics.sdr([truth], [guess])

    scorer = metrics.make_scorer([huge, "sdr"], permute=True)
    for truth in reference, reference[..., 0]:
        expected = metrics.sdr(truth, estimate).mean()
        found = scorer(Fixed(estimate[::-1]), X, [truth])
        assert found == pytest.approx({"huge": 1e6 * expected, "sdr": expected})
    assert calls == [((16000, n), (16000, n), 8000) for n in (2, 2, 1, 1)]
    assert metrics.make_scorer(lambda *_: -1e4)(Fixed(estimate), X, [reference]) == -1e4
    with pytest.raises(ValueError, match=r"recording 0: .* NaN for source 1"):
        metrics.make_scorer(lambda *_: np.nan)(Fixed(estimate), X, [reference])
