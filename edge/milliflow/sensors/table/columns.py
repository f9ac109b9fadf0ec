"""Which column is which, from the columns' names."""

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from milliflow.errors import InputError

_AXIS = "@ point@ coord@ @coord @coordinate p@ pos@ @pos position@ @position"
# Earlier names are preferred, and a role's own name wins over all the others.
_NAMES_OF_ROLE = {
    **{axis: _AXIS.replace("@", axis) for axis in "xyz"},
    "range": "range r rng distance dist",
    "azimuth": "azimuth azimuthangle azangle azim azi az",
    "elevation": "elevation elevationangle elangle elev elv ele el",
    "doppler": "doppler dopplervelocity dopplerspeed radialvelocity radialspeed velocity vel v vr "
    "vradial vdoppler dop rangerate radialvel dopplervel",
    "intensity": "intensity snr power amplitude amp magnitude peakval peakvalue peak strength "
    "signalstrength rcs energy",
    "frame": "frame framenumber framenum frameno framenr frameid frameidx frameindex framecount "
    "framecounter radarframeidx frames numframe fid fn seq",
    "index": "pointid pointidx pointindex detobj objid objectid index idx",
    "time": "time timestamp abstime unixtime epoch frametime stamp ts t datetime elapsed "
    "elapsedtime seconds hosttime systemtime timestamps",
    "cloud": "pointcloud points cloud detectedpoints pointclouds",
    "sensor": "sensorid sensor sensorname sensoridx sensorindex sensorno sensornumber radarid "
    "radar radarname radaridx radarindex radarno radarnumber deviceid device nodeid",
    "track id": "tid trackid targetid",
    "track velocity": "velx vx velocityx xvel",
    "track acceleration": "accx accelerationx xacc",
}
# These have other meanings too, so they count only where no name above has the role.
_LOOSE_NAMES_OF_ROLE = {
    "azimuth": "bearing horizontalangle angle",
    "elevation": "verticalangle pitch",
    "doppler": "dopplerv",
    "frame": "currentframe scan scanid",
    "cloud": "pc pcl pcd detections detectedobjects xyz radardata data",
}
_LOOSE_RANK = 100
_METRES = {
    "m meter meters metre metres": 1.0,
    "cm centimeters centimetres": 0.01,
    "mm millimeters millimetres": 0.001,
    "in inch inches": 0.0254,
    "ft feet": 0.3048,
}
_RADIANS = {"rad radian radians": 1.0, "deg degree degrees": math.pi / 180}
_UNITS_OF_ROLE = {
    **dict.fromkeys(("x", "y", "z", "range"), _METRES),
    **dict.fromkeys(("azimuth", "elevation"), _RADIANS),
    "doppler": {
        "mps ms ms1 msec": 1.0,
        "cms cmps": 0.01,
        "mms mmps": 0.001,
        "kmh kmhr kph": 1 / 3.6,
        "mph": 0.44704,
    },
    "time": {
        "s sec secs seconds": 1.0,
        "ms msec millis milliseconds": 1e-3,
        "us μs micros microseconds": 1e-6,
        "ns nanoseconds": 1e-9,
    },
    "intensity": {"db": 1.0},
}
_ROLE_FROM_NAME = {
    name: (role, rank)
    for table, first in ((_NAMES_OF_ROLE, 0), (_LOOSE_NAMES_OF_ROLE, _LOOSE_RANK))
    for role, names in table.items()
    for rank, name in enumerate(names.split(), start=first)
}
_SCALE_FROM_ROLE_AND_UNIT = {
    (role, unit): scale
    for role, scales in _UNITS_OF_ROLE.items()
    for units, scale in scales.items()
    for unit in units.split()
}
_ROS_PREFIX = re.compile(r"^(field\.|header\.)+")
_NOT_A_POINT = re.compile(r"(?i)tra?c?k|target|person|clust|centroid|box|joint|skel|keypoint|label")
# What may stand around the name of a point's value, as in `pc_x` and `rangeVal`.
_POINT_PREFIXES = "pointcloud points point pts pt pcl pc cloud detected detection det object obj"
_POINT_SUFFIX = re.compile(r"[\W_]*(?:val(?:ues?)?|est|list|array)$")


