"""
A meeting, from the audio alone
===============================

Find who spoke when around a table, and hear each person on a track of their own.
"""

import matplotlib.pyplot as plt
import numpy as np

from sksep import Recording, meeting_pipeline, plot, separate
from sksep.datasets import make_conversations, table_scene
from sksep.metrics import diarization_error

[known], _ = make_conversations(table_scene(4, t60=0.3), duration=30)

# %%
# The pipeline is given only the audio: no positions, and no count of the people.
recording = Recording(known.audio, known.sample_rate)
result = separate(meeting_pipeline(), recording)
result

# %%
# Where two people talk at once, each keeps their own track.
figure, (above, below) = plt.subplots(
    2, sharex=True, figsize=(8, 3.8), height_ratios=[1, 2.6], layout="constrained"
)
plot.plot_turns(result, ax=above).set(xlabel="", title="Who spoke when")

signals = np.vstack([recording.audio[:, 0], result.images[:-1, :, 0]])
times = np.arange(recording.n_times) / recording.sample_rate
for row, signal in enumerate(signals / abs(signals).max()):
    below.plot(times, signal / 2 - row, color=f"C{row - 1}" if row else "0.4", linewidth=0.5)
below.set_yticks(-np.arange(len(signals)), ["microphone", *result.names[:-1]])
below.set(xlabel="time (s)", title="One track for each person")
plt.show()

# %%
# The simulation knows the true turns, so those that were found can be scored.
print(f"Diarization error: {diarization_error(known.turns, result.turns):.1%}")
for name, seconds in result.turns.talk_time.items():
    print(f"{name} spoke for {seconds:.1f} s")
