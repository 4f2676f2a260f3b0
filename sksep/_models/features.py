"""What a network is shown of an estimate. Training and separating share it.

No feature depends on the array, so one network serves them all. Each is a value for each source,
row and frame, where a row is a run of bins of a window of about 128 ms.
"""

import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.fft

from .._basics.types import Array
from .._engine.model import Estimate, wiener_filter
from .._engine.spectra import Spectra, real_dot
from .._engine.stft import Stft
from .._engine.threads import Threads
from .._kernels.hermitian import pack
from .._kernels.lanes import kernel
from .._kernels.passes import VARIANCE_FLOOR
from . import acoustics
from .density import DirectionDensity, softmax
from .gaussian import bin_ranges
from .geometry import spread_out

FEATURES = {
    "share": "The logarithm of the source's share of the variance",
    "energy": "That of its image's share of the mixture's energy",
    "projection": "The part of the mixture that lies along its image",
    "level": "The mixture's level",
    "surprise": "The mixture's level over the model's",
    "frequency": "The logarithm of the row's first bin",
    "likelihood": "How much likelier the direction is under the source's R than under the mean R",
    "posterior": "That likelihood, as a share among the sources",
    "prior_likelihood": "The same under M",
    "prior_posterior": "The same under M",
    "slope": "log A / B, which is above 0 where more variance would fit better",
    "freedom": "v B / I, the share of the channels that the source takes up",
    "consistent_energy": "As energy, once the image has been turned to sound and back",
    "consistent_projection": "As projection, likewise",
    "background": "The logarithm of the background's share of the variance",
    "contrast": "The mixture's level over its mean in the row",
    "first_share": "The share before any round of the network",
    "dry": "1 if late reverberation is to go to the background",
}
_LIKELIHOODS = "likelihood", "posterior", "prior_likelihood", "prior_posterior"
FEWEST_BINS, _MOST_BINS, _MOST_ROUNDS = 384, 4096, 8
SHARE_SCALE = 4.0
"""What the logarithm of a share is divided by."""
_TINY, LEAST_SHARE = np.float32(1e-12), 1e-4
# A background with at least this share, and the covariance of the mixture, can take in noise that
# the model has missed.
_LEAST_BACKGROUND = 0.01


@dataclass(frozen=True)
class View:
    """What one network sees, and how it is run. Its file holds these."""

    edges: tuple[int, ...]
    """Row r is the bins ``edges[r]:edges[r + 1]``."""
    features: tuple[str, ...]
    context: int
    """The frames that it is shown on each side, when a block is cut into runs."""
    n_rounds: int = 1
    trust: tuple[float, float] = (1.0, 1.0)
    """The weight of its change, and that with more channels than sources."""
    has_background: bool = True
    """Whether it trades variance with the background, or only among the sources."""

    @property
    def n_rows(self) -> int:
        return len(self.edges) - 1

    @classmethod
    def from_json(cls, text: str) -> View:
        """Undo :meth:`to_json`, and refuse what no network could mean."""
        try:
            fields: dict[str, Any] = json.loads(text)
            fields |= {name: tuple(fields[name]) for name in ("edges", "features", "trust")}
            view = cls(**fields)
            numbers = *view.edges, view.context, view.n_rounds
            is_sound = (
                all(type(number) is int and 0 <= number <= _MOST_BINS for number in numbers)
                and view.edges[0] == 0 < np.diff(view.edges).min()
                and view.edges[1] <= FEWEST_BINS
                and set(view.features) <= FEATURES.keys()
                and len(set(view.features)) == len(view.features)
                and 1 <= view.n_rounds <= _MOST_ROUNDS
                and len(view.trust) == 2
                and all(0 <= weight <= 1 for weight in view.trust)
            )
        except AttributeError, LookupError, RecursionError, TypeError, ValueError:
            is_sound = False
        if not is_sound:
            raise ValueError("the description of the network's input is damaged")
        return view

    def to_json(self) -> str:
        """Give the text that a file holds."""
        return json.dumps(asdict(self))


FIRST_VIEW = View(tuple(range(385)), tuple(FEATURES)[:10], 20, 1, (0.8, 0.5), has_background=False)
"""That of every network of format 1."""


@kernel
def _pool(values: Array, edges: Array, out: Array) -> None:
    for j in range(len(out)):
        for row in range(len(edges) - 1):
            total = out[j, row]
            for f in range(edges[row], edges[row + 1]):
                for n in range(len(total)):
                    total[n] += values[j, f, n]


