"""What the pipeline says about one frame."""

import math
from dataclasses import asdict, dataclass, field
from itertools import chain
from typing import Any, ClassVar, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from milliflow.arrays import Bools, Floats, Ints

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
BLIND_REGION = "the region drops nearly every point"
"""The one reason for a result's `blind` with which people cannot be seen either."""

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

    def as_json(self, *, points: bool = True, lists: bool = True) -> dict[str, Any]:
        """The result as plain values, with lengths rounded to 0.1 mm.

        Without `points`, the four per-point keys are left out. A number that is NaN or infinite,
        which JSON does not have, raises `ValueError`. Without `lists`, `points` and `flow` stay
        arrays, with rows of NaN for null.
        """
        plain: dict[str, Any] = {
            "schema": self.schema,
            "frame": self.frame,
            "time_s": _brief(self.time_s, 6),
            "dt_s": _brief(self.dt_s, 6),
            "state": self.state,
        }
        if points:
            absent, count = np.isnan(self.flow[:, 0]), len(self.points)
            rows = _rounded(np.concatenate([self.points, self.flow], dtype=np.float64), absent)
            plain["points"], plain["flow"] = rows[:count], rows[count:]
            if lists:
                flow = zip(absent.tolist(), rows[count:].tolist(), strict=True)
                plain["points"] = rows[:count].tolist()
                plain["flow"] = [None if gone else row for gone, row in flow]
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


def _rounded(rows: Floats, absent: Bools | None = None) -> Floats:
    """`rows` is (n, 3) in double precision. Only as many as are `absent` may be NaN."""
    missing = 0 if absent is None else 3 * np.count_nonzero(absent)
    if np.count_nonzero(np.isfinite(rows)) < rows.size - missing:
        raise ValueError(_NOT_FINITE)
    return np.asarray(np.rint(rows * 1e4) / 1e4 + 0.0)  # + 0.0 clears -0.0


def _person_json(person: Person) -> dict[str, Any]:
    places = [person.position, *(person.joints or {}).values()]
    position, *joints = _rounded(np.fromiter(chain(*places), float).reshape(-1, 3)).tolist()
    parts = person.part_speed_mps
    return {
        "id": person.id,
        "position": position,
        "activity": person.activity,
        "confidence": _brief(person.confidence),
        "joints": person.joints and dict(zip(person.joints, joints, strict=True)),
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
