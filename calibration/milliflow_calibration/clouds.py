"""A radar's frames as arrays, and where the person is in them."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from milliflow.arrays import Bools, Floats, Ints
from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.frames import Fault, Frame
from milliflow.preprocess.sweeps import to_frames
from milliflow.streams import Feed
from milliflow_calibration.timing import period_of, steadied

MIN_FRAMES = 20

_CELL_M = 0.15
_STATIC_SHARE = 0.3
_BODY_M = 0.5
_MAX_VOTERS = 100


@dataclass(frozen=True, eq=False)
class Clouds:
    """Frames in the sensor's axes, without the points that are not finite or are leakage."""

    frames: list[Frame]
    time_s: Floats
    number: Ints
    period_s: float

    @classmethod
    def of(cls, readings: Iterable[Frame | Fault], config: Config) -> "Clouds":
        """The frames must have times."""
        frames = [_in_range(item, config) for item in readings if isinstance(item, Frame)]
        time_s = np.array([frame.time_s for frame in frames], float)
        number = np.array([i if f.number is None else f.number for i, f in enumerate(frames)])
        if len(frames) < MIN_FRAMES:
            raise InputError(f"the radar gave only {len(frames)} frames. Record for longer")
        if not np.isfinite(time_s).all() or not np.ptp(time_s):
            raise InputError("the radar's frames have no usable time. Give their rate with --rate")
        heights = np.concatenate([frame.xyz[:, 2] for frame in frames])
        if not len(heights):
            raise InputError("the radar saw nothing. Check that it faces the person")
        if not np.ptp(heights):
            raise InputError(
                "this radar measures no elevation, which this needs. On a TI board, enable all "
                "three transmitters"
            )
        if np.median(np.diff(number)) < 1:
            number = np.arange(len(frames))
        period_s = period_of(time_s, number)
        return cls(frames, steadied(time_s, number * period_s), number, period_s)

    @classmethod
    def read(cls, path: Path, config: Config) -> "tuple[Clouds, Feed]":
        """A capture's recording, and its closed feed, which knows the sensor and the settings."""
        with closing(Feed(path, config)) as feed:
            return cls.of(to_frames(feed, feed.config), feed.config), feed

    def packed(self) -> tuple[Floats, Ints]:
        """Every point, and the index of its frame."""
        counts = [len(frame.xyz) for frame in self.frames]
        xyz = np.concatenate([frame.xyz for frame in self.frames], dtype=np.float64)
        return xyz, np.repeat(np.arange(len(counts)), counts)

    def moving(self) -> Bools:
        """Which of `packed`'s points are in places that do not return an echo most of the time."""
        xyz, frame = self.packed()
        moving = np.ones(len(xyz), bool)
        for shift in (0.0, 0.5):  # Two grids, for furniture that lies on a boundary of one.
            cells = np.floor(xyz / _CELL_M + shift).astype(np.int64) @ (1 << 40, 1 << 20, 1)
            cell = np.unique(cells, return_inverse=True)[1]
            visits = np.unique(cell * len(self.frames) + frame) // len(self.frames)
            moving &= np.bincount(visits)[cell] < _STATIC_SHARE * len(self.frames)
        return moving

    def centres(self) -> Floats:
        """(frames, 3): the middle of the densest body-sized group of moving points, or NaN."""
        (xyz, frame), moving = self.packed(), self.moving()
        centres = np.full((len(self.frames), 3), np.nan)
        groups = np.split(xyz[moving], np.searchsorted(frame[moving], range(1, len(centres))))
        for index, group in enumerate(groups):
            if len(group):
                voters = group[:: len(group) // _MAX_VOTERS + 1]
                apart = np.linalg.norm(voters[:, None] - voters, axis=2) / _BODY_M
                near = np.exp(-0.5 * apart**2)
                centres[index] = np.average(voters, axis=0, weights=near[near.sum(1).argmax()])
        return centres


def _in_range(frame: Frame, config: Config) -> Frame:
    near_m, far_m = config.region.range_m
    range_m = np.linalg.norm(frame.xyz, axis=1)
    keep = (range_m >= near_m) & (range_m <= far_m)
    intensity, doppler = (None if v is None else v[keep] for v in (frame.intensity, frame.doppler))
    return Frame(frame.time_s, frame.xyz[keep], intensity, doppler, frame.number)
