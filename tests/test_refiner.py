import lzma
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksep import FullRankMAPSeparator, RoomGeometryPrior
from sksep._io import refiner
from sksep._io.files import BUNDLED
from sksep._models.network import N_BINS, N_FEATURES

WEIGHTS = BUNDLED / "speech.onnx"


def score(X, y, **parameters):
    X = RoomGeometryPrior().transform(X)
    return FullRankMAPSeparator(**parameters).fit(X).score(X, y)


def test_the_bundled_refiner_helps(duong):
    assert score(*duong, refiner="speech") > score(*duong) + 0.5
    assert WEIGHTS.stat().st_size < 5e6


def test_a_long_input_in_runs_gives_what_one_run_does(rng, monkeypatch):
    features = rng.normal(size=(2, N_FEATURES, N_BINS, 200)).astype(np.float32)
    network = refiner.load_network(WEIGHTS, 1)
    whole = network(features)
    monkeypatch.setattr(refiner, "_FRAMES_A_RUN", 1)
    assert_allclose(network(features), whole, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: content[:100000], "damaged"),
        (lambda content: b"", "damaged"),
        (
            lambda content: content.replace(b"sksep_refiner", b"other_network"),
            "not a sksep refiner",
        ),
        (lambda content: content.replace(b"_version\x12\x011", b"_version\x12\x012"), "upgrade"),
        (lambda content: content[:2000000] + b"\xff" * 64 + content[2000064:], "damaged"),
    ],
)
def test_an_unsuitable_file_is_refused(tmp_path, recording, change, cause):
    (tmp_path / "mine.onnx").write_bytes(change(WEIGHTS.read_bytes()))
    with pytest.raises(ValueError, match=rf"mine\.onnx: .*{cause}"):
        FullRankMAPSeparator(refiner=tmp_path / "mine.onnx").fit([recording])


def test_another_window_is_refused(recording):
    with pytest.raises(ValueError, match="128 ms"):
        FullRankMAPSeparator(refiner="speech", n_fft=512).fit([recording])


def test_a_refiner_of_the_first_release_opens(tmp_path, duong):
    # Its weights are all tiny, so it leaves the estimate nearly as it found it.
    packed = Path(__file__).with_name("data") / "refiner-v1.onnx.xz"
    (tmp_path / "old.onnx").write_bytes(lzma.decompress(packed.read_bytes()))
    assert 0 < abs(score(*duong, refiner=tmp_path / "old.onnx") - score(*duong)) < 0.5
