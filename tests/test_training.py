"""These need the ``train`` extra."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksep import FullRankMAPSeparator
from sksep._cli import main
from sksep._engine.threads import Threads
from sksep._io.files import BUNDLED
from sksep._io.refiner import load_network
from sksep._models.network import N_BINS, N_FEATURES

torch = pytest.importorskip("torch")

from sksep.training import _train  # noqa: E402
from sksep.training._checkpoint import load_checkpoint  # noqa: E402
from sksep.training._examples import make_example  # noqa: E402
from sksep.training._loss import sdr_and_gradient  # noqa: E402
from sksep.training._network import RefinerNetwork  # noqa: E402


def train(output, n_steps):
    """Run the command, and give its checkpoint."""
    command = ["train-refiner", "--data", str(BUNDLED / "voices"), "-o", str(output), "--force"]
    assert main([*command, "--n-steps", str(n_steps), "--device", "cpu"]) == 0
    with np.load(f"{output}.checkpoint") as checkpoint:
        return dict(checkpoint)


@pytest.fixture
def no_export(monkeypatch):
    """End each run before its slow export, as an interrupted one does."""
    monkeypatch.setattr(_train, "export", lambda *arguments: None)


def test_the_training_gradient_is_that_of_the_sdr(voices, rng):
    _, spectra, estimate, references = make_example(voices, rng, Threads()).crop(3, 16)
    before, gradient = sdr_and_gradient(spectra, estimate, references)
    step = np.float32(1e-3) * np.sign(gradient)
    moved = replace(estimate, variances=estimate.variances * np.exp(step))
    after, _ = sdr_and_gradient(spectra, moved, references)
    assert before - after == pytest.approx((gradient * step).sum(), rel=0.02)


def test_steps_on_the_same_crops_raise_their_sdr(voices, rng):
    torch.manual_seed(0)
    trainer = _train._Trainer(voices, "cpu", Threads())
    trainer.add_example(rng)
    first, *_, last = (trainer.step(2e-3, np.random.default_rng(0)) for _ in range(4))
    assert last > first + 0.05


@pytest.mark.usefixtures("no_export")
def test_training_resumes_and_its_network_is_what_separates(
    tmp_path, recording, images, rng, monkeypatch
):
    output, checkpoint = tmp_path / "mine.onnx", tmp_path / "mine.onnx.checkpoint"
    first = train(output, 2)
    # Three steps change too little to hear, so the last starts from a network that does harm.
    first["network/head.weight"] *= 3000
    with checkpoint.open("wb") as file:
        np.savez(file, **first)
    monkeypatch.undo()
    second = train(output, 3)
    assert [(state["step"], state["1/0/step"]) for state in (first, second)] == [(2, 2), (3, 3)]
    assert 0 < abs(second["network/head.weight"] - first["network/head.weight"]).max() < 1e-2
    assert str(BUNDLED.parent).encode() not in output.read_bytes()

    network = RefinerNetwork().eval()
    load_checkpoint(checkpoint, network, [])
    features = rng.normal(size=(2, N_FEATURES, N_BINS, 16)).astype(np.float32)
    expected = network(torch.from_numpy(features)).detach().numpy()
    assert_allclose(load_network(output, 1)(features), expected, atol=1e-4 * abs(expected).max())
    plain, harmed = (
        FullRankMAPSeparator(refiner=refiner).fit([recording]).score([recording], [images])
        for refiner in (None, output)
    )
    assert harmed < plain - 1


@pytest.mark.usefixtures("no_export")
def test_training_goes_on_from_a_checkpoint_of_the_first_release(tmp_path):
    released = Path(__file__).with_name("data") / "refiner-v1.checkpoint"
    shutil.copy(released, tmp_path / "old.onnx.checkpoint")
    resumed = train(tmp_path / "old.onnx", 2)
    assert (resumed["step"], resumed["1/0/step"]) == (2, 2)
    # Every weight in that file is 2 ** -14, and one step at the start moves it little.
    assert_allclose(resumed["network/stem.weight"], 2**-14, atol=1e-3)
