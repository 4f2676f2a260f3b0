"""These need the ``train`` extra."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksep import FullRankMAPSeparator, Recording
from sksep._cli import main
from sksep._engine.model import wiener_filter
from sksep._engine.threads import Threads
from sksep._io.files import BUNDLED
from sksep._io.refiner import load_network

torch = pytest.importorskip("torch")

from sksep.training import _train  # noqa: E402
from sksep.training._checkpoint import load_checkpoint  # noqa: E402
from sksep.training._examples import make_examples  # noqa: E402
from sksep.training._loss import Scorer  # noqa: E402
from sksep.training._network import DESIGN, RefinerNetwork  # noqa: E402
from sksep.training._sounds import Sounds  # noqa: E402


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


@pytest.fixture(scope="module")
def example(voices):
    sounds, rng, found = Sounds(voices, []), np.random.default_rng(0), []
    while not (found := [e for e in found if e.kind == "talk" and len(e.references) > 1]):
        found = make_examples(DESIGN.view, sounds, rng, Threads())
    return found[0].crop(8, 16)


def test_a_noise_clip_that_is_mostly_zeros_never_gives_silence(voices, rng):
    clip = Recording(np.pad(rng.normal(size=100), (0, 80000)), 16000)
    sounds = Sounds(voices, [clip])
    assert all(sounds.noise(4000, rng).std() > 0.5 for _ in range(20))


def test_training_scores_the_images_that_separating_gives(example, rng):
    evidence = example.evidence
    change = rng.normal(size=(len(example.references), DESIGN.view.n_rows, 16)).astype("f4")
    scorer = Scorer(example, torch.device("cpu"))
    found = scorer.images(torch.from_numpy(change)).numpy().transpose(0, 3, 1, 2)
    changed = replace(evidence.estimate, variances=evidence.changed(change))
    expected = wiener_filter(evidence.spectra, changed, Threads())[:-1, :, example.channels]
    assert np.linalg.norm(found - expected) < 1e-2 * np.linalg.norm(expected)


def test_the_training_gradient_is_that_of_the_sdr(example):
    scorer = Scorer(example, torch.device("cpu"))
    change = torch.zeros(len(example.references), DESIGN.view.n_rows, 16, requires_grad=True)
    [gradient] = torch.autograd.grad(scorer.sdr(change), change)
    step = 0.01 * gradient.sign()
    rise = (scorer.sdr(step) - scorer.sdr(-step)) / 2
    assert rise.item() == pytest.approx((gradient * step).sum().item(), rel=0.02)


def test_steps_on_the_same_crop_raise_its_sdr(voices, example):
    torch.manual_seed(0)
    trainer = _train._Trainer(DESIGN, Sounds(voices, []), "cpu", Threads())
    trainer.pool.append(example)
    first, *_, last = (trainer.step(2e-3, np.random.default_rng(0)) for _ in range(4))
    assert last > first + 0.05


@pytest.mark.parametrize("seed", range(3))
def test_made_up_sounds_are_finite_and_at_unit_power(voices, seed):
    sounds, rng = Sounds(voices, []), np.random.default_rng(seed)
    made = [*sounds.band(3, 20000, rng), sounds.noise(20000, rng), sounds.babble(20000, rng)]
    assert_allclose(np.std(made, axis=1), 1, rtol=1e-3)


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

    network = RefinerNetwork(DESIGN).eval()
    load_checkpoint(checkpoint, network, [])
    features = rng.normal(size=(2, len(DESIGN.view.features), DESIGN.view.n_rows, 16)).astype(
        np.float32
    )
    expected = network(torch.from_numpy(features)).detach().numpy()
    assert_allclose(
        load_network(output, 1).run(features), expected, atol=1e-4 * abs(expected).max()
    )
    plain, harmed = (
        FullRankMAPSeparator(refiner=refiner).fit([recording]).score([recording], [images])
        for refiner in (None, output)
    )
    assert harmed < plain - 1


@pytest.mark.usefixtures("no_export")
@pytest.mark.parametrize("version", [1, 2])
def test_training_goes_on_from_a_stored_checkpoint(tmp_path, version):
    released = Path(__file__).with_name("data") / f"refiner-v{version}.checkpoint"
    shutil.copy(released, tmp_path / "old.onnx.checkpoint")
    resumed = train(tmp_path / "old.onnx", 2)
    assert (resumed["version"], resumed["step"], resumed["1/0/step"]) == (version, 2, 2)
    # Every weight in that file is 2 ** -14, and one step at the start moves it little.
    assert_allclose(resumed["network/stem.weight"], 2**-14, atol=1e-3)
