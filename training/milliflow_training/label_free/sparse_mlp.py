"""A ReLU network and its exact gradient, compiled for the CPU.

Among points that lie close together, most units are off for all of them. So the points go through
in blocks, and each block leaves those units out of its matrix products. These are too small to
share among threads, so callers should limit BLAS to one.

Points are (blocks, features, BLOCK). A layer is (inputs + 1, outputs), with its bias as the last
row, which a unit that is always 1 feeds.
"""

from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.jit import kernel

BLOCK = 128

_NO_FLOOR = -1e30


class Trace(NamedTuple):
    """What each block gave each layer."""

    values: Floats
    """(blocks, layers, width + 1, BLOCK): a row for each unit that was on, then a row of ones."""
    units: Ints
    """(blocks, layers, width + 1): the layer's row that each of those feeds."""
    counts: Ints
    """(blocks, layers): how many rows are written."""


@kernel()
def forward(x: Floats, layers: tuple[Floats, ...], out: Floats, trace: Trace) -> None:
    """Fills `out` and `trace`."""
    for block in range(len(x)):
        sums = x[block]
        for depth in range(len(layers)):
            values, units = trace.values[block, depth], trace.units[block, depth]
            count = _rectify(sums, np.float32(0 if depth else _NO_FLOOR), values, units)
            trace.counts[block, depth], layer = count, layers[depth]
            weights = np.empty((count, layer.shape[1]), np.float32)
            for i in range(count):
                row = layer[units[i]]
                for k in range(len(row)):
                    weights[i, k] = row[k]
            sums = weights.T @ values[:count]
        _copy(sums, out[block])


@kernel()
def backward(
    on_out: Floats,
    layers: tuple[Floats, ...],
    trace: Trace,
    on_x: Floats,
    on_layers: tuple[Floats, ...],
) -> None:
    """From the gradient on the output, fills that on the input and adds to those on the layers."""
    for block in range(len(on_out)):
        pull = on_out[block]
        columns: Ints = np.arange(on_out.shape[1])
        for depth in range(len(layers) - 1, -1, -1):
            count = trace.counts[block, depth]
            values, units = trace.values[block, depth, :count], trace.units[block, depth, :count]
            change = values @ pull.T
            weights = np.empty_like(change)
            for i in range(count):
                row, on_row = layers[depth][units[i]], on_layers[depth][units[i]]
                for k in range(len(columns)):
                    weights[i, k] = row[columns[k]]
                    on_row[columns[k]] += change[i, k]
            pull, columns = weights[:-1] @ pull, units[:-1]
            if depth:
                for i in range(count - 1):
                    for j in range(BLOCK):
                        pull[i, j] *= np.float32(values[i, j] > 0)
        _copy(pull, on_x[block])


@kernel()
def _rectify(sums: Floats, floor: np.float32, values: Floats, units: Ints) -> int:
    """Packs the rows that rise above the floor, and then the ones. Returns how many that makes."""
    count = 0
    for unit in range(len(sums)):
        row, on = sums[unit], False
        for j in range(BLOCK):
            on |= row[j] > floor
        if on:
            kept, units[count] = values[count], unit
            for j in range(BLOCK):
                kept[j] = row[j] if row[j] > floor else floor
            count += 1
    values[count], units[count] = 1, len(sums)
    return count + 1


@kernel()
def _copy(source: Floats, to: Floats) -> None:
    """Numba compiles and runs this loop much faster than an assignment to a slice."""
    for i in range(len(source)):
        for j in range(BLOCK):
            to[i, j] = source[i, j]
