"""Pictures of scenes and separations. This needs the ``plot`` extra.

Each function draws on the matplotlib axes that it is given, or on a new figure, and returns them.
"""

from typing import Any

import numpy as np

from ._basics.checks import check_integer
from ._basics.extras import require
from ._basics.limits import MAX_ECHOES
from ._basics.types import Array
from ._engine.stft import Stft
from ._engine.threads import even_slices
from ._models import geometry
from ._values.localization import Localization
from ._values.pyroomacoustics import first_paths
from ._values.recording import Recording
from ._values.scene import Scene
from ._values.separation import Separation
from ._values.turns import Turns

__all__ = ["plot_localization", "plot_loss", "plot_scene", "plot_spectrograms", "plot_turns"]

_RANGE_DB = 65
_MOST_COLUMNS = 1500
_AZIMUTH_STEP = 3


def _new_axes(**options: Any) -> Any:
    pyplot = require("matplotlib.pyplot", "plot", "sksep.plot")
    return pyplot.subplots(layout="constrained", **options)[1]


def _check(value: object, kind: type, source: str) -> None:
    if not isinstance(value, kind):
        raise ValueError(f"expected a {kind.__name__}, from {source}, got {type(value).__name__}")


def _label(ax: Any, name: str, place: Any, offset: Any = (0, 8), **style: Any) -> None:
    """Write a user's name as it is, with no mathtext."""
    style = {"ha": "center", "textcoords": "offset points", **style}
    ax.annotate(name, place, offset, parse_math=False, usetex=False, **style)


def plot_scene(
    scene: Scene | Recording | Localization, n_echoes: int = 0, *, ax: Any = None
) -> Any:
    """Draw a scene from above, with the paths from each source to the first microphone.

    Parameters
    ----------
    scene : Scene, Recording or Localization
        Sources that a step has located are drawn as arrows with no echoes, because only their
        directions were measured. A bare scene does not say that, so pass the recording.
    n_echoes : int, default=0
        How many echoes to draw. Those off the floor and ceiling lie under the direct path.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    located = isinstance(scene, Localization) or not getattr(scene, "ordered", True)
    scene = getattr(scene, "scene", scene)
    _check(scene, Scene, "recording.scene")
    assert isinstance(scene, Scene)
    if check_integer("n_echoes", n_echoes, 0, MAX_ECHOES) and scene.room is None:
        raise ValueError(f"n_echoes={n_echoes} needs a room, and the scene has none")
    ax = _new_axes() if ax is None else ax
    first = scene.microphones[0, :2]
    if scene.room is not None:
        ax.fill(*scene.room.corners.T, facecolor="0.97", edgecolor="0.2", linewidth=2)
    if scene.sources is not None and located:
        _draw_directions(ax, scene)
    elif scene.sources is not None:
        routes = [[np.array([first, source[:2]])] for source in scene.sources]
        if scene.room is not None:
            paths = first_paths(scene.room, scene.microphones[:1], scene.sources, 1 + n_echoes)
            routes = [
                [geometry.reflected_path(scene.room.corners, first, image) for image in images]
                for images in paths.images[:, 0]
            ]
        for j, (name, source) in enumerate(zip(scene.names, scene.sources, strict=True)):
            direct, *echoes = routes[j]
            ax.plot(*direct.T, color=f"C{j}", linewidth=1.5)
            for echo in echoes:
                ax.plot(*echo.T, color=f"C{j}", linewidth=0.8, linestyle="--", alpha=0.6)
            ax.plot(*source[:2], "o", color=f"C{j}", markersize=9)
            _label_outward(ax, name, source[:2], scene.azimuth[j])
    ax.plot(*scene.microphones[:, :2].T, "k^", markersize=5, label="microphones")
    ax.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    ax.margins(0.05 if scene.room else 0.25)
    ax.legend(loc="best", fontsize="small")
    return ax


def _label_outward(ax: Any, name: str, place: Array, azimuth: Array) -> None:
    outward = geometry.unit_vectors(azimuth, np.zeros(()))[:2]
    side = "center" if abs(outward[0]) < 0.3 else "left" if outward[0] > 0 else "right"
    _label(ax, name, place, outward * [9, 13], ha=side, va="center")


def _draw_directions(ax: Any, scene: Scene) -> None:
    """Draw arrows of one length from the centre of the array."""
    center, length = scene.center[:2], scene.distance.max()
    for j, (name, azimuth) in enumerate(zip(scene.names, scene.azimuth, strict=True)):
        tip = center + length * geometry.unit_vectors(azimuth, np.zeros(()))[:2]
        ax.annotate("", tip, center, arrowprops={"arrowstyle": "->", "color": f"C{j}", "lw": 1.5})
        ax.update_datalim([tip])
        _label_outward(ax, name, tip, azimuth)
    ax.set_title("Directions only: the distances were not measured", fontsize="medium")


def plot_turns(turns: Turns | Separation, *, ax: Any = None) -> Any:
    """Draw who spoke when, with a row for each person.

    Parameters
    ----------
    turns : Turns or Separation
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    end = None
    if isinstance(turns, Separation):
        end = turns.recording.duration
        turns = turns.turns
    _check(turns, Turns, "separation.turns or Turns.from_file")
    names = turns.names
    ax = _new_axes(figsize=(9, 1 + 0.35 * len(names))) if ax is None else ax
    for j, name in enumerate(names):
        bars = [(start, stop - start) for who, start, stop in turns if who == name]
        ax.broken_barh(bars, (j - 0.35, 0.7), facecolor=f"C{j}")
    ax.set_yticks(range(len(names)), names, parse_math=False, usetex=False)
    ax.set(xlim=(0, end), ylim=(max(len(names), 1) - 0.5, -0.5), xlabel="time (s)")
    return ax


