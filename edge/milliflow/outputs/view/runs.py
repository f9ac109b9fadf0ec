"""The page process's side of a run: its results so far, and its input for the editor."""

import json
import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from milliflow.config import Config
from milliflow.outputs.view.history import FileHistory, History, LiveHistory
from milliflow.outputs.view.messages import SNAPSHOT_PREFIX, Json, PipelineInput, Setup
from milliflow.outputs.view.spool import Spool

RECENT_INPUTS = 150
"""How many of a live sensor's latest frames a preview starts from."""

_SILENCE_GRACE_S = 4.0
_POLL_S = 0.03


class Run(ABC):
    original: History
    """What the frame loop itself gave."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.id = setup, secrets.token_hex(8)
        self.stopped = False
        """Whether the frame loop's process has gone."""
        self._preview: History | None = None

    @property
    def shown(self) -> History:
        return self._preview or self.original

    def show(self, preview: History | None) -> None:
        """Show a preview in place of the original, or with None, the original again."""
        self._preview = preview

    def status(self) -> Json:
        return {"run": self.id, "stopped": self.stopped, **self.shown.status()}

    def follow(self, lines: Iterable[bytes]) -> None:
        """Take the frame loop's messages until its process ends."""
        with suppress(OSError):
            for line in lines:
                if line.endswith(b"\n"):  # A process that is killed may leave half a line.
                    self.receive(json.loads(line))
        self.stopped = True

    @abstractmethod
    def new_history(self, config: Config) -> History: ...

    @abstractmethod
    def inputs(self) -> Iterator[PipelineInput | None]:
        """The input that is still at hand, and then all that comes. None means up to date."""

    @abstractmethod
    def receive(self, message: Json) -> None:
        """Take one message from the frame loop."""


class LiveRun(Run):
    original: LiveHistory

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.original = LiveHistory(setup.config)
        self._occupancy = self.original.occupancy
        self._inputs: deque[tuple[int, Json]] = deque(maxlen=RECENT_INPUTS)
        self._received = 0

    def show(self, preview: History | None) -> None:
        """Whichever history is on show adds to the one record of where people have been."""
        old, new = self.shown, preview or self.original
        old.occupancy, new.occupancy = new.occupancy, self._occupancy
        super().show(preview)

    def status(self) -> Json:
        latest, quiet_s = self.original.latest, time.monotonic() - self.original.received_s
        sensing = latest is not None and latest["result"]["state"] != "fault"
        silent = sensing and quiet_s > self.setup.silence_s + _SILENCE_GRACE_S
        # A preview starts afresh, and must not hide what the run itself has found.
        falls = latest["falls"] if latest and self.shown is not self.original else {}
        about = {"live": True, "source": self.setup.source, "silent": silent, "run_falls": falls}
        if self.shown.config.mount == self.setup.config.mount:
            about["mismatch"] = self.original.mismatch
        return super().status() | about

    def new_history(self, config: Config) -> History:
        return LiveHistory(config)

    def inputs(self) -> Iterator[PipelineInput | None]:
        given = 0
        while not self.stopped:
            for number, message in self._inputs.copy():
                if number > given:
                    given = number
                    yield PipelineInput.decode(message)
            yield None
            time.sleep(_POLL_S)

    def receive(self, message: Json) -> None:
        if "snapshot" in message:
            self.original.add(message["snapshot"])
        else:
            self._received += 1
            self._inputs.append((self._received, message))


class FileRun(Run):
    original: FileHistory

    def __init__(self, setup: Setup, path: Path) -> None:
        super().__init__(setup)
        self._spool = Spool(path.open("rb"), setup.config.view.spool_mb)
        with suppress(OSError):  # Both ends have it open, so not even a kill leaves it behind.
            path.unlink()
            path.parent.rmdir()
        self.original = FileHistory(setup.config, self._spool)
        self._written = threading.Event()
        self._cut_short: str | None = None
        threading.Thread(target=self._index, name="index", daemon=True).start()

    def status(self) -> Json:
        cut_short = self.shown.cut_short or self._cut_short
        source = Path(self.setup.source).name
        return super().status() | {"live": False, "source": source, "cut_short": cut_short}

    def new_history(self, config: Config) -> History:
        return FileHistory(config)

    def inputs(self) -> Iterator[PipelineInput | None]:
        for _, line in self._lines():
            if line is None:
                yield None
            elif not line.startswith(SNAPSHOT_PREFIX):
                yield PipelineInput.decode(json.loads(line))

    def receive(self, message: Json) -> None:
        self._cut_short = message["end"]
        self._written.set()

    def _index(self) -> None:
        for offset, line in self._lines():
            if line is not None and line.startswith(SNAPSHOT_PREFIX):
                self.original.add_spooled(json.loads(line)["snapshot"], offset)
        self.original.finish()

    def _lines(self) -> Iterator[tuple[int, bytes | None]]:
        """Each line of the spool with its offset, or None while the next is yet to be written."""
        offset = 0
        while True:
            all_written = self._written.is_set()
            if line := self._spool.line_at(offset):
                yield offset, line
                offset += len(line)
            elif all_written:
                return
            else:
                yield offset, None
                self._written.wait(_POLL_S)
