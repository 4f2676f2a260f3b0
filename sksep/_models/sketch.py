"""A few atoms that stand in for a large dictionary while a fit is still rough."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from .._basics.types import Array

# Atoms are compared and averaged with their common tilt taken out, and on a compressed
# scale, so that the valleys between harmonics survive.
_COMPRESSION = 0.15


@dataclass(frozen=True, eq=False)
class Sketch:
    """The means of groups of like atoms."""

    whole: Array
    """The dictionary, ``(n_bands, n_atoms)``."""
    atoms: Array
    """``(n_bands, n_groups)``, each with the mass of an atom."""
    groups: Array
    """The group of each of the dictionary's atoms."""

    @classmethod
    def of(cls, atoms: Array, widths: Array, n_groups: int) -> Sketch:
        """Group ``(n_bands, n_atoms)`` atoms. A dictionary that is small enough is its own."""
        if atoms.shape[1] <= n_groups:
            return cls(atoms, atoms, np.arange(atoms.shape[1]))
        shapes = (atoms / atoms.mean(axis=1, keepdims=True, dtype=float)) ** _COMPRESSION
        tree = linkage((shapes / np.linalg.norm(shapes, axis=0)).T, "ward")
        groups = np.unique(fcluster(tree, n_groups, "maxclust"), return_inverse=True)[1]
        members = groups[:, None] == np.arange(groups.max() + 1)
        means = (atoms**_COMPRESSION @ (members / members.sum(axis=0))) ** (1 / _COMPRESSION)
        return cls(atoms, (means / (widths[: len(means)] @ means)).astype(np.float32), groups)

    @property
    def sizes(self) -> Array:
        """The number of atoms in each group."""
        return np.bincount(self.groups).astype(np.float32)
