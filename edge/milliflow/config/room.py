"""Where the radar is, which points count, and the places in the room."""

import math
import unicodedata
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from milliflow.arrays import Floats
from milliflow.errors import InputError
from milliflow.schema import Strict


def _ascending(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] >= span[1]:
        raise ValueError("give [low, high] with low below high")
    return span


def _printable(name: str) -> str:
    if not name.strip() or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise ValueError("give a name that is not blank and has no control characters")
    return name


MAX_PEOPLE = 8
DEFAULT_HOLD_S = 1800.0
MAX_ZONES = 32
MIN_SENSOR_HEIGHT_M = 0.3
"""A mount that is lower than this is taken not to say how high above the floor the sensor is."""
MAX_SENSOR_HEIGHT_M = 4
"""For a height that is typed into `setup` or the editor. More is likely to be in another unit."""

Name = Annotated[str, Field(max_length=64), AfterValidator(_printable)]
Span = Annotated[tuple[float, float], AfterValidator(_ascending)]
Angle = Annotated[float, Field(ge=-2 * math.pi, le=2 * math.pi)]


class Mount(Strict):
    """The sensor's pose in the room, applied from the last field to the first."""

    position_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    yaw_rad: Angle = 0.0
    """Positive turns left, seen from above."""
    tilt_rad: Annotated[float, Field(ge=-1.6, le=1.6)] = 0.0
    """Positive looks down."""
    roll_rad: Angle = 0.0
    """Positive turns clockwise, seen from behind the sensor."""
    mirror: bool = False
    """Swap left and right."""
    x_forward: bool = False
    """The source has x forward and y left, as ROS does."""
    reverse_doppler: bool = False
    """The source's Doppler is positive towards the radar."""
    provisional: bool = False
    """The height and tilt may be only a sample's, as in a `.cfg`. They set the axes, but the
    networks rely on them only once people who walk have borne them out."""

    @property
    def turns_axes(self) -> bool:
        """Whether the source's y need not point forward."""
        return self.x_forward or abs(self.tilt_rad) > 0.7

    def room_from_level(self, pose: "Mount") -> Floats:
        """(3, 3): to the room's axes from level ones with y ahead, if the true tilt is `pose`'s."""
        turn = Mount.model_construct(yaw_rad=self.yaw_rad, tilt_rad=self.tilt_rad - pose.tilt_rad)
        return turn.room_from_sensor[:, :3]

    @property
    def room_from_sensor(self) -> Floats:
        """(3, 4): room = matrix[:, :3] @ point + matrix[:, 3]."""
        (cy, ct, cr), (sy, st, sr) = (
            function([self.yaw_rad, self.tilt_rad, self.roll_rad]) for function in (np.cos, np.sin)
        )
        yaw = np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]])
        tilt = np.array([[1, 0, 0], [0, ct, st], [0, -st, ct]])
        roll = np.array([[cr, 0, sr], [0, 1, 0], [-sr, 0, cr]])
        mirror = np.diag([-1.0 if self.mirror else 1.0, 1.0, 1.0])
        axes = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]) if self.x_forward else np.eye(3)
        return np.column_stack([yaw @ tilt @ roll @ mirror @ axes, self.position_m])


class Region(Strict):
    """Points outside these limits are dropped. The box is in the room's axes."""

    x_m: Span | None = None
    y_m: Span | None = None
    z_m: Span | None = None
    range_m: Span = (0.4, 15.0)
    """Distance from the sensor. Nearer points are antenna leakage."""
    min_intensity: float | None = None
    """On the source's own scale."""


class Area(Strict):
    """A patch of floor in the room's axes: a box, or a polygon."""

    x_m: Span | None = None
    y_m: Span | None = None
    corners_m: Annotated[tuple[tuple[float, float], ...], Field(max_length=64)] = ()
    """[x, y] of each corner, in order round the edge."""

    @model_validator(mode="after")
    def _has_one_shape(self) -> "Area":
        if (self.x_m is None, self.y_m is None) != (bool(self.corners_m),) * 2:
            raise ValueError("give either x_m and y_m, or corners_m")
        corners = self.outline
        if len(corners) < 3 or np.linalg.matrix_rank(corners - corners[0]) < 2:
            raise ValueError("give at least three corners that are not in a line")
        if _crosses_itself(corners):
            raise ValueError("the edge crosses itself. Give the corners in order round the zone")
        return self

    @property
    def outline(self) -> Floats:
        """(corners, 2)."""
        if self.x_m is None or self.y_m is None:
            return np.array(self.corners_m)
        (left, right), (near, far) = self.x_m, self.y_m
        return np.array([(left, near), (right, near), (right, far), (left, far)])


class Zone(Area):
    kind: Literal["area", "bed"] = "area"
    """In a bed or a sofa, lying or dropping is no incident, and a sleeper stays present."""


class Exclusion(Area):
    """A place whose points belong to nobody, such as a fan or a curtain."""

    z_m: Span | None = None
    """Without this, it reaches from floor to ceiling."""


class Room(Strict):
    max_people: Annotated[int, Field(ge=1, le=MAX_PEOPLE)] = MAX_PEOPLE
    hold_s: Annotated[float, Field(ge=1, le=86_400)] = DEFAULT_HOLD_S
    """How long someone who was not seen to leave stays present after the last sign of them."""
    fall_sensitivity: Literal["low", "normal", "high"] = "normal"
    zones: dict[Name, Zone] = Field(default_factory=dict, max_length=MAX_ZONES)
    exclusions: dict[Name, Exclusion] = Field(default_factory=dict, max_length=MAX_ZONES)

    def check_reach(self, mount: Mount, region: Region) -> None:
        """Refuse a zone in which no point can ever be."""
        low, high = np.transpose([span or (-np.inf, np.inf) for span in (region.x_m, region.y_m)])
        for kind in ("zones", "exclusions"):
            for name, zone in getattr(self, kind).items():
                first = np.maximum(zone.outline.min(0), low)
                last = np.minimum(zone.outline.max(0), high)
                nearest = np.clip(mount.position_m[:2], first, last)
                far = math.dist(nearest, mount.position_m[:2]) > region.range_m[1]
                if far or (first >= last).any():
                    raise InputError(
                        f"{name!r} in room.{kind} lies outside the region or the radar's range. "
                        "Give it in metres, in the room's axes"
                    )

    @field_validator("max_people", "hold_s", mode="before")
    @classmethod
    def _refuse_booleans(cls, value: Any) -> Any:
        if isinstance(value, bool):  # pydantic would take true as 1.
            raise ValueError("give a number")
        return value

    @field_validator("zones", "exclusions", mode="before")
    @classmethod
    def _are_named(cls, places: Any, info: ValidationInfo) -> Any:
        if not isinstance(places, dict) or any(isinstance(one, list) for one in places.values()):
            raise ValueError(f'give each its own table, such as [room.{info.field_name}."By door"]')
        return places


class Alerts(Strict):
    """The `[alerts]` section. Both apply only outside beds."""

    long_lie_s: Annotated[float, Field(ge=10, le=86_400, strict=True)] = 60.0
    """How long someone may be down before that is an incident."""
    inactive_s: Annotated[float, Field(ge=10, le=86_400, strict=True)] | None = None
    """How long someone may keep still before that is an event. None is never."""


def _crosses_itself(corners: Floats) -> bool:
    edges = np.roll(corners, -1, 0) - corners
    reach = corners[None] - corners[:, None]
    side = edges[:, None, 0] * reach[..., 1] - edges[:, None, 1] * reach[..., 0]
    straddles = side * np.roll(side, -1, 1) < -1e-12
    return bool((straddles & straddles.T).any())
