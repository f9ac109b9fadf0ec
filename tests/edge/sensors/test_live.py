"""Each driver against its peer."""

import itertools
import struct
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import milliflow
from milliflow.config import Config, Mount
from milliflow.config.sensor import EvkSettings
from milliflow.errors import InputError
from milliflow.frames import Fault
from milliflow.radar import vtrig
from milliflow.sensors.ti.board import TiBoard
from milliflow.sensors.ti.console import Console
from milliflow.sensors.vayyar import evk_messages
from milliflow.sensors.vayyar.vtrig import Vtrig
from milliflow.streams import Feed
from tests.edge.sensors import packets
from tests.edge.sensors.peers import (
    TROUBLES,
    Board,
    Engine,
    Library,
    take,
    until,
)

CAUSE_FROM_TROUBLE = {"unplugged": "", "silent": "silent", "frozen": "frozen", "garbage": "garbage"}


def is_fault(reading):
    return isinstance(reading, Fault)


@pytest.mark.parametrize("make", [Board, Engine, Library])
def test_each_trouble_is_a_fault_with_its_cause_and_frames_resume(make, tmp_path):
    with make(tmp_path) as peer:
        config = peer.config(**{"sensor.silence_s": 0.5, "sensor.vayyar.tones": 8})
        with closing(Feed(peer.source, config)) as feed:
            readings = iter(feed)
            seen = take(readings, 3)
            for trouble in TROUBLES:
                peer.trouble = trouble
                word = CAUSE_FROM_TROUBLE[trouble]
                seen += until(readings, lambda r, word=word: is_fault(r) and word in r.cause)
                peer.trouble = None
                seen += until(readings, lambda reading: not is_fault(reading)) + take(readings, 2)
    times = [reading.time_s for reading in seen]
    assert times == sorted(times)
    assert abs(times[-1] - time.time()) < 60
    assert feed.source.losses.reconnects >= len(TROUBLES)


@pytest.mark.parametrize(
    "name",
    [
        "sdk35-damaged/capture.bin",
        "sdk21-iwr1443/raw_data_sample.dat",
        "tracking/pHistBytes_103.bin",
    ],
)
def test_a_real_capture_in_random_chunks_gives_the_files_frames(name, data, tmp_path):
    path = data / "ti-uart" / name
    expected = [(frame.number, frame.xyz.tobytes()) for frame in milliflow.read(path)]
    with Board(tmp_path, capture=path.read_bytes()) as board:
        config = board.config(**{"sensor.queue_frames": 256, "sensor.silence_s": 10})
        with closing(milliflow.read(board.source, config)) as frames:
            live = take(frames, len(expected))
    assert [(frame.number, frame.xyz.tobytes()) for frame in live] == expected
    assert board.commands == ["sensorStop", "flushCfg", "frameCfg 0 1 16 0 50 1 0", "sensorStart"]


def test_a_refused_command_is_named_and_ends_the_configuration(tmp_path, cli):
    with Board(tmp_path, refuse="flushCfg") as board:
        status, _, err = cli("record", board.source, tmp_path / "o.mcap", *board.flags())
    assert status == 2
    assert "refused 'flushCfg'" in err
    assert board.commands == ["sensorStop", "flushCfg"]
    assert not (tmp_path / "o.mcap").exists()


def test_stray_bytes_before_the_first_command_are_not_blamed_on_the_file(tmp_path):
    with (
        Board(tmp_path, stray=b"\xf8`\xf0~") as board,
        closing(milliflow.read(board.source, board.config())) as frames,
    ):
        next(frames)
    assert board.commands[1:4] == ["", "sensorStop", "flushCfg"]


def test_a_first_command_that_is_always_refused_is_named(tmp_path):
    with (
        Board(tmp_path, refuse="sensorStop") as board,
        pytest.raises(InputError, match="refused 'sensorStop'"),
    ):
        next(milliflow.read(board.source, board.config()))


@pytest.mark.parametrize("running", [True, False])
def test_a_board_is_configured_again_only_if_it_has_stopped(running, tmp_path):
    with Board(tmp_path) as board:
        sensor = TiBoard(board.source.removeprefix("ti:"), board.config().sensor)
        for _ in range(2):
            with ExitStack() as stack:
                sensor.connect(stack)
                until(iter(sensor.read, None), bool)
            board.running = running
    assert board.commands.count("sensorStart") == (1 if running else 2)


def test_a_board_unplugged_between_two_commands_is_a_fault(tmp_path, monkeypatch):
    def unplug_after(*args):
        command(*args)
        monkeypatch.undo()
        board.trouble = "unplugged"
        while board.plugged:
            time.sleep(0.01)

    command = Console.send_first
    monkeypatch.setattr(Console, "send_first", unplug_after)
    with Board(tmp_path) as board, closing(Feed(board.source, board.config(), wait=True)) as feed:
        readings = iter(feed)
        assert "Input/output error" in until(readings, is_fault)[-1].cause
        board.trouble = None
        until(readings, lambda reading: not is_fault(reading))


