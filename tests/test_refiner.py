import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksep import FullRankMAPSeparator, RoomGeometryPrior
from sksep._cli import main
from sksep._engine.threads import Threads
from sksep._io import refiner
from sksep._io.files import BUNDLED
from sksep._models.refine import N_BINS, N_FEATURES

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


def test_a_missing_extra_is_named(recording, monkeypatch):
    refiner._session.cache_clear()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match=r"sksep\[neural\]"):
        FullRankMAPSeparator(refiner="speech").fit([recording])


def test_the_training_gradient_is_that_of_the_sdr(voices, rng):
    pytest.importorskip("torch")
    from sksep.training._examples import make_example
    from sksep.training._loss import sdr_and_gradient

    _, spectra, estimate, references = make_example(voices, rng, Threads()).crop(3, 16)
    before, gradient = sdr_and_gradient(spectra, estimate, references)
    step = np.float32(1e-3) * np.sign(gradient)
    moved = replace(estimate, variances=estimate.variances * np.exp(step))
    after, _ = sdr_and_gradient(spectra, moved, references)
    assert before - after == pytest.approx((gradient * step).sum(), rel=0.02)


def test_training_resumes_and_its_file_separates(tmp_path, duong, monkeypatch):
    pytest.importorskip("torch")
    from sksep.training import _train
    from sksep.training._network import export

    output, saved = tmp_path / "mine.onnx", []
    command = ["train-refiner", "--data", str(BUNDLED / "voices"), "-o", str(output), "--force"]
    for n_steps in "2", "3":
        # The first run ends before its slow export, as an interrupted one does.
        monkeypatch.setattr(_train, "export", export if saved else lambda *arguments: None)
        assert main([*command, "--n-steps", n_steps, "--device", "cpu"]) == 0
        with np.load(f"{output}.checkpoint") as checkpoint:
            saved.append(
                (checkpoint["step"], checkpoint["1/0/step"], checkpoint["network/head.weight"])
            )
    assert [state[:2] for state in saved] == [(2, 2), (3, 3)]
    assert not np.array_equal(saved[0][2], saved[1][2])
    assert str(BUNDLED.parent).encode() not in output.read_bytes()
    assert score(*duong, refiner=output) == pytest.approx(score(*duong), abs=0.3)
