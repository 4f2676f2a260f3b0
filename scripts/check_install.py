"""Install sksep in new environments, and run the demo and a meeting from outside the checkout.

    python scripts/check_install.py [wheel] [sdist] [git] [--oldest]

The git URL gives the last commit. ``--oldest`` pins every dependency at its declared floor.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KINDS = ("wheel", "sdist", "git")


def oldest_pins() -> list[str]:
    """Give the floors of the dependencies, and of the extra that draws a report."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    needs = [*project["dependencies"], *extras["plot"]]
    return [re.sub(r">=([\d.]+)[^;]*", r"==\1", need) for need in needs]


def check(kind: str, oldest: bool, folder: Path) -> None:
    """Install one kind of distribution, and use it."""
    target = f"git+{ROOT.as_uri()}"
    if kind != "git":
        # With no option, the wheel is built from the sdist: nothing stale can get in.
        build = [sys.executable, "-m", "build", "-o", folder / "dist", ROOT]
        subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
        [target] = map(str, folder.glob("dist/*.whl" if kind == "wheel" else "dist/*.tar.gz"))
    venv.create(folder / "env", with_pip=True)
    commands = [
        ["pip", "install", "-q", target, *(oldest_pins() if oldest else [])],
        ["sksep", "demo"],
        ["sksep", "meeting", "demo/meeting/conversation.wav", "-o", "m", "--report", "--segments"],
    ]
    if oldest:
        rest = "demo/mixture.wav --scene demo/scene.toml -o out --n-echoes 3 --refiner --report"
        commands.append(["sksep", "separate", *rest.split()])
    for program, *words in commands:
        subprocess.run([folder / "env" / "bin" / program, *words], check=True, cwd=folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"of {KINDS} (default: all)")
    parser.add_argument("--oldest", action="store_true")
    arguments = parser.parse_args()
    for kind in arguments.kinds or KINDS:
        if kind not in KINDS:
            parser.error(f"there is no kind {kind!r}")
        print(f"== {kind}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            check(kind, arguments.oldest, Path(folder))
