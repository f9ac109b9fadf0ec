"""Whether a radar is aimed so that it can work, for `setup` and for `doctor`."""

import math

from milliflow.room.floor import MISMATCH_RAD
from milliflow.setup.finding import Finding

UPSIDE_DOWN = "If the board is upside down, turn it, or set mount.roll_rad = 3.142"


def check_aim(tilt_rad: float) -> Finding | None:
    """The failure, if the radar looks too far up."""
    if tilt_rad >= -MISMATCH_RAD:
        return None
    return Finding(
        "fail",
        f"the radar looks towards the ceiling, about {describe_tilt(tilt_rad)}",
        f"Aim it level or a little down, so that it sees the floor. {UPSIDE_DOWN}",
    )


def describe_tilt(tilt_rad: float) -> str:
    degrees = round(math.degrees(tilt_rad))
    return f"{abs(degrees)} degrees {'up' if degrees < 0 else 'down'}"
