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
from sksep._models.features import channel_pair

torch = pytest.importorskip("torch")

from sksep.training import _train  # noqa: E402
from sksep.training._batch import Batch  # noqa: E402
from sksep.training._checkpoint import load_checkpoint  # noqa: E402
from sksep.training._examples import make_examples  # noqa: E402
from sksep.training._loss import score  # noqa: E402
from sksep.training._network import DESIGN, RefinerNetwork  # noqa: E402
from sksep.training._pool import Pool, Rooms  # noqa: E402
from sksep.training._rounds import Filter, refine  # noqa: E402
from sksep.training._sounds import Sounds  # noqa: E402


def train(output, n_steps):
    """Run the command, and give its checkpoint."""
    command = ["train-refiner", "--data", str(BUNDLED / "voices"), "-o", str(output), "--force"]
    assert main([*command, "--n-steps", str(n_steps), "--device", "cpu", "--n-jobs", "1"]) == 0
    with np.load(f"{output}.checkpoint") as checkpoint:
        return dict(checkpoint)


@pytest.fixture
def no_export(monkeypatch):
    """End each run before its slow export, as an interrupted one does."""
    monkeypatch.setattr(_train, "export", lambda *arguments: None)


@pytest.fixture(scope="module", params=[2, 4], ids="{} channels".format)
def example(request, voices):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sksep.training._examples._CHANNELS", {request.param: 1.0})
        patch.setattr("sksep.training._examples._KINDS", {"talk": 1.0})
        return make_examples(DESIGN.view, Sounds(voices, []), np.random.default_rng(0))[0]


@pytest.fixture(scope="module")
def batch(example):
    return Batch.of(example)


def test_a_noise_clip_that_is_mostly_zeros_never_gives_silence(voices, rng):
    clip = Recording(np.pad(rng.normal(size=100), (0, 80000)), 16000)
    sounds = Sounds(voices, [clip])
    assert all(sounds.noise(4000, rng).std() > 0.5 for _ in range(20))


def test_training_has_the_images_and_features_that_separating_has(example, batch, rng):
    evidence = example.evidence
    change = rng.normal(size=batch.features[0, :, 0].shape).astype(np.float32)
    found = Filter(DESIGN.view, batch, torch.from_numpy(change)[None])
    variances = evidence.changed(change)
    images = wiener_filter(
        evidence.spectra, replace(evidence.estimate, variances=variances), Threads()
    )
    images = images[:-1, :, channel_pair(images.shape[2]), : batch.n_frames].swapaxes(0, 1)
    assert np.linalg.norm(found.images()[0].numpy() - images) < 1e-2 * np.linalg.norm(images)
    gaps = found.features()[0].float().numpy() - evidence.features(variances, Threads())
    assert_allclose(abs(gaps).mean(axis=(0, 2, 3)), 0, atol=0.01)


@pytest.mark.parametrize("dry", [0.0, 1.0])
def test_the_training_gradient_is_that_of_the_score(batch, dry):
    batch = batch.crop(8, 16)._replace(dry=torch.tensor([dry]))

    def scored(change):
        return score(Filter(DESIGN.view, batch, change).images(), batch)

    change = torch.zeros(batch.features[:, :, 0].shape, requires_grad=True)
    [gradient] = torch.autograd.grad(scored(change), change)
    step = 0.01 * gradient.sign()
    rise = (scored(step) - scored(-step)) / 2
    assert rise.item() == pytest.approx((gradient * step).sum().item(), rel=0.02)


def test_the_examples_of_a_batch_do_not_hear_each_other(batch):
    torch.manual_seed(0)
    network, crops = RefinerNetwork(DESIGN), [batch.crop(start, 16) for start in (4, 24)]
    features = Batch.join(crops).features.float()
    with torch.no_grad():
        together = network(features.flatten(0, 1), 2)
        assert_allclose(together, torch.cat([network(one) for one in features]), atol=1e-5)
        assert refine(network, Batch.join(crops)).shape == Batch.join(crops).references.shape


def test_steps_on_the_same_crop_raise_its_score(batch):
    torch.manual_seed(0)
    trainer = _train._Trainer(DESIGN, torch.device("cpu"))
    first, *_, last = (trainer.step(batch.crop(8, 16), 2e-3) for _ in range(4))
    assert last > first + 0.05


def test_a_freak_example_leaves_the_weights_finite(batch):
    trainer, crop = _train._Trainer(DESIGN, torch.device("cpu")), batch.crop(8, 16)
    assert trainer.step(crop._replace(x=crop.x * torch.nan), 2e-3).isnan()
    assert all(weight.isfinite().all() for weight in trainer.network.parameters())


def test_a_pool_joins_only_examples_of_one_shape(batch, rng):
    pool, narrow = Pool(3), batch._replace(covariances=batch.covariances[:, :100])
    pool.add([batch.crop(0, 20), narrow.crop(0, 40)])
    shapes = {(*it.covariances.shape[:2], it.n_frames) for it in map(pool.draw, [rng] * 9)}
    assert shapes == {(3, batch.x.shape[1], 16), (3, 100, 32)}


def test_another_process_simulates_the_same_room(voices):
    rooms = Rooms(DESIGN.view, Sounds(voices, []), 0)
    [here], [there] = (rooms.simulate(range(1), n, torch.device("cpu")) for n in (0, 1))
    assert_allclose(there[0].references, here[0].references, atol=1e-4)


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
