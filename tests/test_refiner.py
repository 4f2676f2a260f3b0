import lzma
from pathlib import Path

import pytest

from sksep import FullRankMAPSeparator, RoomGeometryPrior
from sksep._io import refiner
from sksep._io.files import BUNDLED
from sksep.datasets import draw_conversation, make_mixtures, room_responses, table_scene

WEIGHTS = BUNDLED / "speech.onnx"


def score(X, y, **parameters):
    X = RoomGeometryPrior().transform(X)
    return FullRankMAPSeparator(**parameters).fit(X).score(X, y)


def test_the_bundled_refiner_helps(duong):
    assert score(*duong, refiner="speech") > score(*duong) + 1
    assert WEIGHTS.stat().st_size < 10e6


@pytest.mark.parametrize("rate", [8000, 48000])
def test_it_helps_an_array_at_any_rate(voices, rate):
    scene = table_scene(4, [20, 110, 250])
    data = make_mixtures(scene, voices, duration=3, sample_rate=rate, snr=30, max_order=10)
    assert score(*data, refiner="speech") > score(*data) + 0.3


def test_it_helps_an_array_that_is_larger_than_it_is_shown(voices):
    data = make_mixtures(table_scene(9, [20, 110, 250]), voices, duration=3, snr=20, max_order=10)
    assert score(*data, refiner="speech") > score(*data) + 0.3


def test_it_refines_an_estimate_that_has_no_background(duong):
    assert score(*duong, dictionary=None, refiner="speech") > score(*duong, dictionary=None) + 0.3


def test_dry_puts_the_late_reverberation_in_the_noise(voices):
    scene = table_scene(4, [20, 150], t60=0.6)
    spoken = draw_conversation(scene.names, voices, duration=8)
    heard = spoken.record(room_responses(scene, max_order=20), scene)
    data = [heard.recording], [heard.early_images()]
    kept, dried = (score(*data, noise=True, refiner="speech", dry=dry) for dry in (False, True))
    assert dried > kept + 0.5


def test_a_long_input_in_runs_scores_what_one_run_does(duong, monkeypatch):
    whole = score(*duong, refiner="speech", hop_length=512)
    monkeypatch.setattr(refiner, "_FRAMES_A_RUN", 1)
    assert score(*duong, refiner="speech", hop_length=512) == pytest.approx(whole, abs=0.1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: content[:100000], "damaged"),
        (lambda content: b"", "damaged"),
        (
            lambda content: content.replace(b"sksep_refiner", b"other_network"),
            "not a sksep refiner",
        ),
        (lambda content: content.replace(b"_version\x12\x012", b"_version\x12\x013"), "upgrade"),
        (lambda content: content.replace(b'"n_rounds": 2', b'"n_rounds": 0'), "damaged"),
        (lambda content: content.replace(b'"slope"', b'"swoop"'), "damaged"),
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
