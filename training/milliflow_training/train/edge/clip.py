"""A clip: frames cut from recordings, on their way to becoming a training episode."""

from dataclasses import dataclass, fields

import numpy as np

from milliflow.arrays import Bools, Floats, Ints
from milliflow.body.skeleton import JOINTS
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.labels import MAX_JUMP_M, NO_PART, follow_bones, nearest_bones

FLOW, PART = slice(5, 8), 8
"""Labels that travel with the points, for data that has no skeletons to derive them from."""


@dataclass
class Clip:
    """Points are in order of frame. Augmentation changes a clip in place."""

    step_s: float
    cloud: Floats
    """The columns of `milliflow.preprocess.points`, then `FLOW` and `PART`."""
    frame: Ints
    """(points,): each point's frame."""
    tick: Ints
    """(frames,): time in steps. Only frames one tick apart form a pair."""
    joints: Floats
    """(frames, 14, 3)."""
    activity: Ints
    """(frames,): a class, or -1."""
    reach_m: float | None
    flat: bool = False
    """Whether elevation is hidden."""

    @classmethod
    def cut(
        cls, sequence: Sequence, start: int, length: int, stride: float, activity: int
    ) -> "Clip":
        """Up to `length` frames from index `start`, `stride` frame numbers apart.

        A moment between two frames takes the nearer one's points, carried along their bones.
        """
        moments = sequence.number[start] + stride * np.arange(2 * length)
        nearest = _find(sequence.number, np.round(moments))
        tick = np.flatnonzero(nearest >= 0)[:length]
        moments, nearest = moments[tick], nearest[tick]
        first, counts = sequence.offsets[nearest], np.diff(sequence.offsets)[nearest]
        rows = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        arrays = (sequence.xyz, sequence.doppler, sequence.intensity, sequence.flow, sequence.part)
        cloud = np.column_stack([array[rows] for array in arrays]).astype(np.float32)
        if stride != 1 or not sequence.has_only_point_labels:
            cloud[:, FLOW], cloud[:, PART] = np.nan, NO_PART
        clip = cls(
            step_s=sequence.info.period_s * stride,
            cloud=cloud,
            frame=np.repeat(np.arange(len(tick)), counts),
            tick=tick,
            joints=sequence.joints[nearest],
            activity=np.full(len(tick), activity),
            reach_m=sequence.info.reach_m,
        )
        if stride != round(stride):
            clip._pose(_joints_at(sequence, moments))
        return clip

    def __len__(self) -> int:
        return len(self.tick)

    @property
    def offsets(self) -> Ints:
        return np.searchsorted(self.frame, np.arange(len(self) + 1))

    @property
    def centre(self) -> Floats:
        """Where the body mostly is."""
        centre = np.median(self.cloud[:, :3], axis=0) if len(self.cloud) else np.array([0, 2.0, 0])
        return np.asarray(centre, dtype=np.float32)

    def extend(self, other: "Clip") -> None:
        """Go on, after a gap and on the same spot, with another clip."""
        shift = (self._place(slice(-200, None)) - other._place(slice(200))) * (1, 1, 0)
        other.move(np.nan_to_num(shift)[None].repeat(len(other), 0))
        other.frame += len(self)
        other.tick += self.tick[-1] + 2
        other.activity[: round(0.8 / self.step_s)] = -1  # Nobody could know it yet.
        for field in fields(self):
            mine = getattr(self, field.name)
            if isinstance(mine, np.ndarray):
                setattr(self, field.name, np.concatenate([mine, getattr(other, field.name)]))

    def move(self, shifts: Floats) -> None:
        """Move each frame by its row of `shifts`, (frames, 3)."""
        self.cloud[:, :3] += shifts[self.frame]
        self.cloud[:, FLOW] += np.diff(shifts, axis=0, append=shifts[-1:])[self.frame]
        self.joints += shifts[:, None]

    def keep_points(self, keep: Bools) -> None:
        self.cloud, self.frame = self.cloud[keep], self.frame[keep]

    def add_points(self, cloud: Floats, frame: Ints) -> None:
        frames = np.concatenate([self.frame, frame])
        order = np.argsort(frames, kind="stable")
        self.cloud = np.concatenate([self.cloud, cloud.astype(np.float32)])[order]
        self.frame = frames[order]

    def keep_frames(self, keep: Bools) -> None:
        self.keep_points(keep[self.frame])
        self.frame = (np.cumsum(keep) - 1)[self.frame]
        self.tick, self.activity = self.tick[keep], self.activity[keep]
        self.joints = self.joints[keep]

    def next_joints(self) -> Floats:
        """The skeleton one step after each frame, NaN before a gap."""
        following = np.full((len(self), len(JOINTS), 3), np.nan, np.float32)
        paired = np.flatnonzero(np.diff(self.tick) == 1)
        following[paired] = self.joints[paired + 1]
        return following

    def _pose(self, joints: Floats) -> None:
        xyz, offsets = np.ascontiguousarray(self.cloud[:, :3]), self.offsets
        bones = nearest_bones(xyz, offsets, self.joints, self.reach_m)
        moves = follow_bones(xyz, offsets, bones, self.joints, joints, MAX_JUMP_M)
        self.cloud[:, :3] += np.nan_to_num(moves)
        self.joints = joints

    def _place(self, points: slice) -> Floats:
        xyz = self.cloud[points, :3]
        return np.asarray(np.median(xyz, axis=0)) if len(xyz) else np.full(3, np.nan)


def _find(numbers: Ints, wanted: Floats) -> Ints:
    """The index of each wanted frame number, or -1."""
    index = np.searchsorted(numbers, wanted).clip(max=len(numbers) - 1)
    return np.where(numbers[index] == wanted, index, -1)


def _joints_at(sequence: Sequence, moments: Floats) -> Floats:
    before, after = (_find(sequence.number, edge(moments)) for edge in (np.floor, np.ceil))
    share = (moments % 1)[:, None, None]
    joints = (1 - share) * sequence.joints[before] + share * sequence.joints[after]
    joints[(before < 0) | (after < 0)] = np.nan
    return np.asarray(joints, dtype=np.float32)