def _spectrogram(signal: Array, stft: Stft) -> Array:
    """Give power in dB, averaging frames where there are more than a picture can show."""
    if stft.n_frames(len(signal)) <= _MOST_COLUMNS:
        spectra = stft.analyze(signal[:, None])
        power = spectra.power[:, : spectra.n_frames] * np.float64(spectra.scale) ** 2
    else:
        pieces = (
            stft.analyze(signal[run, None]) for run in even_slices(len(signal), _MOST_COLUMNS)
        )
        power = np.transpose(
            [p.power.sum(axis=1, dtype=float) * p.scale**2 / p.n_frames for p in pieces]
        )
    return 10 * np.log10(power + 1e-300)


def plot_spectrograms(separation: Separation, *, ax: Any = None) -> Any:
    """Draw the mixture and each image at the first microphone, on one scale of 65 dB.

    Parameters
    ----------
    separation : Separation
    ax : sequence of matplotlib.axes.Axes, optional
        One for each image, after one for the mixture if that is wanted.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
    """
    _check(separation, Separation, "sksep.separate")
    signals = [separation.images.sum(axis=0), *separation.images]
    names = ["mixture", *separation.names]
    if ax is None:
        ax = _new_axes(nrows=len(signals), sharex=True, figsize=(9, 1.5 * len(signals)))
    axes = np.ravel(ax)
    if len(axes) not in (len(signals), len(signals) - 1):
        raise ValueError(f"ax must hold {len(signals) - 1} or {len(signals)} axes, got {len(axes)}")
    rate = separation.sample_rate
    stft = Stft.at(rate, Stft.at(rate / 4).n_fft)
    levels = [_spectrogram(signal[:, 0], stft) for signal in signals]
    top = levels[0].max()
    extent = (0, len(signals[0]) / rate, 0, rate / 2000)
    for one, level, name in zip(axes[::-1], levels[::-1], names[::-1], strict=False):
        shown = one.imshow(
            level - top,
            "magma",
            origin="lower",
            aspect="auto",
            extent=extent,
            vmin=-_RANGE_DB,
            vmax=0,
        )
        style = {"color": "white", "ha": "left", "va": "top", "weight": "bold"}
        _label(one, name, (0, 1), (5, -5), xycoords="axes fraction", **style)
        one.set_ylabel("kHz")
    axes[-1].set_xlabel("time (s)")
    axes[-1].figure.colorbar(shown, ax=list(axes), label="dB", aspect=10 * len(axes))
    return ax


def plot_loss(separation: Separation, *, ax: Any = None) -> Any:
    """Draw the loss at the start of each iteration.

    Parameters
    ----------
    separation : Separation
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    _check(separation, Separation, "sksep.separate")
    ax = _new_axes() if ax is None else ax
    ax.plot(np.arange(1, len(separation.loss) + 1), separation.loss, marker=".")
    ax.set(xlabel="iteration", ylabel="loss")
    ax.locator_params(axis="x", integer=True)
    return ax


def plot_localization(localization: Localization, *, ax: Any = None) -> Any:
    """Draw the share of the onsets that come from each azimuth, and the sources found.

    Parameters
    ----------
    localization : Localization
        From :meth:`sksep.SourceLocalizer.localize`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    _check(localization, Localization, "SourceLocalizer.localize")
    ax = _new_axes() if ax is None else ax
    scene = localization.scene
    # Each direction's votes are spread over its neighbours, as the grid is uneven in azimuth.
    around = np.arange(0, 360.5, 0.5)
    gaps = (around[:, None] - localization.azimuth + 180) % 360 - 180
    share = np.exp(-0.5 * (gaps / _AZIMUTH_STEP) ** 2) @ localization.votes
    ax.fill_between(around, 100 * share, color="0.75", edgecolor="0.3")
    for j, (name, azimuth) in enumerate(zip(scene.names, scene.azimuth, strict=True)):
        ax.axvline(azimuth, color=f"C{j}")
        style = {"color": f"C{j}", "rotation": 90, "ha": "right", "va": "top"}
        _label(ax, name, (azimuth, 1), (-2, -4), xycoords=("data", "axes fraction"), **style)
    widest = max(localization.azimuth.max(), scene.azimuth.max())
    last = 180 if widest <= 180 else 360
    ax.set(xlim=(0, last), xticks=np.linspace(0, last, 7), ylim=(0, 140 * share.max()))
    ax.set(xlabel="azimuth (degrees)", ylabel="onsets (%)")
    return ax
