"""The detector's input: the floor cells that have lately held points, with their history.

Cells are rings around the sensor, cut into sectors, since a radar measures range more finely than
angle. Each keeps running sums of its points over several time constants, which is the detector's
memory. The network sees a fixed number of cells however many points there are. Training and the
runtime both build its inputs here.
"""

import math
import mmap
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.config import Mount
from milliflow.config.room import MIN_SENSOR_HEIGHT_M
from milliflow.jit import kernel
from milliflow.preprocess.points import DOPPLER, INTENSITY

TIME_CONSTANTS_S = (1e-9, 0.25, 1.5, 8.0)
"""The first stands for the present frame alone."""
CELLS = 128 * 128
MOVING_MPS = 0.01
"""A point with more Doppler than this is not static."""

# The columns of `geometry`. Positions are from the sensor, in the room's axes.
X, Y, Z, RANGE, RADIAL_MPS, BEARING_X, BEARING_Y = range(7)
GEOMETRY_COLUMNS = 7
_PER_TIME_CONSTANT = 11
FEATURES = len(TIME_CONSTANTS_S) * _PER_TIME_CONSTANT + 12
# The columns of `features` that votes repeat.
POINTS_NOW, MOVING_SHARE, HAS_DOPPLER = 0, _PER_TIME_CONSTANT + 1, FEATURES - 6

_RING_M = 0.16
_RINGS = _SECTORS = 128  # The last ring, at 20 m, also takes whatever is beyond it.
_SECTOR_M, _SECTOR_RAD = 0.3, 0.04  # A sector's width is the sum of these two.
_LISTED_S = 3.0  # How long after its last point a cell may be shown to the network.
_INTENSITIES = 32  # Recent quantiles, against which an intensity is ranked.

# A cell's sums.
(_COUNT, _MOVING, _FRAMES, _X, _Y, _Z, _ZZ, _R, _RR, _V, _VV, _SPEED, _RANK, _AHEAD) = range(14)
_SUMS = 14
# What a grid keeps of the whole stream.
_CLOCK, _LISTED, _HAS_DOPPLER, _RANKED, _FRAME_COUNTS = range(5)
_NOW, _FAST, _MEDIUM = range(3)


class CellInputs(NamedTuple):
    """The network's input buffers, without the batch axis."""

    features: Floats
    """(slots, FEATURES)."""
    geometry: Floats
    """(slots, GEOMETRY_COLUMNS)."""
    mask: Floats
    """(slots,): 1 where a slot holds a cell. Those slots come first."""


class CellGrid:
    """The history of one stream's points."""

    def __init__(self, mount: Mount) -> None:
        boresight = Mount(yaw_rad=mount.yaw_rad, tilt_rad=mount.tilt_rad).room_from_sensor[:, 1]
        self._sensor = np.array([*mount.position_m, *boresight, 0.0, mount.yaw_rad])
        """Its position, its boresight, its height or 0 if that is unknown, and its yaw."""
        self.level(mount)
        self.reset()

    def level(self, pose: Mount | None) -> None:
        """Take the sensor's height from `pose`."""
        height_m = pose.position_m[2] if pose else 0.0
        self._sensor[6] = height_m * (height_m >= MIN_SENSOR_HEIGHT_M)

    def reset(self) -> None:
        # Few cells are ever used, and NumPy would ask for huge pages, which makes most resident.
        shape = (CELLS, len(TIME_CONSTANTS_S), _SUMS)
        self._sums = np.frombuffer(mmap.mmap(-1, 8 * math.prod(shape), access=mmap.ACCESS_COPY))
        self._sums = self._sums.reshape(shape)
        self._times = np.zeros((CELLS, 2))
        """When each cell last had a point, and when its sums were last decayed."""
        self._listed = np.empty(CELLS, np.int64)
        self._intensities = np.empty(_INTENSITIES, np.float32)
        self._stream = np.zeros(_FRAME_COUNTS + len(TIME_CONSTANTS_S))

    def advance(self, elapsed_s: float) -> None:
        """Take a frame with no points."""
        _advance(max(elapsed_s, 1e-3), self._sums, self._times, self._listed, self._stream)

    def update(
        self, cloud: Floats, elapsed_s: float, inputs: CellInputs, *, has_elevation: bool
    ) -> tuple[Ints, Ints]:
        """Add a cloud, (points, 5), and fill `inputs`.

        Gives the cell of each point, (points,), and the cell in each slot that is used.
        """
        return _update(
            cloud,
            max(elapsed_s, 1e-3),
            has_elevation,
            self._sensor,
            self._sums,
            self._times,
            self._listed,
            self._intensities,
            self._stream,
            *inputs,
        )


