import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from sksep import FullRankMAPSeparator, Recording, Room, RoomGeometryPrior, Scene, SourceLocalizer
from sksep.datasets import duong_scene, make_mixtures, table_scene
from sksep.metrics import make_scorer

ROOM = Room.shoebox((6, 5, 3), t60=0.2)
TETRAHEDRON = 0.05 * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) + [3, 2.4, 1.4]
WIDE_PAIR = [[2.5, 2, 1.3], [3.5, 2, 1.3]]
SCENES = {
    "close pair": (duong_scene(0.25), "line"),
    "wide pair": (Scene.from_directions(WIDE_PAIR, [40, 80, 105], room=ROOM), "line"),
    "ring": (table_scene(4, [20, 110, 300]), "plane"),
    "solid": (Scene.from_directions(TETRAHEDRON, [70, 200], [-30, 25], room=ROOM), None),
}


def unplaced(scene, **options):
    [recording], y = make_mixtures(scene, **{"duration": 6, **options})
    return recording.replace(scene=Scene(scene.microphones, room=scene.room)), y


@pytest.mark.parametrize(("scene", "shape"), SCENES.values(), ids=SCENES)
def test_sources_are_found_and_counted(scene, shape):
    recording, _ = unplaced(scene)
    for n_sources in scene.n_sources, "auto":
        found = SourceLocalizer(n_sources).localize(recording)
        assert_allclose(found.scene.azimuth, scene.azimuth, atol=3)
        assert_allclose(found.scene.elevation, scene.elevation, atol=8)
    assert found.ambiguity is None if shape is None else shape in found.ambiguity


def test_only_the_microphones_are_needed_to_separate():
    recording, y = unplaced(duong_scene(0.13))
    X = [recording.replace(scene=Scene(recording.scene.microphones))]
    blind = make_pipeline(SourceLocalizer(4), RoomGeometryPrior(), FullRankMAPSeparator()).fit(X)
    assert make_scorer(permute=True)(blind, X, y) > 6


def test_a_long_recording_at_another_rate_is_located():
    recording, _ = unplaced(duong_scene(0.13), duration=32, sample_rate=22050)
    assert_allclose(
        SourceLocalizer(4).localize(recording).scene.azimuth, [20, 80, 120, 150], atol=3
    )


def test_sources_stay_in_the_room_on_the_side_that_has_space():
    scene = Scene.from_directions([[2.9, 4.9, 1], [3, 4.9, 1]], [230, 300], room=ROOM)
    found = SourceLocalizer(2, distance=9).localize(unplaced(scene)[0]).scene
    assert_allclose(found.azimuth, scene.azimuth, atol=5)
    assert ROOM.contains(found.sources).all()


def test_a_dead_channel_is_left_out():
    recording, _ = unplaced(table_scene(4, [70, 200], t60=0.2), duration=3)
    three, one = (
        Recording(recording.audio * (np.arange(4) < n), 16000, recording.scene) for n in (3, 1)
    )
    with pytest.warns(UserWarning, match="channel 4 is silent"):
        assert_allclose(SourceLocalizer(2).localize(three).scene.azimuth, [70, 200], atol=3)
    with pytest.raises(ValueError, match="channel 2 is silent"):
        SourceLocalizer(2).localize(one)


def test_too_many_sources_give_a_warning_and_finite_images():
    recording, _ = unplaced(table_scene(4, [70], t60=0.15), duration=3)
    blind = make_pipeline(SourceLocalizer(3), RoomGeometryPrior(), FullRankMAPSeparator(n_iter=6))
    with pytest.warns(UserWarning, match="fewer seem audible"):
        [images] = blind.fit_transform([recording])
    assert len(images) == 3
    assert np.isfinite(images).all()


@pytest.mark.parametrize(
    ("n_sources", "scene", "cause"),
    [
        (2, Scene(WIDE_PAIR), "silent"),
        (2, None, "microphones' positions"),
        (0, Scene(WIDE_PAIR), "n_sources"),
    ],
)
def test_what_cannot_be_located_is_refused(n_sources, scene, cause):
    with pytest.raises(ValueError, match=cause):
        SourceLocalizer(n_sources).transform([Recording(np.zeros((9000, 2)), 16000, scene)])
