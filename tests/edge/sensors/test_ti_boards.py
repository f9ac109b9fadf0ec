"""Finding a TI board's ports, and the ways in which its families differ."""

from contextlib import closing

import pytest
from serial.tools import list_ports

import milliflow
from milliflow.frames import Frame
from milliflow.sensors.sensor import SensorError
from milliflow.sensors.ti import board as driver
from milliflow.sensors.ti.cfg import Cfg
from milliflow.sensors.ti.ports import find_board, sibling_port
from milliflow.streams import Feed
from tests.edge.sensors.peers import (
    Board,
    LowPowerBoard,
    TrackingBoard,
    Xwrl6844,
    list_as_usb,
    take,
    until,
    usb_port,
)

CP2105, OTHER = (0x10C4, 0xEA70), (0x0403, 0x6010)


def frames_from(source, config, count=3):
    """The first readings, none of which may be a fault."""
    with closing(Feed(source, config)) as feed:
        readings = take(feed, count)
    assert all(isinstance(reading, Frame) for reading in readings), readings
    return readings


@pytest.mark.parametrize(
    ("command", "data"),
    [
        (usb_port("/dev/ttyACM10", "1-2:1.0"), usb_port("/dev/ttyACM1", "1-2:1.3")),
        (
            usb_port("/dev/ttyUSB3", "3-1.4:1.0", CP2105),
            usb_port("/dev/ttyUSB2", "3-1.4:1.1", CP2105),
        ),
        (usb_port("/dev/cu.usbmodemR1", "20-1"), usb_port("/dev/cu.usbmodemR4", "20-1")),
        (
            usb_port("COM9", "1-2", CP2105, "Silicon Labs Dual CP2105: Enhanced COM Port"),
            usb_port("COM4", "1-2", CP2105, "Silicon Labs Dual CP2105: Standard COM Port"),
        ),
    ],
)
def test_a_board_is_found_among_other_serial_ports(command, data, monkeypatch):
    others = [usb_port(f"/dev/ttyUSB{n}", f"1-9:1.{n}", OTHER) for n in range(2)]
    listed = [data, *others, usb_port("/dev/ttyS0", None, (None, None)), command]
    monkeypatch.setattr(list_ports, "comports", lambda: listed)
    assert find_board() == (command.device, data.device)


def test_the_command_port_is_the_other_port_of_the_same_usb_device(monkeypatch):
    locations = ["1-2:1.0", "1-3:1.0", "1-2:1.3"]
    listed = [usb_port(f"port{n}", location, OTHER) for n, location in enumerate(locations)]
    monkeypatch.setattr(list_ports, "comports", lambda: listed)
    assert sibling_port("port2") == "port0"
    with pytest.raises(SensorError, match="command_port"):
        sibling_port("port1")


def test_no_board_or_several_are_refused_and_nothing_is_sent(cli, monkeypatch, tmp_path):
    list_as_usb(monkeypatch)
    status, _, err = cli("convert", "ti:", "-")
    assert status == 2
    assert "no TI board is plugged in" in err
    (tmp_path / "b").mkdir()
    with Board(tmp_path) as one, Board(tmp_path / "b") as other:
        list_as_usb(monkeypatch, one, other)
        status, _, err = cli("convert", "ti:", "-", "--cfg", tmp_path / "board.cfg")
        assert all(f"ti:{(f / 'data').resolve()}" in err for f in (tmp_path, tmp_path / "b"))
    assert (status, one.commands, other.commands) == (2, [], [])


def test_a_board_that_is_plugged_in_later_is_found(monkeypatch, tmp_path):
    list_as_usb(monkeypatch)
    with Board(tmp_path) as board, closing(Feed("ti:", board.config(), wait=True)) as feed:
        readings = iter(feed)
        assert "no TI board" in take(readings, 1)[0].cause
        list_as_usb(monkeypatch, board)
        assert isinstance(take(readings, 1)[0], Frame)


