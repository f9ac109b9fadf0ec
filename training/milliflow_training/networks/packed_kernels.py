"""The kernels behind `Packed`. All arrays are contiguous float32, and `spans` is as it is there."""

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.jit import kernel
from milliflow_training.networks.point_sets import OFFSET_GAIN

_F = np.float32


@kernel()
def pool(features: Floats, spans: Ints) -> tuple[Floats, Ints]:
    """Each frame's max and mean, and the row that each max came from."""
    width = features.shape[1]
    pooled = np.zeros((len(spans), 2 * width), _F)
    largest = np.empty((len(spans), width), np.int32)
    for frame, (start, stop) in enumerate(spans):
        peak, mean, source = pooled[frame, :width], pooled[frame, width:], largest[frame]
        source[:] = start
        share = _F(1 / max(stop - start, 1))
        for i in range(start, stop):
            row = features[i]
            for k in range(width):
                source[k] = np.int32(i) if row[k] > peak[k] else source[k]
                peak[k] = max(peak[k], row[k])
                mean[k] += share * row[k]
    return pooled, largest


@kernel()
def pool_gradient(gradient: Floats, largest: Ints, spans: Ints, points: int) -> Floats:
    width = largest.shape[1]
    result = np.zeros((points, width), _F)
    for frame, (start, stop) in enumerate(spans):
        if stop > start:
            mean = gradient[frame, width:] / _F(stop - start)
            for i in range(start, stop):
                _copy(mean, result[i])
            for k in range(width):
                result[largest[frame, k], k] += gradient[frame, k]
    return result


@kernel()
def matmul(rows: Floats, matrices: Floats, spans: Ints) -> Floats:
    product = np.zeros((len(rows), matrices.shape[2]), _F)
    for frame, (start, stop) in enumerate(spans):
        if stop > start:
            np.dot(rows[start:stop], matrices[frame], product[start:stop])
    return product


@kernel()
def matmul_gradients(
    gradient: Floats, rows: Floats, matrices: Floats, spans: Ints
) -> tuple[Floats, Floats]:
    of_rows, of_matrices = np.zeros_like(rows), np.zeros_like(matrices)
    for frame, (start, stop) in enumerate(spans):
        if stop > start:
            np.dot(gradient[start:stop], matrices[frame].T, of_rows[start:stop])
            np.dot(rows[start:stop].T, gradient[start:stop], of_matrices[frame])
    return of_rows, of_matrices


@kernel()
def attend(
    query: Floats,
    key_value: Floats,
    sharpness: Floats,
    xyz: Floats,
    spans: Ints,
    target_xyz: Floats,
    target_spans: Ints,
) -> tuple[Floats, Floats]:
    """The result of `PointSets.attend`, and every frame's and head's weights, end to end."""
    heads = len(sharpness)
    width = query.shape[1] // heads
    found = np.zeros((len(query), heads, width + 3), _F)
    pairs = (spans[:, 1] - spans[:, 0]) * (target_spans[:, 1] - target_spans[:, 0])
    all_weights, used = np.empty(heads * pairs.sum(), _F), 0
    for frame in np.flatnonzero(pairs):
        (start, stop), (first, last) = spans[frame], target_spans[frame]
        for head in range(heads):
            queries = _queries(query[start:stop], xyz[start:stop], head, width)
            keys, values = _keys_and_values(
                key_value[first:last], target_xyz[first:last], sharpness[head], head, width
            )
            weights = all_weights[used : used + pairs[frame]].reshape((len(keys), len(queries)))
            used += pairs[frame]
            np.dot(keys, queries.T, weights)
            _softmax_columns(weights)
            means = weights.T @ values
            for i in range(start, stop):
                _copy(means[i - start], found[i, head])
                for k in range(3):
                    found[i, head, width + k] -= _F(OFFSET_GAIN) * xyz[i, k]
    return found.reshape((len(query), heads * (width + 3))), all_weights


