"""The truncated Chamfer distance of NSFP."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

TRUNCATION_M2 = 2.0
_PAIRS_AT_ONCE = 1 << 26


class Chamfer:
    """The distance from any moved cloud to one fixed cloud, which is indexed once."""

    def __init__(self, fixed: Tensor) -> None:
        self._fixed = fixed
        self._tree = KDTree(fixed.numpy()) if fixed.is_cpu else None

    def __call__(self, moved: Tensor) -> Tensor:
        """Mean squared distance to the nearest point, each way. Terms from 2 m² up count as 0."""
        fixed, current = self._fixed, moved.detach()
        if self._tree is None:
            forward, backward = (
                nearest_by_brute_force(current, fixed),
                nearest_by_brute_force(fixed, current),
            )
        else:
            tree = KDTree(current.numpy(), balanced_tree=False, compact_nodes=False)
            forward, backward = _nearest_in(self._tree, current), _nearest_in(tree, fixed)
        return _truncated(moved - fixed[forward]) + _truncated(
            moved.index_select(0, backward) - fixed
        )


def nearest_by_brute_force(points: Tensor, among: Tensor) -> Tensor:
    """The nearest row of `among` for each point. On a GPU this is faster than a k-d tree.

    It subtracts coordinates, because the matrix-product form loses precision far from the origin.
    """
    chunks = points.split(max(_PAIRS_AT_ONCE // len(among), 1))
    squares = (sum((c[:, k, None] - among[:, k]).square_() for k in range(3)) for c in chunks)
    return torch.cat([torch.as_tensor(square).argmin(1) for square in squares])


def _nearest_in(tree: KDTree, points: Tensor) -> Tensor:
    """A point with no match within the truncation gets row 0, and its term counts as 0."""
    found = tree.query(points.numpy(), distance_upper_bound=TRUNCATION_M2**0.5)[1]
    return torch.from_numpy(np.asarray(found) % tree.n)


def _truncated(offsets: Tensor) -> Tensor:
    squared = offsets.square().sum(1)
    return (squared * (squared < TRUNCATION_M2)).mean()
