"""Choosing the few rows of a table that together cover its columns best.

A choice is worth the sum, over the columns, of its largest entry in each.
"""

import numpy as np

from .._basics.types import Array


def best_beside(table: Array, others: list[int], allowed: Array | bool = True) -> int:
    """Give the row, among those ``allowed``, that adds the most to some others."""
    worth = np.maximum(table, table[others].max(axis=0, initial=0)).sum(axis=1)
    worth[others] = -1
    return int(np.where(allowed, worth, -2).argmax())


def extend_cover(table: Array, chosen: list[int]) -> list[int]:
    """Add the row that covers the most, then let each earlier one move."""
    chosen = [*chosen, best_beside(table, chosen)]
    for _ in range(len(chosen) if len(chosen) > 1 else 0):
        chosen = [*chosen[1:], best_beside(table, chosen[1:])]
    return chosen


def greedy_cover(table: Array, allowed: Array, n_rounds: int = 1) -> list[int]:
    """Choose one row for each row of ``allowed``, and in later rounds choose each again."""
    chosen: list[int] = []
    for own in np.tile(allowed, (n_rounds, 1)):
        chosen = chosen[len(chosen) == len(allowed) :]
        chosen.append(best_beside(table, chosen, own))
    return chosen
