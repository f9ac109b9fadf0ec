"""Recorded or simulated frames of one person, on their way to becoming a training episode."""

from dataclasses import dataclass, fields

import numpy as np

from milliflow.arrays import Bools, Floats, Ints
from milliflow.body.skeleton import JOINTS
from milliflow_training.labels import MAX_JUMP_M, follow_bones, nearest_bones

FLOW, PART = slice(5, 8), 8
"""Labels that travel with the points, for data that has no skeletons to derive them from."""

_PER_FRAME = ("tick", "joints", "centre", "activity", "posture", "fall")
UNLABELLED_AFTER_CUT_S = 0.8


@dataclass
class Clip:
    """The radar is at the origin, and points are in order of frame. Augmentation works in place."""

    step_s: float
    cloud: Floats
    """(points, 9): the columns of `milliflow.preprocess.points`, then `FLOW` and `PART`."""
    frame: Ints
    """(points,): each point's frame."""
    tick: Ints
    """(frames,): time in steps. Only frames one tick apart form a pair."""
    joints: Floats
    """(frames, 14, 3), NaN where unknown."""
    centre: Floats
    """(frames, 3): where the person is."""
    activity: Bools
    """(frames, classes): the classes that the frame may show. A row with none is unlabelled."""
    posture: Bools
    """(frames, 5): the same for postures."""
    fall: Floats
    """(frames,): 1 just after a fall's impact, 0 where no fall is near, and else NaN."""
    reach_m: float | None = None
    """Points farther than this from every bone get no label."""
    sensor_height_m: float = 0.0
    """The radar's height above the floor, or 0 where the network is not told it."""
    has_elevation: bool = True

    def __len__(self) -> int:
        return len(self.tick)

    @property
    def offsets(self) -> Ints:
        return np.searchsorted(self.frame, np.arange(len(self) + 1))

    @property
    def mean_centre(self) -> Floats:
        return np.asarray(self.centre.mean(0), dtype=np.float32)

    def extend(self, other: "Clip") -> None:
        """Go on with another clip, after a gap and on the same spot."""
        other.move(np.tile((self.centre[-1] - other.centre[0]) * (1, 1, 0), (len(other), 1)))
        other.frame += len(self)
        other.tick += self.tick[-1] + 2
        other.activity[: round(UNLABELLED_AFTER_CUT_S / self.step_s)] = False
        for field in fields(self):
            mine = getattr(self, field.name)
            if isinstance(mine, np.ndarray):
                setattr(self, field.name, np.concatenate([mine, getattr(other, field.name)]))

    def move(self, shifts: Floats) -> None:
        """Move each frame by its row of `shifts`, (frames, 3)."""
        self.cloud[:, :3] += shifts[self.frame]
        self.cloud[:, FLOW] += np.diff(shifts, axis=0, append=shifts[-1:])[self.frame]
        self.joints += shifts[:, None]
        self.centre += shifts

    def transform(self, matrix: Floats, pivot: Floats) -> None:
        """Turn or stretch everything about `pivot`: an offset p from it becomes `matrix @ p`."""
        matrix = matrix.T.astype(np.float32)
        self.cloud[:, :3] = (self.cloud[:, :3] - pivot) @ matrix + pivot
        self.cloud[:, FLOW] = self.cloud[:, FLOW] @ matrix
        self.joints = (self.joints - pivot) @ matrix + pivot
        self.centre = (self.centre - pivot) @ matrix + pivot

    def change_pose(self, joints: Floats) -> None:
        """Carry the points along their bones to other skeletons, (frames, 14, 3)."""
        xyz, offsets = np.ascontiguousarray(self.cloud[:, :3]), self.offsets
        bones = nearest_bones(xyz, offsets, self.joints, self.reach_m)
        moves = follow_bones(xyz, offsets, bones, self.joints, joints, MAX_JUMP_M)
        self.cloud[:, :3] += np.nan_to_num(moves)
        self.joints = joints

    def keep_points(self, keep: Bools) -> None:
        self.cloud, self.frame = self.cloud.compress(keep, 0), self.frame[keep]

    def add_points(self, cloud: Floats, frame: Ints) -> None:
        frames = np.concatenate([self.frame, frame])
        order = np.argsort(frames, kind="stable")
        self.cloud = np.concatenate([self.cloud, cloud.astype(np.float32)]).take(order, 0)
        self.frame = frames[order]

    def keep_frames(self, keep: Bools) -> None:
        self.keep_points(keep[self.frame])
        self.frame = (np.cumsum(keep) - 1)[self.frame]
        for name in _PER_FRAME:
            setattr(self, name, getattr(self, name)[keep])

    def next_joints(self) -> Floats:
        """The skeleton one step after each frame, NaN before a gap."""
        following = np.full((len(self), len(JOINTS), 3), np.nan, np.float32)
        paired = np.flatnonzero(np.diff(self.tick) == 1)
        following[paired] = self.joints[paired + 1]
        return following
