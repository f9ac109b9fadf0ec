"""What happened when in a file: each person's activities, the events, and the gaps.

A *position* is a place along the timeline, in seconds of playback. It is the results' time with
long gaps shortened and with any restart of the clock taken out, so it only ever increases. People
are never shown a position, only the results' own time.
"""

from array import array
from bisect import bisect_right

import numpy as np

from milliflow.outputs.sentences import describe_event
from milliflow.outputs.view.messages import Json
from milliflow.results import UNKNOWN_ACTIVITY

LONGEST_STEP_S = 2.0
"""A longer gap is shortened to this."""

_GAP_S = 1.0
_USUAL_STEP_S = 0.1
_ROUNDING_S = 1e-6


class Timeline:
    def __init__(self) -> None:
        self.positions_s, self._times_s = array("d"), array("d")
        self._spans: list[Json] = []
        self._events: list[Json] = []
        self._breaks: list[Json] = []
        self._blind: list[Json] = []
        self._clock: list[tuple[float, float]] = []
        """A position and its time, wherever the two stop keeping in step."""
        self._open_spans: dict[int, Json] = {}
        self._slots: dict[str, int] = {}
        self._previous: Json | None = None

    def add(self, snapshot: Json) -> None:
        result = snapshot["result"]
        position_s = self._place(result)
        slots = self._slots | snapshot["slots"]  # Someone who has just left has no slot any more.
        self._extend_spans(snapshot, position_s)
        # By their words, since a fall that became a long lie ends with two events.
        for text, event in {describe_event(one): one for one in result["events"]}.items():
            person, at_s = event["person"], position_s
            if event["type"] == "fall" and (fall := snapshot["falls"].get(str(person))):
                at_s = self.positions_s[fall["index"]]
                self._backdate_fall(person, at_s)
            mark = {"position_s": at_s, "slot": slots.get(str(person), 0), "text": text}
            self._events.append(mark | {key: event[key] for key in ("time_s", "type")})
        if reason := result.get("blind"):
            if self._previous is None or self._previous.get("blind") != reason:
                self._blind.append({"start_s": position_s, "reason": reason, "seconds": 0.0})
            self._blind[-1]["end_s"] = position_s + (result["dt_s"] or 0)
            self._blind[-1]["seconds"] += result["dt_s"] or 0
        self._slots, self._previous = snapshot["slots"], result

    def index_at_position(self, position_s: float) -> int:
        return max(bisect_right(self.positions_s, position_s + _ROUNDING_S) - 1, 0)

    def index_at_time(self, time_s: float, near: int) -> tuple[int, bool]:
        """The result that covers a time, and True; or in a gap or beyond an end, the nearest.

        Where the clock restarts, several may cover it. The choice is then the fewest restarts
        away from the result at `near`.
        """
        times_s = np.array(self._times_s)
        time_s += _ROUNDING_S
        steps_s = np.diff(times_s, append=-np.inf)
        lasts_s = np.where((steps_s > 0) & (steps_s <= _GAP_S), steps_s, 2 * _ROUNDING_S)
        (covering,) = np.nonzero((times_s <= time_s) & (time_s < times_s + lasts_s))
        if covering.size:
            restarts = np.cumsum(np.diff(times_s, prepend=-np.inf) < 0)
            return int(covering[np.abs(restarts[covering] - restarts[near]).argmin()]), True
        return int(np.abs(times_s - np.clip(time_s, times_s.min(), times_s.max())).argmin()), False

    def as_json(self) -> Json:
        lists = {"spans": self._spans, "events": self._events, "breaks": self._breaks}
        copies = {name: list(items) for name, items in lists.items()}
        return copies | {"blind": list(self._blind), "clock": list(self._clock)}

    def _place(self, result: Json) -> float:
        """Give the result a position, and note any gap or fault before it."""
        previous, time_s, position_s, in_step = self._previous, result["time_s"], 0.0, False
        if previous is not None:
            step_s, start_s = time_s - previous["time_s"], self.positions_s[-1]
            position_s = start_s + (min(step_s, LONGEST_STEP_S) if step_s > 0 else _USUAL_STEP_S)
            in_step = 0 < step_s <= LONGEST_STEP_S
            if step_s > _GAP_S or step_s < 0 or previous["state"] == "fault":
                self._open_spans = {}
                self._breaks.append(
                    {
                        "start_s": min(start_s + (previous["dt_s"] or 0), position_s),
                        "end_s": position_s,
                        "missing_s": step_s,
                        "cause": previous.get("cause"),
                    }
                )
        if not in_step:
            self._clock.append((position_s, time_s))
        self.positions_s.append(position_s)
        self._times_s.append(time_s)
        return position_s

    def _extend_spans(self, snapshot: Json, position_s: float) -> None:
        result, still_open = snapshot["result"], {}
        for person in result["people"]:
            key = str(person["id"])
            kind, label = _doing(person, snapshot["falls"].get(key))
            span = self._open_spans.get(person["id"])
            if span is not None:
                span["end_s"] = position_s
            if span is None or (span["kind"], span["label"]) != (kind, label):
                span = {"person": person["id"], "slot": snapshot["slots"][key]}
                span |= {"kind": kind, "label": label, "start_s": position_s}
                self._spans.append(span)
            span["end_s"] = position_s + (result["dt_s"] or 0)
            still_open[person["id"]] = span
        self._open_spans = still_open

    def _backdate_fall(self, person: int, start_s: float) -> None:
        """Their fall's span takes the place of whatever they seemed to do until it was reported."""
        if fall := self._open_spans.get(person):
            for span in self._spans:
                if span["person"] == person and span is not fall:
                    span["end_s"] = min(span["end_s"], start_s)
            fall["start_s"] = start_s
            self._spans = [span for span in self._spans if span["start_s"] < span["end_s"]]


def _doing(person: Json, incident: Json | None) -> tuple[str, str]:
    """The kind of span, and its label."""
    if incident:
        return "fall", "long lie" if incident["long_lie"] else "fallen"
    if person["activity"] not in (None, UNKNOWN_ACTIVITY):
        return "activity", person["activity"].replace("_", " ")
    posture = person.get("posture")
    return "present", "" if posture in (None, "unknown") else str(posture)
