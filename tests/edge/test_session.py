"""What every live source gets: the clock, faults, outputs and a clean stop."""

import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from mcap.reader import make_reader

import milliflow
from milliflow import Pipeline
from milliflow.bundle import MANIFEST, SHIPPED
from milliflow.config import Config, load_config
from milliflow.errors import InputError
from milliflow.frames import Fault, Frame, Sweep
from milliflow.preprocess.sweeps import to_frames
from milliflow.radar import vtrig
from milliflow.session import Session
from milliflow.session.blocks import in_blocks
from milliflow.streams import Feed
from tests.edge.sensors import peers
from tests.edge.sensors.packets import echo
from tests.edge.sensors.peers import Board, take, until
from tests.scenes import stream


def finish(session, results):
    session.stop()
    return [result for result in results if result]


def test_a_missing_sensor_is_an_error_unless_waited_for(tmp_path, cli):
    source = f"ti:{tmp_path / 'data'}"
    status, out, err = cli("run", source)
    assert (status, out) == (2, "")
    assert "Plug the board in" in err
    with Session(source, wait=True) as session:
        results = iter(session)
        (fault,) = take(results, 1)
        assert (fault.state, "Plug the board in" in fault.cause) == ("fault", True)
        assert list(itertools.islice(results, 2)) == [None, None]
        with Board(tmp_path, configured=True):
            until(results, lambda result: result.people)
    assert session.counts.reconnects == 1


def test_a_live_run_with_lag_slowness_and_a_fault_replays_exactly(tmp_path, cli):
    settings = {"mount.tilt_rad": 0.1, "region.x_m": [-0.3, 1], "sensor.queue_frames": 2}
    out = [tmp_path / "live.jsonl", tmp_path / "live.mcap"]
    with (
        Board(tmp_path, period_s=0.6) as board,
        Session(board.source, board.config(**settings), out) as session,
    ):
        results = iter(session)
        until(results, lambda result: "apart" in (result.cause or ""))
        board.period_s = 0.05
        until(results, lambda result: result.people)
        time.sleep(1)
        board.trouble = "unplugged"
        until(results, lambda result: result.state == "fault")
        board.trouble = None
        until(results, lambda result: result.people)
        finish(session, results)
    counts = session.counts
    assert counts.overflowed > 0
    assert counts.frames == session.feed.frames == counts.results + counts.merged + counts.dropped
    assert cli("run", out[1])[:2] == (0, out[0].read_text())
    assert len(list(milliflow.read(out[1]))) == counts.frames + counts.overflowed
    assert cli("record", out[1], tmp_path / "copy.mcap")[0] == 0
    assert cli("run", tmp_path / "copy.mcap")[1] == out[0].read_text()
    with Session(out[1], all_frames=True) as replay:
        list(replay)
    assert replay.counts.frames == counts.frames + counts.overflowed


def test_frames_are_recorded_while_the_pipeline_is_stuck(tmp_path):
    path = tmp_path / "o.mcap"
    with (
        Board(tmp_path, period_s=0.01) as board,
        Session(
            board.source, board.config(**{"sensor.queue_frames": 1, "sensor.silence_s": 30}), [path]
        ) as session,
    ):
        until(session, lambda _: True)
        recorded = (time.sleep(0.1) or (path.exists() and path.stat().st_size) for _ in range(300))
        until(recorded, lambda size: size > 60_000)
    numbers = [frame.number for frame in milliflow.read(path)]
    assert session.counts.overflowed > 30
    assert numbers == list(range(len(numbers)))


@pytest.mark.parametrize("sink", ["closed pipe", "/dev/full"])
def test_a_failing_standard_output_ends_no_other(sink, capture, tmp_path):
    if sink == "closed pipe":
        reader, writer = os.pipe()
        os.close(reader)
    else:
        writer = os.open(sink, os.O_WRONLY)
    flags = ("--out=-", "--out", tmp_path / "o.mcap", "--out", tmp_path / "o.jsonl")
    process = peers.milliflow("run", capture, *flags, stdout=writer)
    os.close(writer)
    _, err = process.communicate(timeout=120)
    assert process.returncode == (sink == "/dev/full")
    assert "Traceback" not in err and "Exception" not in err
    assert len(list(milliflow.read(tmp_path / "o.mcap"))) == 40
    assert len((tmp_path / "o.jsonl").read_text().splitlines()) == 40


def test_an_output_that_raises_is_ended_unless_it_is_the_only_one(capture, tmp_path):
    def broken():
        return SimpleNamespace(unwritten=0, failure=None, write_reading=str, write_result=len)

    with Session(capture, out=[tmp_path / "o.jsonl"]) as session:
        session.outputs.insert(0, broken())
        list(session)
    assert "len()" in session.outputs[0].failure
    assert len((tmp_path / "o.jsonl").read_text().splitlines()) == 40
    with Session(capture) as session, pytest.raises(TypeError):
        session.outputs.append(broken())
        list(session)


@pytest.mark.parametrize("step_s", [1e8, -3600])
def test_a_step_of_the_wall_clock_is_followed_and_replayed(step_s, tmp_path, monkeypatch, cli):
    out, wall = [tmp_path / "live.jsonl", tmp_path / "live.mcap"], time.time
    config = load_config(None, {"sensor.silence_s": 30})
    with Board(tmp_path, configured=True) as board, Session(board.source, config, out) as session:
        results = iter(session)
        before = until(results, lambda result: result.people)[-1]
        monkeypatch.setattr(time, "time", lambda: wall() + step_s)
        after = until(results, lambda result: abs(result.time_s - time.time()) < 60)
        after += take(results, 2)
        finish(session, results)
    assert not [event for result in after for event in result.events if event.cause == "gap"]
    assert {result.people[0].id for result in after} == {before.people[0].id}
    assert cli("run", out[1])[:2] == (0, out[0].read_text())


