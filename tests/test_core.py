"""The fast core against the literal equations."""

import threading

import numpy as np
import oracles
import pytest
import threadpoolctl
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import chi2

from sksep._engine.model import wiener_filter
from sksep._engine.spectra import Spectra
from sksep._engine.stft import Stft
from sksep._engine.threads import Threads, blas_threads
from sksep._kernels.hermitian import pack, packed_outer, unpack
from sksep._models import acoustics, blind, gaussian, separake, wishart
from sksep._models.background import Background
from sksep._models.bands import Bands
from sksep._models.joint import JointModel
from sksep._models.sketch import Sketch
from sksep._models.sources import SourceModel
from sksep._models.tuning import Tuning
from sksep._models.whitening import Whitening

N_BINS, N_FRAMES = 9, 13


def complex_noise(rng, *shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / 2**0.5


def random_spectra(rng, n_channels):
    values = np.zeros((N_BINS, n_channels, 16), np.complex64)
    values[..., :N_FRAMES] = complex_noise(rng, N_BINS, n_channels, N_FRAMES)
    return Spectra(values, N_FRAMES, 1.0), values[..., :N_FRAMES].swapaxes(1, 2).astype(complex)


def random_covariances(rng, *shape):
    roots = complex_noise(rng, *shape, shape[-1])
    return roots @ oracles.hermitian(roots) / shape[-1] + 0.1 * np.eye(shape[-1])


@given(st.integers(1, 6), st.integers(0, 1000))
def test_packing_loses_nothing_and_keeps_traces_of_products(n, seed):
    rng = np.random.default_rng(seed)
    a, b = random_covariances(rng, 2, n)
    x = complex_noise(rng, n)
    assert_allclose(unpack(pack(a)), a, atol=1e-14)
    assert_allclose((pack(a) * pack(b)).sum(), oracles.trace(a @ b))
    assert_allclose(unpack(packed_outer(x)), oracles.outer(x), atol=1e-14)


@given(st.integers(1, 700), st.integers(16, 90), st.floats(0.07, 0.75), st.integers(1, 3))
def test_the_stft_inverts_exactly(n_times, n_fft, hop_share, n_channels):
    stft = Stft(8000, n_fft, max(int(hop_share * n_fft), 1))
    audio = np.random.default_rng(n_times).normal(size=(n_times, n_channels))
    spectra = stft.analyze(audio)
    assert_allclose(stft.inverse(stft.forward(audio), n_times), audio, atol=1e-5)
    assert spectra.power[:, : spectra.n_frames].mean() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(("rate", "n_fft"), [(8000, 1024), (16000, 2048), (48000, 6144)])
def test_the_default_window_is_128_ms(rate, n_fft):
    assert Stft.at(rate) == Stft(rate, n_fft, n_fft // 2)


@pytest.mark.parametrize(("n_channels", "n_sources"), [(2, 4), (3, 1), (3, 2), (4, 5), (8, 3)])
@pytest.mark.parametrize("gamma", [0, 5])
def test_duongs_algorithm_is_equations_12_to_16(rng, n_channels, n_sources, gamma):
    spectra, x = random_spectra(rng, n_channels)
    mode = random_covariances(rng, n_sources, N_BINS, n_channels)
    m = n_channels + 1.5
    kappa = gamma * (m + n_channels)
    found = gaussian.fit_duong(spectra, pack(mode.swapaxes(0, 1)), kappa, Threads(), n_iter=4)

    observed, r, losses = oracles.smoothed(x), mode, []
    v = np.stack([oracles.trace(observed) / (n_channels * n_sources)] * n_sources)
    for _ in range(4):
        v, r, loss = oracles.duong_step(observed, v, r, (m + n_channels) * mode, gamma, m)
        losses.append(loss)
    assert_allclose(found.variances[..., :N_FRAMES], v, rtol=1e-5)
    assert_allclose(unpack(found.covariances).swapaxes(0, 1), r, atol=1e-5)
    assert_allclose(found.loss, losses, rtol=1e-6)
    images = wiener_filter(spectra, found, Threads())[..., :N_FRAMES]
    assert_allclose(images.swapaxes(2, 3), oracles.wiener(x, v, r), atol=1e-5)


def test_a_band_sums_the_statistics_of_its_bins(rng):
    spectra, x = random_spectra(rng, 2)
    bands = Bands(np.array([0, 1, 4, 9]))
    v = rng.uniform(0.5, 2, (3, 3, 16)).astype(np.float32)
    r = random_covariances(rng, 3, N_BINS, 2)
    statistics = np.empty((3, 3, 2, 16), np.float32)
    for part in gaussian.bin_ranges(spectra, 0, bands.edges):
        part.accumulate(v, pack(r.swapaxes(0, 1)), statistics=statistics)
    p = np.linalg.inv(oracles.source_covariances(bands.spread(v)[..., :N_FRAMES], r).sum(axis=0))
    for k, inner in enumerate([p @ oracles.outer(x) @ p, p]):
        expected = np.add.reduceat(oracles.trace(r[:, :, None] @ inner), bands.edges[:-1], axis=1)
        assert_allclose(statistics[:, :, k, :N_FRAMES], expected, rtol=1e-5)


@pytest.mark.parametrize(("n_channels", "n_sources"), [(2, 3), (4, 2)])
@pytest.mark.parametrize(("kappa", "beside", "n_adaptive"), [(1.5, 0.4, 2), (0, 0, 1)])
def test_the_default_is_its_literal_updates(rng, n_channels, n_sources, kappa, beside, n_adaptive):
    spectra, x = random_spectra(rng, n_channels)
    bands = Bands(np.array([0, 1, 2, 4, 9]))
    atoms = list(rng.uniform(0.02, 0.2, (n_sources, 4, 3)).astype(np.float32))
    mode = random_covariances(rng, n_sources, N_BINS, n_channels)
    power, noise = rng.uniform(0.05, 0.2, N_BINS), random_covariances(rng, N_BINS, n_channels)
    tuning = Tuning(beside=beside, n_adaptive=n_adaptive, n_free=0)
    sketches = [Sketch.of(own, bands.widths, 3) for own in atoms]
    model = JointModel(bands, sketches, bin_width=100, n_iter=7, seed=3, tuning=tuning)
    background = Background(power, pack(noise))
    found = model(spectra, pack(mode.swapaxes(0, 1)), kappa, background, Threads())

    adaptive = np.random.default_rng(3).uniform(0.5, 1.5, (4, n_adaptive))
    start = SourceModel(spectra, bands, atoms, adaptive, adaptive_start=tuning.adaptive_start)
    d = np.stack([source.atoms for source in start.sources]).astype(float)
    z = np.stack([source.activations[:, :N_FRAMES] for source in start.sources]).astype(float)
    directions = oracles.outer(x / np.linalg.norm(x, axis=2, keepdims=True)).mean(axis=1)
    expected = mode.mean(axis=0) / oracles.trace(mode.mean(axis=0))[:, None, None]
    white = np.linalg.inv(directions + 0.3 * expected)
    r, fixed = mode, (mode, power[:, None, None] * noise, white, kappa, tuning)
    for iteration in range(7):
        damping = tuning.damping if iteration < 4 else 0
        *factors, stepped = oracles.joint_step(x, bands.widths, d, z, r, *fixed, damping)
        r = stepped if iteration else r  # R waits for a sixth of the iterations,
        d, z = factors if iteration != 4 else (d, z)  # and Z as the last three begin.
    variances = oracles.ring_on(np.repeat(d, bands.widths, axis=1) @ z, r, *tuning.tails)
    assert_allclose(found.variances[:n_sources, :, :N_FRAMES], variances, rtol=2e-3)
    assert_allclose(unpack(found.covariances[:, :n_sources]).swapaxes(0, 1), r, atol=1e-3)


def test_whitening_lets_float32_fit_channels_that_are_nearly_one(rng):
    spectra, _ = random_spectra(rng, 3)
    close = np.ones((3, 3)) + 1e-3 * complex_noise(rng, N_BINS, 3, 3)
    spectra = Spectra((close @ spectra.values).astype(np.complex64), N_FRAMES, 1.0)
    r = close @ random_covariances(rng, 2, N_BINS, 3) @ oracles.hermitian(close)
    covariances, v = pack(r.swapaxes(0, 1)), rng.uniform(0.1, 2, (2, N_BINS, 16)).astype("f4")
    whitening = Whitening.of(spectra, covariances, Threads())
    white = whitening.frames(spectra, Threads()), whitening.covariances(covariances, Threads())
    statistics = np.empty((2, 2, N_BINS, 2, 16), np.float32)
    for (frames, own), out in zip([(spectra, covariances), white], statistics, strict=True):
        for part in gaussian.bin_ranges(frames, 0):
            part.accumulate(v, own, statistics=out)
    assert_allclose(*statistics, rtol=1e-2, atol=1e-4)
    assert_allclose(whitening.restore(white[1], Threads()), covariances, atol=1e-3)


def test_a_sketch_groups_like_atoms(rng):
    kinds = rng.lognormal(0, 2, (30, 4))
    atoms = np.repeat(kinds, [5, 1, 3, 3], axis=1) * rng.uniform(0.9, 1.1, (30, 12))
    sketch = Sketch.of(atoms / atoms.sum(axis=0), np.ones(30), 4)
    assert sorted(sketch.sizes) == [1, 3, 3, 5]
    assert_allclose(sketch.atoms[:, sketch.groups], atoms / atoms.sum(axis=0), rtol=0.3)


def nmf_problem(rng, n_spare):
    spectra, x = random_spectra(rng, 3)
    d = rng.uniform(0.1, 1, (N_BINS, 4))
    d = (d / d.sum(axis=0)).astype(np.float32)
    sources = SourceModel(spectra, Bands(np.arange(N_BINS + 1)), [d, d], n_spare=n_spare)
    z = np.stack([source.activations[:, :N_FRAMES] for source in sources.sources]).astype(float)
    return spectra, x, d.astype(float), sources, z, complex_noise(rng, N_BINS, 2, 3)


@pytest.mark.parametrize("l1", [0, 2.5])
@pytest.mark.parametrize("learn", [False, True])
def test_mu_is_its_literal_updates(rng, l1, learn):
    spectra, x, d, sources, z, h = nmf_problem(rng, 0)
    found = separake.fit_mu(spectra, sources, h, l1, 5, Threads(), learn=learn, noise_level=0)
    power, q = abs(x.transpose(2, 0, 1)) ** 2, abs(h) ** 2 / (abs(h) ** 2).max(axis=0)
    for _ in range(5):
        q = oracles.mu_gain_step(power, q, d @ z) if learn else q
        z = oracles.mu_step(power, q, d, z, l1)
    assert_allclose(found.variances[..., :N_FRAMES], d @ z, rtol=1e-4)
    assert_allclose(np.einsum("fjii->fji", found.covariances), q, rtol=1e-4)


@pytest.mark.parametrize("l1", [0, 2.5])
@pytest.mark.parametrize("learn", [False, True])
def test_em_is_its_literal_steps(rng, l1, learn):
    spectra, x, d, sources, z, h = nmf_problem(rng, 1)
    found = separake.fit_em(spectra, sources, h, l1, 5, Threads(), learn=learn, noise_level=0.1)
    h = (h / np.sqrt(np.mean(abs(h) ** 2, axis=(0, 2), keepdims=True))).swapaxes(1, 2)
    noise = 0.1 * np.mean(abs(x) ** 2, axis=(1, 2))
    for _ in range(5):
        z, learned = oracles.em_step(x, h, noise, d, z, l1)
        h = learned if learn else h
    assert_allclose(found.variances[:2, :, :N_FRAMES], d @ z, rtol=1e-4)
    assert_allclose(unpack(found.covariances[:, :2]), oracles.outer(h.swapaxes(1, 2)), atol=1e-4)


@pytest.mark.parametrize(("n_channels", "m"), [(2, 2.5), (2, 6.0), (4, 9.0)])
def test_m_is_recovered_from_an_inverse_wishart(rng, n_channels, m):
    n = 4000
    psi = random_covariances(rng, n, n_channels)
    # Bartlett's factor of a complex Wishart matrix with m degrees of freedom.
    factor = np.tril(complex_noise(rng, n, n_channels, n_channels), -1)
    degrees = 2 * (m - np.arange(n_channels))
    np.einsum("nii->ni", factor)[:] = (
        chi2.rvs(degrees, size=(n, n_channels), random_state=rng) / 2
    ) ** 0.5
    root = np.linalg.cholesky(np.linalg.inv(psi)) @ factor
    drawn = np.linalg.inv(root @ oracles.hermitian(root)) * rng.lognormal(size=(n, 1, 1))
    found = wishart.likeliest_degrees(wishart.mismatch(pack(drawn), pack(psi)), n_channels)
    assert found == pytest.approx(m, rel=0.05)


@pytest.mark.parametrize("spacing", [0.05, 1.0])
def test_shuffled_bins_are_aligned_above_the_aliasing_frequency_too(rng, spacing):
    stft = Stft.at(16000, 512)
    delays = np.outer([-0.7, 0.1, 0.8], [0, spacing / 343])[..., None]
    steering = acoustics.transfer_functions(delays, np.ones_like(delays), stft).transpose(2, 0, 1)
    shuffle = rng.permuted(np.tile(np.arange(3), (stft.n_bins, 1)), axis=1)
    bins = np.arange(stft.n_bins)[:, None]
    orders = blind.source_orders(acoustics.normalize(packed_outer(steering))[bins, shuffle], stft)
    restored = shuffle[bins, orders]
    assert (restored == restored[100]).all(axis=1).mean() > 0.9  # In some bins two sources alias.


def test_threads_keep_order_raise_errors_and_restore_blas():
    with threadpoolctl.threadpool_limits(2):
        with Threads(3) as threads:
            assert threads.map(lambda k: (k, blas_threads()), range(20)) == [
                (k, 1) for k in range(20)
            ]
            with pytest.raises(ZeroDivisionError):
                threads.map(lambda k: 1 / (k - 7), range(20))
        assert blas_threads() == 2
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("sksep")]
