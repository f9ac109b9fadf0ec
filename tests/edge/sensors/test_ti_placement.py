import json
import logging
import math

import numpy as np
import pytest

from milliflow import InputError, load_config
from milliflow.config import Mount, Region
from milliflow.sensors.ti.cfg import Cfg
from milliflow.sensors.ti.placement import sensor_position, with_placement

COMMANDS = ["boundaryBox -1 2 0.5 6 0 3", "sensorPosition 2 0 15"]


def placed(overrides, commands=COMMANDS):
    return with_placement(load_config(None, overrides), commands)


def test_positive_angles_look_down_and_to_the_right():
    matrix = sensor_position(["sensorPosition 1 0.5 2 90 30"]).room_from_sensor
    assert matrix @ (0, 2, 0, 1) == pytest.approx((1 + math.sqrt(3), 0.5, 1))


def test_the_mount_and_region_are_taken_and_logged(caplog):
    with caplog.at_level(logging.INFO, "milliflow"):
        config = placed({})
    assert config.mount == Mount(position_m=(0, 0, 2), tilt_rad=math.radians(15), provisional=True)
    assert config.region == Region(x_m=(-1, 2), y_m=(0.5, 6), z_m=(0, 3))
    assert "mount.position_m = [0, 0, 2]" in caplog.text


def test_a_setting_overrides_its_own_key_even_with_the_default_value():
    config = placed({"mount.tilt_rad": 0, "region.y_m": [0, 9]})
    assert config.mount == Mount(position_m=(0, 0, 2), provisional=True)
    assert config.region == Region(x_m=(-1, 2), y_m=(0, 9), z_m=(0, 3))


def test_two_boxes_give_the_box_around_both():
    config = placed({}, ["boundaryBox -1 2 0.5 6 0 3 -3 0 1 7 0.2 2", COMMANDS[1]])
    assert config.region == Region(x_m=(-3, 2), y_m=(0.5, 7), z_m=(0, 3))


def test_the_box_is_not_used_in_other_axes():
    assert placed({"mount.position_m": [3, 1, 2]}).region == Region(z_m=(0, 3))
    assert placed({}, COMMANDS[:1]).region == Region(x_m=(-1, 2), y_m=(0.5, 6))


def test_it_can_be_turned_off_and_is_off_in_a_car():
    for config in (placed({"sensor.ti.placement": False}), placed({}, [*COMMANDS, "cuboidDef 0"])):
        assert (config.mount, config.region) == (Mount(), Region())


@pytest.mark.parametrize(
    "line", ["sensorPosition 2 0", "sensorPosition 2,5 0 0", "boundaryBox 1 -1 0 5 0 3"]
)
def test_a_bad_line_is_named(line):
    with pytest.raises(InputError, match=line.split()[0]):
        placed({}, [line])


def test_a_recording_replays_in_the_same_axes(cli, tmp_path):
    cfg, points, recording = (tmp_path / name for name in ("a.cfg", "a.csv", "a.mcap"))
    cfg.write_text("\n".join(["frameCfg 0 2 96 0 100 1 0", *COMMANDS]))
    rows = (f"{n},{x},3,{z}\n" for n in range(5) for x, z in ((0.5, 0), (0.2, -0.5), (2.5, 0)))
    points.write_text("frame,x,y,z\n" + "".join(rows))
    status, live, _ = cli("run", points, "--cfg", cfg)
    assert status == 0
    kept = np.array(json.loads(live.splitlines()[0])["points"])
    assert len(kept) == 2
    assert kept[0] == pytest.approx((0.5, 2.898, 1.224), abs=1e-3)
    assert cli("record", points, recording, "--cfg", cfg)[0] == 0
    cfg.unlink()
    assert cli("run", recording)[1] == live


@pytest.mark.parametrize(
    "lines",
    [
        "profileCfg 0 77 186 7 57.14\nframeCfg 0 3 16 0 656 125 1 0",
        "chirpComnCfg 8 0 0 256 4 23 2\nframeCfg 64 0 1358 1 125 0",
    ],
    ids=["AWR2944", "xWRL"],
)
def test_the_period_of_newer_boards(tmp_path, lines):
    (tmp_path / "a.cfg").write_text(lines)
    assert Cfg.read(tmp_path / "a.cfg").period_s == 0.125
