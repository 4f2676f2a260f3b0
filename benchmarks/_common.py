"""What the benchmarks share: arguments, pipelines, clocks and tables."""

import argparse
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline

from sksep import FullRankMAPSeparator, Recording, RoomGeometryPrior
from sksep.metrics import sdr

PAPER_MODE = {"dictionary": None, "gamma": 50, "n_fft": 1024, "n_iter": 20}


def run_sections(
    description: str, sections: Sequence[Callable], n_mixtures: int = 4, **folders: str
) -> None:
    """Parse the command line, and print the tables that it asks for. ``folders`` add options."""
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    add = parser.add_argument
    add("sections", nargs="*", metavar="TABLE", help=f"of {', '.join(by_name)} (default: all)")
    add("--data", type=Path, help="speech, a subfolder a speaker (default: the bundled voices)")
    add("--measured", type=Path, help="a folder with rooms/ and recordings/: see the docs")
    add("--n-mixtures", type=int, default=n_mixtures, help="for each scene")
    add("-o", "--output", type=Path, default=Path("results"), help="a folder for figures")
    for name, text in folders.items():
        add(f"--{name}", type=Path, help=text)
    arguments = parser.parse_args()
    for name in set(arguments.sections) - by_name.keys():
        parser.error(f"there is no table {name!r}")
    warnings.filterwarnings("ignore", "solver='mu' cannot|asked for")
    for name in arguments.sections or by_name:
        print(f"\n## {by_name[name].__doc__.splitlines()[0]}\n", flush=True)
        by_name[name](arguments)


def pipeline(n_echoes: int = 0, **parameters: object) -> Pipeline:
    """Give the geometry prior and a full-rank separator."""
    return make_pipeline(RoomGeometryPrior(n_echoes), FullRankMAPSeparator(**parameters))


def sdrs(estimator: Pipeline, X: list[Recording], y: list[np.ndarray]) -> np.ndarray:
    """Give the SDR of every source of every recording."""
    return np.concatenate([sdr(*pair) for pair in zip(y, estimator.fit_transform(X), strict=True)])


def equal_shares(X: list[Recording], y: list[np.ndarray]) -> list[np.ndarray]:
    """Give the mixture over J for each source: the score of doing nothing."""
    return [np.broadcast_to(r.audio / len(c), c.shape) for r, c in zip(X, y, strict=True)]


def seconds(function: Callable[[], object], repeats: int = 5, budget: float = 3) -> float:
    """Give the best of some runs after a first, stopping early once ``budget`` s are spent."""
    times: list[float] = []
    while len(times) <= repeats and (len(times) < 2 or sum(times[1:]) < budget):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def python(*words: object, stdin: bytes = b"", cwd: str | None = None, **environment: str) -> bytes:
    """Run a new Python, with some more environment variables, and give its output."""
    command, environment = [sys.executable, *map(str, words)], os.environ | environment
    return subprocess.run(
        command, input=stdin, cwd=cwd, env=environment, check=True, stdout=subprocess.PIPE
    ).stdout


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table. Floats get one decimal."""
    texts = [
        f"{cell:.1f}" if isinstance(cell, float | np.floating) else str(cell) for cell in cells
    ]
    print(f"| {' | '.join(texts)} |", flush=True)


def print_header(*titles: object) -> None:
    """Start a Markdown table."""
    print_row(*titles)
    print("|---" * len(titles) + "|")


def milliseconds(times: Iterable[float]) -> list[str]:
    """Write times with about three digits."""
    return [f"{1e3 * t:.{1 if t < 0.01 else 0}f} ms" if t < 1 else f"{t:.1f} s" for t in times]
