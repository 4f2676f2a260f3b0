"""The page of ``sksep meeting --report``: a timeline of the whole meeting, and its players.

The page holds no audio. It plays the tracks that lie beside it, so it stays small.
"""

import os
from collections.abc import Mapping
from html import escape
from pathlib import Path
from urllib.parse import quote

from .._basics.checks import count_of
from .._models.array_shape import ArrayShape
from .._values.recording import Recording
from .._values.turns import Turns
from .report import html_page

# Pauses under this share of the meeting are not drawn, which bounds the size of the page.
_FINEST = 1 / 8000
# Matplotlib's, so that a person has one colour here and in plot_turns.
_COLORS = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd"),
    *("#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf"),
)
_STYLE = """
#timeline { display: flex; gap: 0.6rem }
#names { flex: none; max-width: 25% }
#names div { line-height: 2rem; overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
#view { flex: 1; min-width: 0; overflow-x: auto }
#view:has(:focus-visible) { outline: 2px solid #111 }
#lanes { position: relative; overflow: hidden; cursor: pointer }
#lanes svg { display: block; width: 100%; height: 2rem; background: #f6f6f6; outline: 0 }
#lanes svg:nth-of-type(even) { background: #ececec } #lanes svg:focus { background: #fff3c4 }
#axis { position: relative; height: 1.6rem; font-size: 0.8rem }
#axis span { position: absolute; border-left: 1px solid #888; padding-left: 0.2rem }
#playhead { position: absolute; top: 0; bottom: 0; border-left: 2px solid #111 }
#bar { display: flex; flex-wrap: wrap; gap: 1rem; align-items: center }
button { font: inherit; min-width: 8.5rem } input { vertical-align: middle }
table { border-collapse: collapse; width: 100% } td { padding-right: 1rem }
thead th { white-space: nowrap } td a { overflow-wrap: anywhere }
td, #clock { font-variant-numeric: tabular-nums } .scrolls { overflow-x: auto }
tbody th { min-width: 8rem; padding-left: 0.5rem; border-left: 0.4rem solid #ccc }
"""
_SCRIPT = """
const byId = (id) => document.getElementById(id);
const players = [...document.querySelectorAll("audio")];
const lanes = [...document.querySelectorAll("#lanes svg")];
const duration = Number(byId("lanes").dataset.duration);
let now = 0;

function clock(seconds) {
  const whole = Math.floor(seconds), two = (n) => String(Math.floor(n) % 60).padStart(2, "0");
  const minutes = whole < 3600 ? Math.floor(whole / 60)
    : `${Math.floor(whole / 3600)}:${two(whole / 60)}`;
  return `${minutes}:${two(whole)}`;
}
const playing = () => players.filter((player) => !player.paused);
function show(time) {
  now = Math.min(Math.max(time, 0), duration);
  byId("playhead").style.left = `${100 * now / duration}%`;
  byId("clock").textContent = `${clock(now)} / ${clock(duration)}`;
  for (const lane of lanes) {
    lane.setAttribute("aria-valuenow", now.toFixed(1));
    lane.setAttribute("aria-valuetext", clock(now));
  }
  const view = byId("view"), x = byId("playhead").offsetLeft;
  if (x < view.scrollLeft || x > view.scrollLeft + view.clientWidth)
    view.scrollLeft = x - view.clientWidth / 4;
}
function seek(time, moved = players) {
  show(time);
  for (const player of moved) player.currentTime = now;
}
function playOnly(chosen) {
  for (const player of players) {
    // A pause that comes before the sound starts rejects the promise, and is no fault.
    if (chosen.includes(player)) player.play().catch(() => {});
    else player.pause();
  }
}
function drawAxis() {
  const least = 70 * duration / byId("lanes").clientWidth;
  const step = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600].find((one) => one >= least)
    ?? 3600 * Math.ceil(least / 3600);
  byId("axis").replaceChildren();
  for (let time = 0; time < duration - least / 2; time += step) {
    const tick = byId("axis").appendChild(document.createElement("span"));
    tick.textContent = clock(time);
    tick.style.left = `${100 * time / duration}%`;
  }
}

byId("lanes").addEventListener("click", (event) => {
  const box = byId("lanes").getBoundingClientRect(), lane = event.target.closest("svg");
  seek(duration * (event.clientX - box.left) / box.width);
  if (lane && playing().length < lanes.length) playOnly([players[lanes.indexOf(lane)]]);
});
lanes.forEach((lane, index) => lane.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const time = {
    ArrowLeft: now - 5, ArrowRight: now + 5, PageDown: now - 60, PageUp: now + 60,
    Home: 0, End: duration,
  }[event.key];
  const row = { ArrowUp: -1, ArrowDown: 1 }[event.key], own = players[index];
  if (time !== undefined) seek(time);
  else if (row) lanes[index + row]?.focus({ preventScroll: true });
  else if (event.key === " " || event.key === "Enter") playOnly(own.paused ? [own] : []);
  else return;
  event.preventDefault();
}));
byId("everyone").addEventListener("click", () => {
  const chosen = playing().length ? [] : players.slice(0, lanes.length);
  seek(now < duration - 0.1 ? now : 0);
  playOnly(chosen);
});
byId("zoom").addEventListener("input", (event) => {
  byId("lanes").style.width = `${100 * 2 ** event.target.value}%`;
  show(now);
});
for (const player of players) {
  // The others follow a player that is moved, or that stops, by its own controls.
  const lead = () => seek(player.currentTime, players.filter((other) => other !== player));
  const label = () => {
    byId("everyone").textContent = playing().length ? "Pause" : "Play everyone";
  };
  player.addEventListener("seeking", () => Math.abs(player.currentTime - now) > 0.5 && lead());
  player.addEventListener("play", () => {
    if (Math.abs(player.currentTime - now) > 0.5) player.currentTime = now;
    label();
  });
  player.addEventListener("pause", () => {
    if (!playing().length && Math.abs(player.currentTime - now) < 0.5) lead();
    label();
  });
  player.addEventListener("timeupdate", () => player === playing()[0] && show(player.currentTime));
  player.addEventListener("error", () => { byId("missing").hidden = false; });
  if (player.error) byId("missing").hidden = false;
}
new ResizeObserver(drawAxis).observe(byId("lanes"));
show(0);
"""