def test_a_port_is_not_shared(tmp_path):
    with Board(tmp_path, configured=True) as board, closing(milliflow.read(board.source)) as first:
        next(first)
        with pytest.raises(InputError, match="another program"):
            next(milliflow.read(board.source))


def test_vtrig_antennas_are_placed_by_port_and_tones_are_the_devices_own(tmp_path):
    library = Library(tmp_path)
    with closing(Feed("vayyar:", library.config(**{"sensor.vayyar.transmitters": 10}))) as feed:
        first, second = take(feed, 2)
    tx, rx = np.arange(1, 21, 2), np.arange(21, 41)
    assert np.allclose(first.iq, (tx[:, None] + 1j * rx)[..., None], atol=0.1)
    assert np.array_equal(first.layout.tx_xyz_m, vtrig.paper_layout().tx_xyz_m[::2])
    assert first.layout.freqs_hz[-1] == pytest.approx(63_605e6)
    assert second.layout is first.layout
    assert (first.number, second.number, feed.source.sensor) == (0, 1, "vayyar")
    assert library.calls[:3] == ["Init", "ApplySettings", "Record"]
    assert library.calls[-1] == "EnterStandbyMode"


def test_vtrig_may_be_slow_over_its_first_sweep_after_every_connection(tmp_path):
    library = Library(tmp_path)
    library.trouble = "slow start"
    config = library.config(**{"sensor.silence_s": 0.4, "sensor.vayyar.tones": 8})
    sensor = Vtrig("", config.sensor)
    for _ in range(2):
        with ExitStack() as stack:
            sensor.connect(stack)
            assert sensor.read()


def test_vtrig_is_found_on_the_import_path(tmp_path, monkeypatch):
    Library(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with closing(Feed("vayyar:", Config())) as feed:
        assert take(feed, 1)[0].iq.shape == (20, 20, 151)


@pytest.mark.parametrize(
    ("trouble", "setting", "words"),
    [
        (None, "sensor.vayyar.module=nowhere.py", "Mini-Circuits"),
        ("no library", "sensor.vayyar.tones=8", "milliflow bridge"),
        ("unplugged", "sensor.vayyar.tones=8", "USB"),
        (None, "sensor.vayyar.tones=152", "2 to 151 tones"),
    ],
)
def test_vtrig_trouble_at_the_start_gives_the_remedy(trouble, setting, words, tmp_path, cli):
    library = Library(tmp_path)
    library.trouble = trouble
    status, _, err = cli("convert", "vayyar:", "-", *library.flags(), "--set", setting)
    assert status == 2
    assert words in err


@pytest.mark.parametrize("older", [False, True])
def test_evk_points_arrive_in_the_sensors_frame(older):
    with Engine(older=older) as engine, closing(Feed(engine.source, Config())) as feed:
        frames = take(feed, 3)
    people = [packets.person(n) for n in range(1, 6)]
    for frame in frames:
        (rows,) = [rows for rows in people if np.allclose(frame.intensity, rows[:, 4])]
        assert np.allclose(frame.xyz, rows[:, :3], atol=1e-6)
    assert [m["ID"] for m in engine.received[:3]] == ["SET_PARAMS", "SET_OUTPUTS", "START"]
    for saving in ("MPR.save_to_file", "MPR.save_image_to_file", "Cfg.OutputData.save_to_file"):
        assert engine.received[0]["Payload"][saving] == 0


def test_the_ceiling_mount_puts_evk_points_back_in_the_room():
    fields = evk_messages.decode(packets.evk_reply(points_Locs=np.array([[0.5], [1.0], [0.4]])))
    frame = evk_messages.to_frame(fields, EvkSettings(mounting="ceiling", height_m=2.4))
    assert frame.xyz[0] == pytest.approx([0.5, 2.0, 1.0])
    mount = Mount(position_m=(0, 0, 2.4), tilt_rad=np.pi / 2)
    assert mount.room_from_sensor @ [*frame.xyz[0], 1] == pytest.approx([0.5, 1.0, 0.4])


@given(st.sampled_from(packets.EVK_TYPES), st.lists(st.integers(0, 4), max_size=3), st.data())
def test_evk_arrays_are_read_whole_or_refused(dtype, shape, data):
    array = np.arange(np.prod(shape), dtype=dtype).reshape(shape)
    reply = packets.evk_reply(first=array, second=np.int32(7))
    fields = evk_messages.decode(reply)
    assert np.array_equal(fields["first"], array)
    assert fields["second"] == 7
    with pytest.raises(evk_messages.GarbageError):
        evk_messages.decode(reply[: data.draw(st.integers(0, len(reply) - 1))])


def test_evk_sizes_are_not_believed():
    reply = packets.evk_reply(RawPoints=np.empty((0, 4)))
    for sizes in itertools.product([2**31 - 1, -1], repeat=2):
        with pytest.raises(evk_messages.GarbageError, match="shape"):
            evk_messages.decode(reply[:-8] + struct.pack("<2i", *sizes))
