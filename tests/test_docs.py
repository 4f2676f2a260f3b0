"""The Python in the README and the manual runs, in a folder where the demo has."""

import re
from inspect import ismodule
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sksep._cli import main
from sksep.metrics import sdr

ROOT = Path(__file__).parents[1]
# A block that needs what a test cannot have follows the comment <!-- not run -->.
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = {
    page.name: blocks
    for page in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := BLOCK.findall(page.read_text(encoding="utf-8")))
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    assert main(["demo", "-o", str(folder / "demo")]) == 0
    return folder


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_code_runs(page, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*.wav")}
    names = {"__name__": "page"}
    for block in PAGES[page]:
        exec(compile(block, page, "exec"), names)
    printed = capsys.readouterr().out
    assert not re.search(r"\b(nan|inf)\b", printed)
    written = [wav for wav in folder.rglob("*.wav") if wav.stat().st_mtime_ns != before.get(wav)]
    for path in written:
        assert soundfile.read(path)[0].std() > 1e-4, f"{path.name} is silent"
    made = [value for value in names.values() if not (callable(value) or ismodule(value))]
    assert printed or written or any(type(value).__module__.startswith("sk") for value in made)

    # Wherever a page separates the demo, its `images` must be the demo's talkers.
    references = sorted(folder.glob("demo/reference/*.wav"))
    truth = np.stack([soundfile.read(path)[0] for path in references])
    if "demo/mixture.wav" in "".join(PAGES[page]) and "images" in names:
        nothing = sdr(truth, np.stack([truth.mean(axis=0)] * len(truth))).mean()
        assert sdr(truth, names["images"][: len(truth)], permute=True).mean() > nothing + 1
