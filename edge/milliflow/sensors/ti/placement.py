"""A `.cfg`'s `sensorPosition` and `boundaryBox` as the default mount and region.

The conventions are those of TI's Applications Visualizer, which rotates each point by the
elevation tilt (positive looks down), then by the azimuth tilt (positive turns right), and adds the
height. The box is in the resulting axes, with z = 0 on the floor.
"""

import logging
import math
from collections.abc import Sequence
from typing import Any

from milliflow.config import Config, Mount, Region
from milliflow.errors import InputError
from milliflow.schema import validate

logger = logging.getLogger(__name__)

_REMEDY = "Correct the line, or set sensor.ti.placement = false"


def sensor_position(commands: Sequence[str]) -> Mount | None:
    """The mount that the commands give, if any. xWRL boards put x and y before the height."""
    numbers = _numbers(commands, "sensorPosition", counts=(3, 5))
    if numbers is None:
        return None
    *position_m, azimuth_deg, tilt_deg = [0.0, 0.0, *numbers][-5:]
    values = {
        "position_m": position_m,
        "yaw_rad": 0.0 - math.radians(azimuth_deg),
        "tilt_rad": math.radians(tilt_deg),
    }
    return validate(Mount, values, "the .cfg's sensorPosition")


def with_placement(config: Config, commands: Sequence[str]) -> Config:
    """`config` with the commands' mount and region in every key that the user left unset."""
    # TI's in-cabin demos, which define cuboids, measure the same line in a car's axes.
    if not config.sensor.ti.placement or any(line.startswith("cuboidDef") for line in commands):
        return config
    theirs = sensor_position(commands)
    defaults = {} if theirs is None else theirs.model_dump(exclude_unset=True)
    pose = {key: v for key, v in defaults.items() if key not in config.mount.model_fields_set}
    # Most people send TI's sample file as it is, so its height may not be theirs.
    provisional = "position_m" in pose and "provisional" not in config.mount.model_fields_set
    mount = config.mount.model_copy(update=pose | ({"provisional": True} if provisional else {}))
    box = _boundary_box(commands, theirs, mount)
    box = {key: span for key, span in box.items() if key not in config.region.model_fields_set}
    used = [f"mount.{key} = {_toml(value)}" for key, value in pose.items()]
    used += [f"region.{key} = {_toml(span)}" for key, span in box.items()]
    if not used:
        return config
    logger.info("Using the .cfg's %s. Any setting overrides these", ", ".join(used))
    return config.model_copy(
        update={"mount": mount, "region": config.region.model_copy(update=box)}
    )


def _boundary_box(commands: Sequence[str], theirs: Mount | None, mount: Mount) -> dict[str, Any]:
    """The box's limits along those axes that are still the `.cfg`'s under the user's `mount`."""
    numbers = _numbers(commands, "boundaryBox", counts=(6, 12))
    if numbers is None:
        return {}
    # Twelve numbers are two boxes. The region is the box around both.
    spans = {
        f"{axis}_m": (min(numbers[2 * k :: 6]), max(numbers[2 * k + 1 :: 6]))
        for k, axis in enumerate("xyz")
    }
    box = validate(Region, spans, "the .cfg's boundaryBox").model_dump(exclude_unset=True)
    if _floor_axes(mount) != _floor_axes(theirs or Mount()):
        del box["x_m"], box["y_m"]
    if not mount.position_m[2]:  # With no height, z = 0 is not the floor.
        del box["z_m"]
    return box


def _floor_axes(mount: Mount) -> tuple[object, ...]:
    return mount.position_m[:2], mount.yaw_rad, mount.roll_rad, mount.mirror, mount.x_forward


def _numbers(commands: Sequence[str], name: str, counts: tuple[int, ...]) -> list[float] | None:
    """The arguments of the last such command, which is the one that a board keeps."""
    lines = [line for line in commands if line.split()[:1] == [name]]
    if not lines:
        return None
    try:
        numbers = [float(word) for word in lines[-1].split()[1:]]
    except ValueError:
        numbers = []
    if len(numbers) not in counts:
        wanted = " or ".join(map(str, counts))
        raise InputError(f"the .cfg's {lines[-1][:80]!r} needs {wanted} numbers. {_REMEDY}")
    return numbers


def _toml(value: float | tuple[float, ...]) -> str:
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, tuple) else f"{value:.3g}"
