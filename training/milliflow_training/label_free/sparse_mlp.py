"""A ReLU network and its exact gradient, compiled for the CPU.

Among points that lie close together, most units are inactive for all of them. So the points go
through in blocks, and each block leaves those units out of its matrix products. These are too
small to share among threads, so callers should limit BLAS to one.

Points are (blocks, features, BLOCK). A layer is (inputs + 1, outputs), with its bias as the last
row, which multiplies a constant input of 1.
"""

from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.jit import kernel

BLOCK = 128

_NO_RELU = -1e30


class Activations(NamedTuple):
    """Each layer's input for each block, kept for the backward pass."""

    values: Floats
    """(blocks, layers, width + 1, BLOCK): a row for each active unit, then a row of ones."""
    units: Ints
    """(blocks, layers, width + 1): the layer's row that each of those feeds."""
    counts: Ints
    """(blocks, layers): how many rows are written."""


@kernel()
def forward(x: Floats, layers: tuple[Floats, ...], out: Floats, activations: Activations) -> None:
    """Fills `out` and `activations`."""
    for block in range(len(x)):
        preactivations = x[block]
        for depth in range(len(layers)):
            values, units = activations.values[block, depth], activations.units[block, depth]
            count = _rectify(preactivations, np.float32(0 if depth else _NO_RELU), values, units)
            activations.counts[block, depth], layer = count, layers[depth]
            weights = np.empty((count, layer.shape[1]), np.float32)
            for i in range(count):
                row = layer[units[i]]
                for k in range(len(row)):
                    weights[i, k] = row[k]
            preactivations = weights.T @ values[:count]
        _copy(preactivations, out[block])


@kernel()
def backward(
    grad_out: Floats,
    layers: tuple[Floats, ...],
    activations: Activations,
    grad_x: Floats,
    grad_layers: tuple[Floats, ...],
) -> None:
    """Given the output's gradient, fills the input's and adds to the layers'."""
    for block in range(len(grad_out)):
        gradient = grad_out[block]
        columns: Ints = np.arange(grad_out.shape[1])
        for depth in range(len(layers) - 1, -1, -1):
            count = activations.counts[block, depth]
            values, units = (
                activations.values[block, depth, :count],
                activations.units[block, depth, :count],
            )
            grad_weights = values @ gradient.T
            weights = np.empty_like(grad_weights)
            for i in range(count):
                row, grad_row = layers[depth][units[i]], grad_layers[depth][units[i]]
                for k in range(len(columns)):
                    weights[i, k] = row[columns[k]]
                    grad_row[columns[k]] += grad_weights[i, k]
            gradient, columns = weights[:-1] @ gradient, units[:-1]
            if depth:
                for i in range(count - 1):
                    for j in range(BLOCK):
                        gradient[i, j] *= np.float32(values[i, j] > 0)
        _copy(gradient, grad_x[block])


@kernel()
def _rectify(preactivations: Floats, floor: np.float32, values: Floats, units: Ints) -> int:
    """ReLU. Writes the active units' rows, then a row of ones, and returns the number written."""
    count = 0
    for unit in range(len(preactivations)):
        row, active = preactivations[unit], False
        for j in range(BLOCK):
            active |= row[j] > floor
        if active:
            kept, units[count] = values[count], unit
            for j in range(BLOCK):
                kept[j] = row[j] if row[j] > floor else floor
            count += 1
    values[count], units[count] = 1, len(preactivations)
    return count + 1


@kernel()
def _copy(source: Floats, to: Floats) -> None:
    """Numba compiles and runs this loop much faster than an assignment to a slice."""
    for i in range(len(source)):
        for j in range(BLOCK):
            to[i, j] = source[i, j]
