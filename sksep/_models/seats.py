"""Finding the seats from which people speak, by grouping the signatures of moments."""

from collections.abc import Iterable

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist, squareform

from .._basics.types import Array
from .signatures import Signatures

_MOMENTS_A_GROUP = 7
_BESIDE = 0.4
_FAINT_RIPPLE = 0.001
SAME_SEAT = 0.45
_LOW_SHARE = 0.4
_MOST_KEPT = 64
_LEAST_WEIGHT = 15


def first_groups(moments: Signatures) -> Signatures:
    """Put the moments of one block into small groups, each likely to be of one seat."""
    weights = moments.weights
    usual = moments.sums.sum(axis=0) / (weights.sum(axis=0)[:, None] + np.float32(1e-6))
    rows = (moments.sums - weights[..., None] * usual) / np.sqrt(weights + 1)[..., None]
    rows = rows.reshape(len(rows), -1)
    products = (rows @ rows.T).astype(float)
    # People speak for longer than a moment, so each leans on its neighbours.
    leaning = np.eye(len(rows)) + _BESIDE * (np.eye(len(rows), k=1) + np.eye(len(rows), k=-1))
    heard = np.flatnonzero(weights.sum(axis=1) > _LEAST_WEIGHT)
    products = leaning[heard] @ products @ leaning[heard].T
    labels = np.full(len(rows), -1)
    labels[heard] = 0
    if len(heard) > 1:
        lengths = np.sqrt(products.diagonal()) + 1e-15
        distances = np.sqrt(np.maximum(1 - products / np.outer(lengths, lengths), 0))
        tree = linkage(squareform(distances, checks=False), "ward")
        labels[heard] = fcluster(tree, -(-len(heard) // _MOMENTS_A_GROUP), "maxclust") - 1
    return moments.grouped(labels)


def likeness(first: Signatures, second: Signatures, fingerprint: slice) -> Array:
    """Tell how alike each pair of seats is: about 1 if they are one, and 0 if unrelated.

    The fingerprints decide. In a room too dry to leave one, the direct sound does. A head that
    has swayed far keeps only the lowest part of its fingerprint. Neighbours may share that too, so
    it counts only as far as the voices sound alike.
    """
    start = fingerprint.start
    lows = slice(start, start + int(_LOW_SHARE * (fingerprint.stop - start)))
    (ripple, most), (low, most_low), (whole, norms) = (
        first.profile(bands, ripple=is_ripple).products(second.profile(bands, ripple=is_ripple))
        for bands, is_ripple in [(fingerprint, True), (lows, True), (slice(None), False)]
    )
    direct = np.clip(whole / (norms + 1e-9), 0, 1)
    # On a small array, neighbours' direct sounds are much alike, so only a close match counts.
    blend = (ripple + _FAINT_RIPPLE * direct**10) / (most + _FAINT_RIPPLE)
    swayed = low / (most_low + _FAINT_RIPPLE) - cdist(first.timbres(), second.timbres())
    return np.minimum(np.maximum(blend, swayed), 0.2 + direct)


def merge_seats(
    groups: Signatures, fingerprint: slice, same_seat: float, most: int | None = None
) -> Array:
    """Join the likest groups until none are alike, and at most ``most`` are left. Gives labels."""
    labels, alive = np.arange(len(groups)), np.ones(len(groups), bool)
    groups = groups[labels]
    alike = likeness(groups, groups, fingerprint)
    np.fill_diagonal(alike, -np.inf)
    while alive.sum() > 1:
        kept, gone = np.unravel_index(alike.argmax(), alike.shape)
        if alike[kept, gone] < same_seat and alive.sum() <= (most or len(alive)):
            break
        for part in vars(groups).values():
            part[kept] += part[gone]
        labels[labels == gone], alive[gone] = kept, False
        alike[gone] = alike[:, gone] = -np.inf
        alike[kept, alive] = alike[alive, kept] = likeness(
            groups[np.array([kept])], groups[alive], fingerprint
        )[0]
        alike[kept, kept] = -np.inf
    return np.unique(labels, return_inverse=True)[1]


def find_seats(
    blocks: Iterable[Signatures], fingerprint: slice, same_seat: float
) -> Signatures | None:
    """Give the candidate seats of a recording, the most heard first, in memory that stays put."""
    seats = None
    for moments in blocks:
        groups = Signatures.joined([first_groups(moments), *([seats] if seats else [])])
        if len(groups):
            seats = groups.grouped(merge_seats(groups, fingerprint, same_seat))
            seats = seats[np.argsort(-seats.weights.sum(axis=1), kind="stable")[:_MOST_KEPT]]
    return seats
