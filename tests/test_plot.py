import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

from sksep import FullRankMAPSeparator, RoomGeometryPrior, SourceLocalizer, Turns, plot, separate


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def separation(recording):
    return separate(FullRankMAPSeparator(n_iter=5).fit([recording]), recording)


def test_drawn_echoes_end_at_their_source_and_stay_in_the_room(separake):
    [recording] = RoomGeometryPrior(12).transform(separake[0][:1])
    scene, ax = recording.scene, pyplot.subplots()[1]
    assert plot.plot_scene(scene, 12, ax=ax) is ax
    echoes = [line.get_xydata() for line in ax.lines if line.get_linestyle() == "--"]
    assert_allclose(
        [echo[-1] for echo in echoes], np.repeat(scene.sources[:, :2], 12, axis=0), atol=1e-4
    )
    assert scene.room.contains(np.pad(np.vstack(echoes), ((0, 0), (0, 1))), -1e-4).all()


def test_located_sources_are_directions_and_not_places(recording):
    [located] = SourceLocalizer(2).fit_transform([recording])
    for subject in located, located.localization:
        ax = plot.plot_scene(subject, 3)
        assert [line.get_label() for line in ax.lines] == ["microphones"]
        assert "not measured" in ax.get_title()
        rays = np.array([text.xy for text in ax.texts[::2]]) - located.scene.center[:2]
        assert_allclose(np.degrees(np.arctan2(*rays.T[::-1])) % 360, located.scene.azimuth)
    assert not plot.plot_scene(recording).get_title()


def test_turns_are_drawn_in_their_persons_row(separation):
    ax = plot.plot_turns(Turns([(r"$\x$", 0, 2), ("Bo", 1, 3), (r"$\x$", 4, 5)]))
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"$\x$", "Bo"]
    bars = [[[*bar.get_extents().intervalx] for bar in row.get_paths()] for row in ax.collections]
    assert bars == [[[0, 2], [4, 5]], [[1, 3]]]
    assert plot.plot_turns(separation).get_xlim() == (0, separation.recording.duration)
    assert not plot.plot_turns(Turns()).collections


def test_spectrograms_share_one_scale(separation):
    axes = plot.plot_spectrograms(separation)
    assert [ax.texts[0].get_text() for ax in axes] == ["mixture", *separation.names]
    assert len({ax.images[0].get_clim() for ax in axes}) == 1
    with pytest.raises(ValueError, match="4 or 5 axes"):
        plot.plot_spectrograms(separation, ax=axes[:2])


def test_the_loss_and_the_map_show_their_data(separation, recording):
    assert_array_equal(plot.plot_loss(separation).lines[0].get_ydata(), separation.loss)
    found = SourceLocalizer(2).localize(recording)
    marks = [line.get_xdata()[0] for line in plot.plot_localization(found).lines]
    assert_array_equal(marks, found.scene.azimuth)


def test_a_notebook_shows_a_player_for_the_mixture_and_each_image(separation):
    assert separation._repr_html_().count('<audio controls src="data:audio/wav') == 5
