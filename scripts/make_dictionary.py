"""Rebuild ``sksep/data/speech.npz``, the universal dictionary.

    python scripts/make_dictionary.py --data FOLDER

FOLDER has a subfolder of clean 16 kHz speech for each speaker. The atoms are learned on
bands, not bins: the divergence then attends to low frequencies, where speech has its
energy, and the dictionary separates better than one of the same size learned on bins.
"""

import argparse

import numpy as np

from sksep import Dictionary
from sksep._engine.stft import Stft
from sksep._io.files import BUNDLED
from sksep._models.bands import Bands
from sksep._models.learning import POWER_FLOOR, learn_atoms
from sksep.datasets import load_speech

N_SPEAKERS, N_ATOMS, N_ITER, SECONDS = 32, 16, 100, 30


def learn(voices: list, seed: int) -> Dictionary:
    """Learn from the speakers who say the most."""
    stft = Stft.at(16000)
    bands = Bands.proportional(stft.n_bins, sharpness=64)
    rng = np.random.default_rng(seed)
    blocks = {}
    for voice in sorted(voices, key=lambda voice: -voice.n_times)[:N_SPEAKERS]:
        spectra = stft.analyze(voice.audio[: SECONDS * stft.sample_rate])
        power = bands.mean(spectra.power[:, : spectra.n_frames]).T + np.float32(POWER_FLOOR)
        blocks[voice.speakers[0]] = learn_atoms(np.ascontiguousarray(power), N_ATOMS, N_ITER, rng)
    centers = bands.mean(stft.frequencies)
    centers[-1] = stft.frequencies[-1]
    return Dictionary(blocks, centers).pooled()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", required=True, help="a folder of speech")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", default=BUNDLED / "speech.npz")
    arguments = parser.parse_args()
    dictionary = learn(load_speech(arguments.data), arguments.seed)
    dictionary.save(arguments.output)
    print(dictionary)
