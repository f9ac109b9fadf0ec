"""What the pipeline says about one frame."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from milliflow.arrays import Floats, Ints
from milliflow.body.skeleton import PARTS

State = Literal["empty", "still", "active", "fault"]
Position = tuple[float, float, float]
EventType = Literal[
    "entered",
    "left",
    "zone_entered",
    "zone_left",
    "activity_started",
    "activity_ended",
    "fall",
    "long_lie",
    "got_up",
    "bed_exit",
    "inactive",
]
Posture = Literal["standing", "sitting", "crouching", "bending", "lying", "unknown"]
POSTURES: tuple[Posture, ...] = get_args(Posture)
"""A network's posture output has all but the last, in this order."""
UNKNOWN_ACTIVITY = "unknown"

_NUMBER_FROM_PART = {None: -1} | {name: number for number, name in enumerate(PARTS)}
_NOT_FINITE = "a result holds NaN or infinity, which JSON does not have"


@dataclass(frozen=True)
class Person:
    """A tracked person. A source with no elevation says nothing of their body or activity."""

    id: int
    position: Position
    activity: str | None
    confidence: float | None
    joints: dict[str, Position] | None
    state: Literal["still", "active"] = "active"
    speed_mps: float | None = None
    """Along the floor."""
    part_speed_mps: dict[str, float | None] | None = None
    """The mean speed of each part's points. None for a part that has lately given none."""
    repetitions: int | None = None
    """Of the present activity, since it started. None unless that is an exercise."""
    zones: tuple[str, ...] = ()
    posture: Posture | None = None
    """None from a source with no elevation, or a model with no posture output."""
    heading_rad: float | None = None
    """Where the trunk faces, anticlockwise from +x. None if that is uncertain, or while lying."""


@dataclass(frozen=True)
class Event:
    """Something that began or ended in a frame."""

    id: int
    """Counts up from 1 for as long as the room's state lives."""
    type: EventType
    time_s: float
    """The frame's time. A `fall` has that of the fall itself, up to 6 s earlier."""
    person: int
    zone: str | None = None
    activity: str | None = None
    ends: int | None = None
    """The id of the event that began what this one ends."""
    repetitions: int | None = None
    """The final count, where an exercise ended."""
    cause: str | None = None
    """Why it ended unseen: `fault`, `gap` or `stop` where the stream broke off, `timeout` where
    the hold ran out with no sign of the person, or `cleared` where a user closed an incident."""
    confidence: float | None = None
    """Of a fall."""

    def as_json(self) -> dict[str, Any]:
        """The fields that apply to this type of event."""
        plain = asdict(self) | {
            "time_s": _brief(self.time_s, 6),
            "confidence": _brief(self.confidence),
        }
        return {key: value for key, value in plain.items() if value is not None}


