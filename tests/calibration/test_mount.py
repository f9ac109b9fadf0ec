"""`calibrate mount`. The estimate itself is tested with `setup`."""

import numpy as np
import pytest

from benchmarks.simulated_mount import Scene
from milliflow.config import load_config
from milliflow.radar import vtrig
from tests.calibration.captures import write_sweeps
from tests.scenes import write_csv


def test_an_estimated_height_is_flagged_and_a_wrong_tape_is_doubted(cli, tmp_path, caplog):
    scene, out = Scene.seeded(1001, 20), tmp_path / "mount.toml"
    walk = write_sweeps(tmp_path / "walk.npz", scene.sweeps(vtrig.paper_layout()))
    status, told, _ = cli("calibrate", "mount", walk, "--out", out)
    assert status == 0 and "m, estimated" in told
    assert "is an estimate" in caplog.text and "is an estimate" in out.read_text()
    assert load_config(out, {}).mount.position_m == pytest.approx(scene.mount.position_m, abs=0.3)
    assert cli("calibrate", "mount", walk, "--out", out, "--force", "--height", 2.4)[0] == 0
    assert "Check --height" in caplog.text


def test_it_finds_what_setup_finds_and_keeps_its_flags(cli, tmp_path):
    scene, out = Scene.seeded(1006, 30), tmp_path / "mount.toml"
    walk = write_csv(tmp_path / "walk.csv", scene.ti_frames())
    flags = ("--out", out, "--height", 1.35, "--person-height", 1.8, "--seconds", 30)
    status, told, _ = cli("calibrate", "mount", walk, *flags)
    assert status == 0 and "1.35 m, as given" in told and "estimate" not in out.read_text()
    mount = load_config(out, {}).mount
    assert mount.position_m == (0, 0, 1.35)
    assert mount.tilt_rad == pytest.approx(scene.mount.tilt_rad, abs=np.radians(5))
    cli("setup", walk, "--out", tmp_path / "room.toml", "--height", 1.35)
    assert load_config(tmp_path / "room.toml", {}).mount == mount
    for more, message in (
        ([], "exists"),
        (["--force", "--config", out], "replace all the settings"),
        (["--height", 151], "--height"),
        (["--person-height", 175], "--person-height"),
    ):
        status, _, err = cli("calibrate", "mount", walk, *flags, *more)
        assert status == 2 and message in err


def test_real_exercise_on_the_spot_is_refused(cli, tmp_path, data):
    (source,) = (data / "mars").rglob("subject3/timesplit/radar_data_test.csv")
    flags = ("--rate", 10, "--height", 1, "--out", tmp_path / "m.toml")
    status, _, err = cli("calibrate", "mount", source, *flags)
    assert status == 2 and "Walk alone towards the radar" in err
