import contextlib
import signal
import socket
import ssl
import struct
import threading
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import milliflow
from milliflow.config import Config, load_config
from milliflow.errors import InputError
from milliflow.frames import Fault, Frame, Sweep
from milliflow.radar import vtrig
from milliflow.recording import headers
from milliflow.sensors.bridge import protocol
from milliflow.sensors.bridge.server import Server
from milliflow.sensors.source import Source
from milliflow.session import Session
from milliflow.streams import Feed
from tests.edge.sensors.packets import facts, person
from tests.edge.sensors.peers import Board, Bridge, take, until

SECRET = "correct horse battery staple"
FRAME = Frame(1.5, person(0)[:, :3], number=3)


def settings(tmp_path, secret):
    if secret is None:
        return Config()
    (tmp_path / "secret").write_text(secret)
    return load_config(None, {"sensor.secret_file": tmp_path / "secret"})


def serving(config):
    return closing(Server("127.0.0.1", 0, Source("ti", iter(())), config.sensor))


def test_two_processes_give_the_results_of_one(capture, tmp_path, cli):
    (capture.parent / "walk.cfg").write_text("frameCfg 0 1 16 0 40 1 0")
    (tmp_path / "unix").write_text(SECRET + "\n")
    (tmp_path / "notepad").write_bytes(b"\xef\xbb\xbf" + SECRET.encode() + b"\r\n")
    roomy = ("--set", "sensor.queue_frames=64")
    with Bridge(capture, "--secret-file", tmp_path / "unix", *roomy) as bridge:
        assert bridge.source.startswith("tcp://127.0.0.1:")
        remote = cli("run", bridge.source, "--secret-file", tmp_path / "notepad", *roomy)
        assert bridge.process.wait(20) == 0
    assert remote[:2] == cli("run", capture)[:2]


def test_faults_of_the_sensor_and_of_the_link_reach_the_reader(tmp_path):
    with (
        Board(tmp_path, configured=True) as board,
        Bridge(board.source) as bridge,
        Session(bridge.source) as session,
    ):
        results = iter(session)
        until(results, lambda result: result.people)
        board.trouble = "garbage"
        until(results, lambda result: "garbage" in (result.cause or ""))
        board.trouble = None
        until(results, lambda result: result.people)
        bridge.process.send_signal(signal.SIGSTOP)
        until(results, lambda result: "silent" in (result.cause or ""))
        bridge.process.send_signal(signal.SIGCONT)
        until(results, lambda result: result.people)
        bridge.process.terminate()
        until(results, lambda result: "closed" in (result.cause or ""))
        assert bridge.process.wait(20) == 0


def test_serving_beyond_loopback_needs_a_real_secret(capture, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    status, _, err = cli("bridge", capture, "--host", "0.0.0.0")
    assert (status, "--secret-file" in err) == (2, True)
    (tmp_path / "short").write_text("hunter2")
    status, _, err = cli("bridge", capture, "--secret-file", tmp_path / "short")
    assert (status, "at least 16" in err) == (2, True)


@pytest.mark.parametrize(
    ("served", "given"), [(SECRET, None), (None, SECRET), (SECRET, SECRET + "s")]
)
def test_both_ends_must_hold_the_same_secret(served, given, tmp_path):
    with serving(settings(tmp_path, served)) as server:
        with pytest.raises(InputError, match="same --secret-file"):
            next(milliflow.read(server.url, settings(tmp_path, given)))
        assert not server.wait_for_reader(0.1)


def test_a_reader_that_skips_the_checks_gets_nothing(tmp_path):
    careless = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    careless.check_hostname, careless.verify_mode = False, ssl.CERT_NONE
    with (
        serving(settings(tmp_path, SECRET)) as server,
        socket.create_connection(("127.0.0.1", server.port), 10) as link,
    ):
        link.sendall(link.recv(100))
        with (
            careless.wrap_socket(link) as secure,
            pytest.raises(OSError, match=r"(?i)certif|reset"),
        ):
            secure.recv(100)
        assert not server.wait_for_reader(0.1)


@pytest.mark.parametrize("secret", [None, SECRET])
def test_a_secret_hides_the_points_on_the_wire(secret, tmp_path):
    config, overheard = settings(tmp_path, secret), bytearray()

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(4096):
                overheard.extend(data)
                sink.sendall(data)

    def relay():
        with tap.accept()[0] as near, socket.create_connection(("127.0.0.1", server.port)) as far:
            threading.Thread(target=copy, args=(far, near), daemon=True).start()
            copy(near, far)

    with serving(config) as server, socket.create_server(("127.0.0.1", 0)) as tap:
        threading.Thread(target=relay, daemon=True).start()
        with closing(Feed(f"tcp://127.0.0.1:{tap.getsockname()[1]}", config)) as feed:
            frames = take((server.publish(FRAME) or reading for reading in feed), 1)
    assert facts(frames) == facts([FRAME])
    assert (FRAME.xyz.tobytes() in overheard) == (secret is None)


@st.composite
def frames(draw):
    count = draw(st.integers(0, 5))
    column = st.none() | arrays(np.float32, count)
    time_s = draw(st.none() | st.floats(-1e12, 1e12))
    number = draw(st.none() | st.integers(-(2**63), 2**63))
    return Frame(time_s, draw(arrays(np.float32, (count, 3))), draw(column), draw(column), number)


@given(st.lists(frames(), max_size=4), st.integers(1, 200))
def test_frames_cross_exactly_however_the_bytes_are_split(sent, size):
    data = b"".join(map(protocol.Encoder(Source("ti", iter(()))).encode, sent))
    decoder = protocol.Decoder()
    items = [item for i in range(0, len(data), size) for item in decoder.feed(data[i : i + size])]
    assert facts(items[1:]) == facts(sent)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_sweeps_cross_exactly_and_share_their_layout(dtype):
    layout = vtrig.paper_layout()
    iq = np.random.default_rng(0).normal(size=(20, 16, 302)).view(complex).astype(dtype)
    sent = [Sweep(None, iq, layout, 0), Fault(1.0, "bell\a"), Sweep(0.1, -iq, layout, 1)]
    data = b"".join(map(protocol.Encoder(Source("vayyar", iter(()))).encode, sent))
    sensor, first, fault, second = protocol.Decoder().feed(data)
    assert (sensor.kind, fault.cause, first.layout is second.layout) == ("vayyar", "bell ", True)
    assert second.iq.tobytes() == (-iq).tobytes()
    assert np.array_equal(first.layout.freqs_hz, layout.freqs_hz)


@pytest.mark.parametrize(
    "data",
    [
        struct.pack("<2I", protocol.MAX_HEADER_BYTES + 1, 0),
        struct.pack("<2I", 0, protocol.MAX_ARRAY_BYTES + 1),
        protocol.pack(b"[" * 100_000),
        protocol.pack(b'{"type":"sensor","kind":"../elsewhere","settings":{}}'),
        protocol.pack(b'{"type":"sweep","time_s":0,"number":0,"bits":32}'),
        protocol.pack(headers.HeaderWriter().reading(FRAME), bytes(12)),
    ],
    ids=range(6),
)
def test_nonsense_is_refused_at_once(data):
    with pytest.raises(headers.MessageError):
        list(protocol.Decoder().feed(data))
