"""`run --view` and `--edit` with their real page process, asked over HTTP."""

import json
import os
import signal
import time
import tracemalloc
from contextlib import closing, contextmanager

import psutil
import pytest

from milliflow.config import Config
from milliflow.outputs.view.editor import edit_target
from milliflow.outputs.view.relay import QUEUED_MESSAGES
from milliflow.outputs.view.viewer import Viewer
from milliflow.results import Result
from milliflow.session import Session
from tests.edge.outputs.rooms import BOX, interrupt, logged, person, result, running, until
from tests.edge.outputs.view.runs import fetch


@contextmanager
def viewing(source, edit=None, **view):
    config = Config(view={"port": 0, **view})
    with (
        Session(source, config) as session,
        closing(Viewer(session, str(source), edit and edit_target(edit, config))) as viewer,
    ):
        session.outputs.append(viewer)
        session.on_frame = viewer.write_frame
        yield session, viewer


def status_when(url, condition):
    def probe():
        time.sleep(0.1)
        return condition(status := fetch(url, "/status")) and status

    return until(probe, 240)


@pytest.mark.parametrize("ending", ["Ctrl-C", "kill"])
def test_the_command_keeps_its_output_and_leaves_nothing(cli, walk, tmp_path, monkeypatch, ending):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    out = tmp_path / "out.jsonl"
    with (
        out.open("w") as file,
        running("run", walk, "--view", "--set", "view.port=0", stdout=file) as command,
    ):
        url = logged(command, r"(?<=stays at )\S+")
        assert out.read_text() == cli("run", walk)[1]
        (child,) = psutil.Process(command.pid).children()
        listening = [link.laddr for link in child.net_connections() if link.status == "LISTEN"]
        assert [f"http://{ip}:{port}" for ip, port in listening] == [url] and "127.0.0.1" in url
        if ending == "Ctrl-C":
            child.send_signal(signal.SIGINT)  # As a terminal does, to both.
            assert status_when(url, lambda status: status["complete"])["count"] == 30
            assert os.getsid(child.pid) == os.getsid(0)
            assert interrupt(command) == (0, "")
        else:
            command.kill()
            assert command.stderr.read() == ""  # This ends only once the page's process has too.
    assert not list(temporary.iterdir())


def test_the_preview_of_a_file_is_what_a_new_run_with_the_saved_room_gives(cli, walk, tmp_path):
    path = tmp_path / "room.toml"
    with viewing(walk, edit=path) as (session, viewer):
        list(session)
        viewer.finish()
        before = fetch(viewer.url, "/status")
        layout = {
            "mount": {"position_m": [0.5, 0, 1.2], "tilt_rad": 0.1},
            "region": {"z_m": [0.5, 3]},
            "places": [{"kind": "zones", "name": "Mat", "shape": BOX}],
        }
        assert fetch(viewer.url, "/save", layout)["edit"]["progress"] is not None
        after = status_when(viewer.url, lambda s: s["edit"]["progress"] is None and s["complete"])
        moments = [fetch(viewer.url, f"/moment?index={n}")["moment"] for n in range(after["count"])]
        fresh = [json.loads(line) for line in cli("run", walk, "--config", path)[1].splitlines()]
        assert [moment["result"] for moment in moments] == fresh
        assert min(z for *_, z in fresh[9]["points"]) >= 0.5
        assert fetch(viewer.url, "/draft", before["layout"])["history"] == before["history"]


def test_editing_needs_a_file_to_save_to(cli, walk):
    status, _, log = cli("run", walk, "--edit")
    assert status == 2 and "--config" in log


def test_a_file_beyond_the_spools_limit_is_shown_in_part_and_says_so(walk, caplog):
    with viewing(walk, spool_mb=0.03) as (session, viewer):
        assert sum(item is not None for item in session) == 30
        status = status_when(viewer.url, lambda status: status["complete"])
    assert 0 < status["count"] < 30 and "view.spool_mb" in status["cut_short"]
    assert caplog.text.count("view.spool_mb") == 1


def test_a_frozen_page_process_holds_nothing_up_and_then_shows_the_latest(tmp_path):
    with viewing(f"ti:{tmp_path / 'port'}") as (_, viewer):
        viewer.process.send_signal(signal.SIGSTOP)
        tracemalloc.start()
        for frame in range(500):
            viewer.write_result(result(person(), frame=frame, points=500))
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert held < 40_000 * QUEUED_MESSAGES
        viewer.write_result(Result.fault(100.0, "unplugged"))
        viewer.process.send_signal(signal.SIGCONT)
        until(lambda: "unplugged" in str(fetch(viewer.url, "/moment")), 240)
