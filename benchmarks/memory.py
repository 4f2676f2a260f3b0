"""Peak memory on long and wide recordings. Each case runs in a new process, on Linux."""

import re
import tempfile
import time
from argparse import Namespace

import numpy as np
import soundfile
from _common import print_header, print_row, python, run_sections

from sksep import Turns, datasets

PRELUDE = """
import numpy as np, sksep, sksep._cli
from pathlib import Path
from sksep import Recording, Scene, metrics
from sklearn.pipeline import make_pipeline
held = 0
"""
REPORT = "\nprint('held', held, Path('/proc/self/status').read_text())"
COMMAND = "sksep._cli.main('separate mix.wav --scene scene.toml -o out --force {}'.split())"
API = """
X = [Recording.from_file('mix.wav', Scene.from_file('scene.toml'))]
[images] = make_pipeline(sksep.RoomGeometryPrior(), sksep.FullRankMAPSeparator()).fit_transform(X)
held = X[0].audio.nbytes + images.nbytes
"""
LEARN = """
X = [Recording.from_file('mix.wav', speakers=['one'])]
sksep.DictionaryLearner(n_iter=5).fit(X)
"""
SCORE = """
reference = np.load('images.npy')
estimate = reference + 0.2 * reference[::-1] + 0.1 * reference[:, ::-1]
metrics.bss_eval(reference, estimate)
held = 2 * reference.nbytes
"""
# What is done, in what words, on how many channels and seconds.
CASES = [
    ("`sksep separate`", COMMAND.format(""), 2, 3600),
    ("`sksep separate --refiner`", COMMAND.format("--refiner"), 2, 3600),
    ("`transform`, less its input and output", API, 2, 3600),
    ("`sksep separate`", COMMAND.format(""), 12, 24),
    ("`DictionaryLearner`, one speaker", LEARN, 1, 3600),
    ("`bss_eval`, less its inputs", SCORE, 4, 60),
    ("`bss_eval`, less its inputs", SCORE, 8, 60),
]


def peaks(arguments: Namespace) -> None:
    """Peak resident memory, with the interpreter and its libraries; four sources at 16 kHz"""
    print_header("Work", "Channels", "Seconds of audio", "MB")
    speech = datasets.load_speech(arguments.data)
    for name, code, n_channels, duration in CASES:
        scene = datasets.table_scene(max(n_channels, 2))
        [recording], [images] = datasets.make_mixtures(scene, speech, duration=min(duration, 60))
        with tempfile.TemporaryDirectory() as folder:
            audio = np.tile(recording.audio[:, :n_channels], (max(duration // 60, 1), 1))
            soundfile.write(f"{folder}/mix.wav", audio, 16000)
            scene.to_file(f"{folder}/scene.toml")
            np.save(f"{folder}/images.npy", images)
            print_row(name, n_channels, duration, _megabytes(code, folder))


def _megabytes(code: str, folder: str) -> int:
    printed = python("-c", PRELUDE + code + REPORT, cwd=folder).decode()
    held, peak = map(int, re.search(r"(?s)held (\d+).*VmHWM:\s+(\d+)", printed).groups())
    return round((1024 * peak - held) / 1e6)


def meeting(arguments: Namespace) -> None:
    """`sksep meeting` on 8 channels at 48 kHz. One of four people speaks only at each end"""
    print_header("Minutes", "MB", "Seconds a minute", "Tracks")
    [recording], [images] = datasets.make_conversations(
        datasets.table_scene(), arguments.data, sample_rate=48000, max_order=15
    )
    for minutes in 4, 20, 120:
        with tempfile.TemporaryDirectory() as folder:
            with soundfile.SoundFile(f"{folder}/mix.w64", "w", 48000, 8, "PCM_16") as file:
                for minute in range(minutes):
                    file.write(recording.audio - images[0] * (0 < minute < minutes - 1))
            start = time.perf_counter()
            peak = _megabytes("sksep._cli.main('meeting mix.w64 -o out'.split())", folder)
            rate = (time.perf_counter() - start) / minutes
            print_row(minutes, peak, rate, len(Turns.from_file(f"{folder}/out/turns.rttm").names))


if __name__ == "__main__":
    run_sections(__doc__, [peaks, meeting])
