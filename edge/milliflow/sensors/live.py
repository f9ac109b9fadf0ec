"""Running a live sensor: its own thread, a small queue, faults and reconnection."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from milliflow.errors import InputError, MilliflowError
from milliflow.frames import Fault, Frame, Reading, Sweep
from milliflow.sensors.frame_queue import FrameQueue
from milliflow.sensors.freeze import FreezeCheck
from milliflow.sensors.sensor import EndOfStream, Sensor, SensorError
from milliflow.sensors.source import ArrivalListener, Readings, Source
from milliflow.sensors.wall_clock import WallClock

logger = logging.getLogger(__name__)

POLL_S = 0.2
"""The longest that a consumer waits for a reading before it is given None."""
BACKOFF_S = (0.05, 0.1, 0.2, 0.4, 0.6)
"""From the start of one failed attempt to the next. The last repeats."""

_JOIN_S = 3.0
_STUCK_S = 2.0


def open_live(sensor: Sensor, *, wait: bool = False) -> Source:
    """The sensor's readings. Its thread starts when the first one is asked for."""
    return _Runner(sensor, wait).source


class _Runner:
    def __init__(self, sensor: Sensor, wait: bool) -> None:
        self._sensor, self._wait = sensor, wait
        listeners: list[ArrivalListener] = []
        self._frame_queue = FrameQueue(sensor.settings.queue_frames, sensor.losses, listeners)
        self._freeze = FreezeCheck()
        self._thread = threading.Thread(target=self._run, name="sensor", daemon=True)
        self._stopping = False  # Not an Event, whose lock a signal handler must not take.
        self._error: BaseException | None = None
        self._connected_once = False
        self._count = 0
        self._cause: str | None = None
        self._lock = threading.Lock()
        self._clock = WallClock()
        self.source = Source(
            sensor.kind,
            self._readings(),
            sensor.description,
            sensor.losses,
            unbroken=True,
            drain=self._drain,
            listeners=listeners,
        )

    def _drain(self) -> None:
        self._stopping = True

    def _readings(self) -> Readings:
        sensor, idle_polls = self._sensor, 0
        self._thread.start()
        try:
            while True:
                ended = self._stopping or not self._thread.is_alive()
                reading = self._frame_queue.get(0 if ended else POLL_S)
                if ended and reading is None:
                    break
                idle_polls = idle_polls + 1 if reading is None else 0
                # The sensor's thread reports silence, unless it is itself stuck in a call.
                grace_s = _STUCK_S if self._count else sensor.connect_s
                if idle_polls * POLL_S > self._timeout_s(running=self._count > 0) + grace_s:
                    self._fault(f"{sensor.name} has stopped answering", unless_faulty=True)
                yield reading
        finally:
            self._stopping = True
            self._thread.join(_JOIN_S)
        if self._error is not None:
            raise self._error

    def _run(self) -> None:
        failures = 0
        while not self._stopping:
            began, count = time.monotonic(), self._count
            try:
                with ExitStack() as stack:
                    if not self._attempt(stack):
                        return
            except OSError as error:  # From closing a device that has gone.
                logger.debug("Closing %s failed: %s", self._sensor.name, error)
            except Exception as error:
                self._error = error
                return
            failures = 0 if self._count > count else min(failures + 1, len(BACKOFF_S) - 1)
            time.sleep(max(BACKOFF_S[0], began + BACKOFF_S[failures] - time.monotonic()))

    def _attempt(self, stack: ExitStack) -> bool:
        """Connect and read until something fails. True means try again."""
        try:
            self._sensor.connect(stack)
            self._connected_once = True
            for reading in self._watched():
                self._deliver(reading)
        except EndOfStream:
            return False
        except (OSError, MilliflowError) as error:
            cause = str(error)
            if isinstance(error, OSError):
                cause = f"{self._sensor.name}: {error.strerror or error}"
            permanent = isinstance(error, InputError) or not self._connected_once
            if permanent and not self._wait and not self._count and self._cause is None:
                raise InputError(cause) from None
            self._fault(cause)
        return True

    def _watched(self) -> Iterator[Reading]:
        sensor, running, frozen = self._sensor, False, False
        last_frame_s = time.monotonic()
        while not self._stopping:
            asked_s = time.monotonic()
            for reading in sensor.read():
                if not (sensor.relays or isinstance(reading, Fault)):
                    frozen = self._freeze.repeats(reading, time.monotonic())
                if not frozen:
                    last_frame_s, running = time.monotonic(), True
                    yield reading
            # Judged from before the read, so that a stall of ours is not taken for the sensor's.
            if asked_s - last_frame_s > self._timeout_s(running=running or frozen):
                symptom = "is frozen: it repeats one frame" if frozen else sensor.symptom()
                raise SensorError(f"{sensor.name} {symptom}")

    def _timeout_s(self, *, running: bool) -> float:
        return self._sensor.silence_s + (0 if running else self._sensor.startup_s)

    def _deliver(self, reading: Reading) -> None:
        if isinstance(reading, Fault):
            self._fault(reading.cause, reading.time_s)
            return
        with self._lock:
            if self._cause is not None:
                logger.info("%s is giving frames", self._sensor.name)
                self._sensor.losses.reconnects += 1
                self._cause = None
            self.source.sensor, self.source.settings = self._sensor.kind, self._sensor.description
            if not self._stopping:
                self._frame_queue.put(reading if self._sensor.relays else self._stamped(reading))
            self._count += 1

    def _stamped(self, reading: Frame | Sweep) -> Frame | Sweep:
        # Numbered before the queue, so that what it drops shows as a gap.
        number = self._count if reading.number is None else reading.number
        time_s, offset_s = self._clock.now()
        return replace(reading, time_s=time_s, number=number, clock_offset_s=offset_s)

    def _fault(
        self, cause: str, time_s: float | None = None, *, unless_faulty: bool = False
    ) -> None:
        with self._lock:
            if self._stopping or cause == self._cause or (unless_faulty and self._cause):
                return
            logger.warning("Fault: %s", cause)
            self._cause = cause
            self._frame_queue.put(Fault(self._clock.now()[0] if time_s is None else time_s, cause))
