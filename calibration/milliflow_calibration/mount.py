"""A radar's height and tilt, from one person who walks towards it and away.

However far off they are, their echoes fill the same band of heights, from the floor to the top of
the head, and stand upright. The band's slope and the body's lean both give the tilt, and the band's
lower edge is the floor. A measured height fixes that edge, and so refines the tilt.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.optimize import least_squares
from scipy.special import expit
from scipy.stats import siegelslopes

from milliflow.arrays import Floats, Ints
from milliflow.config import Config, Mount
from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow_calibration.clouds import Clouds

MIN_SECONDS = 10.0
MIN_SPAN_M = 1.5
MAX_TILT_RAD = math.radians(60)
MAX_HEIGHT_ERROR_M = 0.1
MAX_TILT_ERROR_RAD = math.radians(3)
MAX_HEIGHT_MISMATCH_M = 0.35
"""How far an imaging radar's own estimate may lie from a measured height."""
MAX_FLOOR_GHOSTS = 0.6
"""Floor multipath denser than this cannot be told from legs."""

_WIDE_BOX_M = {"x_m": (-4.0, 4.0), "y_m": (0.3, 6.0), "z_m": (-4.0, 4.0)}
_WALKING_MPS = 0.25
_COLUMN_M = 0.5
_HALF_BODY_M = 0.9
_BLOCKS = 20
_DISTANCES = 10
_HEIGHTS_M = np.linspace(-1.5, 1.3, 71)
_ADULT_M = (1.71, 0.1)
"""The mean of adults' heights, and its deviation."""
_TAPE_ERROR_M = 0.01
# Where echoes begin and end, as shares of a person's height.
_FEET, _SHOULDERS, _CROWN = 0.045, 0.82, 0.96
_POSTURE_RAD = {True: math.radians(1.0), False: math.radians(1.5)}
"""By whether the radar images: how far an upright body may seem to lean."""
_MODEL_ERROR_M, _MODEL_ERROR_RAD = 0.04, math.radians(1.0)
_OVERDISPERSION = 3.0
"""One echo gives several points, so the errors of the counts are scaled up by this factor."""
_REMEDY = "Walk alone towards the radar and away from it, between 1.5 and 4.5 m, for a minute"


@dataclass(frozen=True)
class MountFit:
    mount: Mount
    height_error_m: float
    tilt_error_rad: float
    stature_m: float


class _Band(NamedTuple):
    """The density of echoes over height. Heights are from the walker's middle."""

    floor_m: float
    slope: float
    stature_m: float
    head: float
    """How dense a head's echoes are beside a trunk's."""
    feet_blur_m: float
    top_blur_m: float
    blur_rad: float
    ghosts_below: float
    ghosts_above: float
    rise: float
    bulge: float
    """These two shape the density along the body."""
    beam_aim: float
    beam_fall: float
    """These two shape it over elevation, as the antennas do."""
    specular: float
    """How much denser it is at the radar's own height, where a body faces it squarely."""

    def shares(self, distance_m: Floats, height_m: Floats, radar_m: float) -> Floats:
        """(distances, heights), summing to 1 at each distance."""
        up_m = height_m - self.floor_m - self.slope * distance_m
        range_m = np.hypot(distance_m, height_m - radar_m)
        sine = (height_m - radar_m) / range_m - self.slope
        low, high = (
            np.hypot(blur_m, self.blur_rad * range_m)
            for blur_m in (self.feet_blur_m, self.top_blur_m)
        )
        above_feet = expit((up_m - _FEET * self.stature_m) / low)
        trunk, head = (expit((at * self.stature_m - up_m) / high) for at in (_SHOULDERS, _CROWN))
        along = (up_m / self.stature_m).clip(0, 1) - 0.5
        shape = (
            self.rise * along + self.bulge * along**2 + self.specular * np.exp(-((sine / 0.2) ** 2))
        )
        shape += self.beam_aim * sine - self.beam_fall * sine**2
        body = above_feet * (trunk + self.head * (head - trunk)) * np.exp(shape)
        ghosts = self.ghosts_below * (1 - above_feet) + self.ghosts_above * above_feet
        density = body / (body.sum(axis=1, keepdims=True) + 1e-12) + ghosts / len(height_m)
        return np.asarray(density / density.sum(axis=1, keepdims=True))


_START = _Band(-1.0, 0.0, 1.7, 0.5, 0.03, 0.03, 0.01, 0.05, 0.02, 0.0, 0.0, 0.0, 0.5, 0.0)
_LOWER_BOUNDS = _Band(
    -2.0, -0.5, 0.9, 0.02, 0.01, 0.01, 0.0, 1e-4, 1e-4, -6.0, -9.0, -6.0, 0.0, -0.01
)
_UPPER_BOUNDS = _Band(0.0, 0.5, 2.4, 1.0, 0.08, 0.08, 0.06, 1.0, 1.0, 6.0, 3.0, 6.0, 9.0, 2.0)


