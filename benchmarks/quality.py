"""Separation quality beside blind separators, in simulated and measured rooms."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import _measured
import _peers
import numpy as np
from _common import (
    PAPER_MODE,
    equal_shares,
    pipeline,
    print_header,
    print_row,
    run_sections,
    sdrs,
    seconds,
)
from sklearn.pipeline import make_pipeline

from sksep import MultichannelNMFSeparator, Recording, RoomGeometryPrior, datasets
from sksep.metrics import bss_eval, sdr

# A peer gets whichever of these (n_fft, n_iter) is best on a scene's first mixture.
PEER_SETTINGS = [(2048, 30), (1024, 100), (2048, 100), (4096, 100)]


def scenes(arguments: Namespace) -> Iterator[tuple]:
    """Yield a name, X, y, the echoes to model, and how to sum up the SDRs."""
    make = partial(datasets.make_mixtures, speech=datasets.load_speech(arguments.data))
    n = arguments.n_mixtures
    for t60 in 0.13, 0.25, 0.5:
        yield (
            f"Duong's, {1e3 * t60:.0f} ms",
            *make(datasets.duong_scene(t60), n_mixtures=n),
            0,
            np.mean,
        )
    placements = [datasets.separake_scene(seed) for seed in range(2 * n)]
    yield "Separake's, 6 echoes (median)", *make(placements, duration=4.5), 6, np.median
    yield (
        "8 microphones, 4 talkers",
        *make(datasets.table_scene(), n_mixtures=-(-n // 2)),
        0,
        np.mean,
    )
    if arguments.measured:
        yield "SiSEC male3, live", *_measured.sisec_speech(arguments.measured), 0, np.mean
        yield (
            "Surrey, dummy head",
            *_measured.surrey(arguments.measured, arguments.data, n),
            0,
            np.mean,
        )
        yield "SiSEC music", *_measured.sisec_music(arguments.measured), 0, np.mean


def ours(arguments: Namespace) -> None:
    """SDR of our separators, in dB"""
    print_header("Scene", "Mixture over J", "NMF, no echoes", "Paper mode", "Default", "Refiner")
    for name, X, y, n_echoes, summary in scenes(arguments):
        nothing = np.concatenate([sdr(*pair) for pair in zip(y, equal_shares(X, y), strict=True)])
        estimators = [
            make_pipeline(RoomGeometryPrior(), MultichannelNMFSeparator()),
            pipeline(n_echoes, **PAPER_MODE),
            pipeline(n_echoes),
            pipeline(n_echoes, refiner="speech"),
        ]
        scores = [nothing, *(sdrs(estimator, X, y) for estimator in estimators)]
        print_row(name, *(f"{summary(each):.2f}" for each in scores))


def _peer(name: str, recording: Recording, images: np.ndarray, setting: tuple) -> np.ndarray:
    try:
        estimate = _peers.blind(name, recording, len(images), *setting)
    except np.linalg.LinAlgError:
        [estimate] = equal_shares([recording], [images])
    return sdr(images, _peers.in_best_order(images, np.nan_to_num(estimate)))


def peers(arguments: Namespace) -> None:
    """SDR of the peers in dB, with their best window and iterations"""
    print_header("Scene", *_peers.SEPARATORS)
    for scene, X, y, _, summary in scenes(arguments):
        cells = []
        for name in _peers.SEPARATORS:
            if name != "FastMNMF2" and len(y[0]) > X[0].n_channels:
                cells.append("")
                continue
            first = {setting: _peer(name, X[0], y[0], setting) for setting in PEER_SETTINGS}
            best = max(first, key=lambda setting, first=first: first[setting].mean())
            rest = [_peer(name, *pair, best) for pair in zip(X[1:], y[1:], strict=True)]
            score = summary(np.concatenate([first[best], *rest]))
            cells.append(f"{score:.1f} ({best[0]}, {best[1]})")
        print_row(scene, *cells)


def errors(arguments: Namespace) -> None:
    """Mean SDR of the default when the scene is mismeasured, in dB"""
    cases = {
        "None": {},
        "5°, 20% in distance, half the T60": {"azimuth": 5, "distance": 0.2, "t60": 0.5},
        "Positions and walls by 2 cm": {"position": 0.02},
        "Positions and walls by 10 cm": {"position": 0.1},
    }
    chosen = [
        scene for scene in scenes(arguments) if scene[0].startswith(("Duong's, 250", "Sep", "8"))
    ]
    titles = [f"{name.split(',')[0]}, {k} echoes" for name, *_ in chosen for k in (0, 6)]
    print_header("Error", *titles)
    for case, error in cases.items():
        cells = []
        for _, X, y, _, _ in chosen:
            wrong = [
                recording.replace(
                    scene=datasets.perturb_scene(recording.scene, **error, random_state=seed)
                )
                for seed, recording in enumerate(X)
            ]
            cells += [sdrs(pipeline(n_echoes), wrong, y).mean() for n_echoes in (0, 6)]
        print_row(case, *cells)


def iterations(arguments: Namespace) -> None:
    """Mean SDR in dB, and time over the default's, as n_iter trades one for the other"""
    chosen = [scene for scene in scenes(arguments) if scene[0].startswith(("Duong's, 250", "8"))]
    print_header("n_iter", *(name for name, *_ in chosen))
    for n_iter in 10, 20, 34, 100:
        cells = []
        for _, X, y, _, _ in chosen:
            spent, usual = (
                seconds(partial(pipeline(n_iter=n).fit_transform, X[:1]), 2) for n in (n_iter, None)
            )
            cells.append(f"{sdrs(pipeline(n_iter=n_iter), X, y).mean():.1f} ({spent / usual:.1f}x)")
        print_row(n_iter, *cells)


