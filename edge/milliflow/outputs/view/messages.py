"""What the frame loop sends to the page process, as JSON Lines.

The first line is a `Setup`. Each later line is an object whose first key gives its kind:
`snapshot`, `frame`, `fault` or `end`. Frames and faults are the pipeline's input, from which the
editor computes its preview.
"""

import base64
import itertools
import math
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Config
from milliflow.frames import Fault, Frame
from milliflow.outputs.jsonl import encode_line
from milliflow.outputs.sentences import describe_event
from milliflow.results import BLIND_REGION, Event, Result
from milliflow.schema import Strict

Json = dict[str, Any]

SNAPSHOT_PREFIX = b'{"snapshot":'

_RECENT_EVENTS = 8
_KEPT_APART = (("fall", "long_lie", "got_up"), ("bed_exit", "inactive"))
"""The latest events of each of these groups stay in the list when other events come."""
_RECENT_RESULTS = 512  # Far more than a fall waits to be confirmed.
_BED_EXIT_SHOWN_S = 60.0
_UNSHARED_SECTIONS = {"metrics", "mqtt", "radar", "recording", "sensor", "service"}
"""The page needs none of these, and some can hold credentials."""


class EditTarget(Strict):
    """The settings file that the editor saves to."""

    path: Path
    text: str | None
    """What it held when the run began. None if it did not exist."""
    overridden: tuple[tuple[str, ...], ...] = ()
    """Keys that a flag or the environment sets, so that saving them would have no effect."""


class Setup(Strict):
    source: str
    config: Config
    silence_s: float
    """How long a live sensor may send nothing before it is reported as a fault."""
    spool: Path | None = None
    """Where a file's messages are written. A live sensor's follow this line instead."""
    edit: EditTarget | None = None
    ti_commands: tuple[str, ...] = ()
    """A `.cfg`'s, which give the mount and the region wherever the settings file does not."""

    def encode(self) -> bytes:
        unshared = {"config": _UNSHARED_SECTIONS}
        return encode_line(self.model_dump(mode="json", exclude=unshared, exclude_defaults=True))


@dataclass(frozen=True)
class Snapshot:
    """All that the page shows of one moment, so that skipping or seeking loses nothing."""

    result: Result
    recent_events: tuple[tuple[int, Event], ...]
    """The latest few, oldest first, each after the index of the result in which it happened."""
    slot_from_person: dict[int, int]
    """Each person's colour and timeline row. No two who are present share a slot."""
    extras: Json
    """Keys that are already plain data. `SnapshotBuilder.build` lists them."""

    def as_json(self) -> Json:
        return self.extras | {
            "result": self.result.as_json(),
            "recent_events": [
                _marker(event, index) | {"text": describe_event(event.as_json())}
                for index, event in self.recent_events
            ],
            "slots": {str(person): slot for person, slot in self.slot_from_person.items()},
        }

    def encode(self) -> bytes:
        return encode_line({"snapshot": self.as_json()})


