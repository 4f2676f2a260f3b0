"""Separating one recording, and keeping the model."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._basics.pipelines import unwrap
from .._basics.types import Array
from .._engine.blocks import Piece, join_images
from .._engine.jobs import n_cores
from .._engine.spectra import put_frames
from .._engine.threads import Threads
from .._estimators.separator import Run, Separator
from .._kernels import hermitian
from .._values.recording import Recording
from .._values.separation import Separation

_LARGEST = np.finfo(np.float32).max


def separate(estimator: Any, recording: Recording) -> Separation:
    """Separate one recording, and keep the model beside the images.

    Parameters
    ----------
    estimator : estimator
        A separator, or a pipeline or search that ends in one. It need be fitted only if it
        learns from ``y``.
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
    >>> pipe = make_pipeline(RoomGeometryPrior(), FullRankMAPSeparator())
    >>> separate(pipe, X[0])
    Separation(4 images, 2 channels, 2 s)
    """
    if not isinstance(recording, Recording):
        raise ValueError(
            f"separate takes one Recording, got {type(recording).__name__}: "
            "call separate(estimator, X[0]), or estimator.transform(X) for a list"
        )
    separator, recording = prepare(estimator, recording)
    with Threads(n_cores(separator.n_jobs)) as threads:
        return gather(separator.run(recording, threads), recording)


def prepare(estimator: Any, recording: Recording) -> tuple[Separator, Recording]:
    """Run the steps of an estimator up to its separator, and give that with their output."""
    if hasattr(estimator, "refit"):
        check_is_fitted(estimator, "best_estimator_")
    steps, separator = unwrap(estimator)
    if not isinstance(separator, Separator):
        raise ValueError(f"the estimator must end in a separator, got {type(separator).__name__}")
    for step in steps:
        [recording] = _fitted(step, recording).transform([recording])
    return _fitted(separator, recording), recording


def _fitted(step: Any, recording: Recording) -> Any:
    """Give a step if it is fitted, and otherwise a copy that is fitted to the recording."""
    try:
        check_is_fitted(step)
    except NotFittedError:
        step = clone(step)
        step.fit([recording])
    return step


def gather(run: Run, recording: Recording, n_times: int | None = None) -> Separation:
    """Finish a run, and keep its images and its model."""
    stft, layout, pieces, turns = run
    shape = len(layout.names), stft.n_bins
    summary = _Summary(*shape, stft.n_frames(recording.n_times), recording.n_channels)
    images = join_images(summary.watch(pieces), n_times or recording.n_times)
    return Separation.of(
        stft,
        layout,
        turns,
        images=images,
        variances=summary.variances,
        covariances=hermitian.unpack(summary.covariances).swapaxes(0, 1),
        loss=summary.loss,
        recording=recording,
    )


class _Summary:
    """Gathers the blocks' estimates as they pass."""

    def __init__(self, n_images: int, n_bins: int, n_frames: int, n_channels: int) -> None:
        self.variances = np.zeros((n_images, n_bins, n_frames), np.float32)
        self.covariances = np.tile(np.eye(n_channels), (n_bins, n_images, 1, 1))
        self.loss: Array = np.empty(0)

    def watch(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        n_images, total = len(self.variances), np.zeros(())
        for piece in pieces:
            if piece.fit is not None:
                frames, estimate = piece.fit[0], piece.fit[1].normalized()
                part = estimate.variances[:n_images, :, : frames.n_frames]
                part = part * np.float64(frames.scale) ** 2
                put_frames(self.variances, frames.index, np.minimum(part, _LARGEST))
                weight = part.sum(axis=2).T[..., None, None] + 1e-300
                total = total + weight
                change = estimate.covariances[:, :n_images] - self.covariances
                self.covariances += weight / total * change
                if estimate.loss.size:
                    self.loss = estimate.loss + (self.loss if self.loss.size else 0)
            yield piece