class Column(NamedTuple):
    position: int
    name: str
    role: str
    rank: int
    """0 for the role's own name, and higher for less likely ones."""
    scale: float | None
    """To metres, seconds, radians or metres per second, where the name gives a unit."""


@dataclass(frozen=True)
class Columns:
    """What each column of a table of points holds."""

    values: tuple[Column | None, ...]
    """x, y, z, Doppler and intensity; or range, azimuth, elevation, Doppler and intensity."""
    frames: list[Column]
    """Those that may number the frames, the likeliest first."""
    times: list[Column]
    """Those that may hold the time, the likeliest first."""
    index: Column | None
    """May count the points within each frame."""
    sensor: Column | None
    """Says which radar a row is from."""
    names: Sequence[str]
    """All that the file has, whether they are read or not."""
    spherical: bool
    tracked: bool
    """Whether some column belongs to a tracker's output."""
    ros: bool
    """Whether the names are those of a ROS message's fields."""
    doppler_in_mps: bool = False
    """Whether the format fixes Doppler's unit, so that its values need no check."""

    @property
    def labels(self) -> list[Column]:
        """The columns that say which frame a row belongs to."""
        return [*self.frames, *self.times, *filter(None, [self.index, self.sensor])]


@functools.lru_cache(maxsize=4096)
def classify(name: str) -> tuple[str, int, float | None] | None:
    """A name's role, rank and scale, from forms such as `Pos X [mm]`, `time_s` and `-y`."""
    text = _ROS_PREFIX.sub("", name[:100].casefold().strip()).replace("°", "deg")
    if meaning := _meaning(text):
        is_negated = text.startswith("-") and meaning[0] in ("x", "y", "z")
        return (*meaning[:2], -(meaning[2] or 1.0)) if is_negated else meaning
    text = _POINT_SUFFIX.sub("", text)
    stems = [text.removeprefix(p) for p in _POINT_PREFIXES.split() if text.startswith(p)] or [text]
    role, rank, scale = next(filter(None, map(_meaning, stems)), ("", 0, None))
    return (role, _LOOSE_RANK + rank, scale) if role in _UNITS_OF_ROLE and role != "time" else None


def _meaning(text: str) -> tuple[str, int, float | None] | None:
    if bracketed := re.fullmatch(r"(.+?)[(\[](.*)[)\]]", text):
        role, rank = _ROLE_FROM_NAME.get(_letters(bracketed[1]), ("", 0))
        scale = _SCALE_FROM_ROLE_AND_UNIT.get((role, _letters(bracketed[2])))
        # A length or a speed in some other unit, such as bins or pixels, is of no use.
        needs_unit = role in _UNITS_OF_ROLE and role not in ("time", "intensity")
        return (role, rank, scale) if role and (scale or not needs_unit) else None
    letters = _letters(text)
    if letters in _ROLE_FROM_NAME:
        return (*_ROLE_FROM_NAME[letters], None)
    if letters in ("ms", "millis", "milliseconds"):
        return "time", 99, 1e-3
    # Without a separator, `xin` or `vms` is more likely some other word.
    for cut in range(3 if letters == text else 1, len(letters)):
        role, rank = _ROLE_FROM_NAME.get(letters[:cut], ("", 0))
        if scale := _SCALE_FROM_ROLE_AND_UNIT.get((role, letters[cut:])):
            return role, rank, scale
    return None


def role_of(name: str) -> str:
    """A field of a struct, such as `log.x`, has the role of its last part."""
    return (classify(name) or classify(name.rpartition(".")[2]) or ("",))[0]


def is_not_a_point(name: str) -> bool:
    """Whether a name says that its coordinates are a track's, a skeleton's or a box's."""
    return _NOT_A_POINT.search(name) is not None


def columns_by_role(names: Sequence[str]) -> dict[str, list[Column]]:
    """Each role's columns, the likeliest first."""
    found: dict[str, list[Column]] = {role: [] for role in _NAMES_OF_ROLE}
    for position, name in enumerate(names):
        if meaning := classify(name):
            found[meaning[0]].append(Column(position, name.strip(), *meaning))
    for role, columns in found.items():
        columns.sort(key=lambda column: column.rank)
        found[role] = [column for column in columns if column.rank < _LOOSE_RANK] or columns
    return found


