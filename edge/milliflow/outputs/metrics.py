"""A session's health and its room, for Prometheus. Values are read at each scrape."""

import ipaddress
import logging
from collections import Counter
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

from milliflow.config import Config
from milliflow.errors import InputError, MilliflowError
from milliflow.outputs.latest import LatestResult, why_blind
from milliflow.outputs.stopwatch import Stopwatch
from milliflow.results import POSTURES, Result

if TYPE_CHECKING:
    from milliflow.outputs.status import SessionStatus

logger = logging.getLogger(__name__)

_BUCKETS_S = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)


class Metrics:
    """Serves until it is closed. With `unattended`, a busy address is an error worth retrying."""

    def __init__(self, session: "SessionStatus", *, unattended: bool) -> None:
        config, registry = session.feed.config, CollectorRegistry()
        host, port = config.metrics.host, config.metrics.port or 0
        self._latest = LatestResult(config)
        self._people = _People(config, self._latest)
        ProcessCollector(registry=registry)
        registry.register(_Health(session, self._latest))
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
        people = config.metrics.people
        is_loopback = ipaddress.ip_address(str(self._server.server_address[0])).is_loopback
        if people or (people is None and is_loopback):
            registry.register(self._people)
        elif people is None:
            logger.warning(
                "The metrics leave out people and falls, since other machines can read them. "
                "Set metrics.people to true or false"
            )

    def write_result(self, result: Result) -> None:
        self._people.events.update(event.type for event in result.events)
        self._latest.put(result)

    def observe(self, stopwatch: Stopwatch) -> None:
        self._frames.observe(stopwatch.total_s)
        for stage, lap_s in stopwatch.laps_s.items():
            self._stages.labels(stage).observe(lap_s)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Health(Collector):
    def __init__(self, session: "SessionStatus", latest: LatestResult) -> None:
        self._session, self._latest = session, latest
        self._version = version("milliflow")

    def collect(self) -> Iterator[Metric]:
        session, counts, latest = self._session, self._session.counts, self._latest.get()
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
        sensing, reason = latest is not None and latest.state != "fault", why_blind(latest)
        yield _flag("sensor_up", "Whether results are coming, and not a fault.", sensing)
        blind = GaugeMetricFamily(
            "milliflow_blind", "Whether falls cannot be seen.", labels=["reason"]
        )
        blind.add_metric([reason or ""], reason is not None)
        yield blind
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


class _People(Collector):
    """While falls cannot be seen, a count of them is absent where it would have been 0."""

    def __init__(self, config: Config, latest: LatestResult) -> None:
        self.events: Counter[str] = Counter()
        self._config, self._latest = config, latest

    def collect(self) -> Iterator[Metric]:
        result, events, zones = self._latest.get(), self.events, self._config.room.zones
        fallen, long_lie = (result.fallen, result.long_lie) if result else ((), ())
        for family, name, meaning, count in (
            (_counter, "falls", "Falls detected.", events["fall"]),
            (_counter, "long_lies", "Long lies, with a fall or without.", events["long_lie"]),
            (_gauge, "falls_open", "People in a fall or a long lie.", len(fallen)),
            (_gauge, "long_lies_open", "People in a long lie.", len(long_lie)),
        ):
            if count or why_blind(result) is None:
                yield family(name, meaning, count)
        if any(zone.kind == "bed" for zone in zones.values()):
            yield _counter("bed_exits", "Times that someone left a bed.", events["bed_exit"])
        if self._config.alerts.inactive_s is not None:
            yield _counter(
                "inactive", "Times that someone kept still too long.", events["inactive"]
            )
        if result is not None and result.state != "fault":
            yield from self._occupancy(result)

    def _occupancy(self, result: Result) -> Iterator[Metric]:
        yield _flag("crowded", "Whether there seem to be more people than counted.", result.crowded)
        people = GaugeMetricFamily("milliflow_people", "People, by posture.", labels=["posture"])
        postures = [person.posture or "unknown" for person in result.people]
        for posture in POSTURES:
            people.add_metric([posture], postures.count(posture))
        yield people
        zones = GaugeMetricFamily(
            "milliflow_zone_people", "People, by zone.", labels=["zone", "kind"]
        )
        for name, zone in self._config.room.zones.items():
            zones.add_metric([name, zone.kind], sum(name in one.zones for one in result.people))
        yield zones


def _flag(name: str, meaning: str, value: bool) -> Metric:
    return _gauge(name, meaning, int(value))


def _gauge(name: str, meaning: str, count: int) -> Metric:
    return GaugeMetricFamily(f"milliflow_{name}", meaning, count)


def _counter(name: str, meaning: str, count: int) -> Metric:
    return CounterMetricFamily(f"milliflow_{name}", meaning, count)


def _counters(name: str, meaning: str, label: str, counts: dict[str, int]) -> Metric:
    family = CounterMetricFamily(f"milliflow_{name}", meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
