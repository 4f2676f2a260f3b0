"""An output folder holds one whole run, and never loses a file of the user's."""

import hashlib
import json
import subprocess
import sys

import pytest

from sksep._io.files import replacing
from sksep._io.output_folder import RECORD_NAME, output_folder
from sksep._io.outputs import output_file


def write(folder, *names, text="new", **options):
    with output_folder(folder, **options) as outputs:
        for name in names:
            outputs.stage(folder / name).write_text(text)


def listing(folder):
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*"))
    return sorted(name for name in names if name != RECORD_NAME)


def test_a_second_writer_is_refused(tmp_path):
    with output_folder(tmp_path) as outputs:
        outputs.stage(tmp_path / "a.wav").write_text("first")
        with pytest.raises(OSError, match="another sksep is writing"):
            write(tmp_path, "a.wav", overwrite=True)
        with output_file(tmp_path / "found.toml", [], False):
            pass
    assert listing(tmp_path) == ["a.wav"]
    assert (tmp_path / "a.wav").read_text() == "first"
    claims = [output_file(tmp_path / name, [], True) for name in ("a", "b", "a")]
    with claims[0], claims[1], pytest.raises(OSError, match="another sksep"), claims[2]:
        pass


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    def race():
        with output_folder(tmp_path) as outputs:
            for name in "ab":
                outputs.stage(tmp_path / name).write_text("ours")
            (tmp_path / "b").write_text("theirs")

    with pytest.raises(FileExistsError, match="--force"):
        race()
    assert listing(tmp_path) == ["b"]


def test_force_removes_only_what_sksep_wrote_and_nobody_changed(tmp_path):
    write(tmp_path, "a.wav", "stale.wav", "edited.wav", "input.wav", "segments/1.wav", text="old")
    write(tmp_path, "later.wav")
    (tmp_path / "edited.wav").write_text("OLD")
    for name in "notes.txt", "source3.wav":
        (tmp_path / name).write_text("old")
    with pytest.warns(UserWarning, match=r"edited\.wav, source3\.wav, not from this run"):
        write(tmp_path, "a.wav", inputs=[tmp_path / "input.wav"], overwrite=True)
    assert listing(tmp_path) == ["a.wav", "edited.wav", "input.wav", "notes.txt", "source3.wav"]
    assert (tmp_path / "a.wav").read_text() == "new"


def test_a_failed_run_keeps_the_earlier_one(tmp_path):
    write(tmp_path, "a.wav", "b.wav", text="old")
    with pytest.raises(TypeError):
        write(tmp_path, "a.wav", text=None, overwrite=True)
    assert [(tmp_path / name).read_text() for name in listing(tmp_path)] == ["old", "old"]


def test_a_record_cannot_reach_outside_its_folder(tmp_path):
    (mine := tmp_path / "mine").write_text("x")
    (folder := tmp_path / "out").mkdir()
    checksums = dict.fromkeys(["../mine", str(mine)], hashlib.sha256(b"x").hexdigest())
    for record in json.dumps({"version": 1, "sha256": checksums}), "[", "[]":
        (folder / RECORD_NAME).write_text(record)
        write(folder, "a.wav", overwrite=True)
        assert mine.exists()


def test_the_next_run_clears_up_after_a_kill_but_not_after_the_living(tmp_path):
    killed = """
import os, pathlib
from sksep._io.files import replacing
from sksep._io.output_folder import output_folder
with output_folder(".") as outputs, replacing("b") as partial:
    outputs.stage(pathlib.Path("a.wav")).write_text("half")
    partial.write_text("half")
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", killed], cwd=tmp_path).returncode == 9
    assert listing(tmp_path)
    with replacing(tmp_path / "living") as partial:
        partial.write_text("whole")
        write(tmp_path, "c.wav")
    assert listing(tmp_path) == ["c.wav", "living"]
