import socket
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client.parser import text_string_to_metric_families

from milliflow.config import Config
from milliflow.pipeline import STAGES
from milliflow.session import Session
from milliflow_deploy.doctor.reporting import check_broker, check_metrics
from tests.deploy.radar import streaming
from tests.edge.outputs.broker import HOST
from tests.scenes import stream, write_csv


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


def test_a_taken_port_and_a_dead_broker_are_named(cli, walk, broker, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with socket.create_server((HOST, 0)) as holder:
        port = holder.getsockname()[1]
        config = Config(metrics={"port": port}, mqtt={"broker": broker.url})
        status, out, err = cli("run", walk, "--metrics", port)
        assert (status, out) == (2, "") and f"port {port}" in err
        assert check_metrics(config).verdict == "fail"
    assert check_metrics(config).verdict == "ok"
    finding = check_broker(config)
    assert finding.verdict == "fail" and broker.url in finding.detail
    broker.start()
    assert check_broker(config).verdict == "ok"
