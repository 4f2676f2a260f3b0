"""The default separator beside that of another checkout, and a meeting beside nara_wpe and GSS.

Each side runs in a process of its own, by turns, on the same audio. ``--avx2`` holds numba and
OpenBLAS to what an older processor has.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from _common import milliseconds, pipeline, print_header, print_row, python, seconds
from threadpoolctl import threadpool_limits

import sksep
from sksep import Recording, Scene, datasets
from sksep.metrics import sdr

# Channels, sources, seconds, and how many rooms.
SHAPES = [(2, 4, 10, 4), (3, 3, 10, 4), (4, 4, 10, 4), (8, 4, 10, 4), (16, 4, 6, 2), (64, 4, 3, 1)]
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def measure(folder: Path, n_jobs: int) -> None:
    """Print the time and the SDR of whichever sksep is imported, on the mixtures in a folder."""
    times, scores = [], []
    for path in sorted(folder.glob("*.npy")):
        images = np.load(path)
        X = [Recording(images[-1], 16000, Scene.from_file(path.with_suffix(".toml")))]
        estimator = pipeline(n_jobs=n_jobs).fit(X)
        scores.append(sdr(images[:-1], estimator.transform(X)[0]).mean())
        times.append(seconds(partial(estimator.transform, X), budget=1))
    print(json.dumps([np.mean(times), float(np.mean(scores))]))


def default(arguments: argparse.Namespace) -> None:
    """Print the default's time and SDR on each shape, beside the other checkout's."""
    speech, own = datasets.load_speech(arguments.data), Path(sksep.__file__).parents[1]
    print_header("Channels", "Sources", "Seconds", "Time", "Times as fast", "SDR", "Its SDR")
    for *shape, duration, n_rooms in SHAPES:
        rooms = [datasets.random_scene(*shape, 100 + seed) for seed in range(n_rooms)]
        X, y = datasets.make_mixtures(rooms, speech, duration=duration, snr=40, max_order=20)
        with tempfile.TemporaryDirectory() as folder:
            for number, (recording, images) in enumerate(zip(X, y, strict=True)):
                np.save(f"{folder}/{number}.npy", [*images[: shape[1]], recording.audio])
                recording.scene.to_file(f"{folder}/{number}.toml")
            words = __file__, "--measure", folder, "--n-jobs", arguments.n_jobs
            (ours, score), (theirs, its_score) = (
                json.loads(python(*words, PYTHONPATH=str(side)))
                for side in (own, arguments.against)
            )
        cells = *milliseconds([ours]), theirs / ours, f"{score:.2f}", f"{its_score:.2f}"
        print_row(*shape, duration, *cells)


def meeting(arguments: argparse.Namespace) -> None:
    """Print the time of a whole meeting of a minute, beside nara_wpe alone and GSS."""
    import _gss
    from _conversations import simulated_conversation

    print_header("Channels", "Time", "Times as fast as nara_wpe", "Times as fast as GSS")
    for array in "board", "circle":
        known = simulated_conversation(array, arguments.data, seed=7).recording
        estimator = sksep.meeting_pipeline(n_jobs=arguments.n_jobs)
        ours = seconds(partial(estimator.fit_transform, [Recording(known.audio, 16000)]))
        with threadpool_limits(arguments.n_jobs):
            peers = [seconds(partial(peer, known), repeats=0) for peer in (_gss.nara_wpe, _gss.gss)]
        print_row(known.n_channels, *milliseconds([ours]), *(peer / ours for peer in peers))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--against", type=Path, help="a checkout of another version (default: time a meeting)")
    add("--data", type=Path, help="speech, a subfolder a speaker (default: the bundled voices)")
    add("--n-jobs", type=int, default=1, help="the cores of each side (default: 1)")
    add("--avx2", action="store_true", help="use no wider instructions")
    add("--measure", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.avx2:
        words = [word for word in sys.argv if word != "--avx2"]
        sys.exit(subprocess.run([sys.executable, *words], env=os.environ | AVX2).returncode)
    elif given.measure:
        measure(given.measure, given.n_jobs)
    else:
        (default if given.against else meeting)(given)
