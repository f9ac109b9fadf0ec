"""The output that feeds the page, and never waits for it.

The page runs in a process of its own, at a low priority, so that it takes neither the frame
loop's interpreter lock nor its standard output.
"""

import logging
import subprocess
import sys
import tempfile
import threading
from collections import deque
from contextlib import ExitStack, closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO, TYPE_CHECKING

from milliflow.errors import MilliflowError
from milliflow.frames import Reading
from milliflow.outputs.view.snapshots import END, Setup, Snapshot, pack
from milliflow.results import Event, Result

if TYPE_CHECKING:
    from milliflow.outputs.status import SessionStatus

logger = logging.getLogger(__name__)

_EVENTS_SHOWN = 5
_LONGEST_STEP_S = 2.0
_POLL_S = 1 / 30
# Unlike -m, this imports nothing from the current folder. Ctrl-C is for us: the page ends when its
# pipe does. In a session of its own it would be spared too, but Linux would ignore its niceness.
_START = (
    "import sys; del sys.path[0]; import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "from milliflow.outputs.view.page import main; main()"
)


class Viewer:
    """Append it to the session's outputs. It may outlive the session, to go on showing a file."""

    unwritten = 0
    failure: str | None = None

    def __init__(self, session: "SessionStatus", source: str) -> None:
        if find_spec("viser") is None:
            raise ModuleNotFoundError("No module named 'viser'", name="viser")
        self._session, config = session, session.feed.config
        self._events: deque[Event] = deque(maxlen=_EVENTS_SHOWN)
        with ExitStack() as stack:
            spool = None
            if not session.feed.live:
                folder = tempfile.TemporaryDirectory(prefix="milliflow-")
                spool = Path(stack.enter_context(folder)) / "snapshots"
                file = stack.enter_context(spool.open("xb", buffering=0))
            self.process = subprocess.Popen(
                [sys.executable, "-c", _START], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
            stack.callback(self._end_process)
            pipe, answer = self.process.stdin, self.process.stdout
            assert pipe is not None and answer is not None
            with suppress(OSError):
                pipe.write(pack(Setup(source, config, spool)))
                pipe.flush()
            self.url = answer.readline().decode().strip()
            if not self.url:
                raise MilliflowError("the viewer could not start. Its own error is above")
            self._sink = _Spooler(file, config.view.spool_mb * 1e6) if spool else _Sender(pipe)
            stack.enter_context(closing(self._sink))
            self._stack = stack.pop_all()
        logger.info("The view is at %s", self.url)

    def write_reading(self, reading: Reading) -> None:
        pass

    def write_result(self, result: Result) -> None:
        chain = self._session.pipeline
        model = f"{chain.bundle.manifest.name} on {chain.engine.name}" if chain else None
        self._events.extend(result.events)
        latency_s = self._session.stopwatch.total_s
        self._sink.put(Snapshot(result, tuple(self._events), latency_s, model))

    def finish(self) -> None:
        """Say that no more results will come."""
        self._sink.close()

    def close(self) -> None:
        self._stack.close()

    def _end_process(self) -> None:
        self.process.kill()  # It holds nothing that needs saving.
        with suppress(OSError), self.process:
            pass


class _Sender:
    """For a live sensor: only the latest snapshot waits for the page.

    The thread polls. Woken by the frame loop, it and the page would take that loop's core.
    """

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe
        self._latest: Snapshot | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="view", daemon=True).start()

    def put(self, snapshot: Snapshot) -> None:
        self._latest = snapshot

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        sent = None
        try:
            while not self._closed.wait(_POLL_S):
                if (latest := self._latest) is not None and latest is not sent:
                    sent = latest
                    self._pipe.write(pack(latest))
                    self._pipe.flush()
        except (OSError, ValueError):
            if not self._closed.is_set():
                logger.warning("The viewer has stopped. Sensing goes on")


class _Spooler:
    """For a file: every snapshot goes to disk, and the page plays them at its own pace."""

    def __init__(self, file: IO[bytes], room_bytes: float) -> None:
        self._file: IO[bytes] | None = file
        self._room_bytes, self._written = room_bytes, 0
        self._at_s = 0.0
        self._last: Result | None = None

    def put(self, snapshot: Snapshot) -> None:
        if self._file is None:
            return
        result = snapshot.result
        if self._last is not None:  # A source's clock may stand still, jump or start again.
            step_s = result.time_s - self._last.time_s
            self._at_s += min(step_s, _LONGEST_STEP_S) if step_s > 0 else self._last.dt_s or 0.1
        self._last, record = result, pack(snapshot, self._at_s)
        if self._written + len(record) > self._room_bytes:
            self._stop("Raise view.spool_mb for more")
            return
        with suppress(OSError):
            if self._file.write(record) == len(record):
                self._written += len(record)
                return
        self._stop("The temporary folder is full")

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with suppress(OSError):
                file.seek(self._written)
                file.write(END)

    def _stop(self, why: str) -> None:
        logger.warning("The view has only the first %.0f s. %s", self._at_s, why)
        self.close()