@pytest.mark.parametrize("make", [Board, LowPowerBoard, Xwrl6844])
def test_each_family_is_started_with_no_port_named_and_then_heard_with_no_cfg(
    make, monkeypatch, tmp_path
):
    with make(tmp_path) as board:
        list_as_usb(monkeypatch, board)
        board.settings.pop("sensor.ti.command_port", None)
        assert len(frames_from("ti:", board.config())[0].xyz)
        sent = len(board.commands)
        assert len(frames_from("ti:", milliflow.load_config())[0].xyz)
        assert len(board.commands) == sent


def test_an_xwrl6432_is_found_when_its_unwired_port_is_named(monkeypatch, tmp_path):
    with LowPowerBoard(tmp_path) as board:
        list_as_usb(monkeypatch, board)
        frames = frames_from(f"ti:{tmp_path / 'data'}", board.config())
    assert [frame.number for frame in frames] == [1, 2, 3]


@pytest.mark.parametrize("make", [LowPowerBoard, Xwrl6844])
def test_a_running_board_that_takes_no_commands_is_read_as_it_is(
    make, monkeypatch, tmp_path, caplog
):
    with make(tmp_path, sleeps=True) as board:
        list_as_usb(monkeypatch, board)
        frames = [frame for _ in range(2) for frame in frames_from(board.source, board.config())]
    for frame in frames:
        assert frame.xyz[0] == pytest.approx([frame.number / 1000, 2, 0])
    assert board.commands.count("sensorStart 0 0 0 0") == 1
    assert "keeps its configuration" in caplog.text


def test_a_tracking_board_outlasts_restarts_and_is_configured_after_a_replug(tmp_path, caplog):
    with TrackingBoard(tmp_path) as board:
        for _ in range(2):
            frames_from(board.source, board.config())
        assert board.commands.count("sensorStop") == 1 and "replug" in caplog.text
        with closing(Feed(board.source, board.config())) as feed:
            readings = iter(feed)
            take(readings, 1)
            board.trouble = "unplugged"
            until(readings, lambda reading: not isinstance(reading, Frame))
            board.trouble = None
            until(readings, lambda reading: isinstance(reading, Frame))
    assert board.commands.count("sensorStart") == 2


def test_an_out_of_box_board_takes_a_changed_cfg_while_it_runs(tmp_path):
    with Board(tmp_path) as board:
        frames_from(board.source, board.config())
        (tmp_path / "board.cfg").write_text("sensorStop\nframeCfg 0 1 32 0 50 1 0\nsensorStart")
        frames_from(board.source, board.config())
    assert "frameCfg 0 1 32 0 50 1 0" in board.commands


def test_an_xwrl6432_that_a_second_cfg_silences_is_reset_once(monkeypatch, tmp_path):
    monkeypatch.setattr(driver, "REBOOT_S", 0.1)
    with LowPowerBoard(tmp_path) as board:
        for _ in range(2):
            frames_from(board.source, board.config())
    names = [line.split()[0] for line in board.commands]
    starts = [name for name in names if name in ("sensorStart", "sensorWarmRst")]
    assert starts == ["sensorStart", "sensorStart", "sensorWarmRst", "sensorStart"]


@pytest.mark.parametrize("make", [LowPowerBoard, Xwrl6844])
def test_an_empty_room_under_a_points_only_profile_gives_empty_frames(make, monkeypatch, tmp_path):
    with make(tmp_path, empty=True) as board:
        list_as_usb(monkeypatch, board)
        assert [len(frame.xyz) for frame in frames_from(board.source, board.config())] == [0] * 3


def test_other_boards_get_their_cfg_unchanged(tmp_path):
    lines = ["frameCfg 0 1 16 0 50 1 0", "guiMonitor -1 1 0 0 0 0 0"]
    (tmp_path / "a.cfg").write_text("\n".join(lines))
    assert Cfg.read(tmp_path / "a.cfg").commands_to_send() == lines
