"""The live separator: its scores beside the offline default's, its speed, and a long run."""

import resource
import time
from argparse import Namespace

import numpy as np
from _common import pipeline, print_header, print_row, run_sections, sdrs
from _conversations import measured_conversation, simulated_conversation
from _walking import path_responses, two_voices, walk
from scipy.signal import resample_poly
from sklearn.pipeline import make_pipeline

from sksep import OnlineSeparator, Recording, RoomGeometryPrior, Scene, Stream, datasets
from sksep.metrics import diarization_error, sdr

LATENCIES = (0.064, 0.032, 0.016)


def _streamed(recording: Recording, scene: Scene | None, **parameters: object) -> tuple:
    """Give the images with the delay taken off, and the stream."""
    separator, rate = OnlineSeparator(**parameters), recording.sample_rate
    stream = Stream(separator, rate, recording.n_channels, scene, keep_turns=True)
    images = np.concatenate([stream.push(recording.audio), stream.flush()], axis=1)
    return images[:, stream.delay :], stream


def _plain_sdr(images: np.ndarray, found: np.ndarray) -> float:
    """Give the mean SDR of images that are in order. It is quick, as it needs no projection."""
    errors = ((images - found[: len(images)]) ** 2).sum(axis=(1, 2))
    return float(np.mean(10 * np.log10((images**2).sum(axis=(1, 2)) / errors)))


def conversations(arguments: Namespace) -> None:
    """Conversations of a minute: mean SDR in dB, and the diarization error"""
    voices, rows = datasets.load_speech(arguments.data), {}
    titles = "Offline default", "True seats", "No geometry", "Error, seats", "Error, no geometry"
    print_header("Array", *titles)
    for name in ["board", "stereo", *["office"] * bool(arguments.measured)]:
        found = []
        for seed in range(arguments.n_mixtures):
            if name == "office":
                made = measured_conversation(name, arguments.measured, voices, seed)
            else:
                made = simulated_conversation(name, voices, seed)
            recording, images, n = made.recording, made.images, len(made.images)
            known, first = _streamed(recording, recording.scene, noise=True)
            blind, second = _streamed(recording, None, noise=True, n_sources=n)
            found.append(
                [
                    sdrs(pipeline(), [recording.replace(turns=None)], [images]).mean(),
                    sdr(images, known[:n]).mean(),
                    sdr(images, blind[:n], permute=True).mean(),
                    *(100 * diarization_error(recording.turns, s.turns) for s in (first, second)),
                ]
            )
        rows[name] = np.mean(found, axis=0)
        print_row(name, *rows[name][:3], *(f"{error:.0f}%" for error in rows[name][3:]))
    mean = np.mean([*rows.values()], axis=0)
    print_row("Mean", *mean[:3], *(f"{error:.0f}%" for error in mean[3:]))


def duong(arguments: Namespace) -> None:
    """Duong's scene at 250 ms, four talkers at once at two microphones: mean SDR in dB"""
    X, y = datasets.make_mixtures(
        datasets.duong_scene(0.25), arguments.data, n_mixtures=arguments.n_mixtures
    )
    live = [make_pipeline(RoomGeometryPrior(), OnlineSeparator(latency)) for latency in LATENCIES]
    print_header("Offline default", *(f"{1e3 * latency:.0f} ms" for latency in LATENCIES))
    print_row(*(sdrs(estimator, X, y).mean() for estimator in [pipeline(), *live]))


def walking(arguments: Namespace) -> None:
    """Two talkers at once, one of whom walks round the board: mean SDR in dB"""
    voices, rng = datasets.load_speech(arguments.data), np.random.default_rng(0)
    scene, responses = path_responses(0.3, turn=115)
    pairs = [two_voices(voices, 24, rng) for _ in range(arguments.n_mixtures)]
    print_header("Degrees a second", "Offline default", "Live", "Error of the last azimuth")
    for speed in 0, 10, 20:
        found = []
        for dry in pairs:
            recording, images, azimuth = walk(
                scene, responses, dry[:, : 3840000 // (speed or 10)], speed
            )
            live, stream = _streamed(recording, scene)
            error = abs((stream.azimuth[1] - azimuth[-1] + 180) % 360 - 180)
            found.append(
                [sdrs(pipeline(), [recording], [images]).mean(), sdr(images, live).mean(), error]
            )
        print_row(speed, *np.mean(found, axis=0))


def speed(arguments: Namespace) -> None:
    """Four talkers: CPU time on one core, and the time of a push as a share of its chunk"""
    print_header("Channels", "Hz", "Latency", "Seats", "Chunk", "CPU s a minute", "Median", "99.9%")
    voices = datasets.load_speech(arguments.data)
    made = {
        n: datasets.make_conversations(datasets.table_scene(n), voices, max_order=12)[0][0]
        for n in (4, 8)
    }
    for n_channels, rate, latency, knows, seconds in [
        (4, 16000, 0.064, True, 0.032),
        (4, 16000, 0.064, False, 0.032),
        (4, 16000, 0.064, True, 0.01),
        (4, 16000, 0.016, True, 0.008),
        (8, 16000, 0.064, True, 0.032),
        (4, 48000, 0.064, True, 0.032),
        (8, 48000, 0.064, True, 0.032),
    ]:
        audio = resample_poly(made[n_channels].audio, rate // 16000, 1)
        separator = OnlineSeparator(latency, 4, noise=True)
        stream = Stream(separator, rate, n_channels, made[n_channels].scene if knows else None)
        times = [time.thread_time()]
        for chunk in audio.reshape(-1, round(seconds * rate), n_channels):
            stream.push(chunk)
            times.append(time.thread_time())
        shares = np.quantile(np.diff(times), [0.5, 0.999]) / seconds
        setting = (
            f"{1e3 * latency:.0f} ms",
            "known" if knows else "unknown",
            f"{1e3 * seconds:.0f} ms",
        )
        print_row(
            n_channels, rate, *setting, f"{times[-1] - times[0]:.2f}", *(f"{s:.0%}" for s in shares)
        )


def hours(arguments: Namespace) -> None:
    """Eight hours at the board: ten minutes of talk at each end, and long silences between"""
    made = simulated_conversation("board", arguments.data, 0)
    audio, images = made.recording.audio, made.images[..., :1]
    hiss = audio - made.images.sum(axis=0)
    # Each hour in between has a minute of talk, two of the room's noise, and then zeros.
    between = np.resize([1, 2, 2, *[0] * 57], 460)
    print_header("Seats", "SDR, first ten minutes", "Last ten", "Peak MB after them", "At the end")
    for scene in made.recording.scene, None:
        stream = Stream(OnlineSeparator(n_sources=4, noise=True), 16000, 4, scene, mono=True)
        scores, memory = [], []
        for kind in [*[1] * 10, *between, *[1] * 10]:
            found = stream.push([np.zeros_like(audio), audio, hiss][kind])[:, stream.delay :]
            if kind == 1:
                scores.append(_plain_sdr(images[:, : found.shape[1]], found))
                memory.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
        ends = np.mean(scores[:10]), np.mean(scores[-10:])
        print_row("known" if scene else "unknown", *ends, memory[9], memory[-1])


if __name__ == "__main__":
    run_sections(__doc__, [conversations, duong, walking, speed, hours], n_mixtures=3)