@kernel()
def cell_of(x: float, y: float, yaw_rad: float) -> int:
    """The index of the cell at (x, y) metres from a sensor. The cells turn with its yaw."""
    ring = min(int(math.hypot(x, y) / _RING_M), _RINGS - 1)
    radius_m = (ring + 0.5) * _RING_M
    sectors = min(
        max(round(2 * math.pi * radius_m / (_SECTOR_M + _SECTOR_RAD * radius_m)), 1), _SECTORS
    )
    sector = math.floor((math.atan2(x, y) + yaw_rad) / (2 * math.pi) * sectors + 0.5) % sectors
    return ring * _SECTORS + sector


@kernel()
def _update(
    cloud: Floats,
    elapsed_s: float,
    has_elevation: bool,
    sensor: Floats,
    sums: Floats,
    times: Floats,
    listed: Ints,
    intensities: Floats,
    stream: Floats,
    features: Floats,
    geometry: Floats,
    mask: Floats,
) -> tuple[Ints, Ints]:
    _advance(elapsed_s, sums, times, listed, stream)
    ranks = _ranks(cloud[:, INTENSITY], intensities, stream)
    point_cells = np.empty(len(cloud), np.int64)
    for i in range(len(cloud)):
        point_cells[i] = _add(
            cloud[i], ranks[i], has_elevation, sensor, sums, times, listed, stream
        )
    shown = _most_recent(listed[: int(stream[_LISTED])], len(mask), sums, times, stream[_CLOCK])
    features[:], geometry[:], mask[:] = 0, 0, 0
    for slot, cell in enumerate(shown):
        mask[slot] = 1
        _describe(features[slot], geometry[slot], sums[cell], stream[_FRAME_COUNTS:])
        row, age_s = features[slot, FEATURES - 9 :], stream[_CLOCK] - times[cell, 0]
        row[0], row[1], row[2] = (
            math.sqrt(age_s),
            min(stream[_CLOCK] / 4, 2.0),
            min(elapsed_s, 0.4) * 5,
        )
        row[3], row[4], row[5] = stream[_HAS_DOPPLER], has_elevation, stream[_RANKED] > 0
        if sensor[6] and has_elevation:
            row[6], row[7] = 1, min(max(geometry[slot, Z] + sensor[6], -2.0), 4.0) - 1
        row[8] = -sensor[5]
    return point_cells, shown


@kernel()
def _advance(elapsed_s: float, sums: Floats, times: Floats, listed: Ints, stream: Floats) -> None:
    """Decay the listed cells, and take off the list those that have long had no point."""
    stream[_CLOCK] += elapsed_s
    kept = 0
    for cell in listed[: int(stream[_LISTED])]:
        if stream[_CLOCK] - times[cell, 0] < _LISTED_S:
            listed[kept], times[cell, 1] = cell, stream[_CLOCK]
            kept += 1
    stream[_LISTED] = kept
    for scale, constant_s in enumerate(TIME_CONSTANTS_S):
        left = math.exp(-elapsed_s / constant_s)
        stream[_FRAME_COUNTS + scale] = stream[_FRAME_COUNTS + scale] * left + 1
        for cell in listed[:kept]:
            for column in range(_SUMS):
                sums[cell, scale, column] *= left