def with_wide_search(config: Config) -> Config:
    """The usual box, and any region, would cut off the feet of someone seen from above."""
    box = {name: span for name, span in _WIDE_BOX_M.items() if getattr(config.radar, name) is None}
    region = config.region.model_copy(update=dict.fromkeys(_WIDE_BOX_M))
    return config.model_copy(
        update={"radar": config.radar.model_copy(update=box), "region": region}
    )


def check_measurable(height_m: float | None, *, imaging: bool) -> None:
    """A radar that is not `imaging` gives one elevation for each range and speed, blurring feet."""
    if height_m is None and not imaging:
        raise InputError(
            "only a Vayyar radar sees the floor well enough to find the height. Measure "
            "from the floor to the middle of the antennas, and give --height METRES. The walk then "
            "gives the tilt"
        )


def fit_mount(
    clouds: Clouds,
    given: Mount,
    stature_m: float | None = None,
    *,
    imaging: bool,
    height_m: float | None = None,
) -> MountFit:
    """`height_m`, and everything in `given` but its height and tilt, is taken as true and kept."""
    check_measurable(height_m, imaging=imaging)
    roll_and_mirror = given.model_copy(update={"tilt_rad": 0.0, "yaw_rad": 0.0}).room_from_sensor[
        :, :3
    ]
    clouds = replace(
        clouds, frames=[_moving_points(frame, roll_and_mirror) for frame in clouds.frames]
    )
    track = _track(clouds)
    _check_upright(clouds, track)
    _, ahead_m, up_m = track[np.isfinite(track[:, 0])][:: len(track) // 500 + 1].T
    tilt_rad = math.atan(siegelslopes(up_m, ahead_m).slope)
    prior = _ADULT_M if stature_m is None else (stature_m, _TAPE_ERROR_M)

    def iterate(tilt_rad: float, rounds: int, height_m: float | None) -> MountFit:
        for _ in range(rounds):
            if not abs(tilt_rad) <= MAX_TILT_RAD:
                raise InputError(
                    "the radar seems to be tilted by over 60 degrees, where it sees no feet. "
                    "Measure its height, and set mount.position_m and mount.tilt_rad yourself"
                )
            column = _Column.of(clouds, track, tilt_rad)
            band, errors = _fit_band(column, prior, _POSTURE_RAD[imaging], height_m)
            tilt_rad += math.atan(band.slope)
        if band.ghosts_below > MAX_FLOOR_GHOSTS:
            raise InputError(
                "the floor mirrors the walker so strongly that their feet cannot be found. Measure "
                "the height and tilt, and set mount.position_m and mount.tilt_rad yourself"
            )
        above_m = -(band.floor_m + column.middle_m) if height_m is None else height_m
        position_m = (*given.position_m[:2], round(above_m, 3))
        return MountFit(
            given.model_copy(update={"position_m": position_m, "tilt_rad": round(tilt_rad, 4)}),
            math.hypot(errors[0], _MODEL_ERROR_M) if height_m is None else _TAPE_ERROR_M,
            math.hypot(errors[1], _MODEL_ERROR_RAD),
            band.stature_m,
        )

    found = free = iterate(tilt_rad, 3, None)
    if height_m is not None:
        if imaging and abs(free.mount.position_m[2] - height_m) > MAX_HEIGHT_MISMATCH_M:
            raise InputError(
                f"the walk does not fit a radar {height_m:g} m up: it suggests "
                f"{free.mount.position_m[2]:.1f} m. Check --height, and walk again on a level floor"
            )
        found = iterate(free.mount.tilt_rad, 2, height_m)
    if not found.tilt_error_rad <= MAX_TILT_ERROR_RAD:
        raise InputError(f"this walk leaves the tilt unsure. {_REMEDY}")
    if not found.height_error_m <= MAX_HEIGHT_ERROR_M:
        raise InputError("this walk leaves the height unsure. Measure it, and give --height METRES")
    return found


def _moving_points(frame: Frame, rotation: Floats) -> Frame:
    """Rotate a frame, and drop the points with zero Doppler, which are furniture."""
    moves = slice(None) if frame.doppler is None else frame.doppler != 0
    return Frame(frame.time_s, frame.xyz[moves] @ rotation.T, number=frame.number)


def _track(clouds: Clouds) -> Floats:
    """(frames, 3): where the walker is. NaN while they stand, since they may not be upright."""
    centres, frames = clouds.centres(), np.arange(len(clouds.frames))
    seen, half = np.isfinite(centres[:, 0]), max(round(0.5 / clouds.period_s), 1)
    track = np.full_like(centres, np.nan)
    if seen.any():  # The median drops the moments at which a ghost was stronger than the walker.
        steady = median_filter(centres[seen], (2 * half + 1, 1))
        track = np.column_stack([np.interp(frames, frames[seen], axis) for axis in steady.T])
    places = track[:, 0] + 1j * np.hypot(track[:, 1], track[:, 2])
    before, after = (places.take(frames + step, mode="clip") for step in (-half, half))
    walking = seen & (np.abs(after - before) > _WALKING_MPS * 2 * half * clouds.period_s)
    if (seconds := walking.sum() * clouds.period_s) < MIN_SECONDS:
        raise InputError(f"the radar saw someone walking for only {seconds:.0f} s. {_REMEDY}")
    track[~walking] = np.nan
    near_m, far_m = np.percentile(places[walking].imag, (2, 98))
    if far_m - near_m < MIN_SPAN_M:
        raise InputError(
            f"the person stays between {near_m:.1f} and {far_m:.1f} m, which cannot show the "
            f"tilt. {_REMEDY}"
        )
    return track


def _check_upright(clouds: Clouds, track: Floats) -> None:
    xyz, frame = clouds.packed()
    apart = xyz - track[frame]
    wide, _, tall = apart[np.linalg.norm(apart, axis=1) < _HALF_BODY_M].std(axis=0)
    if wide > 1.3 * tall:
        raise InputError(
            "the walker is wider than tall, so the radar seems to lie on its side. Set "
            "mount.roll_rad to 1.571 or -1.571, whichever puts the head up"
        )


@dataclass(frozen=True, eq=False)
class _Column:
    """The points over and under the walker, levelled by a guess at the tilt."""

    xyz: Floats
    frame: Ints
    walker_m: Floats
    """(points,): how far ahead the walker then was."""
    middle_m: float

    @classmethod
    def of(cls, clouds: Clouds, track: Floats, tilt_rad: float) -> "_Column":
        level = Mount(tilt_rad=tilt_rad).room_from_sensor[:, :3].T
        xyz, frame = clouds.packed()
        xyz, walker = xyz @ level, track[frame] @ level
        inside = clouds.moving() & (np.linalg.norm((xyz - walker)[:, :2], axis=1) < _COLUMN_M)
        return cls(xyz[inside], frame[inside], walker[inside, 1], float(np.median(xyz[inside, 2])))

    def lean(self) -> tuple[float, float]:
        """The slope that would stand the body upright, and its standard error."""
        near = np.abs(self.xyz[:, 2] - self.middle_m) < _HALF_BODY_M
        frame = self.frame[near]
        ahead, up = (
            axis - np.bincount(frame, axis)[frame] / np.bincount(frame)[frame]
            for axis in self.xyz[near, 1:].T
        )
        slope = -float(ahead @ up / (up @ up))
        gradients = [part.sum() for part in np.array_split(up * (ahead + slope * up), _BLOCKS)]
        return slope, float(np.linalg.norm(gradients) / (up @ up))


def _fit_band(
    column: _Column, stature: tuple[float, float], posture_rad: float, above_m: float | None
) -> tuple[_Band, list[float]]:
    """The band, and the standard errors of its floor and slope."""
    distance_m, height_m = column.walker_m, column.xyz[:, 2] - column.middle_m
    radar_m, (lean, lean_error) = -column.middle_m, column.lean()
    lean_error = math.hypot(lean_error, posture_rad)
    which = np.argsort(np.argsort(distance_m)) * _DISTANCES // len(distance_m)
    distances_m = (np.bincount(which, distance_m) / np.bincount(which))[:, None]
    counts = np.histogram2d(which, height_m, (np.arange(len(distances_m) + 1), _HEIGHTS_M))[0]
    heights_m = (_HEIGHTS_M[1:] + _HEIGHTS_M[:-1]) / 2

    def residuals(values: Floats, scatter: float) -> Floats:
        band = _Band(*values)
        expected = counts.sum(axis=1, keepdims=True) * band.shares(distances_m, heights_m, radar_m)
        # Square roots give counts of any size the same variance.
        gaps = 2 * (np.sqrt(expected + 0.25) - np.sqrt(counts + 0.25)) / scatter
        priors = (band.stature_m - stature[0]) / stature[1], (band.slope - lean) / lean_error
        off_m = 0.0 if above_m is None else radar_m - band.floor_m - above_m
        return np.append(gaps, (*priors, off_m / _TAPE_ERROR_M))

    values, scatter = np.array(_START._replace(stature_m=stature[0])), _OVERDISPERSION
    for _ in range(2):
        found = least_squares(
            residuals,
            values,
            bounds=(_LOWER_BOUNDS, _UPPER_BOUNDS),
            x_scale="jac",
            ftol=1e-4,
            max_nfev=40,
            args=(scatter,),
        )
        values, scatter = found.x, _OVERDISPERSION * max(scatter * float(found.fun[:-3].std()), 1)
    jacobian = np.asarray(found.jac)
    covariance = np.linalg.inv(
        jacobian.T @ jacobian + np.diag(np.subtract(_UPPER_BOUNDS, _LOWER_BOUNDS) ** -2)
    )
    return _Band(*values.tolist()), np.sqrt(covariance.diagonal()[:2]).tolist()
