"""One recording's points, with whatever labels it has."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from milliflow.arrays import Bools, Floats, Ints
from milliflow.body.skeleton import JOINTS
from milliflow.bundle import PlainName
from milliflow.config import Mount
from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.schema import Strict
from milliflow_training.labels import label_points
from milliflow_training.merging import MergedFrames

Split = Literal["train", "val", "test"]

_PER_POINT = ("xyz", "doppler", "intensity", "flow", "part")


class SequenceInfo(Strict):
    name: PlainName
    subject: str | None
    """Who it shows. A subject is never in more than one split."""
    activity: str | None
    period_s: Annotated[float, Field(gt=0)]
    """The time from one frame number to the next."""
    labels: str
    """Where the labels came from."""
    reach_m: float | None = None
    """Points farther than this from every bone get no label. None is no limit."""
    split: Split | None = None
    """The split that its publisher put it in."""
    people: Annotated[int, Field(ge=0)] | None = 1
    """How many people it shows. None is unknown."""
    mount: Mount | None = None
    """The radar's pose, where known. It has not been applied to the points."""
    distance_m: float | None = None
    """From the radar to the subject, where known."""
    file: str | None = None
    """The recording that it was imported from, within the folder of clips."""
    note: str | None = None


@dataclass(frozen=True, eq=False)
class Sequence:
    """Frames packed end to end: frame t owns the points `offsets[t]:offsets[t + 1]`."""

    info: SequenceInfo
    number: Ints
    """(frames,), increasing. Only frames whose numbers differ by 1 form a pair."""
    offsets: Ints
    """(frames + 1,)."""
    xyz: Floats
    """(points, 3): metres, in the sensor's axes."""
    doppler: Floats
    """(points,): metres per second, NaN where absent."""
    intensity: Floats
    """(points,), NaN where absent."""
    joints: Floats
    """(frames, 14, 3): metres, NaN where unknown."""
    flow: Floats
    """(points, 3): metres to the next frame, NaN where not valid."""
    part: Ints
    """(points,): an index into `PARTS`, -1 where unknown."""

    @classmethod
    def labelled(
        cls, info: SequenceInfo, frames: Iterable[Frame], joints: Floats | None
    ) -> "Sequence":
        """Pack frames, and label their points from one skeleton per frame."""
        frames = [_finite(frame) for frame in frames]
        number = np.array([i if f.number is None else f.number for i, f in enumerate(frames)])
        if not frames or (np.diff(number) < 1).any():
            raise InputError(
                f"{info.name} needs frames whose numbers increase. Split it at restarts"
            )
        if joints is not None and joints.shape != (len(frames), len(JOINTS), 3):
            raise InputError(
                f"{info.name} has joints of shape {joints.shape}, not ({len(frames)}, 14, 3)"
            )
        offsets = np.cumsum([0, *(len(frame.xyz) for frame in frames)])
        xyz = np.concatenate([frame.xyz for frame in frames])
        doppler = np.concatenate([_or_nan(frame.doppler, frame) for frame in frames])
        intensity = np.concatenate([_or_nan(frame.intensity, frame) for frame in frames])
        if joints is None:
            joints = np.full((len(frames), len(JOINTS), 3), np.nan)
        joints = joints.astype(np.float32)
        following = np.full_like(joints, np.nan)
        paired = np.flatnonzero(np.diff(number) == 1)
        following[paired] = joints[paired + 1]
        flow, part = label_points(xyz, offsets, joints, following, reach_m=info.reach_m)
        return cls(info, number, offsets, xyz, doppler, intensity, joints, flow, part)

    def __len__(self) -> int:
        return len(self.number)

    @property
    def valid(self) -> Bools:
        """(points,): the paper's validity mask for flow."""
        return np.asarray(np.isfinite(self.flow[:, 0]))

    @cached_property
    def has_only_point_labels(self) -> bool:
        """Whether it has flow, but no skeletons to derive other flow from."""
        return bool(np.isnan(self.joints).all() and self.valid.any())

    @property
    def cloud(self) -> Floats:
        """(points, 5), as in `milliflow.preprocess.points`."""
        return np.column_stack([self.xyz, self.doppler, self.intensity])

    def points_of(self, index: int) -> slice:
        return slice(int(self.offsets[index]), int(self.offsets[index + 1]))

    def frames(self) -> Iterator[Frame]:
        for index, number in enumerate(self.number.tolist()):
            points = self.points_of(index)
            doppler, intensity = (
                None if np.isnan(values[points]).all() else values[points]
                for values in (self.doppler, self.intensity)
            )
            yield Frame(number * self.info.period_s, self.xyz[points], intensity, doppler, number)

    def cut(self, start: int, stop: int) -> "Sequence":
        """Frames `start` to `stop`. The last loses its flow, which looks past the cut."""
        points = slice(self.offsets[start], self.offsets[stop])
        offsets = self.offsets[start : stop + 1] - self.offsets[start]
        flow = self.flow[points].copy()
        flow[offsets[max(len(offsets) - 2, 0)] :] = np.nan
        return Sequence(
            self.info,
            self.number[start:stop],
            offsets,
            self.xyz[points],
            self.doppler[points],
            self.intensity[points],
            self.joints[start:stop],
            flow,
            self.part[points],
        )

    def with_points(self, keep: Bools) -> "Sequence":
        arrays = {name: getattr(self, name)[keep] for name in _PER_POINT}
        return replace(self, offsets=np.r_[0, np.cumsum(keep)][self.offsets], **arrays)

    def merged(self, period_s: float) -> "Sequence":
        """Merged towards a period, as the runtime does. Each frame has its parts' mean skeleton."""
        merged = MergedFrames(self.number, self.offsets, self.info.period_s, period_s)
        return replace(
            self,
            info=self.info.model_copy(update={"period_s": merged.step_s}),
            number=merged.number,
            offsets=merged.offsets,
            joints=merged.mean(self.joints),
            flow=self.flow * merged.size,
        )


def _finite(frame: Frame) -> Frame:
    keep = np.isfinite(frame.xyz).all(1)
    intensity, doppler = (
        None if values is None else np.where(np.isfinite(values), values, np.nan)[keep]
        for values in (frame.intensity, frame.doppler)
    )
    return Frame(frame.time_s, frame.xyz[keep], intensity, doppler, frame.number)


def _or_nan(values: Floats | None, frame: Frame) -> Floats:
    return np.full(len(frame.xyz), np.nan, np.float32) if values is None else values