class SnapshotBuilder:
    """Adds to each result what earlier results established. It must see every one."""

    def __init__(self) -> None:
        self._index = -1
        self._times_s: deque[float] = deque(maxlen=_RECENT_RESULTS)
        self._events: list[tuple[int, Event]] = []
        self._slots: dict[int, int] = {}
        self._falls: dict[int, Json] = {}
        """By person, the event that began each open incident. Its type is None if none was seen."""
        self._notices: dict[tuple[str, int], Json] = {}
        self._blind: Json | None = None

    def build(
        self,
        result: Result,
        latency_s: float | None,
        model: str | None,
        mismatch: str | None = None,
    ) -> Snapshot:
        """`mismatch` is the floor's, while people who walk contradict the mount."""
        self._index += 1
        self._times_s.append(result.time_s)
        # A fall that became a long lie ends with two events, which would read alike.
        distinct = {(one.type, one.person, one.zone, one.activity): one for one in result.events}
        events = [(self._index_of(event), event) for event in distinct.values()]
        self._follow_alerts(result, events)
        if events:
            self._keep(sorted(self._events + events, key=lambda item: item[0]))
        present = [person.id for person in result.people]
        slots = {person: slot for person, slot in self._slots.items() if person in present}
        for person in present:
            if person not in slots:
                slots[person] = next(n for n in itertools.count() if n not in slots.values())
        self._slots = slots
        extras = {
            "falls": {str(person): fall for person, fall in self._falls.items()},
            "notices": list(self._notices.values()),
            "blind": self._blindness(result),
            "mismatch": mismatch,
            "latency_s": latency_s,
            "model": model,
        }
        return Snapshot(result, tuple(self._events), slots, extras)

    def _index_of(self, event: Event) -> int:
        """A fall is reported some seconds after it, and the clock may have stepped between."""
        if event.type != "fall":
            return self._index
        misses_s = [abs(time_s - event.time_s) for time_s in reversed(self._times_s)]
        return self._index - misses_s.index(min(misses_s))

    def _follow_alerts(self, result: Result, events: list[tuple[int, Event]]) -> None:
        for index, event in events:
            if event.type == "fall" or (
                event.type == "long_lie" and event.person not in self._falls
            ):
                self._falls[event.person] = _marker(event, index)
            elif event.type in ("bed_exit", "inactive"):
                self._notices[event.type, event.person] = _marker(event, index)
        unseen = {"type": None, "time_s": result.time_s, "index": self._index}
        self._falls = {
            person: self._falls.get(person, unseen)
            | {"person": person, "long_lie": person in result.long_lie}
            for person in result.fallen
        }
        self._notices = {key: one for key, one in self._notices.items() if _stands(one, result)}

    def _blindness(self, result: Result) -> Json | None:
        """Why falls cannot be seen, since when, and whether people can. A fault does not end it."""
        if result.blind is not None:
            since_s = self._blind["since_s"] if self._blind else result.time_s
            sees_people = result.blind != BLIND_REGION
            self._blind = {"reason": result.blind, "since_s": since_s, "sees_people": sees_people}
        elif result.state != "fault":
            self._blind = None
        return self._blind

    def _keep(self, events: list[tuple[int, Event]]) -> None:
        """Nothing pushes out the event that began an open incident."""
        groups = [
            events,
            *([one for one in events if one[1].type in group] for group in _KEPT_APART),
        ]
        latest = [one for group in groups for one in group[-_RECENT_EVENTS:]]
        opened = {(one["index"], person, one["type"]) for person, one in self._falls.items()}
        self._events = [
            (n, e) for n, e in events if (n, e) in latest or (n, e.person, e.type) in opened
        ]


def _marker(event: Event, index: int) -> Json:
    return {"type": event.type, "person": event.person, "time_s": event.time_s, "index": index}


def _stands(notice: Json, result: Result) -> bool:
    """Whether a banner stays, for an event that has no ending."""
    if notice["type"] == "bed_exit":
        return bool(0 <= result.time_s - notice["time_s"] < _BED_EXIT_SHOWN_S)
    # A fault gives people new ids, after which only the room's state says whether anyone moves.
    states = (one.state for one in result.people if one.id == notice["person"])
    return next(states, result.state) in ("still", "fault")


@dataclass(frozen=True)
class PipelineInput:
    item: Frame | Fault
    bundle: str | None
    """The folder of the model that was given it. None before a model is loaded."""

    def encode(self) -> bytes:
        item = self.item
        if isinstance(item, Fault):
            return encode_line({"fault": [item.time_s, item.cause], "bundle": self.bundle})
        time_s = item.time_s if math.isfinite(item.time_s or 0) else None
        arrays = map(_to_text, (item.xyz, item.intensity, item.doppler))
        fields = [time_s, item.number, item.clock_offset_s, *arrays]
        return encode_line({"frame": fields, "bundle": self.bundle})

    @classmethod
    def decode(cls, message: Json) -> "PipelineInput":
        if "fault" in message:
            return cls(Fault(*message["fault"]), message["bundle"])
        time_s, number, offset_s, xyz, *optional = message["frame"]
        intensity, doppler = (None if text is None else _from_text(text) for text in optional)
        frame = Frame(time_s, _from_text(xyz).reshape(-1, 3), intensity, doppler, number, offset_s)
        return cls(frame, message["bundle"])


Message = Snapshot | PipelineInput


def _to_text(values: Floats | None) -> str | None:
    """Bit for bit, NaN included, so that a preview gives what a new run would."""
    return None if values is None else base64.b64encode(values.tobytes()).decode()


def _from_text(text: str) -> Floats:
    return np.frombuffer(base64.b64decode(text), np.float32).copy()
