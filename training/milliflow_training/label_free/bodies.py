"""Finding the rigid bodies that still move once ego motion is removed.

A point's cost, from 0 to 1, is a robust Mahalanobis distance from its patch to the other cloud. A
body's motion must lower the cost of both clouds: it vacates a place that is now empty, and fills
one that was. Something that was only occluded or revealed lowers the cost of one.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter
from scipy.spatial import KDTree

from milliflow.arrays import Floats, Ints
from milliflow_training.label_free.registration import evenly_spaced, gauss_newton_step, translation
from milliflow_training.label_free.segments import Segment, segment
from milliflow_training.label_free.surface import Surface, neighbours
from milliflow_training.lidar.drive import transform

MAX_MOTION_M = 4.0

_MIN_POINTS, _MAX_SIZE_M = 5, 25.0
_MIN_MOTION_M = 0.05
_CELL_M = 0.2
_SMOOTHINGS_M = (0.3, 0.3, 0.2, 0.2, 0.1, 0.1, 0.05, 0.05, 0.0, 0.0)
_INLIER_MAHALANOBIS2 = 8.0
_PENALTY, _PENALTY_PER_M, _PENALTY_PER_POINT = 2.0, 1.0, 0.03
_TILT_RAD, _TURN_RAD, _RISE_M = 0.01, 0.04, 0.03
_MIN_COST_REDUCTION = 0.3


class Body(NamedTuple):
    rows: Ints
    """(points,): its rows of the source."""
    motion: Floats
    """(4, 4)."""
    score: float
    """The cost that its motion removes, less a penalty for its size and its displacement."""


def find_bodies(source: Surface, target: Surface, vertical: int) -> list[Body]:
    """The disjoint segments with the highest total score. Both surfaces are in one frame."""
    search = _BodySearch(source, target, vertical)
    return [body for root in segment(source.points, _MIN_POINTS) for body in search.best(root)]


def overlap(surface: Surface, other: Surface) -> float:
    """The share of a surface's patches that have an inlier in the other."""
    rows = evenly_spaced(np.arange(len(surface)), 2000)
    return float(
        np.mean(
            surface.squared_mahalanobis(rows, surface.points[rows], other.tree)
            < _INLIER_MAHALANOBIS2
        )
    )


class _CloudCost:
    """The cost of one cloud's points against the other cloud. `static_cost` is with no motion."""

    def __init__(self, surface: Surface, other: Surface) -> None:
        self.surface = surface
        squared = surface.squared_mahalanobis(np.arange(len(surface)), surface.points, other.tree)
        # Most of a scene is static, so a high median means that the other cloud is sparser.
        self._scale = _INLIER_MAHALANOBIS2 * max(1.0, float(np.median(squared)))
        self.static_cost = self._robust(squared)

    def cost(self, rows: Ints, places: Floats, other: KDTree) -> Floats:
        return self._robust(self.surface.squared_mahalanobis(rows, places, other))

    def rows_near(self, points: Floats, margin_m: float) -> Ints:
        low, high = points.min(0) - margin_m, points.max(0) + margin_m
        ball = self.surface.tree.query_ball_point((low + high) / 2, (high - low).max() / 2, np.inf)
        rows = np.sort(np.array(ball, np.int64))
        places = self.surface.points[rows]
        return np.asarray(rows[((places >= low) & (places <= high)).all(1)])

    def _robust(self, squared: Floats) -> Floats:
        return squared / (squared + self._scale)


