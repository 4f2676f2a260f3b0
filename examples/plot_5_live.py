"""
Live, with 64 ms of delay
=========================

Separate a stream a chunk at a time, with nothing known of the room or the people.
"""

import matplotlib.pyplot as plt
import numpy as np

from sksep import OnlineSeparator, Recording, Stream, separate
from sksep.datasets import make_conversations, table_scene

[known], _ = make_conversations(table_scene(4, t60=0.3), duration=30)
separator = OnlineSeparator(latency=0.064, n_sources=4, noise=True)

# %%
# A sound card would give these chunks of 20 ms. There are four places, and each new talker takes
# the next one.
stream = Stream(separator, sample_rate=16000, n_channels=4)
chunks, levels, talking = np.split(known.audio, 1500), [], []
for chunk in chunks:
    images = stream.push(chunk)
    levels.append(images[:-1].std(axis=(1, 2)))
    talking.append(stream.active)

# %%
# The level of each track, and in grey where the stream said at the time that its owner was talking.
times = np.arange(len(chunks)) * 0.02
figure, axes = plt.subplots(4, sharex=True, sharey=True, figsize=(8, 4), layout="constrained")
for j, ax in enumerate(axes):
    ax.fill_between(times, 0, np.max(levels), where=np.array(talking)[:, j], color="0.9")
    ax.plot(times, np.array(levels)[:, j], color=f"C{j}", linewidth=0.8)
    ax.set(ylabel=stream.names[j], yticks=[])
axes[-1].set(xlabel="time (s)")
plt.show()

# %%
# On a whole recording the separator gives the same samples, less the delay. Listen to them here.
separate(separator, Recording(known.audio, known.sample_rate))
