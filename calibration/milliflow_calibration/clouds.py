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
from milliflow.preprocess.elevation import heights_vary
from milliflow.preprocess.points import in_range
from milliflow.preprocess.sweeps import to_frames
from milliflow.streams import Feed
from milliflow_calibration.timing import time_frames

MIN_FRAMES = 20

_CELL_M = 0.15
_STATIC_SHARE = 0.3
_BODY_M = 0.5
_MAX_SAMPLE = 100


@dataclass(frozen=True, eq=False)
class Clouds:
    """Frames in the sensor's axes, without the points that are not finite or are leakage."""

    frames: list[Frame]
    time_s: Floats
    """(frames,), with the host's delays removed."""
    number: Ints
    """(frames,): 1 apart, except across lost frames and restarts."""
    period_s: float

    @classmethod
    def of(cls, readings: Iterable[Frame | Fault], config: Config) -> "Clouds":
        """The frames must have times."""
        frames = [_crop_to_range(item, config) for item in readings if isinstance(item, Frame)]
        time_s = np.array([frame.time_s for frame in frames], float)
        if len(frames) < MIN_FRAMES:
            raise InputError(f"the radar gave only {len(frames)} frames. Record for longer")
        if not np.isfinite(time_s).all() or not np.ptp(time_s):
            raise InputError("the radar's frames have no usable time. Give their rate with --rate")
        xyz = np.concatenate([frame.xyz for frame in frames])
        if not len(xyz):
            raise InputError("the radar saw nothing. Check that it faces the person")
        if not heights_vary(xyz):
            raise InputError(
                "this radar measures no elevation, which this needs. On a TI board, enable all "
                "three transmitters"
            )
        return cls(frames, *time_frames(frames))

    @classmethod
    def read(cls, path: Path, config: Config) -> "tuple[Clouds, Feed]":
        """A capture's recording, and its closed feed, which knows the sensor and the settings."""
        with closing(Feed(path, config)) as feed:
            return cls.of(to_frames(feed, feed.config), feed.config), feed

    def packed(self) -> tuple[Floats, Ints]:
        """Every point, (points, 3), and the index of its frame, (points,)."""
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
                sample = group[:: len(group) // _MAX_SAMPLE + 1]
                apart = np.linalg.norm(sample[:, None] - sample, axis=2) / _BODY_M
                near = np.exp(-0.5 * apart**2)
                centres[index] = np.average(sample, axis=0, weights=near[near.sum(1).argmax()])
        return centres


def _crop_to_range(frame: Frame, config: Config) -> Frame:
    keep = in_range(frame.xyz, config.region)
    intensity, doppler = (None if v is None else v[keep] for v in (frame.intensity, frame.doppler))
    return Frame(frame.time_s, frame.xyz[keep], intensity, doppler, frame.number)
