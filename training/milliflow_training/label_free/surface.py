"""A cloud as a surface: each point stands for a small patch, shaped like its neighbourhood."""

import numpy as np
from scipy.spatial import KDTree

from milliflow.arrays import Floats, Ints

_NEIGHBOURS = 10
_NEIGHBOUR_RADIUS_M = 1.2
_NOISE_M = 0.03


class Surface:
    def __init__(self, points: Floats, tangent_scale: float = 1.0) -> None:
        """`tangent_scale` widens each patch in its own plane, towards point-to-plane matching."""
        self.points, self.tree = points, KDTree(points)
        _, rows = neighbours(self.tree, points, _NEIGHBOURS, _NEIGHBOUR_RADIUS_M)
        found = (rows < len(points))[..., None]
        offsets = (points[rows % len(points)] - points[:, None]) * found
        count = found.sum(1, keepdims=True)
        offsets = (offsets - offsets.sum(1, keepdims=True) / count) * found
        covariance = offsets.transpose(0, 2, 1) @ offsets / count
        # Few neighbours give a poor covariance and mean a sparse cloud, so widen the patch.
        added_variance = _NOISE_M**2 + (0.4 * (1 - count / _NEIGHBOURS) ** 2) ** 2
        variances, axes = np.linalg.eigh(covariance + added_variance * np.eye(3))
        widths = np.sqrt(variances) * (1, tangent_scale, tangent_scale)
        self.widths: Floats = widths
        """(points, 3): the patch's standard deviations, thinnest first."""
        self.normals: Floats = axes[:, :, 0]
        self.covariance: Floats = (axes * widths[:, None] ** 2) @ axes.transpose(0, 2, 1)
        self.whitening: Floats = axes.transpose(0, 2, 1) / widths[..., None]
        """(points, 3, 3): takes an offset from a point into its patch's standard deviations."""

    def __len__(self) -> int:
        return len(self.points)

    def squared_mahalanobis(self, rows: Ints, places: Floats, other: KDTree) -> Floats:
        """(rows,): from each of these patches, moved to `places`, to the other's closest point."""
        _, nearest = neighbours(other, places, min(4, other.n))
        offsets = (other.data[nearest] - places[:, None]) @ self.whitening[rows].transpose(0, 2, 1)
        return np.asarray(np.square(offsets).sum(2).min(1))


def neighbours(
    tree: KDTree, points: Floats, count: int, radius_m: float = np.inf
) -> tuple[Floats, Ints]:
    """Distances and rows, both (points, count). One that is missing is at infinity, in row n."""
    distances, rows = tree.query(points, count, distance_upper_bound=radius_m)
    return np.reshape(distances, (-1, count)), np.reshape(rows, (-1, count))
