"""The frame loop's side of the viewer. Nothing here ever waits for the page."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

from milliflow.frames import Fault, Frame, Reading
from milliflow.outputs.status import SessionStatus
from milliflow.outputs.view.messages import Message, PipelineInput, SnapshotBuilder
from milliflow.results import Result

QUEUED_MESSAGES = 64

_POLL_S = 1 / 30


class Relay(ABC):
    """An output that turns a session's results, and the frames behind them, into messages."""

    unwritten = 0
    failure: str | None = None

    def __init__(self, session: SessionStatus, *, with_input: bool) -> None:
        self._session, self._with_input = session, with_input
        self._snapshots = SnapshotBuilder()

    def write_reading(self, reading: Reading) -> None:  # noqa: B027
        pass

    def write_frame(self, item: Frame | Fault) -> None:
        """Pass on what the pipeline was given. This suits `Session.on_frame`."""
        if self._with_input:
            pipeline = self._session.pipeline
            self._send(PipelineInput(item, str(pipeline.bundle.folder) if pipeline else None))

    def write_result(self, result: Result) -> None:
        pipeline = self._session.pipeline
        model = f"{pipeline.bundle.manifest.name} on {pipeline.engine.name}" if pipeline else None
        latency_s, mismatch = self._session.stopwatch.total_s, self._session.room.floor.mismatch
        self._send(self._snapshots.build(result, latency_s, model, mismatch))
        if result.state == "fault":
            self.write_frame(Fault(result.time_s, result.cause or ""))

    @abstractmethod
    def _send(self, message: Message) -> None: ...


class Sender:
    """Encodes and writes messages on a thread. When its queue is full, the oldest is dropped.

    The thread polls: if the frame loop woke it, it would take that loop's core.
    `on_lost` is called if the reader goes away.
    """

    def __init__(self, write: Callable[[bytes], object], on_lost: Callable[[], object]) -> None:
        self._write, self._on_lost = write, on_lost
        self._queue: deque[Message] = deque(maxlen=QUEUED_MESSAGES)
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="view", daemon=True).start()

    def send(self, message: Message) -> None:
        self._queue.append(message)

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.wait(_POLL_S):
            while self._queue:
                line = self._queue.popleft().encode()
                try:
                    self._write(line)
                except (OSError, ValueError):  # ValueError: the file was closed meanwhile.
                    if not self._closed.is_set():
                        self._on_lost()
                    return
