"""A session's health and its room, for Prometheus. Values are read at each scrape."""

import logging
from collections.abc import Iterator
from importlib.metadata import version
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, start_http_server
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from milliflow.errors import InputError, MilliflowError
from milliflow.outputs.stopwatch import Stopwatch
from milliflow.results import POSTURES, Result

if TYPE_CHECKING:
    from milliflow.outputs.status import SessionStatus

logger = logging.getLogger(__name__)

_BUCKETS_S = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)


class Metrics:
    """Serves until it is closed. With `unattended`, a busy address is an error worth retrying."""

    def __init__(self, session: "SessionStatus", host: str, port: int, *, unattended: bool) -> None:
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_Health(session))
        self._frames = Histogram(
            "milliflow_frame_seconds",
            "Time spent on a frame, in all stages.",
            buckets=_BUCKETS_S,
            registry=registry,
        )
        self._stages = Histogram(
            "milliflow_stage_seconds",
            "Time spent on a frame in one stage.",
            ["stage"],
            buckets=_BUCKETS_S,
            registry=registry,
        )
        try:
            self._server, _ = start_http_server(port, host, registry)
        except (OSError, UnicodeError) as error:
            raise (MilliflowError if unattended else InputError)(
                f"cannot serve metrics at {host}, port {port}: {error}. "
                "Choose another metrics.host or metrics.port"
            ) from None
        shown = f"[{host}]" if ":" in host else host
        self.url = f"http://{shown}:{self._server.server_port}/metrics"
        logger.info("Metrics are at %s", self.url)

    def observe(self, stopwatch: Stopwatch) -> None:
        self._frames.observe(stopwatch.total_s)
        for stage, lap_s in stopwatch.laps_s.items():
            self._stages.labels(stage).observe(lap_s)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Health(Collector):
    def __init__(self, session: "SessionStatus") -> None:
        self._session = session
        self._version = version("milliflow")

    def collect(self) -> Iterator[Metric]:
        session, counts = self._session, self._session.counts
        losses = {
            "overflowed": counts.overflowed,
            "interrupted": counts.dropped,
            "damaged": counts.damaged,
            "missing": counts.missing,
        }
        reconnects = {"sensor": counts.reconnects}
        yield _counter("frames_in", "Frames from the sensor.", counts.frames + counts.overflowed)
        yield _counter("frames_out", "Results, faults aside.", counts.results)
        yield _counter("frames_merged", "Frames that share another's result.", counts.merged)
        yield _counters("frames_dropped", "Frames that gave no result.", "reason", losses)
        yield _counter("frames_unrecorded", "Frames that a recording lacks.", counts.unrecorded)
        yield _counter("faults", "Sensor faults.", counts.faults)
        yield _flag("sensor_up", "Whether the latest result was not a fault.", session.sensing)
        yield _counter("falls", "Falls detected.", counts.falls)
        if latest := session.latest:
            yield from _room_metrics(latest)
        if mqtt := session.publisher:
            reconnects["mqtt"] = mqtt.reconnects
            yield _flag("mqtt_up", "Whether the broker takes what is published.", mqtt.working)
            yield _counter("mqtt_events_dropped", "Events that a full queue lost.", mqtt.dropped)
        yield _counters("reconnects", "Times that a link came back.", "link", reconnects)
        if pipeline := session.pipeline:
            about = {
                "version": self._version,
                "model": pipeline.bundle.manifest.name,
                "engine": pipeline.engine.name,
                "precision": session.feed.config.precision,
            }
            yield InfoMetricFamily("milliflow", "The model and the engine in use.", about)


def _room_metrics(result: Result) -> Iterator[Metric]:
    """In a fault, nothing is known of the room but its open falls."""
    yield GaugeMetricFamily(
        "milliflow_falls_open", "People who are still down.", len(result.fallen)
    )
    if result.state == "fault":
        return
    yield _flag("crowded", "Whether there seem to be more people than are counted.", result.crowded)
    people = GaugeMetricFamily("milliflow_people", "People, by posture.", labels=["posture"])
    postures = [person.posture or "unknown" for person in result.people]
    for posture in POSTURES:
        people.add_metric([posture], postures.count(posture))
    yield people


def _flag(name: str, meaning: str, value: bool) -> Metric:
    return GaugeMetricFamily(f"milliflow_{name}", meaning, int(value))


def _counter(name: str, meaning: str, count: int) -> Metric:
    return CounterMetricFamily(f"milliflow_{name}", meaning, count)


def _counters(name: str, meaning: str, label: str, counts: dict[str, int]) -> Metric:
    family = CounterMetricFamily(f"milliflow_{name}", meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
