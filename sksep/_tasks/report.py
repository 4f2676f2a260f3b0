"""HTML for a separation: players in a notebook, and the page of ``sksep separate --report``."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

from .. import plot
from .._io.players import data_url, players
from .._values.localization import Localization
from .._values.separation import Separation

REPORT_NAME = "report.html"

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>sksep: {title}</title>
<style>{style}</style>
</head>
<body>
{body}
</body>
</html>
"""
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100% } th { text-align: left; padding-right: 1rem; overflow-wrap: anywhere }
audio { vertical-align: middle; margin: 0.2rem 1rem 0.2rem 0 } h1 { overflow-wrap: anywhere }
"""


def html_page(title: str, parts: Sequence[str], style: str = "") -> str:
    """Give a whole page. ``title`` and ``parts`` are HTML."""
    return _PAGE.format(title=title, style=_STYLE + style, body="\n".join(parts))


def _picture(
    title: str, draw: Callable[..., Any], subject: Any, height: float, n_rows: int = 1
) -> str:
    from matplotlib.figure import Figure

    figure, png = Figure((9, height), layout="constrained"), io.BytesIO()
    draw(subject, ax=figure.subplots(n_rows, sharex=True))
    figure.savefig(png, format="png", dpi=100)
    return f'<h2>{title}</h2><img alt="{title}" src="{data_url("image/png", png)}">'


def report_page(
    separation: Separation,
    found: Localization | None,
    inputs: Sequence[Path],
    outputs: Sequence[Path],
    duration: float,
) -> str:
    """Give a page that needs no other file, for the opening of a recording of ``duration``."""
    recording, n_rows = separation.recording, 1 + len(separation.images)
    title = escape(", ".join(path.name for path in inputs))
    summary = f"{duration:.1f} s, {recording.n_channels} channels, {recording.sample_rate} Hz."
    if (shown := separation.images.shape[1] / recording.sample_rate) < duration:
        summary += f" This page shows the first {shown:.0f} s."
    parts = [
        f"<h1>{title}</h1><p>{summary} The players have one microphone.</p>",
        players(
            separation.images.sum(axis=0),
            separation.images,
            separation.names,
            recording.sample_rate,
            outputs,
        ),
        _picture("Spectrograms", plot.plot_spectrograms, separation, 1.4 * n_rows, n_rows),
    ]
    if recording.scene is not None:
        n_echoes = getattr(recording.prior, "n_echoes", 0) if recording.scene.room else 0
        parts.append(_picture("Scene", partial(plot.plot_scene, n_echoes=n_echoes), recording, 5))
    if found is not None:
        parts.append(_picture("Directions", plot.plot_localization, found, 3))
        parts.append(f"<p>{found.ambiguity or ''}</p>")
    if separation.loss.size:
        parts.append(_picture("Loss", plot.plot_loss, separation, 3))
    return html_page(title, parts)
