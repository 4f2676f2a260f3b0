"""Telling which microphones of a recording can be trusted, and fitting a model to those alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._basics.types import Array
from .._engine.model import Estimate, Model
from .._engine.spectra import Spectra
from .._engine.threads import Threads
from .._kernels.hermitian import unit_diagonal
from .._kernels.passes import VARIANCE_FLOOR
from .survey import Survey, decibels

SILENT, FLAT, COPY = "is silent, or nearly", "holds only noise", "repeats another channel"
DROPS_OUT, NOISY = "drops out", "has loud noise or hum"
# With fewer cells of sound than this, a recording says nothing of its microphones.
_FEWEST_CELLS = 12
# Levels are in dB. Near and far microphones differ by up to about 25.
_SILENT_BELOW = _DROPS_BELOW = -35
_NEVER_BELOW = -55
# Two channels are one signal if this share of one is all that the other does not explain.
_COPY_RESIDUE = 1e-5
# A fault matters once it holds this share of the energy.
_DROPPED_SHARE, _NOISE_SHARE = 0.003, 0.03
_NOISE_ABOVE = 10
# The level of a microphone that hears the room rises and falls with that of the others.
_FOLLOWS, _LEAST_SWING = 0.6, 2.5
# Lapel microphones each hear their own talker, and follow each other only loosely.
_LOOSELY_FOLLOWS = 0.3
# A frame is in a gap if a channel is this far below its usual share of the power.
_GAP_BELOW = -6
_OPPOSED = -0.5
_LOWEST_HZ = 80
_LOUDEST = 8


@dataclass(frozen=True)
class Health:
    """The channels to separate with, and what is wrong with any channel."""

    channels: Array
    signs: Array
    """-1 for each of ``channels`` that is wired the wrong way round, and otherwise 1."""
    faults: dict[int, str]

    @classmethod
    def of(cls, survey: Survey, expected: Array | None) -> Health:
        """Judge the channels. ``expected`` is any covariance predicted in the survey's bins."""
        channels = np.arange(len(survey.gram))
        faults: dict[int, str] = {}
        if np.count_nonzero(survey.cells.any(axis=1)) < _FEWEST_CELLS:
            return cls(channels, np.ones(len(channels)), faults)
        tests = {
            FLAT: _flat,
            SILENT: _silent,
            COPY: _copies,
            DROPS_OUT: _dropping_out,
            NOISY: _noisy,
        }
        for fault, test in tests.items():
            found = test(survey, channels) if len(channels) > 1 else np.zeros(1, bool)
            faults = dict.fromkeys(channels[found].tolist(), fault) | faults
            # A microphone that works in part is still better than none.
            if fault not in (DROPS_OUT, NOISY) or (~found).sum() >= 2:
                channels = channels[~found]
            elif found.any():
                break
        power = survey.cells.sum(axis=0, dtype=float)
        quiet = power < 0.01 * power[channels].min()
        faults = {i: SILENT if fault == FLAT and quiet[i] else fault for i, fault in faults.items()}
        return cls(channels, _polarities(survey, channels, expected), dict(sorted(faults.items())))

    @property
    def is_perfect(self) -> bool:
        return not self.faults and bool((self.signs > 0).all())

    @property
    def best(self) -> int:
        """The first channel with no fault, or else the first that is used."""
        return int(min(self.channels, key=lambda channel: channel in self.faults))


def _correlation(first: Array, second: Array) -> Array:
    """Correlate along the first axis. What does not vary correlates with nothing."""
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    spread = np.sqrt((first**2).sum(axis=0) * (second**2).sum(axis=0))
    return (first * second).sum(axis=0) / (spread + 1e-9)


