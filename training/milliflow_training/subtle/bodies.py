"""Windows of a person in a radar dataset, labelled from skeletons."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.subtle.window import FRAMES, Window, region
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.labels import label_points

_SIZE_M = np.array([1.6, 1.1, 2.5])
"""With its margins, this box reaches 1.2 m to each side and 0.8 m in depth."""


@dataclass(frozen=True, eq=False, kw_only=True)
class BodyWindow(Window):
    """A body is not rigid, so each point has its own bone's flow."""

    point_flow: Floats
    """(points, 3), in metres."""
    farthest_m: float
    start: int
    """The first frame's index in its recording."""

    def flow(self, rows: slice | Ints) -> Floats:
        return self.point_flow[rows]

    @property
    def motion_m(self) -> float:
        """The largest joint displacement. The paper's smallest flow is about 0 for any body."""
        return self.farthest_m


def body_windows(sequence: Sequence) -> Iterator[BodyWindow]:
    """One for each five frames in a row that have skeletons, and a point on the person in each.

    The crop is placed by the points alone, so that it cannot leak the label.
    """
    low, high = region(_SIZE_M)
    for start in range(len(sequence) - FRAMES + 1):
        end = start + FRAMES
        joints, bounds = sequence.joints[start:end], sequence.offsets[start : end + 1]
        unbroken = sequence.number[end - 1] - sequence.number[start] == FRAMES - 1
        if not (unbroken and np.isfinite(joints).all() and np.diff(bounds).all()):
            continue
        xyz = sequence.xyz[bounds[0] : bounds[-1]]
        centre = np.median(xyz, 0)
        # Label each frame's points with their bones' motion over the whole window.
        frames, later = bounds - bounds[0], joints + joints[-1] - joints[0]
        flow = label_points(xyz, frames, joints, later).flow
        points = xyz - centre
        keep = ((points >= low) & (points < high) & np.isfinite(flow)).all(1)
        offsets = np.r_[0, keep.cumsum()][frames]
        if np.diff(offsets).all():
            yield BodyWindow(
                points[keep],
                offsets,
                _SIZE_M,
                np.broadcast_to(np.eye(4), (FRAMES, 4, 4)),
                np.broadcast_to(-centre, (FRAMES, 3)),
                track=sequence.info.name,
                time_s=float(sequence.number[start] * sequence.info.period_s),
                point_flow=flow[keep],
                farthest_m=float(np.linalg.norm(joints - joints[0], axis=2).max()),
                start=start,
            )
