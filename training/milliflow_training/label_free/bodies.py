"""What still moves once ego motion is gone, as rigid bodies.

A point's surprise says how far the other cloud is from its patch. A body's motion must remove
surprise from both clouds: it must leave a place that is now empty, and fill one that was. Something
that was merely hidden or revealed does only one of these.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter
from scipy.spatial import KDTree

from milliflow.arrays import Floats, Ints
from milliflow_training.label_free.registration import improve, shift, spread_out
from milliflow_training.label_free.segments import Segment, segment
from milliflow_training.label_free.surface import Surface, neighbours
from milliflow_training.lidar.drive import transform

REACH_M = 4.0

_MIN_POINTS, _MAX_SIZE_M = 5, 25.0
_MIN_MOTION_M = 0.05
_CELL_M = 0.2
_SLACKS_M = (0.3, 0.3, 0.2, 0.2, 0.1, 0.1, 0.05, 0.05, 0.0, 0.0)
_SURPRISE = 8.0
_PRICE, _PRICE_A_METRE, _PRICE_A_POINT = 2.0, 1.0, 0.03
_TILT_RAD, _TURN_RAD, _RISE_M = 0.01, 0.04, 0.03
_MIN_SHARE = 0.3


class Body(NamedTuple):
    rows: Ints
    motion: Floats
    profit: float
    """The surprise that its motion removes, less the price of believing in it."""


def find_bodies(source: Surface, target: Surface, vertical: int) -> list[Body]:
    """The most profitable set of segments that do not overlap. Both surfaces are in one frame."""
    search = _Search(source, target, vertical)
    return [body for root in segment(source.points, _MIN_POINTS) for body in search.best(root)]


def overlap(surface: Surface, other: Surface) -> float:
    """The share of a surface's patches that the other touches."""
    rows = spread_out(np.arange(len(surface)), 2000)
    return float(
        np.mean(surface.squared_offsets(rows, surface.points[rows], other.tree) < _SURPRISE)
    )


class _Side:
    """One cloud, and how surprising it is if nothing moves."""

    def __init__(self, surface: Surface, other: Surface) -> None:
        self.surface = surface
        squared = surface.squared_offsets(np.arange(len(surface)), surface.points, other.tree)
        # Most of a scene is static, so the median tells how a sparser other cloud looks.
        self._scale = _SURPRISE * max(1.0, float(np.median(squared)))
        self.at_rest = self._bounded(squared)

    def surprise(self, rows: Ints, places: Floats, other: KDTree) -> Floats:
        return self._bounded(self.surface.squared_offsets(rows, places, other))

    def near(self, points: Floats, margin_m: float) -> Ints:
        low, high = points.min(0) - margin_m, points.max(0) + margin_m
        ball = self.surface.tree.query_ball_point((low + high) / 2, (high - low).max() / 2, np.inf)
        rows = np.sort(np.array(ball, np.int64))
        places = self.surface.points[rows]
        return np.asarray(rows[((places >= low) & (places <= high)).all(1)])

    def _bounded(self, squared: Floats) -> Floats:
        return squared / (squared + self._scale)