def channel_pair(n_channels: int) -> slice:
    """Give two channels that are far apart, to stand for them all."""
    return slice(0, n_channels // 2 + 1, n_channels // 2)


def _log(ratio: Array, floor: float = LEAST_SHARE) -> Array:
    return np.log(ratio + np.float32(floor)) / np.float32(SHARE_SCALE)


@dataclass(frozen=True)
class Evidence:
    """The bins of a block that a network sees, with each R at a trace of ``n_channels``.

    The last of the variances is the background's, even if it is next to nothing.
    """

    view: View
    spectra: Spectra
    estimate: Estimate
    edges: Array
    """Those of the view's that the sample rate reaches."""
    hop_share: float
    dry: bool

    @classmethod
    def of(
        cls, view: View, spectra: Spectra, estimate: Estimate, stft: Stft, dry: bool = False
    ) -> Evidence:
        """Cut out the bins of an estimate that has a background."""
        assert estimate.prior is not None
        edges = np.array([edge for edge in view.edges if edge <= len(spectra.values)])
        seen = slice(edges[-1])
        estimate = replace(
            estimate,
            variances=estimate.variances[:, seen],
            covariances=estimate.covariances[seen],
            prior=estimate.prior[seen],
        ).normalized()
        # The network cannot tell smaller shares apart, so it could not bring them back.
        estimate.variances[:-1] += np.float32(LEAST_SHARE) * estimate.variances.sum(axis=0)
        if view.has_background:
            _open_background(estimate, pack(spectra.directions[seen]))
        spectra = replace(spectra, values=spectra.values[seen], pauses=None)
        return cls(view, spectra, estimate, edges, stft.hop_length / stft.n_fft, dry)

    def narrowed(self) -> Evidence:
        """Give that at a few channels of a large array, whose features would cost its cube."""
        spectra, estimate = self.spectra, self.estimate
        if len(few := spread_out(spectra.values.shape[1])) == spectra.values.shape[1]:
            return self
        assert estimate.prior is not None
        covariances, prior = (
            np.ascontiguousarray(part[..., few[:, None], few])
            for part in (estimate.covariances, estimate.prior)
        )
        return replace(
            self,
            spectra=replace(spectra, values=spectra.values.take(few, axis=1)),
            estimate=replace(estimate, covariances=covariances, prior=prior).normalized(),
        )

    def changed(self, change: Array) -> Array:
        """Give the variances after a change in the logarithms of the sources' shares."""
        before, n_frames = self.estimate.variances, self.spectra.n_frames
        gains = np.ones((len(change), len(self.edges) - 1, before.shape[2]), np.float32)
        np.exp(np.clip(change[:, : gains.shape[1]], -30, 30), out=gains[..., :n_frames])
        variances = before.copy()
        variances[:-1] *= np.repeat(gains, np.diff(self.edges), axis=1)
        traded = slice(None if self.view.has_background else -1)
        variances[traded] *= before[traded].sum(axis=0) / (variances[traded].sum(axis=0) + 1e-30)
        return np.maximum(variances, VARIANCE_FLOOR, out=variances)

    def features(self, variances: Array, threads: Threads) -> Array:
        """Give ``(n_sources, n_features, n_rows, n_frames)`` for the present variances."""
        view, estimate = self.view, replace(self.estimate, variances=variances)
        images = wiener_filter(self.spectra, estimate, threads, len(variances) - 1)
        jobs = {
            ("consistent_energy", "consistent_projection"): lambda: self._consistent(images),
            _LIKELIHOODS: lambda: self._likelihoods,
            ("slope", "freedom"): lambda: self._slopes(variances),
            ("energy", "projection"): lambda: self._energies(self.spectra.values, images),
            tuple(FEATURES): lambda: {"share": self._shares(variances)[:-1], **self._fixed},
        }
        shape = len(images), len(view.features), view.n_rows, self.spectra.n_frames
        out = np.zeros(shape, np.float32)

        def fill(names: tuple[str, ...]) -> None:
            for name, values in jobs[names]().items():
                if name in view.features:
                    out[:, view.features.index(name), : len(self.edges) - 1] = values

        threads.map(fill, [names for names in jobs if set(names) & set(view.features)])
        return out

    def _pooled(self, values: Array) -> Array:
        """Sum ``([n,] n_bins, padded frames)`` over each row, without the padding."""
        values = np.ascontiguousarray(values, np.float32).reshape(-1, *values.shape[-2:])
        out = np.zeros((len(values), len(self.edges) - 1, self.spectra.n_frames), np.float32)
        _pool(values, self.edges, out)
        return out

    def _shares(self, variances: Array) -> Array:
        pooled = self._pooled(variances)
        return _log(pooled / pooled.sum(axis=0))

    def _energies(self, x: Array, images: Array, prefix: str = "") -> dict[str, Array]:
        energy = self._pooled(real_dot(x, x)) + _TINY
        return {
            f"{prefix}energy": _log(self._pooled(real_dot(images, images)) / energy),
            f"{prefix}projection": np.clip(self._pooled(real_dot(images, x)) / energy, -1, 2) * 2,
        }

    def _consistent(self, images: Array) -> dict[str, Array]:
        """Overlapping frames share their samples, so they check each other's images."""
        _, n_bins, n_channels, n_frames = images.shape
        pair, n_fft = channel_pair(n_channels), 2 * n_bins
        stft = Stft(1.0, n_fft, round(self.hop_share * n_fft))
        signals = stft.overlap_add(images[:, :, pair], Threads())
        windows = np.lib.stride_tricks.sliding_window_view(signals, n_fft, axis=2)
        again = scipy.fft.rfft(windows[:, :, :: stft.hop_length][:, :, :n_frames] * stft.window)
        again = np.ascontiguousarray(again[..., :n_bins].transpose(0, 3, 1, 2))
        return self._energies(
            np.ascontiguousarray(self.spectra.values[:, pair]), again, "consistent_"
        )

    def _slopes(self, variances: Array) -> dict[str, Array]:
        n_bins, n_channels, n_padded = self.spectra.values.shape
        statistics = np.empty((len(variances) - 1, n_bins, 2, n_padded), np.float32)
        for part in bin_ranges(self.spectra, 0):
            part.accumulate(variances, self.estimate.covariances, statistics=statistics)
        a, b = (self._pooled(statistics[:, :, k] * variances[:-1]) + _TINY for k in (0, 1))
        return {"slope": _log(a / b, 1e-3) * 2, "freedom": b * (3 / n_channels) / self._widths}

    @cached_property
    def _widths(self) -> Array:
        return np.diff(self.edges).astype(np.float32)[:, None]

    @cached_property
    def _fixed(self) -> dict[str, Array]:
        [power], [total] = (
            self._pooled(values) / self._widths
            for values in (self.spectra.power, self.estimate.variances.sum(axis=0))
        )
        level = power.sum() / np.float32(self.view.n_rows * power.shape[1]) + _TINY
        floor, shares = 1e-6 * level, self._shares(self.estimate.variances)
        return {
            "level": _log(power / level, 1e-6) + 1,
            "surprise": _log((power + floor) / (total + floor), 0) * 2,
            "frequency": np.log2(self.edges[:-1] + 8)[:, None] / 2 - 3,
            "background": shares[-1] + 1,
            "contrast": _log(power / (power.mean(axis=1, keepdims=True) + floor)) * 2 + 1,
            "first_share": shares[:-1],
            "dry": np.array(self.dry, np.float32),
        }

    @cached_property
    def _likelihoods(self) -> dict[str, Array]:
        x, found = self.spectra.values, {}
        for prefix, covariances in ("", self.estimate.covariances), ("prior_", self.estimate.prior):
            assert covariances is not None
            each = covariances[:, : self.estimate.n_sources]
            # A lone source has only the background to be told from.
            others = each if each.shape[1] > 1 or not self.view.has_background else covariances
            density = DirectionDensity.of(np.hstack([each, others.mean(axis=1, keepdims=True)]))
            densities = self._pooled(density(x)) / self._widths
            likelihood = densities[:-1] - densities[-1]
            found[f"{prefix}likelihood"] = np.clip(likelihood / x.shape[1], -4, 4) * 1.5
            found[f"{prefix}posterior"] = softmax(likelihood) * 2
        return found


def _open_background(estimate: Estimate, directions: Array) -> None:
    """Add a little of the mixture to the background of a normalized estimate, in place."""
    variances, own = estimate.variances, estimate.covariances[:, -1]
    added = np.float32(_LEAST_BACKGROUND) * variances[:-1].sum(axis=0)
    variances[-1] += added
    weights = (added / variances[-1]).mean(axis=1, dtype=float)[:, None, None]
    own += weights * (acoustics.normalize(directions, 1e-6) - own)
