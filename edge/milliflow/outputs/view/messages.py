"""What the frame loop sends to the page process, as JSON Lines.

The first line is a `Setup`. Each later line is an object whose first key gives its kind:
`snapshot`, `frame`, `fault` or `end`. Frames and faults are the pipeline's input, from which the
editor computes its preview.
"""

import base64
import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Config
from milliflow.frames import Fault, Frame
from milliflow.outputs.jsonl import encode_line
from milliflow.outputs.sentences import describe_event
from milliflow.results import Event, Result
from milliflow.schema import Strict

Json = dict[str, Any]

SNAPSHOT_PREFIX = b'{"snapshot":'

_RECENT_EVENTS = 8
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

    def encode(self) -> bytes:
        unshared = {"config": _UNSHARED_SECTIONS}
        return encode_line(self.model_dump(mode="json", exclude=unshared, exclude_defaults=True))


@dataclass(frozen=True)
class Snapshot:
    """All that the page shows of one moment, so that skipping or seeking loses nothing."""

    result: Result
    recent_events: tuple[tuple[int, Event], ...]
    """The latest few events and falls, oldest first, each after the index of its result."""
    slot_from_person: dict[int, int]
    """Each person's colour and timeline row. No two who are present share a slot."""
    falls: dict[int, Json]
    """By person, the `time_s` and the result's `index` at which each open fall began."""
    latency_s: float | None
    model: str | None

    def as_json(self) -> Json:
        return {
            "result": self.result.as_json(),
            "recent_events": [
                {"type": event.type, "time_s": event.time_s, "index": index}
                | {"text": describe_event(event.as_json())}
                for index, event in self.recent_events
            ],
            "slots": {str(person): slot for person, slot in self.slot_from_person.items()},
            "falls": {str(person): fall for person, fall in self.falls.items()},
            "latency_s": self.latency_s,
            "model": self.model,
        }

    def encode(self) -> bytes:
        return encode_line({"snapshot": self.as_json()})


class SnapshotBuilder:
    """Adds to each result what earlier results established. It must see every one."""

    def __init__(self) -> None:
        self._indices = itertools.count()
        self._events: list[tuple[int, Event]] = []
        self._slots: dict[int, int] = {}
        self._falls: dict[int, Json] = {}

    def build(self, result: Result, latency_s: float | None, model: str | None) -> Snapshot:
        now = {"time_s": result.time_s, "index": next(self._indices)}
        began = self._falls | {event.person: now for event in result.events if event.type == "fall"}
        self._falls = {person: began.get(person, now) for person in result.fallen}
        if result.events:
            self._keep([*self._events, *((int(now["index"]), event) for event in result.events)])
        present = [person.id for person in result.people]
        slots = {person: slot for person, slot in self._slots.items() if person in present}
        for person in present:
            if person not in slots:
                slots[person] = next(n for n in itertools.count() if n not in slots.values())
        self._slots = slots
        return Snapshot(result, tuple(self._events), slots, self._falls, latency_s, model)

    def _keep(self, events: list[tuple[int, Event]]) -> None:
        """Other events never push out a fall or its end, and nothing pushes out an open fall."""
        falls = [item for item in events if item[1].type in ("fall", "got_up")]
        latest = events[-_RECENT_EVENTS:] + falls[-_RECENT_EVENTS:]
        opened = {(fall["index"], person, "fall") for person, fall in self._falls.items()}
        self._events = [
            (n, e) for n, e in events if (n, e) in latest or (n, e.person, e.type) in opened
        ]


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
