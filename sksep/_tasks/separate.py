"""Separating one recording, and keeping the model."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._basics.pipelines import unwrap
from .._basics.types import Array
from .._engine.blocks import Block
from .._engine.jobs import n_cores
from .._engine.threads import Threads
from .._estimators.separator import Separator, join_images
from .._kernels import hermitian
from .._values.recording import Recording
from .._values.separation import Separation

_LARGEST = np.finfo(np.float32).max


def separate(estimator: Any, recording: Recording) -> Separation:
    """Separate one recording, and keep the model beside the images.

    Parameters
    ----------
    estimator : estimator
        A fitted separator, or a fitted pipeline or search that ends in one.
    recording : Recording

    Returns
    -------
    Separation

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sksep import FullRankMAPSeparator, RoomGeometryPrior, separate
    >>> from sksep.datasets import duong_scene, make_mixtures
    >>> X, y = make_mixtures(duong_scene(), duration=2)
    >>> pipe = make_pipeline(RoomGeometryPrior(), FullRankMAPSeparator()).fit(X)
    >>> separate(pipe, X[0])
    Separation(4 images, 2 channels, 2 s)
    """
    if not isinstance(recording, Recording):
        raise ValueError(
            f"separate takes one Recording, got {type(recording).__name__}: "
            "call separate(estimator, X[0]), or estimator.transform(X) for a list"
        )
    steps, separator = split_separator(estimator)
    check_is_fitted(separator)
    for step in steps:
        [recording] = step.transform([recording])
    with Threads(n_cores(separator.n_jobs)) as threads:
        audio = [recording.audio], recording.n_times
        blocks = separator._blocks(recording._setup, *audio, threads, separator.verbose)
        return gather(separator, recording, blocks)


def gather(separator: Separator, recording: Recording, blocks: Iterable[Block]) -> Separation:
    """Make a separation of the blocks of a recording."""
    stft, names = separator._checked_stft(recording._setup), separator._names(recording._setup)
    summary = _Summary(len(names), stft.n_bins, stft.n_frames(recording.n_times))
    images = join_images(summary.watch(blocks), recording.n_times)
    return Separation._of(
        images=images,
        variances=summary.variances,
        covariances=hermitian.unpack(summary.covariances).swapaxes(0, 1),
        loss=summary.loss,
        names=names,
        recording=recording,
        _stft=stft,
        _has_noise=separator._has_noise,
    )


def split_separator(estimator: Any) -> tuple[list[Any], Separator]:
    """Give the steps of an estimator before its separator, and the separator."""
    if hasattr(estimator, "refit"):
        check_is_fitted(estimator, "best_estimator_")
    steps, separator = unwrap(estimator)
    if not isinstance(separator, Separator):
        raise ValueError(f"the estimator must end in a separator, got {type(separator).__name__}")
    return steps, separator


class _Summary:
    """Gathers the blocks' models as they pass."""

    def __init__(self, n_sources: int, n_bins: int, n_frames: int) -> None:
        self.variances = np.empty((n_sources, n_bins, n_frames), np.float32)
        self.covariances: Array = np.zeros(())
        self.loss: Array = np.zeros(())

    def watch(self, blocks: Iterable[Block]) -> Iterator[Block]:
        n_sources, filled, total = len(self.variances), 0, np.zeros(())
        for block in blocks:
            estimate = block.estimate.normalized()
            part = estimate.variances[:n_sources, :, block.frames] * np.float64(block.scale) ** 2
            part = part[..., : self.variances.shape[2] - filled]
            self.variances[..., filled : filled + part.shape[2]] = np.minimum(part, _LARGEST)
            filled += part.shape[2]
            weight = part.sum(axis=2).T[..., None, None] + 1e-300
            total = total + weight
            change = estimate.covariances[:, :n_sources] - self.covariances
            self.covariances = self.covariances + weight / total * change
            self.loss = self.loss + estimate.loss
            yield block
