"""Point preprocessing: the mount, the region, the intensity threshold and subsampling.

From here on a cloud is one float32 array, (points, 5): x, y and z in the room's axes, then
Doppler and intensity, which are NaN where absent.
"""

import math

import numpy as np

from milliflow.arrays import Bools, Floats, Ints
from milliflow.config import Mount, Region
from milliflow.frames import Frame
from milliflow.jit import kernel

DOPPLER, INTENSITY = 3, 4
COLUMNS = 5

_ABSENT = np.empty(0, np.float32)


class PointFilter:
    """Levels a frame's points and keeps those in the region."""

    def __init__(self, mount: Mount, region: Region) -> None:
        self._room_from_sensor = mount.room_from_sensor
        self._doppler_sign = -1.0 if mount.reverse_doppler else 1.0
        spans = (region.x_m, region.y_m, region.z_m, region.range_m)
        floor = -math.inf if region.min_intensity is None else region.min_intensity
        self._limits = np.array([span or (-math.inf, math.inf) for span in spans])
        self._min_intensity = float(np.float32(floor))

    def __call__(self, frame: Frame) -> tuple[Floats, int]:
        """The cloud, and how many points were dropped for being NaN or infinite."""
        cloud, _, invalid = self.with_indices(frame, 0)
        return cloud, invalid

    def with_indices(self, frame: Frame, first: int) -> tuple[Floats, Ints, int]:
        """Also give each kept point's place in the frame, counted from `first`."""
        return _filter(
            first,
            frame.xyz,
            _ABSENT if frame.doppler is None else frame.doppler,
            _ABSENT if frame.intensity is None else frame.intensity,
            self._room_from_sensor,
            self._limits,
            self._min_intensity,
            self._doppler_sign,
        )


@kernel()
def _filter(
    first: int,
    xyz: Floats,
    doppler: Floats,
    intensity: Floats,
    room_from_sensor: Floats,
    limits: Floats,
    min_intensity: float,
    doppler_sign: float,
) -> tuple[Floats, Ints, int]:
    cloud, indices = np.empty((len(xyz), COLUMNS), np.float32), np.empty(len(xyz), np.int64)
    kept = invalid = 0
    for i in range(len(xyz)):
        x, y, z = float(xyz[i, 0]), float(xyz[i, 1]), float(xyz[i, 2])
        if not (math.isfinite(x) and math.isfinite(y) and math.isfinite(z)):
            invalid += 1
            continue
        inside = limits[3, 0] <= math.sqrt(x * x + y * y + z * z) <= limits[3, 1]
        for k in range(3):
            row = room_from_sensor[k]
            cloud[kept, k] = row[0] * x + row[1] * y + row[2] * z + row[3]
            inside = inside and limits[k, 0] <= cloud[kept, k] <= limits[k, 1]
        cloud[kept, DOPPLER] = doppler_sign * _optional(doppler, i)
        cloud[kept, INTENSITY] = _optional(intensity, i)
        if inside and not cloud[kept, INTENSITY] < min_intensity:
            indices[kept] = first + i
            kept += 1
    return cloud[:kept], indices[:kept], invalid


@kernel()
def _optional(values: Floats, i: int) -> float:
    return float(values[i]) if len(values) and math.isfinite(values[i]) else math.nan


def in_range(xyz: Floats, region: Region) -> Bools:
    """(points,): which of `xyz`, (points, 3) from the sensor, are within the region's range."""
    range_m = np.linalg.norm(xyz, axis=1)
    return np.asarray((range_m >= region.range_m[0]) & (range_m <= region.range_m[1]))


def dataset_frame(cloud: Floats, mount: Mount, time_s: float | None, number: int) -> Frame:
    """A cloud as datasets store it: levelled by the mount, but with the radar at the origin."""
    xyz = cloud[:, :3] - np.array(mount.position_m)
    return Frame(time_s, xyz, cloud[:, INTENSITY], cloud[:, DOPPLER], number)


def subsample(cloud: Floats, indices: Ints, limit: int) -> Ints:
    """At most `limit` of `indices`, in their order.

    The choice depends on a hash of each point's position, so it is an even sample that is the same
    on every run and for any order of the points.
    """
    if len(indices) <= limit:
        return indices
    return np.sort(indices[np.argpartition(_hashes(cloud.view(np.uint32), indices), limit)[:limit]])


@kernel()
def _hashes(bits: Ints, indices: Ints) -> Ints:
    hashes = np.empty(len(indices), np.uint64)
    for n, i in enumerate(indices):
        value = np.uint64(0)
        for k in range(3):
            value = (value ^ np.uint64(bits[i, k])) * np.uint64(0x9E3779B97F4A7C15)
            value ^= value >> np.uint64(29)
        # Doppler and intensity only break ties between points at one position.
        tie = (np.uint64(bits[i, DOPPLER]) * np.uint64(31) + bits[i, INTENSITY]) % np.uint64(65521)
        hashes[n] = (value << np.uint64(16)) | tie
    return hashes
