"""Every feature's time, through every interface, beside its fastest peer or its floor."""

import tempfile
import time
import warnings
from argparse import Namespace
from functools import cache, partial
from pathlib import Path

import _peers
import joblib
import numpy as np
import soundfile
from _common import (
    PAPER_MODE,
    milliseconds,
    pipeline,
    print_header,
    print_row,
    python,
    run_sections,
    seconds,
)
from sklearn.base import clone
from sklearn.decomposition import NMF
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.pipeline import make_pipeline

from sksep import (
    BinaryMaskSeparator,
    DictionaryLearner,
    MultichannelNMFSeparator,
    Recording,
    RoomGeometryPrior,
    SourceLocalizer,
    datasets,
    metrics,
    separate,
)
from sksep._engine.stft import Stft
from sksep._estimators.geometry_prior import scene_prior

# Seconds, channels, sources and sample rate.
SHAPES = [
    (10, 2, 4, 16000),
    (10, 4, 4, 16000),
    (10, 8, 4, 16000),
    (1, 2, 2, 16000),
    (1, 3, 8, 16000),
    (1, 6, 3, 48000),
    (1, 16, 4, 16000),
    (4, 2, 2, 16000),
    (4, 2, 8, 16000),
    (4, 3, 3, 48000),
    (4, 6, 8, 16000),
    (4, 16, 2, 16000),
    (24, 12, 4, 16000),
    (60, 2, 3, 48000),
]


@cache
def mixture(
    data: Path | None, duration: float, n_channels: int, n_sources: int, rate: int
) -> tuple:
    """Give ``X, y`` of one mixture in a random room, with a little sensor noise."""
    scene = datasets.random_scene(n_channels, n_sources, random_state=n_channels + n_sources)
    [recording], y = datasets.make_mixtures(
        scene, _speech(data), duration=duration, sample_rate=rate, max_order=12
    )
    noise = np.random.default_rng(0).standard_normal(recording.audio.shape, np.float32)
    return [Recording(recording.audio + 1e-4 * noise, rate, scene)], y


_speech = cache(datasets.load_speech)


@cache
def fastmnmf2(data: Path | None, *shape: int) -> float:
    """Time FastMNMF2's 30 iterations. On large inputs, time 1 and 4, and extend the line."""
    [recording], _ = mixture(data, *shape)
    run = partial(_peers.blind, "FastMNMF2", recording, shape[2], Stft.at(shape[3]).n_fft)
    if recording.audio.size * shape[1] < 3e6:
        return seconds(run, repeats=2)
    one, four = (seconds(partial(run, n_iter), repeats=0) for n_iter in (1, 4))
    return one + 29 * (four - one) / 3


def _transform(estimator: object, X: list, **options: float) -> float:
    return seconds(partial(estimator.fit(X).transform, X), **options)


def _beside(name: str, ours: float, peer: str, theirs: float) -> None:
    print_row(name, *milliseconds([ours]), peer, *milliseconds([theirs]), f"{theirs / ours:.1f}")


