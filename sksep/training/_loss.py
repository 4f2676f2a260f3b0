"""What training raises: the SDR of the images as sound, and two measures of their words."""

import torch
from torch import Tensor

from ._batch import Batch
from ._rounds import to_sound

# Errors this far below a source, or below the mean source, are not worth more effort.
_OWN_FLOOR, _COMMON_FLOOR = 5e-4, 1.5e-3
# Highs hold little of the energy but much of the words, so a share of the score raises them.
_BRIGHT_SHARE = 0.2
# Dry images are for a recogniser, which hears loudness in short windows, and no phase.
_LOUDNESS_SHARE, _SHORT_WINDOW, _FAINTEST = 0.5, 512, 1e-4


def score(images: Tensor, batch: Batch) -> Tensor:
    """Give each example's score, in dB."""
    found, true = (to_sound(it)[..., 1:-1, :].flatten(-2) for it in (images, batch.references))
    errors = found - true
    sdr = torch.lerp(_ratio(true, errors), _ratio(true.diff(), errors.diff()), _BRIGHT_SHARE)
    heard, meant = (_power(sound[:, :, 0]) for sound in (found, true))
    floor = _FAINTEST * meant.mean((1, 2, 3), keepdim=True) + 1e-9
    heard, meant, silence = (it**0.15 for it in (heard + floor, meant + floor, floor))
    return torch.lerp(sdr, _ratio(meant - silence, heard - meant), _LOUDNESS_SHARE * batch.dry)


def _ratio(signals: Tensor, errors: Tensor) -> Tensor:
    """Compare the energies of two ``(n, n_sources, ...)``, and average over the sources."""
    energy, error = (
        torch.linalg.vector_norm(it.flatten(2), dim=2) ** 2 for it in (signals, errors)
    )
    floor = _COMMON_FLOOR * energy.mean(1, keepdim=True) + 1e-9
    return 10 * ((energy + floor) / (error + _OWN_FLOOR * energy + floor)).log10().mean(1)


def _power(sound: Tensor) -> Tensor:
    spans = sound.unfold(-1, _SHORT_WINDOW, _SHORT_WINDOW // 2)
    spectra = torch.fft.rfft(spans * torch.hann_window(_SHORT_WINDOW, device=sound.device))
    return spectra.real.square() + spectra.imag.square()