@kernel()
def _ranks(intensity: Floats, recent: Floats, stream: Floats) -> Floats:
    """Each intensity's rank among recent frames', from -1 to 1, so that its unit plays no part."""
    ranks, ordered = np.zeros(len(intensity)), np.sort(intensity[~np.isnan(intensity)])
    if not len(ordered):
        return ranks
    for eighth in (1, 3, 5, 7):
        recent[int(stream[_RANKED]) % len(recent)] = ordered[eighth * len(ordered) // 8]
        stream[_RANKED] += 1
    known = min(int(stream[_RANKED]), len(recent))
    for i in range(len(intensity)):
        balance = 0
        for j in range(known):
            balance += int(recent[j] < intensity[i]) - int(recent[j] > intensity[i])
        ranks[i] = balance / known
    return ranks


@kernel()
def _add(
    point: Floats,
    rank: float,
    has_elevation: bool,
    sensor: Floats,
    sums: Floats,
    times: Floats,
    listed: Ints,
    stream: Floats,
) -> int:
    x, y, z = point[0] - sensor[0], point[1] - sensor[1], point[2] - sensor[2]
    cell, now_s = cell_of(x, y, sensor[7]), stream[_CLOCK]
    if times[cell, 1] < now_s:  # It is not listed, so its sums have not been decayed.
        for scale, constant_s in enumerate(TIME_CONSTANTS_S):
            sums[cell, scale] *= math.exp((times[cell, 1] - now_s) / constant_s)
        listed[int(stream[_LISTED])] = cell
        stream[_LISTED] += 1
    first = times[cell, 0] < now_s
    times[cell, 0] = times[cell, 1] = now_s
    range_m = math.sqrt(x * x + y * y + z * z) + 1e-6
    ahead = (x * sensor[3] + y * sensor[4] + z * sensor[5]) / range_m
    z *= has_elevation
    doppler = np.float64(point[DOPPLER])
    radial_mps = 0.0 if math.isnan(doppler) else min(max(doppler, -4.0), 4.0)
    stream[_HAS_DOPPLER] = not math.isnan(doppler)
    values = (
        1.0, 1.0 * (abs(radial_mps) > MOVING_MPS), 1.0 * first, x, y, z, z * z,
        range_m, range_m**2, radial_mps, radial_mps**2, abs(radial_mps), rank, ahead,
    )  # fmt: skip
    for scale in range(len(TIME_CONSTANTS_S)):
        for column in range(_SUMS):
            sums[cell, scale, column] += values[column]
    return cell


@kernel()
def _most_recent(cells: Ints, slots: int, sums: Floats, times: Floats, now_s: float) -> Ints:
    """The cells to show. Recency counts most, so that a strong body does not hide a weak one."""
    if len(cells) <= slots:
        return np.sort(cells)
    priority = np.empty(len(cells))
    for n, cell in enumerate(cells):
        fast = sums[cell, _FAST]
        weight = 0.25 + math.sqrt(math.sqrt(fast[_MOVING] + 0.02 * fast[_COUNT]))
        priority[n] = weight / (1 + 4 * (now_s - times[cell, 0]))
        priority[n] += 0.03 * math.sqrt(sums[cell, _MEDIUM, _FRAMES]) - 1e-12 * cell
    return np.sort(cells[priority >= np.partition(priority, -slots)[-slots]])[:slots]


@kernel()
def _describe(features: Floats, geometry: Floats, sums: Floats, frame_counts: Floats) -> None:
    fast = sums[_FAST]
    for column, total in enumerate((_X, _Y, _Z, _R, _V)):
        geometry[column] = fast[total] / fast[_COUNT]
    x, y = np.float64(geometry[X]), np.float64(geometry[Y])
    floor_range_m = math.hypot(x, y) + 1e-6
    geometry[BEARING_X], geometry[BEARING_Y] = x / floor_range_m, y / floor_range_m
    for scale in range(len(TIME_CONSTANTS_S)):
        own, row = sums[scale], features[scale * _PER_TIME_CONSTANT :]
        if own[_COUNT] <= 0:
            continue
        each = 1 / own[_COUNT]
        z, range_m, radial_mps = own[_Z] * each, own[_R] * each, own[_V] * each
        row[0] = math.sqrt(math.sqrt(own[_COUNT] / frame_counts[scale]))
        row[1], row[2] = own[_MOVING] * each, 1.5 * own[_FRAMES] / frame_counts[scale]
        row[3], row[4] = _squashed(z, 2.0), _squashed(_deviation(own[_ZZ] * each, z), 0.5)
        row[5] = _squashed(range_m - geometry[RANGE], 0.1)
        row[6] = _squashed(_deviation(own[_RR] * each, range_m), 0.08)
        row[7], row[8] = _squashed(radial_mps, 0.8), _squashed(own[_SPEED] * each, 0.4)
        row[9], row[10] = _squashed(_deviation(own[_VV] * each, radial_mps), 0.4), own[_RANK] * each
    row = features[len(TIME_CONSTANTS_S) * _PER_TIME_CONSTANT :]
    row[0], row[1] = _squashed(floor_range_m, 4.0) * 2 - 2, geometry[Z] / geometry[RANGE] * 2
    row[2] = 3 * (1 - fast[_AHEAD] / fast[_COUNT])


@kernel()
def _deviation(mean_square: float, mean: float) -> float:
    return math.sqrt(max(mean_square - mean * mean, 0.0))


@kernel()
def _squashed(value: float, scale: float) -> float:
    """From -2 to 2, and 1 at `scale`."""
    return 2 * value / (abs(value) + scale)
