"""The results of one pass over a source with one set of settings, as the page asks for them.

A run has one history, and the editor makes another for each preview.
"""

import itertools
import json
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from array import array
from collections.abc import Mapping

from milliflow.config import Config
from milliflow.outputs.jsonl import encode_line
from milliflow.outputs.view.messages import Json
from milliflow.outputs.view.occupancy import Occupancy
from milliflow.outputs.view.spool import Spool
from milliflow.outputs.view.timeline import Timeline

_LONG_POLL_S = 0.5

_ids = itertools.count(1)


class History(ABC):
    """Every method may be called on any thread."""

    def __init__(self, config: Config) -> None:
        self.id, self.config, self.count = next(_ids), config, 0
        self.occupancy = Occupancy()
        self.complete = False
        self.cut_short: str | None = None
        """Why it holds only the first part of a file."""
        self.mismatch: str | None = None
        """That of the latest snapshot. The mount is as wrong in the earlier ones."""
        self._room_from_sensor = config.mount.room_from_sensor
        self._changed = threading.Condition()

    @abstractmethod
    def add(self, snapshot: Json) -> None: ...

    @abstractmethod
    def moment(self, query: Mapping[str, float]) -> Json | None:
        """The snapshot that `query` asks for, and its place. None if there is none to give."""

    def finish(self, cut_short: str | None = None) -> None:
        self.cut_short, self.complete = cut_short, True

    def status(self) -> Json:
        progress = {"count": self.count, "complete": self.complete, "cut_short": self.cut_short}
        return {"history": self.id, "mismatch": self.mismatch, **progress}

    def overview(self) -> Json:
        return {"history": self.id, "count": self.count, "occupancy": self.occupancy.as_json()}

    def _take_in(self, snapshot: Json) -> None:
        self.occupancy.add(snapshot["result"], self._room_from_sensor)
        self.mismatch = snapshot.get("mismatch")

    def _describe(self, snapshot: Json, index: int) -> Json:
        mount = self._room_from_sensor.tolist()
        return snapshot | {"history": self.id, "index": index, "room_from_sensor": mount}


class LiveHistory(History):
    """Keeps only the latest snapshot."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.received_s = time.monotonic()
        self.latest: Json | None = None

    def add(self, snapshot: Json) -> None:
        self._take_in(snapshot)
        with self._changed:
            self.latest, self.received_s = snapshot, time.monotonic()
            self.count += 1
            self._changed.notify_all()

    def moment(self, query: Mapping[str, float]) -> Json | None:
        """Wait briefly for a snapshot other than the one at `history` and `index`."""
        seen = query.get("index", -1) if query.get("history") == self.id else -1
        with self._changed:
            self._changed.wait_for(lambda: self.count - 1 != seen, _LONG_POLL_S)
            if self.latest is None or self.count - 1 == seen:
                return None
            return self._describe(self.latest, self.count - 1)


class FileHistory(History):
    """Keeps every snapshot in a spool: the frame loop's, or else one of its own."""

    def __init__(self, config: Config, spool: Spool | None = None) -> None:
        super().__init__(config)
        self._spool = spool or Spool(tempfile.TemporaryFile(), config.view.spool_mb)  # noqa: SIM115
        self._offsets = array("q")
        self._timeline = Timeline()

    def add(self, snapshot: Json) -> None:
        self.add_spooled(snapshot, self._spool.append(encode_line({"snapshot": snapshot})))

    def add_spooled(self, snapshot: Json, offset: int) -> None:
        """Take in a snapshot that is already in the spool."""
        self._take_in(snapshot)
        with self._changed:
            self._offsets.append(offset)
            self._timeline.add(snapshot)
            self.count += 1

    def moment(self, query: Mapping[str, float]) -> Json | None:
        """By `time_s`, `position_s` or `index`, then `step` results on, stopping at either end."""
        with self._changed:
            if not self.count:
                return None
            index, covers_time = int(min(max(query.get("index", 0), 0), self.count - 1)), False
            if "time_s" in query:
                index, covers_time = self._timeline.index_at_time(query["time_s"], index)
            elif "position_s" in query:
                index = self._timeline.index_at_position(query["position_s"])
            if step := int(query.get("step", 0)):
                index, covers_time = min(max(index + step, 0), self.count - 1), False
            position_s, *following = self._timeline.positions_s[index : index + 2]
            line = self._spool.line_at(self._offsets[index])
        assert line is not None
        return self._describe(json.loads(line)["snapshot"], index) | {
            "position_s": position_s,
            "next_position_s": following[0] if following else None,
            "covers_time": covers_time,
        }

    def status(self) -> Json:
        with self._changed:
            length_s = self._timeline.positions_s[-1] if self.count else 0.0
            return super().status() | {"length_s": length_s}

    def overview(self) -> Json:
        with self._changed:
            return super().overview() | {"timeline": self._timeline.as_json()}
