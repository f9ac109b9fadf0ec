"""Source, pipeline and outputs together: what `milliflow run` does, without the command line."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, cast

from milliflow import pipeline
from milliflow.config import Config
from milliflow.frames import Fault, Frame, Reading, Sweep
from milliflow.jit import BackgroundCompiler
from milliflow.outputs.output import plan_outputs
from milliflow.outputs.status import Counts
from milliflow.outputs.stopwatch import Stopwatch
from milliflow.pipeline import Pipeline
from milliflow.preprocess.stalls import StallCorrector
from milliflow.preprocess.sweeps import Framer
from milliflow.results import Result
from milliflow.room.room import Room
from milliflow.session.blocks import in_blocks, is_stored
from milliflow.session.driver import Driver
from milliflow.session.fan_out import FanOut
from milliflow.session.reporting import default_state_file, start_metrics, start_publisher
from milliflow.session.saved_room import SavedRoom
from milliflow.streams import Feed

if TYPE_CHECKING:
    from milliflow.outputs.metrics import Metrics
    from milliflow.outputs.mqtt.publisher import Publisher

logger = logging.getLogger(__name__)

_COMPILING_PAUSE_S = 0.1


class Session:
    """Iterate to run. Each item is a result, or None after a frame that gave none or an idle 0.2 s.

        with Session("ti:/dev/ttyACM1", config, wait=True) as session:
            signal.signal(signal.SIGTERM, lambda *_: session.stop())
            for result in session:
                ...

    `out` names `.jsonl`, `.npz` and `.mcap` files, or `-`, which are created at the first reading.
    `force` replaces existing ones, and `append` continues them. `wait`, `paced` and `series_only`
    are as for `Feed`, and `load` as for `Driver`.
    MQTT and metrics start if the settings ask for them. A file is published only if it is paced.
    A recording is replayed without the frames that its live run dropped, unless `all_frames`.
    The room's state is read from the file `state`, and kept there. A live source that is
    published to MQTT has such a file by default.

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
        series_only: bool = False,
        force: bool = False,
        append: bool = False,
        all_frames: bool = False,
        state: Path | None = None,
        load: Callable[[str, Config], Pipeline] | None = None,
    ) -> None:
        self.saved_room: SavedRoom | None = None
        self.publisher: Publisher | None = None
        self.metrics: Metrics | None = None
        self.stopwatch = Stopwatch()
        self.latest: Result | None = None
        self.on_frame: Callable[[Frame], None] = lambda _: None
        """Called with each frame that the pipeline took, a sweep's points included."""
        self._falls = 0
        self._clear_requested = self._warned_of_rate = False
        self._stalls = StallCorrector()
        with ExitStack() as stack:
            self._compiler = stack.enter_context(closing(BackgroundCompiler()))
            feed = Feed(source, config or Config(), wait=wait, paced=paced, series_only=series_only)
            self.feed = stack.enter_context(closing(feed))
            self._flat_out = not (self.feed.live or paced)
            self._may_read_ahead = self._flat_out and is_stored(source)
            self.feed.source.skip_dropped = not all_frames
            planned = plan_outputs(
                out, source, self.feed, force=force, append=append, classes=self._classes
            )
            self.outputs = FanOut(stack.enter_context(closing(output)) for output in planned)
            stack.callback(self.feed.close)  # A sensor stops before its recording does.
            if state := state or default_state_file(self.feed):
                self.saved_room = stack.enter_context(
                    closing(SavedRoom(state, self.feed.config.mount))
                )
            saved = self.saved_room.load() if self.saved_room else None
            self._driver = Driver(self.feed, self._compiler, self.stopwatch, saved, load)
            stack.callback(self._driver.close)
            if metrics := start_metrics(self, unattended=wait):
                self.metrics = stack.enter_context(closing(metrics))
            mqtt = self.saved_room.mqtt if self.saved_room else None
            self.publisher = start_publisher(
                self, self._classes, self.clear_falls, mqtt, paced=paced
            )
            stack.callback(self._save_room, now=True)  # After the publisher's last delivery.
            if self.publisher:
                self.outputs.append(stack.enter_context(closing(self.publisher)))
            self._stack = stack.pop_all()

    def __iter__(self) -> Iterator[Result | None]:
        return self._results(self.feed)

    def run(self) -> None:
        """Go to the end."""
        for _ in self.read_ahead():
            pass

    def read_ahead(self) -> Iterator[Result | None]:
        """The same results as from iterating, but quicker, since a file is taken in blocks."""
        readings = in_blocks(self.feed, self._takes_blocks) if self._may_read_ahead else self.feed
        return self._results(readings)

    def _results(self, readings: Iterable[Reading | list[Frame] | None]) -> Iterator[Result | None]:
        to_frame = Framer(self.feed.config)
        for reading in readings:
            if self._clear_requested and self.latest:
                yield from self._write_results(self._clear_falls())
            if isinstance(reading, list):
                results = self._process_block(reading)
            else:
                results = () if reading is None else self._process(reading, to_frame)
            self._save_room()
            yield from results or (None,)
            if self._flat_out:
                self._compiler.pause(_COMPILING_PAUSE_S)
        for frame in self._stalls.flush():
            yield from self._write_results(self._step(frame))
        yield from self._write_results(self._driver.flush())
        if not self.feed.stopped:
            self._compiler.finish()

    def stop(self) -> None:
        """End after the frames already queued. Safe in a signal handler or on another thread."""
        self.feed.stop()

    def clear_falls(self) -> None:
        """Close every open incident. Safe in a signal handler or on another thread."""
        self._clear_requested = True

    @property
    def pipeline(self) -> Pipeline | None:
        """None until the first frame, for a live source whose kind of sensor is not known."""
        return self._driver.pipeline

    @property
    def room(self) -> Room:
        return self._driver.room

    @property
    def counts(self) -> Counts:
        """A snapshot, which any thread may take."""
        inner = self.pipeline.counts if self.pipeline else pipeline.Counts()
        losses = self.feed.source.losses
        counts = Counts(**asdict(losses) | asdict(inner), faults=self._driver.faults)
        counts.invalid_points += losses.invalid_points
        counts.points += losses.invalid_points
        counts.falls = self._falls
        counts.frames += self._driver.refused
        counts.dropped += self._driver.refused
        counts.unrecorded = sum(output.unwritten for output in self.outputs)
        return counts

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _save_room(self, *, now: bool = False) -> None:
        if self.saved_room is not None:
            save = self.saved_room.save if now else self.saved_room.update
            room = self.room.state
            save(room, self.publisher.state(room) if self.publisher else None)

    def _classes(self) -> Sequence[str]:
        return self.pipeline.bundle.manifest.classes if self.pipeline else ()

    def _process(self, reading: Reading, to_frame: Framer) -> Sequence[Result]:
        stopwatch = self.stopwatch
        self.outputs.write_reading(reading, self.feed.source.listeners or ())
        stopwatch.start()
        item = to_frame(reading)
        if isinstance(reading, Sweep):
            stopwatch.lap("radar")
        results: list[Result] = []
        for ready in self._stalls.add(item):
            results += self._step(ready) if isinstance(ready, Frame) else self._driver.fault(ready)
        stopwatch.lap("result")
        self._write_results(results)
        stopwatch.lap("outputs")
        if self.metrics and isinstance(item, Frame):
            self.metrics.observe(stopwatch)
        return results

    def _takes_blocks(self) -> bool:
        is_ready = self.pipeline is not None and self.pipeline.has_accepted_rate
        return is_ready and not (self.metrics or self._compiler.is_busy)

    def _process_block(self, frames: list[Frame]) -> Sequence[Result]:
        """The outputs get readings and results in the same order as from `_process`."""
        released = [cast(list[Frame], self._stalls.add(frame)) for frame in frames]
        results, written = iter(self._driver.step_block([*chain(*released)])), list[Result]()
        for reading, ready in zip(frames, released, strict=True):
            self.outputs.write_reading(reading, self.feed.source.listeners or ())
            for frame in ready:
                self.on_frame(frame)
            written += self._write_results([*filter(None, islice(results, len(ready)))])
        return written

    def _step(self, frame: Frame) -> list[Result]:
        taken, results = self._driver.step(frame)
        if taken:
            self.on_frame(frame)
        return results

    def _clear_falls(self) -> list[Result]:
        """No frame's result will come during a fault, so the fault is reported again instead."""
        self._clear_requested, latest = False, self.latest
        self.room.clear_incidents(None)
        if not (latest and latest.fallen) or latest.cause is None or latest.frame is not None:
            return []
        return [self._driver.report(Fault(latest.time_s, latest.cause))]

    def _write_results(self, results: Sequence[Result]) -> Sequence[Result]:
        for result in results:
            if result.rate_assumed and self.pipeline and not self._warned_of_rate:
                self._warned_of_rate = True
                rate_hz = 1 / self.pipeline.bundle.manifest.period_s
                logger.warning("No usable time, so %.3g Hz is assumed. Set it with --rate", rate_hz)
            self.latest = result
            self._falls += sum(event.type == "fall" for event in result.events)
            self.outputs.write_result(result)
            if self.metrics:
                self.metrics.write_result(result)
        return results
