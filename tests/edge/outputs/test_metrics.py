import socket
from dataclasses import replace
from typing import get_args
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client import start_http_server
from prometheus_client.parser import text_string_to_metric_families

from milliflow.config import Config
from milliflow.outputs import latest, metrics
from milliflow.pipeline import STAGES
from milliflow.results import Event, EventType, Result
from milliflow.session import Session
from milliflow_deploy.doctor.reporting import check_broker, check_metrics
from milliflow_deploy.places import places
from tests.deploy.radar import streaming
from tests.edge.outputs.broker import HOST
from tests.edge.outputs.rooms import AWKWARD, BOX, person, result
from tests.scenes import stream, write_csv

FALLS = ("falls_total", "long_lies_total", "falls_open", "long_lies_open")


def scrape(url):
    """Values by name, without the prefix, and by label values."""
    with build_opener(ProxyHandler({})).open(url) as page:
        families = list(text_string_to_metric_families(page.read().decode()))
    samples = (sample for family in families for sample in family.samples)
    return {
        " ".join([name.removeprefix("milliflow_"), *labels.values()]): value
        for name, labels, value, *_ in samples
    }


def test_every_frame_and_every_stage_is_accounted_for(tmp_path):
    fast = write_csv(tmp_path / "fast.csv", stream(range(80), 0.05, velocity=(0.3, 0, 0)))
    with Session(fast, Config(metrics={"port": 0})) as session:
        results = list(filter(None, session))
        seen, listening = scrape(session.metrics.url), session.metrics._server.server_address
    assert listening[0] == "127.0.0.1"
    assert (seen["frames_in_total"], seen["frames_out_total"]) == (80, len(results))
    accounted = seen["frames_merged_total"] + seen["frames_dropped_total interrupted"]
    assert accounted + len(results) == seen["frame_seconds_count"] == 80 > len(results)
    stages = [seen[f"stage_seconds_sum {stage}"] for stage in (*STAGES, "result", "outputs")]
    assert min(stages) > 0 and sum(stages) == pytest.approx(seen["frame_seconds_sum"])
    assert 0 < seen["stage_seconds_count network"] <= len(results) + 1
    assert any(key.startswith("info onnxruntime ti fp32 ") for key in seen)
    with pytest.raises(OSError, match="refused"):
        scrape(session.metrics.url)


def test_faults_and_reconnections_show(broker, tmp_path):
    config = Config(metrics={"port": 0}, mqtt={"broker": broker.url})
    with Session(f"ti:{tmp_path / 'port'}", config, wait=True) as session:
        results = filter(None, session)
        assert next(results).state == "fault"
        seen = scrape(session.metrics.url)
        assert (seen["sensor_up"], seen["faults_total"], seen["mqtt_up"]) == (0, 1, 0)
        broker.start()
        with streaming(tmp_path / "port"):
            next(item for item in results if item.state != "fault" and session.publisher.working)
            seen = scrape(session.metrics.url)
    assert (seen["sensor_up"], seen["reconnects_total sensor"], seen["mqtt_up"]) == (1, 1, 1)


@pytest.fixture
def serve(tmp_path, keep, monkeypatch):
    """`serve(**settings)` gives a function that shows results to the metrics and scrapes them."""
    monkeypatch.setattr(latest, "GRACE_S", 300)

    def start(metrics=(), **settings):
        config = Config(metrics={"port": 0, **dict(metrics)}, **settings)
        session = keep(Session(f"ti:{tmp_path / 'port'}", config, wait=True))

        def after(*results):
            for one in results:
                session.metrics.write_result(one)
            return scrape(session.metrics.url)

        return after

    return start


def test_alerts_and_beds_are_counted(serve):
    zones = {"bed": BOX | {"kind": "bed"}, AWKWARD[1]: BOX}
    after = serve(room={"zones": zones}, alerts={"inactive_s": 600})
    kinds = ("fall", "long_lie", "long_lie", "bed_exit", "inactive")
    events = [Event(id_, kind, 0.0, 1) for id_, kind in enumerate(kinds)]
    now = result(person(1), person(2), person(3, zones=["bed"]), events=events)
    seen = after(replace(now, fallen=(1, 2), long_lie=(2,)))
    expected = dict(zip(FALLS, (1, 2, 2, 1), strict=True)) | {"bed_exits_total": 1}
    expected |= {"inactive_total": 1, "zone_people bed bed": 1, f"zone_people area {AWKWARD[1]}": 0}
    assert expected.items() <= seen.items()
    assert not serve()(result()).keys() & {"bed_exits_total", "inactive_total"}


def test_no_fall_is_claimed_only_while_one_could_be_seen(serve, monkeypatch):
    def falls(seen):
        return {key: seen[key] for key in seen if key in FALLS or key.startswith("blind")}

    after, fault = serve(), Result.fault(0.0, "unplugged")
    assert falls(after()) == {"blind sensing is only starting": 1}
    assert falls(after(replace(result(), blind="no elevation"))) == {"blind no elevation": 1}
    assert falls(after(result())) == dict.fromkeys([*FALLS, "blind "], 0)
    assert falls(after(fault)) == {"blind unplugged": 1}
    assert falls(after(replace(fault, fallen=(1,)))) == {"blind unplugged": 1, "falls_open": 1}
    monkeypatch.setattr(latest, "GRACE_S", -300)
    seen = serve()(replace(result(person()), fallen=(1,)))
    assert falls(seen) == {"blind results have stopped coming": 1, "falls_open": 1}
    assert seen["sensor_up"] == 0 and "people unknown" not in seen


@pytest.mark.parametrize(
    ("host", "people", "shown"),
    [
        ("localhost", None, True),
        (HOST, False, False),
        ("0.0.0.0", None, False),
        ("0.0.0.0", True, True),
    ],
)
def test_people_are_shown_beyond_loopback_only_if_asked_for(
    serve, monkeypatch, caplog, host, people, shown
):
    def on_loopback(port, asked, registry):
        """The tests listen nowhere else, so the server only says that it does."""
        server, thread = start_http_server(port, HOST, registry)
        if asked == "0.0.0.0":
            server.server_address = asked, server.server_port
        return server, thread

    monkeypatch.setattr(metrics, "start_http_server", on_loopback)
    config = {"room": {"zones": {"bed": BOX | {"kind": "bed"}}}, "alerts": {"inactive_s": 60}}
    after = serve({"host": host, "people": people}, **config)
    empty = after(result())
    events = [Event(1, kind, 0.0, 1) for kind in get_args(EventType)]
    down = result(person(zones=["bed"], posture="lying"), events=events)
    full = after(replace(down, fallen=(1,), long_lie=(1,), crowded=True))
    differ = [key for key in full if full[key] != empty[key] and not key.startswith("process")]
    assert bool(differ) == ("falls_open" in full) == shown and full["sensor_up"] == 1
    assert ("metrics.people" in caplog.text) == (people is None and not shown)


def test_a_taken_port_and_a_dead_broker_are_named(cli, walk, broker, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with socket.create_server((HOST, 0)) as holder:
        port = holder.getsockname()[1]
        config = Config(metrics={"port": port}, mqtt={"broker": broker.url})
        status, out, err = cli("run", walk, "--metrics", port)
        assert (status, out) == (2, "") and f"port {port}" in err
        assert check_metrics(config, places()).verdict == "fail"
    assert check_metrics(config, places()).verdict == "ok"
    finding = check_broker(config)
    assert finding.verdict == "fail" and broker.url in finding.detail
    broker.start()
    assert check_broker(config).verdict == "ok"