def meeting_page(title: str, recording: Recording, turns: Turns, tracks: Mapping[str, Path]) -> str:
    """Give the page of a meeting. ``tracks`` has the people in order, and then any noise."""
    duration, people = recording.duration, recording.names
    summary = (
        f"{_clock(duration)} long, {count_of(len(turns.names), 'talker')}, "
        f"{count_of(len(turns), 'turn')}, {recording.n_channels} channels at "
        f"{recording.sample_rate} Hz."
    )
    drawn = turns.merged(_FINEST * duration)
    labels = "".join(f"<div>{escape(name)}</div>" for name in people)
    lanes = "\n".join(_lane(j, name, drawn, duration) for j, name in enumerate(people))
    parts = [
        f"<h1>{escape(title)}</h1><p>{summary}</p>",
        '<p id="missing" role="alert" hidden><strong>A track cannot be played. Keep this page in '
        "the folder that holds the tracks.</strong></p>",
        '<h2>Who spoke when</h2><p id="bar"><button id="everyone">Play everyone</button>'
        '<span id="clock"></span><label>Zoom <input id="zoom" type="range" min="0" max="6" '
        'value="0" autocomplete="off"></label></p>',
        f'<div id="timeline"><div id="names" aria-hidden="true">{labels}</div><div id="view">'
        f'<div id="lanes" data-duration="{duration:.3f}">\n{lanes}\n'
        '<div id="axis" aria-hidden="true"></div><div id="playhead"></div></div></div></div>',
        "<p>Click a person's row to hear them from there. On the keyboard, ↑ and ↓ choose a row, "
        "Space plays it, ← and → move by 5 s, and Page Up and Page Down by a minute.</p>",
        f"<h2>Tracks</h2>{_table(recording, turns, tracks)}",
        f"<script>{_SCRIPT}</script>",
    ]
    return html_page(escape(title), parts, _STYLE)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes > 59 else f"{minutes}:{rest:02}"
    )


def _color(index: int) -> str:
    return _COLORS[index % len(_COLORS)]


def _lane(index: int, name: str, turns: Turns, duration: float) -> str:
    """Draw one person's turns, in units of seconds."""
    bars = "".join(
        f"M{start:.2f} 2H{end:.2f}V8H{start:.2f}z" for who, start, end in turns if who == name
    )
    return (
        f'<svg viewBox="0 0 {duration:.3f} 10" preserveAspectRatio="none" tabindex="0" '
        f'role="slider" aria-label="{escape(name)}" aria-valuemin="0" aria-valuenow="0" '
        f'aria-valuemax="{duration:.1f}"><path fill="{_color(index)}" d="{bars}"/></svg>'
    )


def _table(recording: Recording, turns: Turns, tracks: Mapping[str, Path]) -> str:
    scene, seconds = recording.scene, turns.talk_time
    azimuths = (
        dict(zip(scene.names, scene.azimuth, strict=True)) if scene and scene.n_sources else {}
    )
    headings = ["Who", "Talk time", "Share", *["Direction"] * bool(azimuths), "Track", "File"]
    rows = []
    for j, (name, path) in enumerate(tracks.items()):
        cells, style = [""] * (len(headings) - 3), ""
        if name in recording.names:
            spoken, style = seconds.get(name, 0), f' style="border-color: {_color(j)}"'
            cells = [_clock(round(spoken)), f"{spoken / sum(seconds.values()):.0%}"]
            cells += [f"{round(azimuths[name]) % 360}°"] if azimuths else []
        link = quote(os.fsencode(path.name))
        cells += [
            f'<audio controls preload="metadata" src="{link}" aria-label="{escape(name)}"></audio>',
            f'<a href="{link}">{escape(path.name)}</a>',
        ]
        row = "".join(f"<td>{cell}</td>" for cell in cells)
        rows.append(f'<tr><th scope="row"{style}>{escape(name)}</th>{row}</tr>\n')
    head = "".join(f'<th scope="col">{heading}</th>' for heading in headings)
    table = f"<table><thead><tr>{head}</tr></thead><tbody>\n{''.join(rows)}</tbody></table>"
    return f'<div class="scrolls">{table}</div>{_about_directions(recording) if azimuths else ""}'


def _about_directions(recording: Recording) -> str:
    assert recording.scene is not None
    text = "Directions are seen from above, anticlockwise from the scene's x axis."
    if recording.ordered:
        return f"<p>{text} They are those that the scene gives.</p>"
    if ArrayShape.of(recording.scene.microphones).rank == 1:
        text += " Microphones in a line cannot tell front from back."
    return f"<p>{text} Distances were not measured.</p>"