def test_a_model_for_another_kind_of_sensor_is_pointed_out_once(capture, tmp_path, cli, caplog):
    def warnings(source):
        caplog.clear()
        assert cli("run", source, "--model", other)[0] == 0
        return caplog.text.count("trained for a vayyar sensor, but this source is a ti one")

    other = shutil.copytree(SHIPPED / "ti", tmp_path / "other")
    manifest = json.loads((other / MANIFEST).read_text())
    (other / MANIFEST).write_text(json.dumps(manifest | {"sensor": "vayyar"}))
    cli("convert", capture, tmp_path / "any.csv")
    cli("record", capture, tmp_path / "ti.mcap")
    cli("run", tmp_path / "any.csv", "--out", tmp_path / "any.mcap")
    cli("run", capture)
    assert "trained for" not in caplog.text
    assert warnings(capture) == warnings(tmp_path / "ti.mcap") == 1
    assert warnings(tmp_path / "any.csv") == warnings(tmp_path / "any.mcap") == 0


def test_the_ti_model_is_pointed_out_on_a_vayyar_behind_a_bridge(caplog):
    with (
        peers.Engine() as engine,
        peers.Bridge(engine.source) as bridge,
        Session(bridge.source, Config(model="ti")) as session,
    ):
        take(session, 3)
    assert caplog.text.count("trained for a ti sensor, but this source is a vayyar one") == 1


def test_a_slow_file_is_still_refused(capture):
    (capture.parent / "walk.cfg").write_text("frameCfg 0 1 16 0 700 1 0")
    with Session(capture) as session, pytest.raises(InputError, match="apart"):
        list(session)


def test_the_background_is_learnt_again_after_a_fault():
    layout = vtrig.layout(np.linspace(62e9, 63e9, 48), range(1, 9), range(21, 29))
    noise = np.random.default_rng(0).normal(0, 0.01, (12, 8, 8, 48))
    places = [(0, 2, 0)] * 6 + [(0.5, 3, 0)] * 6
    sweeps = [Sweep(0, echo(layout, *at) + noise[i], layout) for i, at in enumerate(places)]
    config = load_config(None, {"radar.clutter": "empty_room", "radar.empty_sweeps": 3})

    def sees_furniture(readings):
        return list(to_frames(readings, config))[-1].intensity.max(initial=0) > 30

    assert sees_furniture(sweeps)
    assert not sees_furniture([*sweeps[:6], Fault(0, "gone"), *sweeps[6:]])


@pytest.mark.parametrize(
    ("command", "number"), [("run", signal.SIGTERM), ("record", signal.SIGINT)]
)
def test_a_signal_drains_and_finishes_the_recording(command, number, tmp_path):
    path = tmp_path / "o.mcap"
    out = [path] if command == "record" else ["--out", path, "--out", "-"]
    with Board(tmp_path, configured=True) as board:
        process = peers.milliflow(command, board.source, *out, stdout=subprocess.PIPE)
        while process.poll() is None and not (path.exists() and path.stat().st_size > 8000):
            time.sleep(0.05)
        process.send_signal(number)
        out, err = process.communicate(timeout=20)
    assert process.returncode == 0
    with path.open("rb") as file:
        assert make_reader(file).get_summary() is not None
    assert len(list(milliflow.read(path))) == int(re.search(r"(\d+) frames(:| rec)", err)[1])
    if command == "run":
        assert not any(json.loads(out.splitlines()[-1])["flow"])


def test_paced_replay_keeps_time_and_gives_the_same_results(capture, cli):
    began_s = time.monotonic()
    paced = cli("run", capture, "--rate", 30, "--paced")
    assert time.monotonic() - began_s > 39 / 30
    assert paced[:2] == cli("run", capture, "--rate", 30)[:2]


def test_the_driver_in_the_docs_works(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/sensors.md").read_text()
    (tmp_path / "acme.py").write_text(re.search(r"```python\n(# acme.py.*?)```", page, re.S)[1])
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[milliflow.sensors]\nacme = acme:Acme\n")
    monkeypatch.syspath_prepend(tmp_path)
    lines = b"".join(b"[[0.1, 2, %d]]\n" % n for n in range(20_000))
    with Board(tmp_path, capture=lines, configured=True) as board:
        feed = Feed(board.source.replace("ti:", "acme:"), Config())
        frame = until(feed, lambda reading: isinstance(reading, Frame))[-1]
        feed.close()
    assert frame.xyz[0, 1] == 2


@pytest.mark.parametrize("name", ["field/gait/walk/003.csv", "inputs/faults/eight-people.csv"])
def test_blocks_give_the_same_lines_as_single_frames(data, tmp_path, monkeypatch, name):
    with Session(data / name, out=[tmp_path / "single.jsonl"]) as session:
        list(session)
    sizes, step_block = [], Pipeline.step_block
    monkeypatch.setattr(
        Pipeline, "step_block", lambda self, all_: sizes.append(len(all_)) or step_block(self, all_)
    )
    with Session(data / name, out=[tmp_path / "blocks.jsonl"]) as session:
        session.run()
    assert max(sizes) > 16
    assert (tmp_path / "blocks.jsonl").read_bytes() == (tmp_path / "single.jsonl").read_bytes()


def test_the_frames_before_a_readers_error_are_not_lost_in_a_block():
    def readings():
        yield from stream(range(5))
        yield Fault(0.5, "unplugged")
        yield from stream(range(5, 8))
        raise InputError("cut short")

    blocks = in_blocks(readings(), lambda: True)
    assert (len(next(blocks)), next(blocks).cause, len(next(blocks))) == (5, "unplugged", 3)
    with pytest.raises(InputError, match="cut short"):
        next(blocks)