@kernel()
def attend_gradients(
    gradient: Floats,
    all_weights: Floats,
    query: Floats,
    key_value: Floats,
    sharpness: Floats,
    xyz: Floats,
    spans: Ints,
    target_xyz: Floats,
    target_spans: Ints,
) -> tuple[Floats, Floats, Floats]:
    """With respect to `query`, `key_value` and `sharpness`. Target spans must not overlap."""
    heads = len(sharpness)
    width = query.shape[1] // heads
    of_query, of_key_value = np.zeros_like(query), np.zeros_like(key_value)
    of_sharpness, used = np.zeros(heads), 0
    pairs = (spans[:, 1] - spans[:, 0]) * (target_spans[:, 1] - target_spans[:, 0])
    for frame in np.flatnonzero(pairs):
        (start, stop), (first, last) = spans[frame], target_spans[frame]
        for head in range(heads):
            queries = _queries(query[start:stop], xyz[start:stop], head, width)
            keys, values = _keys_and_values(
                key_value[first:last], target_xyz[first:last], sharpness[head], head, width
            )
            weights = all_weights[used : used + pairs[frame]].reshape((len(keys), len(queries)))
            used += pairs[frame]
            of_means = np.empty((len(queries), width + 3), _F)
            for i in range(start, stop):
                _copy(
                    gradient[i, head * (width + 3) : (head + 1) * (width + 3)], of_means[i - start]
                )
            of_logits = values @ of_means.T
            _softmax_gradient(of_logits, weights)
            of_queries, of_keys = of_logits.T @ keys, of_logits @ queries
            of_values = weights @ of_means
            for i in range(start, stop):
                _copy(of_queries[i - start, :width], of_query[i, head * width :])
            for j in range(len(keys)):
                _copy(of_keys[j, :width], of_key_value[first + j, 2 * head * width :])
                _copy(of_values[j, :width], of_key_value[first + j, (2 * head + 1) * width :])
                for k in range(width, width + 4):  # These columns are proportional to sharpness.
                    of_sharpness[head] += of_keys[j, k] * keys[j, k] / sharpness[head]
    of_query *= _F(width**-0.5)
    return of_query, of_key_value, of_sharpness.astype(_F)


@kernel()
def _copy(source: Floats, target: Floats) -> None:
    """Numba compiles this loop to faster code than it does a slice assignment."""
    for k in range(len(source)):
        target[k] = source[k]


@kernel()
def _queries(query: Floats, xyz: Floats, head: int, width: int) -> Floats:
    """One head's queries, with the extra columns that `Padded.attend` explains."""
    queries, scale = np.empty((len(query), width + 4), _F), _F(width**-0.5)
    for i in range(len(query)):
        own, row = query[i, head * width :], queries[i]
        for k in range(width):
            row[k] = scale * own[k]
        row[width], row[width + 1], row[width + 2], row[width + 3] = (
            xyz[i, 0],
            xyz[i, 1],
            xyz[i, 2],
            _F(1),
        )
    return queries


@kernel()
def _keys_and_values(
    key_value: Floats, xyz: Floats, sharpness: float, head: int, width: int
) -> tuple[Floats, Floats]:
    keys, values = np.empty((len(xyz), width + 4), _F), np.empty((len(xyz), width + 3), _F)
    for j in range(len(xyz)):
        _copy(key_value[j, 2 * head * width : (2 * head + 1) * width], keys[j])
        _copy(key_value[j, (2 * head + 1) * width : (2 * head + 2) * width], values[j])
        keys[j, width + 3] = -sharpness * (xyz[j, 0] ** 2 + xyz[j, 1] ** 2 + xyz[j, 2] ** 2)
        for k in range(3):
            keys[j, width + k] = _F(2) * sharpness * xyz[j, k]
            values[j, width + k] = _F(OFFSET_GAIN) * xyz[j, k]
    return keys, values


@kernel()
def _softmax_columns(logits: Floats) -> None:
    """In place."""
    rows, columns = logits.shape
    peak, total = logits[0].copy(), np.zeros(columns, _F)
    for j in range(1, rows):
        for i in range(columns):
            peak[i] = max(peak[i], logits[j, i])
    for j in range(rows):
        for i in range(columns):
            logits[j, i] -= peak[i]
    flat = logits.reshape(-1)
    for n in range(len(flat)):
        # exp(x) as exp(x / 32) ** 32 by its series, which vectorises where `math.exp` does not.
        x = max(flat[n], _F(-20)) * _F(1 / 32)
        y = _F(1) + x * (_F(1) + x * (_F(1 / 2) + x * (_F(1 / 6) + x * _F(1 / 24))))
        for _ in range(5):
            y *= y
        flat[n] = y
    for j in range(rows):
        for i in range(columns):
            total[i] += logits[j, i]
    share = _F(1) / total
    for j in range(rows):
        for i in range(columns):
            logits[j, i] *= share[i]


@kernel()
def _softmax_gradient(gradient: Floats, weights: Floats) -> None:
    """Turn the gradient of `_softmax_columns`' result into that of its logits, in place."""
    rows, columns = weights.shape
    mean = np.zeros(columns, _F)
    for j in range(rows):
        for i in range(columns):
            mean[i] += weights[j, i] * gradient[j, i]
    for j in range(rows):
        for i in range(columns):
            gradient[j, i] = weights[j, i] * (gradient[j, i] - mean[i])
