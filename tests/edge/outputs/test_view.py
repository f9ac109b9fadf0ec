import io
import os
import signal
import socket
import subprocess
import sys
import time
import tracemalloc
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from unittest.mock import Mock

import msgspec
import numpy as np
import psutil
import pytest
import viser
from PIL import Image
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from milliflow.config import Config
from milliflow.outputs.view import palette, panel
from milliflow.outputs.view.floor import triangles
from milliflow.outputs.view.page import Page
from milliflow.outputs.view.scene import ARROW_S, arrows
from milliflow.outputs.view.server import HOST, PrivateServer
from milliflow.outputs.view.snapshots import Setup, Snapshot, Spool
from milliflow.outputs.view.sources import Latest, Player
from milliflow.outputs.view.viewer import Viewer, _Spooler
from milliflow.results import Event, Result
from milliflow.session import Session
from tests.edge.outputs.browser import browser_page, dismiss_notices, seek, shown
from tests.edge.outputs.rooms import AWKWARD, BOX, interrupt, logged, person, result, running, until

CONFIG = Config(view={"port": 0}, room={"zones": dict.fromkeys(AWKWARD, BOX)})
CAMERA = {
    "type": "ViewerCameraMessage",
    "wxyz": (1.0, 0.0, 0.0, 0.0),
    **dict.fromkeys(("position", "look_at", "up_direction"), (0.0, 0.0, 1.0)),
    **dict.fromkeys(("fov", "near", "far"), 1.0),
    **dict.fromkeys(("image_height", "image_width"), 100),
}


@pytest.fixture(scope="module")
def page():
    with browser_page(800, 520) as opened:
        yield opened


@pytest.fixture
def tunnel(monkeypatch):
    """In place of viser's, so that not even a failing test opens one."""
    fake = Mock(return_value=Mock(get_status=lambda: "failed"))
    monkeypatch.setattr("viser._viser.ViserTunnel", fake)
    return fake


@pytest.fixture
def server(tunnel):
    private = PrivateServer(0)
    yield private
    private.stop()


@contextmanager
def viewing(source):
    """A viewer that the test feeds."""
    with Session(source, CONFIG) as session, closing(Viewer(session, str(source))) as viewer:
        yield viewer


def talk(server, **options):
    protocol = f"viser-v{viser.__version__}"
    link = socket.create_connection((HOST, server.get_port()))
    return connect(
        f"ws://{HOST}:{server.get_port()}", sock=link, subprotocols=[protocol], **options
    )


def colours_in_scene(page):
    shot = page.screenshot(clip={"x": 0, "y": 0, "width": 450, "height": 520})
    counts = Image.open(io.BytesIO(shot)).convert("RGB").getcolors(1 << 20)
    return {colour for count, colour in counts if count >= 4}


def test_a_file_plays_pauses_and_seeks_offline_and_names_stay_text(page, walk):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    with viewing(walk.rename(walk.with_name(f"{AWKWARD[2]}.csv"))) as viewer:
        for frame in range(3000):
            people = [person(1, AWKWARD[2], AWKWARD, x=-0.6), person(2, x=0.6, repetitions=7)]
            events = (Event(1, "zone_entered", 2.0, 1, zone=AWKWARD[2]),) if frame == 20 else ()
            viewer.write_result(result(*people * (frame >= 20), frame=frame, events=events))
        viewer.finish()
        page.goto(viewer.url)
        shown(page, "headline", "2 people")
        dismiss_notices(page)
        seek(page, 250)
        shown(page, "headline", "frame 2500 · latency")
        page.get_by_role("button", name="Next").dispatch_event("click")
        shown(page, "headline", "frame 2501 ")

        words = page.locator("#details").inner_text()
        assert all(name in words for name in AWKWARD) and "7 repetitions" in words
        assert f"1 entered {AWKWARD[2]}" in words
        assert not page.locator("#details img, #headline img").count()
        assert page.evaluate("window.ran") is None

        parts, people = set(palette.OF_PART.values()), {palette.of_person(n) for n in (1, 2)}
        until(lambda: parts <= colours_in_scene(page), 240)
        page.locator("input[value='Body part']:visible").dispatch_event("click")
        page.get_by_role("option", name="Person").dispatch_event("click")
        until(lambda: parts & colours_in_scene(page) == people, 240)
        shown(page, "headline", "frame 2501 ")
        seek(page, 0.5)
        shown(page, "headline", "nobody")
        until(lambda: not parts & colours_in_scene(page), 240)
        assert all(url.startswith((viewer.url, "blob:", "data:")) for url in requests)
        assert requests and not errors
        page.goto("about:blank")


def test_a_frozen_page_holds_nothing_up_and_then_shows_the_fault(page, tmp_path):
    with viewing(f"ti:{tmp_path / 'port'}") as viewer:
        viewer.process.send_signal(signal.SIGSTOP)
        tracemalloc.start()
        for frame in range(1000):
            viewer.write_result(result(person(), frame=frame, points=500))
            time.sleep(0.0002)
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert held < 500_000
        gone = Event(2, "left", 100.0, 1, cause="fault")
        viewer.write_result(replace(Result.fault(100.0, AWKWARD[2]), events=(gone,)))
        viewer.process.send_signal(signal.SIGCONT)
        page.goto(viewer.url)
        shown(page, "headline", "fault")
        words = page.locator("#headline").inner_text() + page.locator("#details").inner_text()
        assert AWKWARD[2] in words and "1 lost (fault)" in words
        assert not any(word in words for word in ("nobody", "empty", "left"))
        page.goto("about:blank")


