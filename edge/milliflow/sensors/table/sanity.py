"""Signs, in a file's first frames, that its columns do not mean what they seem to.

A cloud is (points, 5): x, y and z in metres, Doppler in metres per second, and intensity.
"""

import logging
import math
import re
from collections.abc import Iterator

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Mount, Region
from milliflow.errors import InputError
from milliflow.sensors.table.cells import ABSENT
from milliflow.sensors.table.columns import Column, Columns
from milliflow.sensors.table.grouping import comparable, number_or_nan
from milliflow.sensors.table.rows import Rows

logger = logging.getLogger(__name__)

FASTEST_MPS = 10.0

_ENOUGH_POINTS = 100
_ENOUGH_FRAMES = 10
_MOST_TRACKS = 3
# The tangent of 79 degrees: no radar sees a whole recording that far from straight ahead.
_OUT_OF_VIEW = 5.0
_OTHER_FORWARD_AXES = (
    ("x", "With --set, give mount.x_forward=true"),
    ("-y", "Name that column -y, in the file or with --columns, and it is negated"),
    ("z", "For a ceiling radar, give --set mount.tilt_rad=1.57. Otherwise swap the names"),
)
_LIKE_DOPPLER = re.compile(r"(?i)dop|radial|^(vr?|vel|velocity|speed)(?![a-z\d]|[\W_]+[xyz](\b|_))")


def check_order(labels: list[str], origin: object) -> None:
    """A counter may restart or wrap, but it seldom falls back, and never in alphabetical order."""
    numbers = np.array([number_or_nan(label, ".") for label in labels])
    falls = (np.diff(numbers) < 0).sum()
    is_text_sorted = labels == sorted(labels) and (falls > 1 or np.ptp(numbers) < 2 * len(labels))
    if falls > (0 if is_text_sorted else max(3, len(labels) / 4)):
        how = "not as text" if is_text_sorted else "lowest first"
        raise InputError(f"{origin} is not in order of frame. Sort its rows by number, {how}")


def of_one_sensor(blocks: Iterator[Rows], column: Column) -> Iterator[Rows]:
    seen: set[float | str] = set()
    for rows in blocks:
        seen |= set(map(comparable, set(rows.labels[column.position].tolist()))) - ABSENT
        if len(seen) > 1:
            raise InputError(
                f"{rows.place} {rows.lines[-1]}: the rows up to here are from several radars, as "
                f"{column.name!r} shows. Give each radar a file of its own"
            )
        yield rows


def check_not_tracks(clouds: list[Floats], columns: Columns, origin: object) -> None:
    """A tracker's log has a row or two for each frame, and neither Doppler nor intensity."""
    sizes = [len(cloud) for cloud in clouds if len(cloud)] or [0]
    x = columns.values[0]
    is_position = x is not None and "pos" in x.name.lower()
    one_position = is_position and len(sizes) >= _ENOUGH_FRAMES and max(sizes) == 1
    few_targets = columns.tracked and np.median(sizes) <= _MOST_TRACKS
    if (one_position or few_targets) and not any(columns.values[3:]):
        raise InputError(
            f"{origin} holds a tracker's targets, with a row for each person, and no point cloud. "
            "Record the radar's points"
        )


def check_coordinates(clouds: list[Floats], columns: Columns, mount: Mount, origin: object) -> None:
    """Refuse what is not in metres, or does not have y forward where nothing else turns it."""
    xyz = np.concatenate(clouds)[:, :3].astype(float)
    xyz = xyz[np.isfinite(xyz).all(1) & xyz.any(1)]
    if not len(xyz):
        return
    distance = float(np.median(np.abs(xyz).max(1)))
    if not 0.02 < distance < Region().range_m[1]:
        raise InputError(
            f"{origin} does not seem to be in metres: a typical point is {distance:.4g} from the "
            "radar. Convert it, or put the unit in the column names, as in x_mm or x_cm"
        )
    if mount.turns_axes or columns.ros or columns.spherical or len(xyz) < _ENOUGH_POINTS:
        return
    others = xyz * (1, -1, 1)
    typical = np.median(others, 0)
    ahead = np.where((others < 0).mean(0) < 0.01, typical, 0)
    axis = int(ahead.argmax())
    y_is_not_forward = (xyz[:, 1] < 0).mean() > 0.2 or ahead[axis] > _OUT_OF_VIEW * abs(typical[1])
    if (
        ahead[axis] > 0.5
        and y_is_not_forward
        and not (axis == 1 and math.cos(mount.yaw_rad) < -0.7)
    ):
        name, remedy = _OTHER_FORWARD_AXES[axis]
        raise InputError(
            f"{name} seems to be forward in {origin}, where milliflow has y forward. {remedy}"
        )


def radians_per_unit(angles: Floats, origin: object) -> float:
    """The unit of angles whose names give none. A radar sees at most 90 degrees to either side."""
    sizes = np.abs(angles[np.isfinite(angles)])
    widest = float(np.quantile(sizes, 0.99)) if sizes.size else 0.0
    if widest <= 1.6:
        return 1.0
    if 2 * math.pi < widest <= 92:
        return math.pi / 180
    raise InputError(
        f"{origin} has angles of up to {widest:.4g}, which are not plainly radians or degrees from "
        "straight ahead. Put the unit in the column names, as in azimuth_deg or azimuth_rad"
    )


def doppler_is_usable(clouds: list[Floats], columns: Columns, origin: object) -> bool:
    """Wrong Doppler is worse than none, so warn of any that is plainly not in m/s."""
    doppler = np.concatenate(clouds)[:, 3].astype(float)
    doppler, column = doppler[np.isfinite(doppler)], columns.values[3]
    name = column.name if column else next(filter(_LIKE_DOPPLER.search, columns.names), None)
    if name and not column:
        problem = (
            "is not a speed for each point in a known unit, such as doppler_mps or doppler_cms"
        )
    elif len(doppler) < _ENOUGH_POINTS or columns.doppler_in_mps:
        return bool(column)
    elif np.quantile(np.abs(doppler), 0.9) > FASTEST_MPS:
        problem = "is too large for m/s. If it has another unit, name it, as in doppler_cms"
    elif (doppler == doppler.round()).all() and doppler.min() < 0 and doppler.max() > 1:
        problem = "holds whole numbers, which look like bins. Convert it to m/s"
    elif not doppler.any() and _something_moves(clouds):
        problem = "is always 0 although the points move"
    else:
        return True
    logger.warning("%s: going on without Doppler, because %r %s", origin, name, problem)
    return False


def _something_moves(clouds: list[Floats]) -> bool:
    """Clutter's centre jumps about at random from frame to frame, while a body's drifts."""
    finite = [cloud[np.isfinite(cloud[:, :3]).all(1), :3].astype(float) for cloud in clouds]
    centres = np.array([xyz.mean(0) for xyz in finite if len(xyz)])
    if len(centres) < 30:
        return False
    centres -= centres.mean(0)
    return bool(((centres[1:] * centres[:-1]).sum(0) > 0.4 * (centres**2).sum(0) + 1e-3).any())