def shapes(arguments: Namespace) -> None:
    """Times as fast as FastMNMF2"""
    print_header(
        "Seconds", "Channels", "Sources", "kHz", "FastMNMF2", "Default", "Paper mode", "Refiner"
    )
    for shape in SHAPES:
        X, _ = mixture(arguments.data, *shape)
        peer = fastmnmf2(arguments.data, *shape)
        times = [
            _transform(pipeline(**p), X, repeats=9, budget=1.5)
            for p in ({}, PAPER_MODE, {"refiner": "speech"})
        ]
        cells = [
            f"{peer / t:.0f} ({text})" for t, text in zip(times, milliseconds(times), strict=True)
        ]
        print_row(*shape[:3], shape[3] // 1000, *milliseconds([peer]), *cells)


def features(arguments: Namespace) -> None:
    """Each feature on 10 s of stereo with four sources, unless it says otherwise"""
    X, [images] = mixture(arguments.data, *SHAPES[0])
    default, peer = _transform(pipeline(), X), fastmnmf2(arguments.data, *SHAPES[0])
    print_header("Feature", "Time", "Beside", "Its time", "Ratio")
    _beside(
        "`separate()`", seconds(partial(separate, pipeline().fit(X), X[0])), "`transform`", default
    )
    for name, separator in [
        ("Binary mask", BinaryMaskSeparator()),
        ("NMF, EM", MultichannelNMFSeparator()),
        ("NMF, MU", MultichannelNMFSeparator(solver="mu")),
        ("Blind ML", pipeline(**PAPER_MODE, init="blind")[-1]),
    ]:
        _beside(
            name, _transform(make_pipeline(RoomGeometryPrior(3), separator), X), "FastMNMF2", peer
        )
    for n_channels in 2, 8:
        some, _ = mixture(arguments.data, 10, n_channels, 4, 16000)
        locating = _transform(SourceLocalizer(4), some)
        _beside(
            f"Locating, {n_channels} channels", locating, "separating", _transform(pipeline(), some)
        )

    polygon = datasets.separake_scene()
    for room, scene in ("shoebox", X[0].scene), ("pentagon", polygon):
        for n_echoes in 0, 20, 100:
            spent = seconds(
                lambda s=scene, k=n_echoes: scene_prior.__wrapped__(s, k).expected(Stft.at(16000))
            )
            _beside(f"Prior, {room}, {n_echoes} echoes", spent, "separating", default)

    [estimate] = pipeline().fit_transform(X)
    score = partial(metrics.bss_eval, images, estimate)
    slow = seconds(partial(score, backend="mir_eval"), repeats=0)
    _beside(
        "BSS Eval, new references",
        seconds(lambda: (metrics.clear_cache(), score())),
        "mir_eval",
        slow,
    )
    _beside("BSS Eval, known references", seconds(score), "mir_eval", slow)
    _beside(
        "BSS Eval, known, best order", seconds(partial(score, True)), "mir_eval, set order", slow
    )
    _beside("SDR alone", seconds(partial(metrics.sdr, images, estimate)), "mir_eval", slow)


def nmf(arguments: Namespace) -> None:
    """NMF: an iteration beside MU's three float32 products, and learning beside scikit-learn"""
    X = RoomGeometryPrior(6).transform(mixture(arguments.data, 10, 3, 2, 16000)[0])
    voice = _speech(arguments.data)[0]
    print_header("Work", "Time", "Beside", "Its time", "Ratio")
    small = DictionaryLearner(20, n_iter=10).fit([voice]).dictionary_
    for n_atoms, dictionary in (512, "speech"), (20, small):
        d, z, a = (
            np.ones(shape, np.float32) for shape in [(1025, n_atoms), (n_atoms, 316), (1025, 316)]
        )
        floor = seconds(lambda d=d, z=z, a=a: (d @ z, d.T @ a, d.T @ a), repeats=50)
        for solver in "em", "mu":
            few, many = (
                _transform(MultichannelNMFSeparator(dictionary, solver, n_iter=n), X)
                for n in (10, 110)
            )
            _beside(
                f"{solver.upper()}, {n_atoms} atoms", (many - few) / 100, "three products", floor
            )

    spectra = Stft.at(16000).analyze(voice.audio)
    power = np.ascontiguousarray(spectra.power[:, : spectra.n_frames].T) + np.float32(1e-6)
    peer = NMF(10, init="random", solver="mu", beta_loss="itakura-saito", tol=0, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        slow, theirs = (
            seconds(partial(peer.fit, power), 2),
            peer.fit_transform(power) @ peer.components_,
        )
    learner = DictionaryLearner()
    fast = seconds(partial(learner.fit, [voice]), 2)
    ours = learner.inverse_transform(learner.transform([voice]))[0] / spectra.scale**2
    found = [np.mean(power / model - np.log(power / model) - 1) for model in (ours, theirs)]
    _beside(
        f"Learning, to a divergence of {found[0]:.3f}",
        fast,
        f"scikit-learn, to {found[1]:.3f}",
        slow,
    )


def _all_candidates(estimator: object, candidates: list, X: list, n_jobs: int) -> None:
    tasks = [joblib.delayed(_one_candidate)(estimator, c, [r]) for c in candidates for r in X]
    joblib.Parallel(n_jobs)(tasks)


def _one_candidate(estimator: object, candidate: dict, X: list) -> None:
    clone(estimator).set_params(**candidate).fit_transform(X)


def scaling(arguments: Namespace) -> None:
    """Cores, length, the number of recordings, and searches"""
    print_header("Work", "Time", "Beside", "Its time", "Ratio")
    for shape in (10, 2, 4, 16000), (4, 3, 3, 48000), (10, 8, 4, 16000):
        X, _ = mixture(arguments.data, *shape)
        one, two = (_transform(pipeline(n_jobs=n), X, repeats=9) for n in (1, 2))
        _beside(f"Two cores, {shape[0]} s of {shape[1]} channels", two, "one core", one)
    [recording], [images] = mixture(arguments.data, *SHAPES[0])
    repeated = [
        [Recording(np.tile(recording.audio, (n, 1)), 16000, recording.scene)] for n in (6, 60)
    ]
    minute, ten = (_transform(pipeline(), X, repeats=1, budget=20) for X in repeated)
    _beside("1 min", minute, "10 min", ten)
    clip, _ = mixture(arguments.data, 1, 2, 2, 16000)
    fifty, many = (_transform(pipeline(), clip * n, repeats=1) for n in (50, 500))
    _beside("50 clips of 1 s", fifty, "500 clips", many)

    X = [Recording(recording.audio, 16000, recording.scene) for _ in range(6)]
    y = [images.copy() for _ in X]
    grid = {"fullrankmapseparator__gamma": [0.1, 1, 10], "roomgeometryprior__n_echoes": [0, 6]}
    for name, parameters in ("default", {}), ("paper mode", PAPER_MODE):
        for n_jobs in 1, 2:
            estimator = pipeline(**parameters)
            search = GridSearchCV(
                estimator, grid, scoring=metrics.sdr_scorer, cv=3, n_jobs=n_jobs, refit=False
            )
            whole = seconds(partial(search.fit, X, y), repeats=2, budget=8)
            alone = seconds(
                partial(_all_candidates, estimator, list(ParameterGrid(grid)), X, n_jobs),
                repeats=2,
                budget=8,
            )
            _beside(
                f"36 separations, {name}, `n_jobs={n_jobs}`", alone, "the search of them", whole
            )


def processes(arguments: Namespace) -> None:
    """A new process"""
    print_header("Work", "Time", "Beside", "Its time", "Ratio")
    sklearn = seconds(partial(python, "-c", "import sklearn"))
    _beside(
        "`sksep --help`",
        seconds(partial(python, "-m", "sksep", "--help")),
        "`import sklearn`",
        sklearn,
    )
    _beside(
        "`import sksep`",
        seconds(partial(python, "-c", "import sksep")),
        "`import sklearn`",
        sklearn,
    )
    with tempfile.TemporaryDirectory() as folder:
        for step, n_channels in enumerate([2, 3, 6]):
            shape = 10, n_channels, 4, 16000
            [recording], _ = mixture(arguments.data, *shape)
            soundfile.write(f"{folder}/mix.wav", recording.audio, 16000, "FLOAT")
            recording.scene.to_file(f"{folder}/scene.toml")
            words = f"{folder}/mix.wav", "--scene", f"{folder}/scene.toml", "-o", folder, "--force"
            run = partial(
                python, "-m", "sksep", "separate", *words, NUMBA_CACHE_DIR=f"{folder}/cache"
            )
            start = time.perf_counter()
            run()
            cold, warm = time.perf_counter() - start, seconds(run, repeats=2)
            peer = fastmnmf2(arguments.data, *shape)
            if not step:
                _beside(
                    "`sksep separate`, 10 s of stereo", warm, "FastMNMF2, already imported", peer
                )
            what = f"Compiling for {n_channels} channels" if step else "The first compilation"
            _beside(what, cold - warm, "FastMNMF2 on 10 s of them", peer)


if __name__ == "__main__":
    run_sections(__doc__, [shapes, features, nmf, scaling, processes])
