"""`milliflow view` beside a real service."""

import re
import signal
import socket
import stat
from contextlib import ExitStack, closing
from pathlib import Path

from milliflow.config import load_config
from milliflow.outputs.view.watch_socket import MAX_WATCHERS, WatchSocket
from milliflow.results import Result
from milliflow.session import Session
from milliflow_deploy.places import Places
from tests.deploy.radar import streaming
from tests.edge.outputs.rooms import interrupt, logged, running, until
from tests.edge.outputs.view.runs import fetch
from tests.edge.room.test_floor import mount, walk


def points(url):
    moment = fetch(url, "/moment")["moment"]
    return moment["result"]["points"] if moment else []


def test_a_service_is_watched_and_its_room_edited_without_stopping_it(
    settings, home, tmp_path, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("c")))  # For a short address.
    with ExitStack() as stack:
        source = stack.enter_context(streaming(tmp_path / "port"))
        settings(f'# Mine\nservice.source = "{source}"\nview.port = 0\n')
        service = stack.enter_context(running("serve"))
        logged(service, "Sensing from")
        view = stack.enter_context(running("view", "--edit"))
        url = logged(view, r"http://127\.0\.0\.1:\d+")
        assert all(x < 1 for x, _, _ in until(lambda: points(url), 240))

        first = fetch(url, "/status")
        moved = first["layout"] | {"mount": {"position_m": [5, 0, 0]}}
        assert fetch(url, "/save", moved)["edit"]["needs_restart"]
        until(lambda: any(x > 4 for x, _, _ in points(url)), 240)
        assert load_config(home.config).mount.position_m == (5, 0, 0)
        assert home.config.read_text().startswith("# Mine\n")
        fetch(url, "/draft", first["layout"])  # This shows the service's own results again.
        assert all(x < 1 for x, _, _ in until(lambda: points(url), 240))

        service.send_signal(signal.SIGTERM)
        assert service.wait() == 0
        logged(view, "The service has stopped")
        assert fetch(url, "/status")["stopped"]
        service = stack.enter_context(running("serve"))
        logged(service, "Sensing from")
        until(lambda: any(x > 4 for x, _, _ in points(url)), 240)
        again = fetch(url, "/status")
        assert again["run"] != first["run"] and not again["edit"]["needs_restart"]
        assert interrupt(view)[0] == 0 and service.poll() is None


def test_a_watcher_is_told_of_the_cfg_and_of_walkers_who_contradict_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.cfg").write_text("frameCfg 0 1 16 0 55 1 0\nsensorPosition 2 0 15\n")
    config = load_config(None, {"sensor.ti.cfg": "a.cfg"})
    with ExitStack() as stack:
        session = stack.enter_context(Session(f"ti:{tmp_path / 'port'}", config))
        output = stack.enter_context(closing(WatchSocket(session, "radar", Path("view.sock"))))
        walk(session.room.floor, mount(1, 0), 21)
        output.write_result(Result.fault(1.0, "unplugged"))
        link = stack.enter_context(socket.socket(socket.AF_UNIX))
        link.connect("view.sock")
        lines = stack.enter_context(link.makefile("rb"))
        assert b"sensorPosition 2 0 15" in lines.readline()
        assert re.search(rb"2.0 m up and tilted 15 .* about (0.9|1.[01]) m up", lines.readline())


def test_with_no_service_it_says_so(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(Places, "watch_socket", tmp_path / "absent")
    status, _, log = cli("view")
    assert status == 2 and "no service is running" in log


def test_the_socket_is_private_bounded_and_gives_a_newcomer_the_latest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path("view.sock")
    with ExitStack() as stack:
        session = stack.enter_context(Session(f"ti:{tmp_path / 'port'}"))
        output = stack.enter_context(closing(WatchSocket(session, "radar", path)))
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        output.write_result(Result.fault(1.0, "unplugged"))
        readers = []
        for _ in range(MAX_WATCHERS + 1):
            link = stack.enter_context(socket.socket(socket.AF_UNIX))
            link.connect(str(path))
            readers.append(lines := stack.enter_context(link.makefile("rb")))
            assert b"radar" in lines.readline() and b"unplugged" in lines.readline()
        assert readers[0].readline() == b""
    assert not path.exists()