def missing_axes(found: dict[str, list[Column]]) -> str:
    """Which of x, y and z a table lacks. One with range and azimuth lacks none."""
    spherical = found["range"] and found["azimuth"]
    return "" if spherical else "".join(axis for axis in "xyz" if not found[axis])


def find_columns(names: Sequence[str], origin: object) -> Columns:
    """Raises, naming `origin`, unless the names say without doubt where the points are."""
    found, listed = columns_by_role(names), ", ".join(names)[:300]
    if missing := missing_axes(found):
        check_no_greek_angles(names, origin)
        raise InputError(
            f"{origin} has no {' or '.join(missing)} column: it names {listed}. Name x, y and z, "
            "or range, azimuth and elevation, in the file or with --columns"
        )
    tracked = bool(found["track id"] or found["track velocity"] or found["track acceleration"])
    if tracked:
        _set_tracks_aside(found, origin, listed)
    spherical = not all(found[axis] for axis in "xyz")
    if spherical:
        position = [_only(found[role], origin) for role in ("range", "azimuth", "elevation")]
        if not position[2]:
            check_no_greek_angles(names, origin)
    else:
        position = [*_cartesian([found[axis] for axis in "xyz"], origin)]
    # Only the rank of intensity is used, so any measure of strength will do.
    intensity = next(iter(found["intensity"]), None)
    return Columns(
        values=(*position, _only(found["doppler"], origin), intensity),
        frames=found["frame"],
        times=found["time"],
        index=next(iter(found["index"]), None),
        sensor=next(iter(found["sensor"]), None),
        names=names,
        spherical=spherical,
        tracked=tracked,
        ros=any(_ROS_PREFIX.match(name) or name == "%time" for name in names),
    )


def check_no_greek_angles(names: Sequence[str], origin: object) -> None:
    if angles := [name for name in names if re.match(r"(?i)(theta|phi)(?![a-z])", name)]:
        raise InputError(
            f"{origin} has {angles[0][:40]!r}, which is azimuth to some and elevation to others. "
            "Name range, azimuth and elevation, in the file or with --columns"
        )


def ambiguous(columns: Sequence[Column], origin: object) -> InputError:
    listed = " and ".join(f"{column.name!r} (column {column.position + 1})" for column in columns)
    return InputError(
        f"{origin} is ambiguous: {listed[:300]} could each be {columns[0].role}. Rename all but one"
    )


def _set_tracks_aside(found: dict[str, list[Column]], origin: object, listed: str) -> None:
    """Forget a track's position where the points have their own, and refuse a track alone."""
    others = {axis: [c for c in found[axis] if "pos" not in c.name.lower()] for axis in "xyz"}
    if not missing_axes(found | others):
        found.update(others)
    has_state = found["track acceleration"] or (found["track id"] and found["track velocity"])
    if has_state and not found["doppler"]:
        raise InputError(
            f"{origin} names the columns of a tracker's targets, not of points: {listed}. If some "
            "rows are points of another layout, keep only those and name their columns with "
            "--columns"
        )


def _only(columns: list[Column], origin: object) -> Column | None:
    likeliest = [column for column in columns if column.rank == 0] or columns
    if len(likeliest) > 1:
        raise ambiguous(likeliest, origin)
    return next(iter(likeliest), None)


def _cartesian(axes: list[list[Column]], origin: object) -> tuple[Column, ...]:
    """Where names differ only in case, as `Y` and a year's `y` do, neighbours are the answer."""
    if all(len(columns) == 1 for columns in axes):
        return tuple(columns[0] for columns in axes)
    _, ys, zs = ({column.position: column for column in columns} for columns in axes)
    runs = [
        (x, ys[x.position + 1], zs[x.position + 2])
        for x in axes[0]
        if x.position + 1 in ys and x.position + 2 in zs
    ]
    for columns in axes:
        names = [column.name for column in columns]
        case_only = len(set(names)) == len(names) and len({name.lower() for name in names}) == 1
        if len(columns) > 1 and not (case_only and len(runs) == 1):
            raise ambiguous(columns, origin)
    return runs[0]


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text)