def test_a_client_that_reads_nothing_makes_nothing_pile_up(server):
    view, held = Page(server, Setup("radar", CONFIG, None)), []
    waiting = server._websock_server._broadcast_buffer.message_from_id
    with talk(server, max_queue=1, close_timeout=0):
        for frame in range(300):
            people = [person(frame + n, x=frame / 100) for n in range(frame % 5)]
            view.source.put(Snapshot(result(*people, frame=frame), (), 0.0, None))
            view.draw(0.1)
            held.append(len(waiting))
    assert max(held[100:]) <= max(held[:100])


def test_no_client_can_open_a_share_tunnel(server, tunnel):
    def ask(asked):
        asked.request_share_url = spy = Mock(wraps=asked.request_share_url)
        with talk(asked) as client:
            client.send(msgspec.msgpack.encode({"type": "ShareUrlRequest"}))
            until(lambda: spy.called)
        asked._thread_executor.shutdown()

    ask(server)
    assert not tunnel.called
    stock = viser.ViserServer(HOST, 0, verbose=False)
    ask(stock)
    stock.stop()
    assert tunnel.called


def test_only_its_own_page_is_served(server):
    def get(path="/", **headers):
        with closing(HTTPConnection(HOST, server.get_port())) as link:
            link.request("GET", path, headers=headers)
            return link.getresponse()

    assert "default-src 'self'" in get().headers["Content-Security-Policy"]
    assert get(Host="localhost:9999").status == 200  # As through ssh -L.
    assert get(Host="elsewhere.invalid").status == get("/?playbackPath=x").status == 403
    with talk(server, origin=server.url) as client:
        assert client.recv(30)
    with pytest.raises(InvalidStatus, match="403"):
        talk(server, origin="http://elsewhere.invalid")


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
            time.sleep(0.5)
            assert child.status() != "zombie" and os.getsid(child.pid) == os.getsid(0)
            assert interrupt(command) == (0, "")
        else:
            command.kill()
            assert command.stderr.read() == ""  # This ends only once the page's process has too.
    assert not list(temporary.iterdir())


def test_without_the_extra_it_says_how_to_get_it(walk):
    code = "import sys; sys.modules['viser'] = None; import milliflow.__main__"
    command = [sys.executable, "-c", code, "run", walk, "--view"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (2, "") and 'pip install ".[view]"' in done.stderr


def test_the_player_follows_a_growing_spool_up_to_its_limit(server, tmp_path, caplog):
    path = tmp_path / "spool"
    with path.open("wb", buffering=0) as writing, path.open("rb", buffering=0) as reading:
        spooler, spool = _Spooler(writing, 30_000), Spool(reading)
        player = Player(spool, server.gui)
        assert player.now(1.0) is None
        for frame in (5, 6, 0, 9000):  # A restart, and a long gap.
            spooler.put(Snapshot(result(frame=frame), (), 0.0, None))
        assert [player.now(step_s).result.frame for step_s in (0, 0.1, 0.1, 1.9, 9)] == [
            *(5, 6, 0, 0, 9000)
        ]
        for frame in range(9001, 9200):
            spooler.put(Snapshot(result(frame=frame), (), 0.0, None))
        assert player.now(0.1).result.frame == 9001
        assert spool.complete and os.fstat(reading.fileno()).st_size <= 30_012
    assert caplog.text.count("view.spool_mb") == 1


def test_a_page_that_seeks_is_told_again_where_the_playhead_is(server, tmp_path, monkeypatch):
    path = tmp_path / "spool"
    with path.open("wb", buffering=0) as writing, path.open("rb", buffering=0) as reading:
        spooler, player = _Spooler(writing, 1e6), Player(Spool(reading), server.gui)
        for frame in range(20):
            spooler.put(Snapshot(result(frame=frame), (), 0.0, None))
        player.now(0)
        wish = {"type": "GuiUpdateMessage", "uuid": player._slider._impl.uuid}
        with talk(server) as client:
            client.send(msgspec.msgpack.encode(CAMERA))  # Until then, viser does not count it.
            until(server.get_clients)
            client.send(msgspec.msgpack.encode(wish | {"updates": {"value": 1.5}}))
            until(lambda: player._wishes)
            assert player.now(0).result.frame == 15
            monkeypatch.setattr(server._websock_server, "queue_message", sent := Mock())
            player.now(1)
            assert sent.call_args.args[0].updates == {"value": 1.5}


def test_a_live_view_that_gets_no_results_shows_a_fault():
    for stale_s, state in ((300, "empty"), (0, "fault")):
        latest = Latest(stale_s)
        latest.put(Snapshot(result(), (), 0.0, None))
        assert latest.now(0).result.state == state


@pytest.mark.parametrize(("activity", "given"), [("squat", True), ("unknown", False)])
def test_confidence_is_given_only_for_a_named_activity(activity, given):
    snapshot = Snapshot(result(person(1, activity)), (), 0.0, None)
    assert ("90%" in panel.details(snapshot, ())) == given


def test_arrows_follow_the_flow_and_skip_points_with_none():
    moment = result(person(), points=4)
    moment.flow[:] = [(0.1, 0, 0), (np.nan,) * 3, (0.001, 0, 0), (0, 0.1, 0)]
    rows, lines = arrows(moment)
    assert rows.tolist() == [0, 3] and np.isfinite(lines).all()
    tips = moment.points[rows] + moment.flow[rows] / moment.dt_s * ARROW_S
    np.testing.assert_allclose(lines[:, 0], np.stack([moment.points[rows], tips], 1), atol=1e-6)


def test_a_concave_zone_is_filled_exactly():
    notched = np.array([(0, 0), (4, 0), (4, 3), (2, 1), (0, 3)], float)
    found = triangles(notched)
    assert np.abs(np.linalg.det(found[:, 1:] - found[:, :1])).sum() / 2 == pytest.approx(8)
