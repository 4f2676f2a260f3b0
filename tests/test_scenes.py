"""Scenes that cannot be right, and odd ones that can."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sksep import Room, Scene

HALL = Room.shoebox((30, 30, 8), t60=1)


def ring(n, radius):
    angles = 0.4 + 2 * np.pi * np.arange(n) / n
    return radius * np.c_[np.cos(angles), np.sin(angles), np.zeros(n)]


def line(*places):
    return np.outer(places, [1, 0, 0])


BOARDS = [
    ring(4, 0.032),
    ring(8, 0.1),
    np.vstack([ring(6, 0.0425), [0, 0, 0]]),
    line(-0.025, 0.025),
    line(0, 0.02, 0.04, 0.06),
    line(-0.113, 0.036, 0.076, 0.113),
    line(0, 0.03) + np.array([2, 1.6, 1.4]),
]


@pytest.mark.parametrize("board", BOARDS)
@pytest.mark.parametrize("scale", [100, 1000])
def test_an_array_in_small_units_is_refused(board, scale, tmp_path):
    assert Scene.from_directions(board, [30, 140]).n_sources == 2
    (tmp_path / "scene.toml").write_text(f"microphones = {(scale * board).tolist()}")
    for make in (
        lambda: Scene(scale * board),
        lambda: Scene.from_directions(scale * board, [30, 140]),
        lambda: Scene.from_file(tmp_path / "scene.toml"),
    ):
        with pytest.raises(ValueError, match="centimetres or millimetres"):
            make()


@pytest.mark.parametrize(
    "microphones",
    [
        line(0, 1),
        line(0, 3),
        line(*np.arange(64) * 0.3),
        ring(8, 2),
        [[0, 0, 0], [4, 0, 0], [4, 3, 0], [0, 3, 0]],
        [[1, 1, 1.2], [7, 1, 1.2], [7, 7, 1.2], [1, 7, 1.2]],
        [[0, 0, 0], [3, 1, 0], [8, -2, 0], [5, 5, 0]],
        np.vstack([ring(4, 0.03), ring(4, 0.03) + np.array([9, 0, 0])]),
    ],
)
def test_wide_arrays_and_scattered_microphones_are_accepted(microphones):
    assert Scene.from_directions(microphones, [70]).n_channels == len(microphones)


def test_any_microphones_of_a_scene_can_be_picked():
    assert Scene(line(0, 0.1, 6)).pick([2, 0]).microphones[:, 0].tolist() == [6, 0]


def test_a_room_vouches_for_any_array_inside_it(tmp_path):
    scene = Scene.from_directions(ring(4, 10) + np.array([15, 15, 0]), [0, 90], room=HALL)
    scene.to_file(tmp_path / "hall.toml")
    assert Scene.from_file(tmp_path / "hall.toml") == scene


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("microphones = [[0, 0, 0], [0.1, 0, 0], [0, 0, 0]]", "microphones 1 and 3 are at one"),
        (
            "microphones = [[0, 0, 0], [0.1, 0, 0]]\n"
            "[[sources]]\nazimuth = -90\n[[sources]]\nname = 'Bo'\nazimuth = 270",
            "sources 'source1' and 'Bo' are at one",
        ),
    ],
)
def test_two_things_at_one_point_are_refused(text, cause, tmp_path):
    (tmp_path / "scene.toml").write_text(text)
    with pytest.raises(ValueError, match=rf"scene\.toml: {cause}"):
        Scene.from_file(tmp_path / "scene.toml")


@given(st.sampled_from(["t60", "absorption"]), st.floats(0.05, 1))
def test_a_file_has_the_reverberation_as_it_was_given(key, value):
    scene = Scene(line(1, 1.1), room=Room.shoebox((4, 3, 2), **{key: value}))
    assert f"\n{key} = {value}\n" in scene.to_toml()


def test_a_scene_file_of_the_first_release_opens():
    scene = Scene.from_file(Path(__file__).with_name("data") / "scene-v1.toml")
    corners = [(0, 0), (6, 0), (6, 5), (2, 5), (0, 3)]
    room = Room.polygon(corners, 4, absorption=0.64, speed_of_sound=340)
    microphones, sources = [[5, 1, 1], [5.1, 1, 1]], [[2, 2, 1.5], [4, 4, 1.25]]
    assert scene == Scene(microphones, sources, room, ["Zoë", 'the "chair"'])