def _flat(survey: Survey, channels: Array) -> Array:
    """Find the channels whose level stays put while the others hear sound come and go."""
    heard = survey.bands[2:-2, channels, 1:6].sum(axis=2)
    # Where a recording is padded with zeros, even a channel of noise comes and goes.
    levels = decibels(heard[heard.any(axis=1)])
    if len(levels) < _FEWEST_CELLS:
        return np.zeros(len(channels), bool)
    swing = np.subtract(*np.quantile(levels, [0.98, 0.1], axis=0)) / 3
    usual = np.sort(swing)[len(swing) // 2]
    liveliest = levels[:, swing == usual][:, :1]
    follows = _correlation(levels, liveliest) > _FOLLOWS
    is_sound = usual > _LEAST_SWING and np.median(liveliest) > -100
    return (swing < usual / 4) & ~follows & is_sound & (swing < _LEAST_SWING / 2)


def _silent(survey: Survey, channels: Array) -> Array:
    """Find the channels that are far quieter than most, or than the loudest if most are dead."""
    levels = decibels(survey.bands[:, channels].sum(axis=(0, 2), dtype=float))
    usual = np.sort(levels)[len(levels) // 2]
    return levels < (usual if usual > -100 else 0) + _SILENT_BELOW


def _copies(survey: Survey, channels: Array) -> Array:
    """Find the channels that are an earlier one, times a gain."""
    gram = survey.gram[np.ix_(channels, channels)]
    explained = gram**2 / (np.outer(gram.diagonal(), gram.diagonal()) + 1e-300)
    return np.triu(explained > 1 - _COPY_RESIDUE, 1).any(axis=0)


def _dropping_out(survey: Survey, channels: Array) -> Array:
    """Find the channels that go deaf for a while, as the others hear sound."""
    levels = decibels(survey.cells[:, channels])
    loudest = np.sort(levels, axis=0)[-_FEWEST_CELLS // 2]
    levels = levels - np.clip(loudest - np.median(loudest), -10, 10)
    usual = np.sort(levels, axis=1)[:, len(channels) // 2]
    energy = 10 ** (usual / 10)
    # A sound can reach a far microphone one cell later.
    heard = np.maximum(levels, np.roll(levels, -1, axis=0))
    gone = levels < usual[:, None] + _NEVER_BELOW
    low = (heard < usual[:, None] + _DROPS_BELOW) & ~gone
    for i in np.flatnonzero(low.any(axis=0)):
        low[:, i] &= _correlation(levels[low[:, i], i], usual[low[:, i]]) < _FOLLOWS
    return energy @ (gone | low) > _DROPPED_SHARE * energy.sum()


def _noisy(survey: Survey, channels: Array) -> Array:
    """Find the channels with sound of their own, which does not rise and fall with the others'."""
    power = survey.bands[:, channels]
    # The gains show when the sound is loud. A channel that is louder throughout may be so by noise.
    speech = decibels(power[..., min(2, power.shape[2] - 1) : 5].sum(axis=2))
    middle = np.median(speech, axis=1)
    gains = np.median((speech - middle[:, None])[middle >= np.quantile(middle, 0.7)], axis=0)
    levels = decibels(power) - np.minimum(gains, 3)[:, None]
    usual = np.sort(levels, axis=1)[:, (len(channels) - 1) // 2]
    over = levels - usual[:, None]
    # A voice's pitch can fall in a notch of the other microphones, but only now and then, and in
    # one band. Noise lasts, or is wide, or is far louder.
    excess = over > _NOISE_ABOVE
    lasts, is_wide = excess.mean(axis=0) > 0.35, excess.sum(axis=2, keepdims=True) >= 3
    excess &= lasts | is_wide | (over > 2 * _NOISE_ABOVE)
    energy = excess * 10 ** (levels / 10)

    counts, follows = np.zeros((2, len(channels)))
    for i in np.flatnonzero(energy.sum(axis=(0, 2)) > _NOISE_SHARE * (10 ** (usual / 10)).sum()):
        band = energy[:, i].sum(axis=0).argmax()
        frames = excess[:, i, band]
        counts[i] = frames.sum()
        follows[i] = _correlation(levels[frames, i, band], usual[frames, band])
    # Once one microphone plainly has a talker of its own, as on a lapel, the others may too.
    if ((follows > _FOLLOWS) & (counts >= _FEWEST_CELLS)).any():
        noisy = (follows <= _LOOSELY_FOLLOWS) & (counts >= _FEWEST_CELLS)
    else:
        noisy = (follows <= _FOLLOWS) & (counts > 2)
    return noisy & ~noisy.all()


def _polarities(survey: Survey, channels: Array, expected: Array | None) -> Array:
    """Give -1 to the few channels whose low frequencies oppose what is expected of them."""
    signs = np.ones(len(channels))
    frequencies = survey.stft.frequencies[: len(survey.cross)]
    if expected is None:
        return signs
    bins = np.flatnonzero(frequencies >= _LOWEST_HZ)
    found, expected = (
        unit_diagonal(part[np.ix_(bins, channels, channels)]) for part in (survey.cross, expected)
    )
    weights = (1 - np.eye(len(channels))) / frequencies[bins, None, None] ** 2
    agreement = (weights * (found * expected.conj()).real).sum(axis=0)
    most = (weights * abs(expected) * np.maximum(abs(found), 0.4)).sum(axis=0).sum(axis=1) + 1e-30
    for _ in range(len(channels) // 2):
        scores = signs * (agreement @ signs) / most
        worst = len(scores) - 1 - scores[::-1].round(6).argmin()
        # With half of the channels inverted, each still agrees with nearly half of the rest.
        if scores[worst] > _OPPOSED * (1 if len(channels) < 4 else 0.5):
            break
        signs[worst] *= -1
    return signs


@dataclass(frozen=True, kw_only=True)
class _Widened(Estimate):
    """An estimate at all the channels, with the one that was fitted and the frames that it had."""

    inner: Estimate
    picked: Spectra
    live: Array


@dataclass(frozen=True)
class OnHealthyChannels(Model):
    """Fits a model to some channels. At the others, the images come from a mask.

    If a channel that drops out has to be used, the frames in its gaps are not fitted: they would
    put every source at the other microphone. The sources share those frames equally.
    """

    model: Model
    health: Health

    def step(self, state: Any, frames: Spectra, threads: Threads) -> tuple[Any, Estimate]:
        channels, signs = self.health.channels, self.health.signs
        live = np.flatnonzero(~self._gaps(frames))
        picked = frames.pick(channels, signs).take(live)
        state, inner = self.model.step(state, picked, threads)
        found, gain = inner.normalized(), picked.scale / (frames.scale or 1)
        n_bins, n_channels, n_padded = frames.values.shape
        variances = np.zeros((len(found.variances), n_bins, n_padded), np.float32)
        variances[: found.n_sources] = frames.power / found.n_sources
        variances[..., live] = np.float32(gain**2) * found.variances[..., : len(live)]
        covariances = np.tile(np.eye(n_channels), (n_bins, len(variances), 1, 1))
        covariances[..., channels[:, None], channels] = found.covariances * np.outer(signs, signs)
        return state, _Widened(
            variances,
            covariances,
            found.loss,
            has_background=found.has_background,
            inner=inner,
            picked=picked,
            live=live,
        )

    def render(self, frames: Spectra, estimate: Estimate, threads: Threads) -> Array:
        assert isinstance(estimate, _Widened)
        channels, live, picked = self.health.channels, estimate.live, estimate.picked
        total = estimate.variances.sum(axis=0) + np.float32(VARIANCE_FLOOR)
        shares = estimate.variances[: estimate.n_sources] / total
        # What a channel has far beyond the others is its own noise, and no source's.
        heard = np.minimum(
            _LOUDEST * total[:, None] / (abs(frames.values) ** 2 + VARIANCE_FLOOR), 1
        )
        images = shares[:, :, None] * (heard * frames.values)
        gains = (self.health.signs * picked.scale / (frames.scale or 1)).astype(np.float32)
        found = self.model.render(picked, estimate.inner, threads)[..., : len(live)]
        images[:, :, channels[:, None], live] = gains[:, None] * found
        return images

    def _gaps(self, frames: Spectra) -> Array:
        """Flag the frames in which a channel that is used has dropped out."""
        channels, faults = self.health.channels, self.health.faults
        gaps = np.zeros(frames.n_frames, bool)
        for i in (i for i in channels if faults.get(i) == DROPS_OUT):
            power = (abs(frames.values[:, channels, : frames.n_frames]) ** 2).sum(axis=0) + 1e-30
            share = power[channels == i][0] / power.sum(axis=0)
            gaps |= share < np.quantile(share, 0.9) * 10 ** (_GAP_BELOW / 10)
        return gaps & ~gaps.all()
