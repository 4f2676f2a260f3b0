"""Guided source separation (Boeddeker and others, 2018), the usual front end for meetings.

WPE is nara_wpe's. The mixture model and the beamformer are written out here, since pb_bss, the
library that has them, is not on PyPI. Each runs once over the whole recording.
"""

import numpy as np
from nara_wpe.utils import istft, stft
from nara_wpe.wpe import wpe_v8

from sksep import Recording

N_FFT, HOP_LENGTH = 1024, 256


def _dry_spectra(recording: Recording) -> np.ndarray:
    """Give ``(n_bins, n_channels, n_frames)``. Version 8 is the one that goes bin by bin."""
    spectra = stft(recording.audio.T, N_FFT, HOP_LENGTH).transpose(2, 0, 1)
    return wpe_v8(spectra, taps=10, delay=2, iterations=3)


def _samples(spectra: np.ndarray, n_times: int) -> np.ndarray:
    """Turn ``(n_bins, ..., n_frames)`` into ``(..., n_times)``."""
    return istft(np.moveaxis(spectra, 0, -1), N_FFT, HOP_LENGTH)[..., :n_times]


def nara_wpe(recording: Recording) -> np.ndarray:
    """Give the audio after nara_wpe, with 10 taps, a delay of 2 and 3 iterations."""
    return _samples(_dry_spectra(recording), recording.n_times).T


def _activity(recording: Recording, n_frames: int) -> np.ndarray:
    """Flag the frames that touch each talker's turns. The last row is the noise, always on."""
    rate, names = recording.sample_rate, recording.names
    ends = (np.arange(n_frames) + 1) * HOP_LENGTH
    active = np.zeros((len(names) + 1, n_frames), bool)
    active[-1] = True
    for name, start, end in recording.turns:
        active[names.index(name)] |= (ends > start * rate) & (ends - N_FFT < end * rate)
    return active


def _scatter(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give ``Σ w y yᴴ`` for each row of weights."""
    return (y * weights[:, None]) @ y.conj().T


def _masks(y: np.ndarray, active: np.ndarray, n_iter: int) -> np.ndarray:
    """Fit complex angular central Gaussians to one bin, each allowed only where it is active."""
    z = y / np.maximum(np.linalg.norm(y, axis=0), 1e-30)
    masks, forms = active / active.sum(axis=0), np.ones(active.shape)
    for _ in range(n_iter):
        values, vectors = np.linalg.eigh(_scatter(z, masks / forms))
        values = np.maximum(values / np.maximum(values[:, -1:], 1e-30), 1e-10)
        whitened = (vectors / np.sqrt(values[:, None])).conj().swapaxes(1, 2) @ z
        forms = np.maximum((whitened.real**2 + whitened.imag**2).sum(axis=1), 1e-30)
        logs = -len(y) * np.log(forms) - np.log(values).sum(axis=1, keepdims=True)
        logs = np.where(active, logs + np.log(masks.mean(axis=1, keepdims=True) + 1e-30), -np.inf)
        masks = np.exp(logs - logs.max(axis=0))
        masks /= masks.sum(axis=0)
    return masks


def _mvdr(y: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Give each talker at the first channel of one bin, by Souden's form of the beamformer."""
    each = _scatter(y, masks)
    loading = 1e-10 * np.trace(each.sum(axis=0)).real * np.eye(len(y))
    ratio = np.linalg.solve(each.sum(axis=0) - each[:-1] + loading, each[:-1])
    return (ratio[..., 0] / np.trace(ratio, axis1=1, axis2=2)[:, None]).conj() @ y


def gss(recording: Recording, n_iter: int = 20) -> tuple[np.ndarray, np.ndarray]:
    """Separate a recording that has its true turns.

    Returns
    -------
    tracks : ndarray of shape (n_sources, n_times)
        From the beamformer, which is what a recogniser is given.
    masked : ndarray of shape (n_sources, n_times)
        The first channel under each talker's mask, which has the better SDR.
    """
    spectra = _dry_spectra(recording)
    active = _activity(recording, spectra.shape[2])
    tracks, masked = [], []
    for y in spectra:
        masks = _masks(y, active, n_iter)
        tracks.append(_mvdr(y, masks))
        masked.append(masks[:-1] * y[0])
    return tuple(_samples(np.array(it), recording.n_times) for it in (tracks, masked))
