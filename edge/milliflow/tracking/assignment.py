"""The optimal assignment of tracks to detections."""

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.jit import kernel


@kernel()
def assign(scores: Floats) -> Ints:
    """Each row's column, or -1, for the greatest sum of positive scores with no column used twice.

    This is the Hungarian method, by shortest augmenting paths. Each row has a further column of
    score 0, which stands for no assignment.
    """
    rows, real = scores.shape
    columns = real + rows
    cost = np.zeros((rows, columns))
    cost[:, :real] = -np.maximum(scores, 0.0)
    row_price, column_price = np.zeros(rows), np.zeros(columns + 1)
    row_in = np.full(columns + 1, -1)  # The last column holds the row that is being placed.
    for new_row in range(rows):
        slack, before = np.full(columns, np.inf), np.full(columns, columns)
        visited, column = np.zeros(columns + 1, np.bool_), columns
        row_in[column] = new_row
        while row_in[column] >= 0:
            visited[column], row, nearest = True, row_in[column], -1
            for other in range(columns):
                if not visited[other]:
                    reduced = cost[row, other] - row_price[row] - column_price[other]
                    if reduced < slack[other]:
                        slack[other], before[other] = reduced, column
                    if nearest < 0 or slack[other] < slack[nearest]:
                        nearest = other
            step = slack[nearest]
            for other in range(columns + 1):
                if visited[other]:
                    row_price[row_in[other]] += step
                    column_price[other] -= step
                else:
                    slack[other] -= step
            column = nearest
        while column != columns:
            row_in[column], column = row_in[before[column]], before[column]
    chosen = np.full(rows, -1, np.int64)
    for column in range(real):
        if row_in[column] >= 0 and scores[row_in[column], column] > 0:
            chosen[row_in[column]] = column
    return chosen