class _Search:
    def __init__(self, source: Surface, target: Surface, vertical: int) -> None:
        self._source, self._target = source, target
        self._before, self._after = _Side(source, target), _Side(target, source)
        self._up = np.arange(3) == vertical
        turning = np.where(self._up, _TURN_RAD, _TILT_RAD)
        self._stiffness = np.r_[turning, np.where(self._up, _RISE_M, REACH_M)] ** -2

    def best(self, node: Segment) -> list[Body]:
        """The segment as one body, or the best of its parts."""
        if self._before.at_rest[node.rows].sum() < _PRICE:
            return []
        parts = [body for part in node.parts for body in self.best(part)]
        whole = self._fit(node.rows, [body.motion for body in parts[:3]])
        if whole is None or whole.profit <= sum(body.profit for body in parts):
            return parts
        return [whole]

    def _fit(self, rows: Ints, hints: list[Floats]) -> Body | None:
        points = self._source.points[rows]
        hopeless = self._before.at_rest[rows].sum() < _PRICE + _PRICE_A_POINT * len(rows)
        if hopeless or np.ptp(points, axis=0).max() > _MAX_SIZE_M:
            return None
        few = spread_out(rows, 200)

        def left_over(motion: Floats) -> float:
            moved = transform(motion, self._source.points[few])
            surprise = self._before.surprise(few, moved, self._target.tree).mean() * len(rows)
            return float(surprise + self._price(points, motion))

        starts = sorted([*hints, *map(shift, self._votes(rows))], key=left_over)
        motions = [self._refine(few, start) for start in (np.eye(4), *starts[:2])]
        bodies = [self._judge(rows, motion) for motion in motions]
        return max(filter(None, bodies), key=lambda body: body.profit, default=None)

    def _votes(self, rows: Ints) -> Floats:
        """The likeliest translations: those that take surprising points to surprising points."""
        theirs = self._after.near(self._source.points[rows], REACH_M)
        ours = spread_out(rows[self._before.at_rest[rows] > 0.3], 100)
        theirs = spread_out(theirs[self._after.at_rest[theirs] > 0.3], 2000)
        offsets = self._target.points[theirs] - self._source.points[ours, None]
        half = np.where(self._up, 1, round(REACH_M / _CELL_M))
        cells, shape = np.rint(offsets / _CELL_M).astype(np.int64) + half, 2 * half + 1
        voter, candidate = np.nonzero(((cells >= 0) & (cells < shape)).all(2))
        keys = np.ravel_multi_index(tuple(cells[voter, candidate].T), shape)
        weights = self._before.at_rest[ours[voter]] * self._after.at_rest[theirs[candidate]]
        tally = np.bincount(keys, weights, shape.prod()).reshape(shape).astype(float)
        tally = gaussian_filter(tally, 1.0, mode="constant").sum(self._up.argmax(), keepdims=True)
        peaks = np.argwhere((tally == maximum_filter(tally, 3)) & (tally > 0))
        strongest = peaks[np.argsort(-tally[tuple(peaks.T)])[:4]]
        return np.asarray((strongest - half) * ~self._up * _CELL_M)

    def _refine(self, rows: Ints, motion: Floats) -> Floats:
        """Matching both ways lets the ends of a body say how far it slid along itself."""
        source, target = self._source, self._target
        own = KDTree(source.points[rows])
        around = spread_out(self._after.near(transform(motion, own.data), 0.7), 2 * len(rows) + 50)
        for slack_m in _SLACKS_M:
            _, there = neighbours(target.tree, transform(motion, own.data), 1)
            _, back = neighbours(
                own, transform(np.linalg.inv(motion), target.points[around]), 1, 0.5
            )
            found = back[:, 0] < len(rows)
            matches = np.r_[rows, rows[back[found, 0]]], np.r_[there[:, 0], around[found]]
            motion = improve(motion, source, target, matches, slack_m, self._stiffness)
        return motion

    def _judge(self, rows: Ints, motion: Floats) -> Body | None:
        points = self._source.points[rows]
        moved = transform(motion, points)
        if not _MIN_MOTION_M < np.linalg.norm(moved.mean(0) - points.mean(0)) < 1.25 * REACH_M:
            return None
        at_rest = self._before.at_rest[rows].sum()
        left = at_rest - self._before.surprise(rows, moved, self._target.tree).sum()
        price = self._price(points, motion) + _PRICE_A_POINT * len(rows)
        if left <= max(price, _MIN_SHARE * at_rest):
            return None
        both = np.concatenate([points, moved])
        others = self._source.points[np.setdiff1d(self._before.near(both, 2.0), rows)]
        theirs = self._after.near(both, 0.5)
        scene = KDTree(np.concatenate([others, moved]))
        after = self._after.surprise(theirs, self._target.points[theirs], scene)
        filled = (self._after.at_rest[theirs] - after).sum()
        profit = float(min(left, filled) - price)
        return Body(rows, motion, profit) if profit > 0 else None

    def _price(self, points: Floats, motion: Floats) -> float:
        centre = points.mean(0)
        return _PRICE + _PRICE_A_METRE * float(np.linalg.norm(transform(motion, centre) - centre))
