"""Refiner files, and the runtime that opens them."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sksep._io.files import BUNDLED
from sksep._io.refiner import load_network

FEATURES = np.random.default_rng(0).normal(size=(2, 18, 256, 16)).astype(np.float32)


def run(script, **options):
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120, **options)


def test_telemetry_is_off_before_the_runtime_loads(tmp_path):
    # A stand-in takes the runtime's place, so that a failure of this test sends nothing.
    (tmp_path / "onnxruntime.py").write_text(
        "import os, sys\n"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'\n"
        "def disable_telemetry_events(): sys.exit(0)\n"
    )
    script = """
from sksep._io.refiner import BUNDLED, load_network
load_network(BUNDLED / "speech.onnx", 1)
raise SystemExit("its events were left on")
"""
    run(script, cwd=tmp_path, env={**os.environ, "ORT_DISABLE_TELEMETRY": "0"})


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_runs_the_network_and_exits():
    run("""
import os, signal, sys, numpy
from sksep._io.refiner import BUNDLED, load_network
network = load_network(BUNDLED / "speech.onnx", 2)
features = numpy.ones((2, 18, 256, 16), "float32")
expected = network.run(features)
if not os.fork():
    signal.alarm(60)
    sys.exit(not numpy.array_equal(network.run(features), expected))
sys.exit(os.wait()[1] != 0)
""")


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(1 << 30)
    with pytest.raises(ValueError, match="1024 MB, and the limit is 64 MB"):
        load_network(tmp_path / "huge.onnx", 1)


def test_an_older_refiner_is_not_told_to_upgrade(tmp_path):
    content, key = (BUNDLED / "speech.onnx").read_bytes(), b"sksep_refiner_version\x12\x01"
    for version, advice in (b"0", "make it again"), (b"3", "upgrade sksep"):
        path = tmp_path / f"{version.decode()}.onnx"
        path.write_bytes(content.replace(key + b"2", key + version))
        with pytest.raises(ValueError, match=advice):
            load_network(path, 1)


@pytest.mark.parametrize("name", ["plain", *["caf\udce9"] * (sys.platform == "linux")])
def test_external_data_is_found_beside_its_model(tmp_path, name):
    onnx = pytest.importorskip("onnx")
    (saved := tmp_path / "saved").mkdir()
    model = onnx.load(BUNDLED / "speech.onnx")
    onnx.save(model, saved / "mine.onnx", save_as_external_data=True, location="weights")
    folder = shutil.move(saved, tmp_path / name)
    expected = load_network(BUNDLED / "speech.onnx", 1).run(FEATURES)
    assert_array_equal(load_network(folder / "mine.onnx", 1).run(FEATURES), expected)