@dataclass(frozen=True, eq=False)
class Result:
    """One frame's points with their motion. All but the last three attributes are JSON keys."""

    schema: ClassVar[int] = 1

    frame: int | None
    """The source's frame number, or a count where it has none. None for a fault."""
    time_s: float
    dt_s: float | None
    """The time that flow spans: the stream's period after merging. None for a fault."""
    state: State
    points: Floats
    """(points, 3)."""
    flow: Floats
    """(points, 3): displacement to the next frame. A row is NaN where there is none."""
    part: NDArray[np.object_]
    """(points,): a part's name, or None."""
    person: NDArray[np.object_]
    """(points,): a person's id, or None."""
    people: tuple[Person, ...]
    rate_assumed: bool = False
    cause: str | None = None
    """Why the state is `fault`."""
    events: tuple[Event, ...] = ()
    crowded: bool = False
    """Whether there seem to be more people than `people` lists."""
    fallen: tuple[int, ...] = ()
    """The ids of the people with an open incident, a fall or a long lie. In a fault too."""
    long_lie: tuple[int, ...] = ()
    """Those of them who have been down for `alerts.long_lie_s`."""
    blind: str | None = None
    """Why a fall could not be seen, although the sensor works. None if it could."""
    doppler: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    intensity: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    """Each is (points,), and NaN where the source has none."""
    source_index: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """(points,): each point's place among all that the pipeline has been given, from 0."""

    @classmethod
    def fault(cls, time_s: float, cause: str) -> "Result":
        points, labels = np.empty((0, 3), np.float32), np.empty(0, object)
        return cls(None, time_s, None, "fault", points, points, labels, labels, (), cause=cause)

    def numbered_labels(self) -> tuple[NDArray[np.int32], NDArray[np.int8]]:
        """`person`, and `part` as an index into `milliflow.body.skeleton.PARTS`. None is -1."""
        person = np.array([-1 if id_ is None else id_ for id_ in self.person.tolist()], np.int32)
        return person, np.array([_NUMBER_FROM_PART[part] for part in self.part.tolist()], np.int8)

    def as_json(self, *, points: bool = True) -> dict[str, Any]:
        """The result as plain values, with lengths rounded to 0.1 mm.

        Without `points`, the four per-point keys are left out. A number that is NaN or infinite,
        which JSON does not have, raises `ValueError`.
        """
        plain: dict[str, Any] = {
            "schema": self.schema,
            "frame": self.frame,
            "time_s": _brief(self.time_s, 6),
            "dt_s": _brief(self.dt_s, 6),
            "state": self.state,
        }
        if points:
            absent = np.isnan(self.flow[:, 0])
            rows = _rounded(np.concatenate([self.points, self.flow.compress(~absent, 0)]))
            flow = iter(rows[len(self.points) :])
            plain["points"] = rows[: len(self.points)]
            plain["flow"] = [None if gone else next(flow) for gone in absent.tolist()]
            plain["part"], plain["person"] = self.part.tolist(), self.person.tolist()
        plain["people"] = [_person_json(person) for person in self.people]
        plain["events"] = [event.as_json() for event in self.events]
        if self.rate_assumed:
            plain["rate_assumed"] = True
        if self.crowded:
            plain["crowded"] = True
        if self.fallen:
            plain["fallen"] = list(self.fallen)
        if self.long_lie:
            plain["long_lie"] = list(self.long_lie)
        if self.blind is not None:
            plain["blind"] = self.blind
        if self.cause is not None:
            plain["cause"] = self.cause
        return plain


def _rounded(values: Floats) -> Any:
    rounded = np.rint(values.astype(np.float64) * 1e4) / 1e4 + 0.0  # + 0.0 clears -0.0
    if np.count_nonzero(np.isfinite(rounded)) < rounded.size:
        raise ValueError(_NOT_FINITE)
    return rounded.tolist()


def _place(position: Position) -> list[float]:
    """`_rounded` of one row, for which NumPy is slow."""
    x, y, z = position
    if not math.isfinite(x + y + z):
        raise ValueError(_NOT_FINITE)
    return [round(x * 1e4) / 1e4, round(y * 1e4) / 1e4, round(z * 1e4) / 1e4]


def _person_json(person: Person) -> dict[str, Any]:
    joints = None
    if person.joints is not None:
        joints = {name: _place(joint) for name, joint in person.joints.items()}
    parts = person.part_speed_mps
    return {
        "id": person.id,
        "position": _place(person.position),
        "activity": person.activity,
        "confidence": _brief(person.confidence),
        "joints": joints,
        "state": person.state,
        "speed_mps": _brief(person.speed_mps),
        "part_speed_mps": parts and {name: _brief(speed) for name, speed in parts.items()},
        "repetitions": person.repetitions,
        "zones": list(person.zones),
        "posture": person.posture,
        "heading_rad": _brief(person.heading_rad),
    }


def _brief(value: float | None, digits: int = 3) -> float | None:
    if value is None:
        return None
    if not math.isfinite(value):
        raise ValueError(_NOT_FINITE)
    return round(float(value), digits)
