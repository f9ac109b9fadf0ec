"""Source, pipeline and outputs together: what `milliflow run` does, without the command line."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from milliflow import pipeline
from milliflow.bundle import Manifest
from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.frames import Fault, Frame, Reading, Sweep
from milliflow.preprocess.clock import SLOWEST_S
from milliflow.jit import BackgroundCompiler
from milliflow.outputs.output import Output, plan_outputs
from milliflow.outputs.status import Counts
from milliflow.outputs.stopwatch import Stopwatch
from milliflow.pipeline import Pipeline
from milliflow.preprocess.stalls import StallCorrector
from milliflow.preprocess.sweeps import Framer
from milliflow.results import Event, Result
from milliflow.streams import Feed

if TYPE_CHECKING:
    from milliflow.outputs.metrics import Metrics
    from milliflow.outputs.mqtt.publisher import Publisher

logger = logging.getLogger(__name__)

_DEFAULT_MODEL = "ti"
_COMPILING_PAUSE_S = 0.1

_Item = TypeVar("_Item")


class Session:
    """Iterate to run. Each item is a result, or None after a frame that gave none or an idle 0.2 s.

        with Session("ti:/dev/ttyACM1", config, wait=True) as session:
            signal.signal(signal.SIGTERM, lambda *_: session.stop())
            for result in session:
                ...

    `out` names `.jsonl` and `.mcap` files, or `-`. They are created at the first reading. `force`
    replaces existing ones, and `append` continues them. `wait` and `paced` are as for `Feed`.
    MQTT and metrics start if the settings ask for them. A file is published only if it is paced.
    A recording is replayed without the frames that its live run dropped, unless `all_frames`.

    An output that raises is ended and the others go on. If there is no other, the error is raised.
    """

    def __init__(
        self,
        source: str | Path,
        config: Config | None = None,
        out: Sequence[str | Path] = (),
        *,
        wait: bool = False,
        paced: bool = False,
        force: bool = False,
        append: bool = False,
        all_frames: bool = False,
    ) -> None:
        self.pipeline: Pipeline | None = None
        """None until the first frame, for a live source whose kind of sensor is not known."""
        self.publisher: Publisher | None = None
        self.metrics: Metrics | None = None
        self.stopwatch = Stopwatch()
        self.sensing = False
        """Whether the latest result was anything but a fault."""
        self.latest: Result | None = None
        self.on_frame: Callable[[Frame], None] = lambda _: None
        """Called with each frame that the pipeline took, a sweep's points included."""
        self._faults = self._refused = self._falls = 0
        self._clear_requested = False
        self._too_slow = self._warned_of_rate = False
        self._checked_kind: str | None = None
        self._previous_s = 0.0
        self._stalls = StallCorrector()
        self._ended_outputs: list[Output] = []
        with ExitStack() as stack:
            self._compiler = stack.enter_context(closing(BackgroundCompiler()))
            self.feed = stack.enter_context(
                closing(Feed(source, config or Config(), wait=wait, paced=paced))
            )
            self._flat_out = not (self.feed.live or paced)
            self.feed.source.skip_dropped = not all_frames
            self.outputs: list[Output] = [
                stack.enter_context(closing(output))
                for output in plan_outputs(out, source, self.feed, force=force, append=append)
            ]
            stack.callback(self.feed.close)  # A sensor stops before its recording does.
            stack.callback(self._unload)
            if self.feed.config.model or self.feed.source.sensor or not self.feed.source.unbroken:
                self._load()
            self._start_reporting(stack, paced=paced, unattended=wait)
            self._stack = stack.pop_all()

    def __iter__(self) -> Iterator[Result | None]:
        to_frame = Framer(self.feed.config)
        for reading in self.feed:
            if self._clear_requested:
                yield from self._write_results(self._clear_falls())
            results = () if reading is None else self._process(reading, to_frame)
            yield from results or (None,)
            if self._flat_out:
                self._compiler.pause(_COMPILING_PAUSE_S)
        for frame in self._stalls.flush():
            yield from self._write_results(self._step(frame))
        yield from self._write_results(self._flush())
        if not self.feed.stopped:
            self._compiler.finish()

    def stop(self) -> None:
        """End after the frames already queued. Safe in a signal handler or on another thread."""
        self.feed.stop()

    def clear_falls(self) -> None:
        """Close every open fall. Safe in a signal handler or on another thread."""
        self._clear_requested = True

    @property
    def counts(self) -> Counts:
        """A snapshot, which any thread may take."""
        inner = self.pipeline.counts if self.pipeline else pipeline.Counts()
        losses = self.feed.source.losses
        counts = Counts(**asdict(losses) | asdict(inner), faults=self._faults)
        counts.invalid_points += losses.invalid_points
        counts.points += losses.invalid_points
        counts.falls = self._falls
        counts.frames += self._refused
        counts.dropped += self._refused
        counts.unrecorded = sum(output.unwritten for output in self.outputs)
        return counts

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_reporting(self, stack: ExitStack, *, paced: bool, unattended: bool) -> None:
        config = self.feed.config
        if config.mqtt.broker and (self.feed.live or paced):
            from milliflow.outputs.mqtt import publisher

            self.publisher = publisher.Publisher(
                config, self._classes, self._closing_events, self.clear_falls
            )
            self.outputs.append(stack.enter_context(closing(self.publisher)))
        elif config.mqtt.broker:  # Replaying with a room's settings must not switch its lights.
            logger.warning("A file is not published to MQTT, unless you pass --paced or --mqtt")
        if config.metrics.port is not None:
            from milliflow.outputs import metrics

            address = config.metrics.host, config.metrics.port
            self.metrics = metrics.Metrics(self, *address, unattended=unattended)
            stack.callback(self.metrics.close)

    def _classes(self) -> Sequence[str]:
        return self.pipeline.bundle.manifest.classes if self.pipeline else ()

    def _closing_events(self) -> Sequence[Event]:
        return self.pipeline.room.events.stop() if self.pipeline else ()

    def _process(self, reading: Reading, to_frame: Framer) -> Sequence[Result]:
        stopwatch = self.stopwatch
        self._write_reading(reading)
        stopwatch.start()
        item = to_frame(reading)
        if isinstance(reading, Sweep):
            stopwatch.lap("radar")
        results: list[Result] = []
        for ready in self._stalls.add(item):
            results += self._step(ready) if isinstance(ready, Frame) else self._fault(ready)
        stopwatch.lap("result")
        self._write_results(results)
        stopwatch.lap("outputs")
        if self.metrics and isinstance(item, Frame):
            self.metrics.observe(stopwatch)
        return results

    def _load(self) -> Pipeline:
        model = self.feed.config.model or self.feed.source.sensor or _DEFAULT_MODEL
        self.pipeline = self._compiler.call(Pipeline.load, model, self.feed.config)
        self.pipeline.on_stage = self.stopwatch.lap
        self.stopwatch.skip()
        return self.pipeline

    def _check_kind(self, manifest: Manifest) -> None:
        """A bridge can come back with another sensor, so each new kind is checked."""
        kind = self.feed.source.sensor
        if kind not in (None, self._checked_kind, manifest.sensor):
            self._checked_kind = kind
            logger.warning(
                "The model %r was trained for a %s sensor, but this source is a %s one, so its "
                "results may be poor. Choose a model for %s with --model",
                *(manifest.name, manifest.sensor, kind, kind),
            )

    def _unload(self) -> None:
        if self.pipeline is not None:
            self.pipeline.close()

    def _step(self, frame: Frame) -> list[Result]:
        """If the pipeline refuses a live stream's rate, that is a fault until it recovers."""
        loaded = self.pipeline or self._load()
        self._check_kind(loaded.bundle.manifest)
        steady_s = (frame.time_s or 0) - frame.clock_offset_s
        previous_s, self._previous_s = self._previous_s, steady_s
        if self._too_slow and steady_s - previous_s > SLOWEST_S:
            self._refused += 1
            return []
        try:
            result = self._compiler.call(loaded.step, frame)
        except InputError as error:
            if not self.feed.source.unbroken or frame.time_s is None:
                raise
            self._refused += 1
            if self._too_slow:
                return []
            self._too_slow = True
            cause = str(error)
            if self.feed.live:
                logger.warning("Fault: %s", cause)
            return self._fault(Fault(frame.time_s, cause))
        self._too_slow = False
        self.on_frame(frame)
        return [result] if result else []

    def _fault(self, fault: Fault) -> list[Result]:
        self._faults += 1
        if self.pipeline is not None:
            return [*self._flush(), self.pipeline.fault(fault.time_s, fault.cause)]
        return [Result.fault(fault.time_s, fault.cause)]

    def _clear_falls(self) -> list[Result]:
        """No frame's result will come during a fault, so the fault is reported again instead."""
        self._clear_requested = False
        if self.publisher:
            self.publisher.clear_inherited_falls()
        latest = self.latest
        if not (self.pipeline and latest and latest.fallen):
            return []
        self.pipeline.clear_falls()
        if latest.cause is None or latest.frame is not None:
            return []
        return [self.pipeline.fault(latest.time_s, latest.cause)]

    def _flush(self) -> list[Result]:
        result = self._compiler.call(Pipeline.flush, self.pipeline) if self.pipeline else None
        return [result] if result else []

    def _write_results(self, results: Sequence[Result]) -> Sequence[Result]:
        for result in results:
            if result.rate_assumed and self.pipeline and not self._warned_of_rate:
                self._warned_of_rate = True
                rate_hz = 1 / self.pipeline.bundle.manifest.period_s
                logger.warning("No usable time, so %.3g Hz is assumed. Set it with --rate", rate_hz)
            self.latest, self.sensing = result, result.state != "fault"
            self._falls += sum(event.type == "fall" for event in result.events)
            for output in self.outputs:
                self._write(output, output.write_result, result)
        return results

    def _write_reading(self, reading: Reading) -> None:
        listeners = self.feed.source.listeners or ()
        for output in self.outputs:
            if output.write_reading not in listeners:  # A listener has had it from the source.
                self._write(output, output.write_reading, reading)

    def _write(self, output: Output, write: Callable[[_Item], None], item: _Item) -> None:
        if output in self._ended_outputs:
            return
        try:
            write(item)
        except Exception as error:
            others = [other for other in self.outputs if other is not output]
            if all(other in self._ended_outputs for other in others):
                raise
            self._ended_outputs.append(output)
            if isinstance(error, BrokenPipeError):
                logger.info("An output's reader has gone. The other outputs go on")
            else:
                output.failure = str(error) or repr(error)
                logger.error("An output has stopped: %s. The others go on", output.failure)