class _BodySearch:
    def __init__(self, source: Surface, target: Surface, vertical: int) -> None:
        self._source, self._target = source, target
        self._source_cost, self._target_cost = (
            _CloudCost(source, target),
            _CloudCost(target, source),
        )
        self._up = np.arange(3) == vertical
        rotation_sigmas = np.where(self._up, _TURN_RAD, _TILT_RAD)
        self._prior_precision = (
            np.r_[rotation_sigmas, np.where(self._up, _RISE_M, MAX_MOTION_M)] ** -2
        )

    def best(self, node: Segment) -> list[Body]:
        """The segment as one body, or the best of its parts."""
        if self._source_cost.static_cost[node.rows].sum() < _PENALTY:
            return []
        parts = [body for part in node.parts for body in self.best(part)]
        whole = self._fit(node.rows, [body.motion for body in parts[:3]])
        if whole is None or whole.score <= sum(body.score for body in parts):
            return parts
        return [whole]

    def _fit(self, rows: Ints, initial_motions: list[Floats]) -> Body | None:
        points = self._source.points[rows]
        too_little_cost = self._source_cost.static_cost[
            rows
        ].sum() < _PENALTY + _PENALTY_PER_POINT * len(rows)
        if too_little_cost or np.ptp(points, axis=0).max() > _MAX_SIZE_M:
            return None
        sampled = evenly_spaced(rows, 200)

        def penalised_cost(motion: Floats) -> float:
            moved = transform(motion, self._source.points[sampled])
            cost = self._source_cost.cost(sampled, moved, self._target.tree).mean() * len(rows)
            return float(cost + self._penalty(points, motion))

        starts = sorted(
            [*initial_motions, *map(translation, self._candidate_translations(rows))],
            key=penalised_cost,
        )
        motions = [self._refine(sampled, start) for start in (np.eye(4), *starts[:2])]
        bodies = [self._score(rows, motion) for motion in motions]
        return max(filter(None, bodies), key=lambda body: body.score, default=None)

    def _candidate_translations(self, rows: Ints) -> Floats:
        """(up to 4, 3): peaks of a Hough vote over offsets between both clouds' costly points."""
        target_rows = self._target_cost.rows_near(self._source.points[rows], MAX_MOTION_M)
        source_rows = evenly_spaced(rows[self._source_cost.static_cost[rows] > 0.3], 100)
        target_rows = evenly_spaced(
            target_rows[self._target_cost.static_cost[target_rows] > 0.3], 2000
        )
        offsets = self._target.points[target_rows] - self._source.points[source_rows, None]
        half = np.where(self._up, 1, round(MAX_MOTION_M / _CELL_M))
        cells, shape = np.rint(offsets / _CELL_M).astype(np.int64) + half, 2 * half + 1
        voter, candidate = np.nonzero(((cells >= 0) & (cells < shape)).all(2))
        keys = np.ravel_multi_index(tuple(cells[voter, candidate].T), shape)
        weights = (
            self._source_cost.static_cost[source_rows[voter]]
            * self._target_cost.static_cost[target_rows[candidate]]
        )
        votes = np.bincount(keys, weights, shape.prod()).reshape(shape).astype(float)
        votes = gaussian_filter(votes, 1.0, mode="constant").sum(self._up.argmax(), keepdims=True)
        peaks = np.argwhere((votes == maximum_filter(votes, 3)) & (votes > 0))
        strongest = peaks[np.argsort(-votes[tuple(peaks.T)])[:4]]
        return np.asarray((strongest - half) * ~self._up * _CELL_M)

    def _refine(self, rows: Ints, motion: Floats) -> Floats:
        """ICP. Matching both ways lets a body's ends constrain its motion along its own length."""
        source, target = self._source, self._target
        source_tree = KDTree(source.points[rows])
        nearby = evenly_spaced(
            self._target_cost.rows_near(transform(motion, source_tree.data), 0.7),
            2 * len(rows) + 50,
        )
        for smoothing_m in _SMOOTHINGS_M:
            _, forward = neighbours(target.tree, transform(motion, source_tree.data), 1)
            _, backward = neighbours(
                source_tree, transform(np.linalg.inv(motion), target.points[nearby]), 1, 0.5
            )
            found = backward[:, 0] < len(rows)
            matches = np.r_[rows, rows[backward[found, 0]]], np.r_[forward[:, 0], nearby[found]]
            motion = gauss_newton_step(
                motion, source, target, matches, smoothing_m, self._prior_precision
            )
        return motion

    def _score(self, rows: Ints, motion: Floats) -> Body | None:
        points = self._source.points[rows]
        moved = transform(motion, points)
        if not _MIN_MOTION_M < np.linalg.norm(moved.mean(0) - points.mean(0)) < 1.25 * MAX_MOTION_M:
            return None
        static_cost = self._source_cost.static_cost[rows].sum()
        source_gain = static_cost - self._source_cost.cost(rows, moved, self._target.tree).sum()
        penalty = self._penalty(points, motion) + _PENALTY_PER_POINT * len(rows)
        if source_gain <= max(penalty, _MIN_COST_REDUCTION * static_cost):
            return None
        both = np.concatenate([points, moved])
        others = self._source.points[np.setdiff1d(self._source_cost.rows_near(both, 2.0), rows)]
        target_rows = self._target_cost.rows_near(both, 0.5)
        scene = KDTree(np.concatenate([others, moved]))
        after = self._target_cost.cost(target_rows, self._target.points[target_rows], scene)
        target_gain = (self._target_cost.static_cost[target_rows] - after).sum()
        score = float(min(source_gain, target_gain) - penalty)
        return Body(rows, motion, score) if score > 0 else None

    def _penalty(self, points: Floats, motion: Floats) -> float:
        centre = points.mean(0)
        return _PENALTY + _PENALTY_PER_M * float(np.linalg.norm(transform(motion, centre) - centre))
