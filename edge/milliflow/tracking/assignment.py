"""The optimal assignment of a few tracks to clusters."""

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.jit import kernel


@kernel()
def assign(gains: Floats) -> Ints:
    """Each row's column, or -1, for the greatest sum of gains with no column used twice.

    It is exact, by dynamic programming over the sets of rows, which suits a handful of them.
    """
    rows, columns = gains.shape
    best = np.zeros((columns + 1, 1 << rows))
    for column in range(columns):
        for free in range(1 << rows):
            best[column + 1, free] = best[column, free]
            for row in range(rows):
                if free >> row & 1:
                    taken = best[column, free ^ 1 << row] + gains[row, column]
                    best[column + 1, free] = max(best[column + 1, free], taken)
    chosen, free = np.full(rows, -1, np.int64), (1 << rows) - 1
    for column in range(columns - 1, -1, -1):
        if best[column + 1, free] > best[column, free]:
            for row in range(rows):
                rest = free ^ 1 << row
                if (
                    rest < free
                    and best[column + 1, free] == best[column, rest] + gains[row, column]
                ):
                    chosen[row], free = column, rest
                    break
    return chosen
