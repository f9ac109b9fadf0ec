"""Everything that the room remembers, as plain data with no points. Times are ages, in seconds."""

import math
from dataclasses import dataclass, field

from milliflow.results import EventType, Person

Place = tuple[float, float]
"""x and y, in metres."""


@dataclass(eq=False)
class Incident:
    """Somebody is down at a place."""

    place: Place
    former_z: float
    """The height of their points before they went down."""
    floor_z: float
    """The same, while they are down."""
    fall_time_s: float | None = None
    confidence: float | None = None
    """Both are None unless a fall was seen."""
    speed_mps: float = 0.0
    """At which they were travelling when the fall was suspected. 0 if they were on one spot."""
    walked_on: bool = False
    """Whether someone who may be the same person has been seen to go on from there."""
    below_beds: bool = False
    """Whether the body moved lower than any bed, which needs the floor to be known."""
    raised: bool = False
    """False while a fall waits to be confirmed."""
    long_lie: bool = False
    age_s: float = 0.0
    lying_s: float = 0.0
    """For how long a body has been seen lying there."""
    up_s: float = 0.0
    """For how long that body has lately been seen upright."""
    watched_s: float = 1.0
    """For how long that body has been on the floor since it was last lost from view."""


@dataclass(eq=False)
class Occupant:
    """Someone who is present, or something that may yet earn presence."""

    shown: Person
    """As last seen."""
    start: Place
    """Where it was first seen."""
    place: Place
    velocity: Place = (0.0, 0.0)
    """At the last detection."""
    height_m: float = 0.0
    """The z of its points at the last detection."""
    highest_m: float = -1e3
    """The highest of those in the last few seconds."""
    id: int = 0
    """0 until it is present."""
    presumed_id: int = 0
    """Under which it is reported before that, if it is likely to be a person."""
    track: int | None = None
    evidence: float = 0.0
    """The tracker's evidence, less what somebody else's multipath explains."""
    clear_evidence: float = 0.0
    """The part of that from more than breathing or sway, and from above the knee."""
    resumptions: int = 0
    """How often its track has been detected again after a pause."""
    has_walked: bool = False
    has_sat_down: bool = False
    has_shifted: bool = False
    """Whether a whole body has moved as far as it does in standing up or sitting down."""
    movement: tuple[Place, float, float] | None = None
    """Its first place, and its least and greatest distance from the radar. They start again after
    a pause, and whenever anything nearer moves."""
    was_upright: bool = False
    moved_alone: bool = False
    """Whether it has ever moved while nobody nearer the radar did."""
    age_s: float = 0.0
    unseen_s: float = 0.0
    unwatched_s: float = 0.0
    """For how long the stream has been broken since it was last seen."""
    still_s: float = 0.0
    bed: str | None = None
    """The one that they were last in."""
    bed_s: float = 0.0
    """In a bed, until they have been out of it for a few seconds."""
    bed_z: float = 0.0
    """The z of their points in it."""
    out_of_bed_s: float = 0.0
    lying_s: float | None = 0.0
    """Outside any bed. None from when a user clears their incident until they have been up."""
    incident: Incident | None = None

    def distance_m(self, place: Place) -> float:
        return math.dist(self.place, place)

    @property
    def reported_id(self) -> int:
        return self.id or self.presumed_id

    @property
    def speed_mps(self) -> float:
        return math.hypot(*self.velocity)


Profile = dict[int, tuple[float, float, float]]
"""For each step of distance ahead of the radar: the seconds of walking there, and the walkers'
mean distance and the mean z of their points."""


@dataclass
class FloorState:
    learnt: Profile = field(default_factory=dict)
    recent: Profile = field(default_factory=dict)
    """The walking since `learnt` last changed."""


@dataclass
class RoomState:
    occupants: list[Occupant] = field(default_factory=list)
    last_id: int = 0
    ghost_places: list[Place] = field(default_factory=list)
    floor: FloorState = field(default_factory=FloorState)
    last_event_id: int = 0
    open_events: list[tuple[EventType, int, str | None, int]] = field(default_factory=list)
    """Of those in an incident: each open event's type, person, zone and id."""
