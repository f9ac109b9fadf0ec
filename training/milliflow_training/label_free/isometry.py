"""MBNSF's rigidity term: a cluster's flow should keep the distances between its points."""

from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from sklearn.cluster import DBSCAN
from torch import Tensor

from milliflow.arrays import Floats, Ints
from milliflow_training.label_free import spectral
from milliflow_training.label_free.voxels import voxelise

NOISE = -1

_MAX_CLUSTER_POINTS = 3000
_MAX_EXACT_POINTS = 8192


def find_clusters(points: Floats, radius_m: float, min_points: int) -> Ints:
    """DBSCAN's label for each point, or `NOISE`.

    DBSCAN stores every point's neighbours, so a large cloud is clustered as weighted voxels.
    """
    dbscan = DBSCAN(radius_m, min_samples=min_points)
    if len(points) <= _MAX_EXACT_POINTS:
        return np.asarray(dbscan.fit_predict(points))
    voxels = voxelise(points, radius_m / 8)
    labels = dbscan.fit_predict(voxels.centres, sample_weight=voxels.counts)
    return np.asarray(labels[voxels.of_point])


class Isometry:
    """The clusters of one cloud, ready to score any motion of it."""

    def __init__(self, points: Tensor, labels: Ints, rng: Generator) -> None:
        order = np.argsort(labels, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
        self.clusters = [rows for rows in groups if len(rows) > 1 and labels[rows[0]] != NOISE]
        self._points, self._rng = points, rng

    def __call__(self, moved: Tensor, threshold_m: float) -> Tensor:
        """The mean over clusters of -log(score), or 0 where there is none.

        MBNSF's poster and its code differ on this loss. We follow the code.
        """
        return -self.scores(moved, threshold_m).log().sum() / max(len(self.clusters), 1)

    def scores(self, moved: Tensor, threshold_m: float) -> Tensor:
        """(clusters,), from 1 / points where no distance is kept to 1 where all are."""
        if not self.clusters:
            return moved.new_ones(0)
        sampled = [self._subsample(rows) for rows in self.clusters]
        rows = torch.from_numpy(np.concatenate(sampled)).to(moved.device)
        before, after, sizes = self._points[rows], moved.index_select(0, rows), [*map(len, sampled)]
        if moved.is_cpu:
            arguments = before, after, np.array(sizes), threshold_m
            scores: Tensor = _Compiled.apply(*arguments)  # type: ignore[no-untyped-call]
            return scores
        pairs = zip(before.split(sizes), after.split(sizes), strict=True)
        return torch.stack([spectral_score(*pair, threshold_m) for pair in pairs])

    def _subsample(self, rows: Ints) -> Ints:
        if len(rows) <= _MAX_CLUSTER_POINTS:
            return rows
        return self._rng.choice(rows, _MAX_CLUSTER_POINTS, replace=False)


def spectral_score(before: Tensor, after: Tensor, threshold_m: float) -> Tensor:
    """v'Av / n, where A says how well each distance is kept and v is its leading eigenvector."""
    stretch = (_distances(before) - _distances(after)) / threshold_m
    affinity = (1 - stretch.square()).relu()
    vector = affinity.new_ones(len(before))
    for _ in range(spectral.POWER_ITERATIONS):
        last, vector = vector, affinity @ vector
        vector = vector / (vector.norm() + spectral.EPSILON)
        if torch.allclose(vector, last):
            break
    return vector @ affinity @ vector / len(before)


def _distances(points: Tensor) -> Tensor:
    """A minimum distance keeps the gradient finite on the diagonal and between duplicates."""
    squared = sum((column[:, None] - column).square() for column in points.unbind(1))
    return torch.as_tensor(squared).clamp_min(spectral.MIN_DISTANCE_M**2).sqrt()


class _Compiled(torch.autograd.Function):
    """`spectral_score` for clusters laid end to end, by the Numba kernel."""

    @staticmethod
    def forward(ctx: Any, before: Tensor, after: Tensor, sizes: Ints, threshold_m: float) -> Tensor:
        scores, gradient = spectral.scores_and_gradient(
            before.numpy(), after.detach().numpy(), sizes, threshold_m
        )
        ctx.gradient, ctx.sizes = torch.from_numpy(gradient), torch.from_numpy(sizes)
        return torch.from_numpy(scores)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, Tensor, None, None]:
        return None, ctx.gradient * grads[0].repeat_interleave(ctx.sizes)[:, None], None, None
