"""The mount that the room learns from a walk, and whether the walk was enough to trust it."""

import math
from dataclasses import dataclass

import numpy as np

from milliflow.config import Mount
from milliflow.errors import InputError
from milliflow.inference.features import WALKER_HEIGHT_M
from milliflow.preprocess.elevation import ElevationCheck
from milliflow.room.floor import MISMATCH_M, MISMATCH_RAD
from milliflow.setup.survey import Survey
from milliflow.setup.walk import Walk

LEAST_WALKING_S = 10.0
TILT_ERROR_DEG, HEIGHT_ERROR_M = 9, 0.4
"""The largest errors on real radars, from `benchmarks/simulated_mount.py`."""
ESTIMATED_HEIGHT = (
    f"The height is an estimate, and may be {HEIGHT_ERROR_M} m off. Measure from the floor to "
    "the middle of the antennas, and give --height METRES"
)

_LEAST_SPAN_M = 1.0  # Between the mean distances of the floor's rows: a path of about 1.5 m.
_LEAST_ROW_S = 0.5
_ADULT_M = 1.71  # The mean height of the people whose points are at `WALKER_HEIGHT_M`.
_STARTS_RAD = (0.0, math.pi / 4, math.pi / 2, -math.pi / 4)
_ROUGHLY_LEVEL_RAD = math.radians(35)
_STEEPEST_RAD = 1.6  # As `Mount` allows.
_REMEDY = "Walk alone towards the radar and away from it, between 1.5 and 4.5 m, for a minute"


class UnusableWalk(InputError):  # noqa: N818
    """The walk cannot show the mount."""


@dataclass(frozen=True)
class Measured:
    """What the user knows better than a walk can show."""

    height_m: float | None = None
    tilt_rad: float | None = None
    person_height_m: float | None = None
    saved_height_m: float | None = None
    """From the user's settings. It stays unless the walk clearly contradicts it."""

    def keeps_saved_height(self, learnt: Mount) -> bool:
        if self.height_m is not None or self.saved_height_m is None:
            return False
        return abs(learnt.position_m[2] - self.saved_height_m) <= MISMATCH_M

    def over(self, mount: Mount) -> Mount:
        height_m = self.saved_height_m if self.keeps_saved_height(mount) else self.height_m
        height_m = mount.position_m[2] if height_m is None else height_m
        return posed(mount, height_m, mount.tilt_rad if self.tilt_rad is None else self.tilt_rad)


def posed(mount: Mount, height_m: float, tilt_rad: float) -> Mount:
    pose = {
        "position_m": (*mount.position_m[:2], round(height_m, 3)),
        "tilt_rad": round(max(-_STEEPEST_RAD, min(tilt_rad, _STEEPEST_RAD)), 4),
    }
    return Mount.model_validate(mount.model_dump() | pose | {"provisional": False})


def learn_mount(walk: Walk, person_height_m: float | None = None) -> Mount:
    """The given mount, with the height and tilt that the walk shows. The given ones play no part.

    It raises `UnusableWalk` if the walk cannot show them.
    """
    given, elevation = walk.config.mount, ElevationCheck()
    if not any(len(frame.xyz) for frame in walk.frames):
        raise UnusableWalk("the radar saw nothing. Check that it faces the room")
    if not any(elevation.update(frame.xyz) for frame in walk.frames):
        raise UnusableWalk(
            "this radar measures no elevation, which its height and tilt need. On a TI board, "
            "enable all three transmitters"
        )
    learnt = _checked(_best_survey(walk, given))
    taller = 0.0 if person_height_m is None else person_height_m / _ADULT_M - 1
    return posed(learnt, round(learnt.position_m[2] + WALKER_HEIGHT_M * taller, 2), learnt.tilt_rad)


def _best_survey(walk: Walk, given: Mount) -> Survey:
    """The tracker follows a walker well only in points that are roughly level.

    A level start suits most radars, and repeating it under its own estimate adds to the error.
    """
    surveys = []
    for tilt_rad in _STARTS_RAD:
        survey = Survey.of(walk, posed(given, 0.0, tilt_rad))
        is_enough = _counted_s(survey) >= LEAST_WALKING_S and _agrees_with_start(survey)
        if not tilt_rad and (is_enough or _lies_on_its_side(survey)):
            return survey
        surveys.append(survey)
    agreeing = [survey for survey in surveys if _agrees_with_start(survey)]
    best = max(agreeing or surveys[:1], key=_counted_s)
    return best if _counted_s(best) >= LEAST_WALKING_S else surveys[0]


def _agrees_with_start(survey: Survey) -> bool:
    learnt, start = survey.floor.learnt, survey.floor.given
    if learnt is None or learnt.tilt_rad > math.pi / 2 + MISMATCH_RAD:  # It would face the wall.
        return False
    return abs(learnt.tilt_rad - start.tilt_rad) < _ROUGHLY_LEVEL_RAD


def _counted_s(survey: Survey) -> float:
    """The walking that the floor has learnt from. It takes only points that spread in height."""
    return sum(seconds for seconds, _, _ in survey.floor.state.learnt.values())


def _checked(survey: Survey) -> Mount:
    floor = survey.floor
    rows = floor.state.learnt.values()
    if _lies_on_its_side(survey):
        raise UnusableWalk(
            "the walker is wider than tall, so the radar seems to lie on its side. Set "
            "mount.roll_rad to 1.571 or -1.571, whichever puts the head up"
        )
    if floor.learnt is None or _counted_s(survey) < LEAST_WALKING_S:
        if survey.walked_s > 2 * LEAST_WALKING_S:
            raise UnusableWalk(
                "the walker's points do not spread from head to feet, so they cannot show the "
                "floor. Measure the radar's height and tilt, and set them yourself"
            )
        walked_s = math.floor(_counted_s(survey))
        raise UnusableWalk(
            f"the radar saw someone walking for only {walked_s} s. {_REMEDY}. Check that it faces "
            "the room, and not the ceiling"
        )
    distances_m = [ahead_m for seconds, ahead_m, _ in rows if seconds >= _LEAST_ROW_S] or [0.0]
    if max(distances_m) - min(distances_m) < _LEAST_SPAN_M:
        raise UnusableWalk(
            f"the walker stays between {min(distances_m):.1f} and {max(distances_m):.1f} m, which "
            f"cannot show the tilt. {_REMEDY}"
        )
    return floor.learnt


def _lies_on_its_side(survey: Survey) -> bool:
    yaw_rad = survey.config.mount.yaw_rad
    axes = np.array([(math.cos(yaw_rad), math.sin(yaw_rad), 0), (0, 0, 1)]).T
    spreads = [(step.points @ axes).std(0) for step in survey.steps if len(step.points) > 2]
    if survey.walked_s < LEAST_WALKING_S / 2 or not spreads:
        return False
    wide, tall = np.mean(spreads, 0)
    return bool(wide > 1.3 * tall)
