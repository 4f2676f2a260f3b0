"""A fixed linear filter for one turn, which leaves more noise than a Wiener filter but no holes."""

import numpy as np

from .._basics.types import Array

_LOADING = 1e-4
_TINY = np.float32(1e-20)


def beamform(mixture: Array, image: Array) -> Array:
    """Give an image again, by the MVDR beamformer of Souden, Benesty and Affes (2010).

    Both are ``(n_bins, n_channels, n_frames)``. The image gives the covariance of the source,
    and the rest of the mixture that of all else.
    """
    own, others = (part @ part.conj().mT for part in (image, mixture - image))
    loading = _LOADING * np.linalg.trace(own + others).real / mixture.shape[1] + _TINY
    others += loading[:, None, None] * np.eye(mixture.shape[1], dtype=np.float32)
    ratio = np.linalg.solve(others, own)
    weights = ratio / (np.linalg.trace(ratio).real + _TINY)[:, None, None]
    return np.asarray(weights.conj().mT @ mixture)