def formats(arguments: Namespace) -> None:
    """Mean SDR of the default at other rates, and in blocks, in Duong's scene at 250 ms"""
    scene, speech = datasets.duong_scene(), datasets.load_speech(arguments.data)
    print_header("Recording", "SDR (dB)")
    for rate in 16000, 44100, 48000:
        # The same excerpts at each rate: each voice is cut to the length of the mixture.
        cut = [Recording(voice.audio[:160000], 16000) for voice in speech]
        X, y = datasets.make_mixtures(
            scene, cut, n_mixtures=arguments.n_mixtures, duration=9.999, sample_rate=rate
        )
        print_row(f"10 s at {rate} Hz", f"{sdrs(pipeline(), X, y).mean():.2f}")
    dry = np.stack([np.resize(voice.audio[:, 0], 200 * 16000) for voice in speech[:4]])
    dry /= dry.std(axis=1, keepdims=True)
    for name in "200 s", "200 s, two talkers silent for 2 min":
        recording, images = datasets.simulate(scene, dry)
        for how, longest in ("at once", np.inf), ("in blocks", None):
            score = sdrs(pipeline(block_duration=longest), [recording], [images]).mean()
            print_row(f"{name}, {how}", f"{score:.2f}")
        dry[:2, 40 * 16000 : 160 * 16000] = 0


def echoes(arguments: Namespace) -> None:
    """Our delays less those that dEchorate's authors measured, over its 12 microphones"""
    if not arguments.measured:
        print("This table needs --measured.")
        return
    scene, direct, measured = _measured.dechorate(arguments.measured)
    silence = Recording(np.zeros((1, 12)), 48000, scene)
    delays = RoomGeometryPrior(60).transform([silence])[0].prior.delays[0]
    source, size = scene.sources[0], scene.room.size
    print_header("Path", "Mean (ms)", "Largest (ms)")
    rows = {"Direct": delays[:, 0] - direct}
    for axis, far in np.ndindex(3, 2):
        image = np.where(np.arange(3) == axis, 2 * far * size - source, source)
        nominal = np.linalg.norm(scene.microphones - image, axis=1) / scene.room.speed_of_sound
        found = delays[np.arange(12), abs(delays - nominal[:, None]).argmin(axis=1)]
        gaps = found - measured
        rows[f"Wall at {'xyz'[axis]} = {far * size[axis]:g}"] = gaps[gaps.std(axis=1).argmin()]
    for name, gaps in rows.items():
        print_row(name, f"{1e3 * gaps.mean():.2f}", f"{1e3 * abs(gaps).max():.2f}")


def scores(arguments: Namespace) -> None:
    """The largest gap between our BSS Eval and mir_eval's, in dB"""
    make = partial(datasets.make_mixtures, speech=datasets.load_speech(arguments.data), duration=5)
    close = datasets.duong_scene(0.13)
    cases = {
        "Simulated, 5 cm": make(close),
        "Simulated, 3 microphones": make(datasets.separake_scene()),
        "Simulated, 5 cm, 48 kHz with nothing above 8": make(close, sample_rate=48000, duration=2),
        "Simulated, 5 cm, anechoic": make(close, max_order=0),
    }
    if arguments.measured:
        cases["SiSEC male3, live"] = _measured.sisec_speech(arguments.measured)
        cases["SiSEC music, 5 cm"] = _measured.sisec_music(arguments.measured)
    print_header("References", "SDR", "ISR", "SIR", "SAR", "mir_eval against itself")
    for name, (X, [images]) in cases.items():
        [estimate] = pipeline().fit_transform(X)
        # Swapping the channels changes nothing but the rounding.
        results = [
            bss_eval(images[..., ::step], estimate[..., ::step], backend=backend)
            for backend, step in [("sksep", 1), ("mir_eval", 1), ("mir_eval", -1)]
        ]
        own, theirs, again = (np.array([r.sdr, r.isr, r.sir, r.sar]) for r in results)
        gaps = [*abs(own - theirs).max(axis=1), abs(again - theirs).max()]
        print_row(name, *(f"{gap:.3f}" for gap in gaps))


if __name__ == "__main__":
    run_sections(__doc__, [ours, peers, errors, iterations, formats, echoes, scores])
