"""Save the picture of the gallery's meeting for the README and the manual.

python scripts/make_meeting_figure.py
"""

import runpy
from pathlib import Path

import matplotlib

ROOT = Path(__file__).resolve().parents[1]

if __name__ == "__main__":
    matplotlib.use("agg")
    example = runpy.run_path(str(ROOT / "examples" / "plot_0_meeting.py"))
    example["figure"].savefig(ROOT / "docs" / "figures" / "meeting.png", dpi=100)
