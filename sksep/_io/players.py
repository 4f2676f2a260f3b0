"""Audio players in HTML, for a notebook or a report."""

import base64
import io
from collections.abc import Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

import numpy as np
import soundfile

from .._basics.types import Array

_PLAYED_SECONDS = 40


def data_url(kind: str, content: io.BytesIO) -> str:
    """Give a URL that holds its own content."""
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def players(
    mixture: Array,
    images: Array,
    names: Sequence[str],
    sample_rate: int,
    files: Sequence[Path] = (),
) -> str:
    """Give a table of players for the start of the mixture and of each image."""
    n_played = _PLAYED_SECONDS * sample_rate
    signals = np.vstack([mixture[None, :n_played, 0], images[:, :n_played, 0]])
    signals = signals * (0.9 / (abs(signals).max() or 1))
    links = ["", *(f'<a href="{quote(file.name)}">{escape(file.name)}</a>' for file in files)]
    rows = []
    for index, name in enumerate(["mixture", *names]):
        wav = io.BytesIO()
        soundfile.write(wav, signals[index], sample_rate, "PCM_16", format="WAV")
        player = f'<audio controls src="{data_url("audio/wav", wav)}"></audio>'
        link = links[index] if files else ""
        rows.append(f"<tr><th>{escape(name)}</th><td>{player}</td><td>{link}</td></tr>")
    cut = f"<p>The first {_PLAYED_SECONDS} s.</p>" * (len(mixture) > n_played)
    return f"<table>{''.join(rows)}</table>{cut}"
