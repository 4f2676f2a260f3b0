"""Looking a recording over before any work on it, and telling the user what is wrong with it."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .._basics.types import Array
from .._engine.blocks import read_blocks
from .._engine.spectra import direction_covariance
from .._engine.stft import Stft
from .._engine.threads import Threads
from .._kernels.hermitian import unpack
from .._models import acoustics, geometry
from .._models.localization import DirectionModel, Search
from .._models.microphones import COPY, Health
from .._models.pauses import Pauses
from .._models.places import Places
from .._models.survey import Survey
from .._values.recording import Recording
from .._values.scene import Scene

_FRAMES_HEARD = 96
# A right scene explains over 0.8 of what the best places would.
_FEWEST_ONSETS, _LEAST_AGREEMENT = 100, 0.72
# Sound that has to go round a head or a case takes about this much longer.
_DETOUR = 1.3


@dataclass(frozen=True)
class Inspection:
    """The state of a recording's microphones, and its pauses."""

    health: Health
    pauses: Pauses
    healthy: Recording
    """The recording with only the channels that can be trusted."""

    @classmethod
    def of(cls, recording: Recording, threads: Threads, job: str = "separation") -> Inspection:
        """Warn of each bad microphone, and refuse a recording that is left with one."""
        survey = Survey.of(recording.samples, recording.sample_rate, threads)
        health = Health.of(survey, _expected(recording, survey.stft))
        _report(health, recording, job)
        healthy = recording if health.is_perfect else recording.pick(health.channels, health.signs)
        if job == "separation" and len(health.channels) > 1:
            _check_fit(healthy, survey, health, threads)
        return cls(health, Pauses.of(survey, health.channels), healthy)

    def sounding(self, stft: Stft, threads: Threads) -> Array:
        """Tell which frames of an STFT hold more than the background."""
        pauses, recording = self.pauses, self.healthy
        sounding = ~(pauses.faint | pauses.steady)
        groups, places = pauses.doubtful(), source_places(recording, pauses.stft)
        if places is not None and groups:
            heard = _covariances(recording, pauses.stft, groups, places.bins, threads)
            for group, covariances in zip(groups, heard, strict=True):
                sounding[group] = places.owns(covariances)
        return pauses.on(stft, recording.n_times, sounding)


def _covariances(
    recording: Recording, stft: Stft, groups: list[Array], bins: Array, threads: Threads
) -> Array:
    """Give the covariance of the directions in each group of frames, in some bins."""
    labels = np.full(stft.n_frames(recording.n_times), -1)
    for label, group in enumerate(groups):
        labels[group[:: len(group) // _FRAMES_HEARD + 1]] = label
    found = np.zeros((len(groups), len(bins), *(recording.n_channels,) * 2), np.complex64)
    for frames in read_blocks(recording.samples, stft, labels >= 0, _FRAMES_HEARD, threads, 0):
        values, own = frames.values[bins], labels[frames.index]
        for label in np.unique(own):
            found[label] += direction_covariance(values[..., np.flatnonzero(own == label)])
    return found


def source_places(recording: Recording, stft: Stft) -> Places | None:
    """Give what is known of where the sources are."""
    scene, prior = recording.scene, recording.prior
    if scene and scene.sources is not None:
        return _scene_places(scene, stft)
    with suppress(ValueError):  # A learned prior serves only its own STFT.
        return Places.of_prior(prior.expected(stft), stft) if prior else None
    return None


@lru_cache(maxsize=16)
def _scene_places(scene: Scene, stft: Stft) -> Places:
    assert scene.sources is not None
    return Places.of_scene(scene.microphones, scene.sources, scene.speed_of_sound, stft)


def _check_fit(recording: Recording, survey: Survey, health: Health, threads: Threads) -> None:
    """Warn if the sound plainly comes from other places than those that the user gave."""
    scene, prior = recording.scene, recording.prior
    if scene is None or scene.sources is None or not recording.ordered:
        return
    # Sources among the microphones, as with lapel microphones, have no direction to check.
    radius = np.linalg.norm(scene.microphones - scene.center, axis=1).max()
    is_among = geometry.distances(scene.sources, scene.microphones).min() < radius / 2
    onsets = survey.onsets.pick(health.channels, health.signs)
    if (prior and prior.is_measured) or is_among or onsets.found.sum() < _FEWEST_ONSETS:
        return
    frequencies = survey.stft.frequencies[survey.onset_bins]
    distance, offsets = float(np.median(scene.distance)), scene.sources - scene.center
    for speed in scene.speed_of_sound, scene.speed_of_sound / _DETOUR:
        model = DirectionModel(onsets, frequencies, scene.microphones, distance, speed)
        if Search(model, threads, coarseness=2).agreement(offsets) >= _LEAST_AGREEMENT:
            return
    warnings.warn(
        "the sound does not fit the scene: little of it comes from the places of its sources. "
        "Check the order of the channels and the positions, or use SourceLocalizer",
        UserWarning,
        stacklevel=2,
    )


def _expected(recording: Recording, stft: Stft) -> Array | None:
    """Give the covariance that the prior, or else the array, predicts of the mixture."""
    if recording.prior is not None:
        with suppress(ValueError):  # A learned prior serves only its own STFT.
            return unpack(recording.prior.expected(stft).mean(axis=1))
    if (scene := recording.scene) is None:
        return None
    spacing = geometry.distances(scene.microphones, scene.microphones)
    return acoustics.diffuse_coherence(spacing / scene.speed_of_sound, stft.frequencies)


def _report(health: Health, recording: Recording, job: str) -> None:
    in_file = getattr(recording.samples, "channels", None)
    numbers = 1 + (np.arange(recording.n_channels) if in_file is None else np.asarray(in_file))
    faults = {i: f"channel {numbers[i]} {fault}" for i, fault in health.faults.items()}
    if len(health.channels) < min(2, recording.n_channels):
        found = ", and ".join(faults.values())
        if set(health.faults.values()) == {COPY}:
            found = "all its channels are identical"
        raise ValueError(
            f"the recording is mono in effect: {found}. {job.capitalize()} goes by the differences "
            "between microphones, and needs at least 2 distinct live channels"
        )
    for i, fault in faults.items():
        remedy = "too few are left to do without it" if i in health.channels else "it is left out"
        warnings.warn(f"{fault}: {remedy}", UserWarning, stacklevel=2)
    for i in health.channels[health.signs < 0]:
        message = f"channel {numbers[i]} has inverted polarity: that is allowed for"
        warnings.warn(message, UserWarning, stacklevel=2)
