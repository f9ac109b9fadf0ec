from dataclasses import replace

import numpy as np
import pytest

from benchmarks.simulated_mount import Scene
from milliflow.config import Config, Mount, load_config
from milliflow.errors import InputError
from milliflow.preprocess.sweeps import to_frames
from milliflow.radar import vtrig
from milliflow_calibration.clouds import Clouds
from milliflow_calibration.mount import fit_mount, with_wide_search
from tests.calibration.captures import write_sweeps
from tests.scenes import stream, write_csv


def test_an_imaging_radar_finds_its_mount_whichever_way_up_it_is():
    scene = Scene.seeded(1007, 30)
    frames = list(to_frames(scene.sweeps(vtrig.paper_layout()), with_wide_search(Config())))
    given = Mount(position_m=(1, 2, 0), yaw_rad=0.5, roll_rad=np.pi / 2, mirror=True)
    turn = given.model_copy(update={"yaw_rad": 0}).room_from_sensor[:, :3]
    clouds = Clouds.of([replace(frame, xyz=frame.xyz @ turn) for frame in frames], Config())
    fit = fit_mount(clouds, given, imaging=True)
    assert fit.mount.position_m == pytest.approx((1, 2, scene.mount.position_m[2]), abs=0.05)
    assert fit.mount.tilt_rad == pytest.approx(scene.mount.tilt_rad, abs=np.radians(3))
    assert fit.stature_m == pytest.approx(scene.stature_m, abs=0.1)
    assert (fit.mount.yaw_rad, fit.mount.roll_rad, fit.mount.mirror) == (0.5, np.pi / 2, True)
    with pytest.raises(InputError, match="on its side"):
        fit_mount(clouds, Mount(), imaging=True)


def test_an_estimated_height_is_flagged_and_a_wrong_tape_is_refused(cli, tmp_path, caplog):
    scene, out = Scene.seeded(1007, 20), tmp_path / "mount.toml"
    walk = write_sweeps(tmp_path / "walk.npz", scene.sweeps(vtrig.paper_layout()))
    status, _, err = cli("calibrate", "mount", walk, "--out", out, "--height", 1.1)
    assert status == 2 and "Check --height" in err and not out.exists()
    status, told, _ = cli("calibrate", "mount", walk, "--out", out)
    assert status == 0 and "estimated" in told
    assert "is an estimate" in caplog.text and "is an estimate" in out.read_text()
    assert load_config(out, {}).mount.position_m == pytest.approx(scene.mount.position_m, abs=0.15)


def test_a_floor_whose_ghosts_pass_for_legs_is_refused():
    scene = Scene.seeded(1154, 40)
    frames = to_frames(scene.sweeps(vtrig.paper_layout()), with_wide_search(Config()))
    with pytest.raises(InputError, match="floor mirrors"):
        fit_mount(Clouds.of(frames, Config()), Mount(), imaging=True, height_m=0.93)


def test_a_ti_radar_needs_its_height_and_then_finds_its_tilt(cli, tmp_path):
    scene, out = Scene.seeded(1013, 40), tmp_path / "mount.toml"
    walk = write_csv(tmp_path / "walk.csv", scene.ti_frames())
    status, _, err = cli("calibrate", "mount", walk, "--out", out)
    assert status == 2 and "give --height" in err and not out.exists()
    flags = ("--out", out, "--height", 1.51)
    status, told, _ = cli("calibrate", "mount", walk, *flags)
    assert status == 0 and "1.51 m, as given" in told and "estimate" not in out.read_text()
    mount = load_config(out, {}).mount
    assert mount.position_m == (0, 0, 1.51)
    assert mount.tilt_rad == pytest.approx(scene.mount.tilt_rad, abs=np.radians(2))
    for more, message in (
        ([], "exists"),
        (["--force", "--config", out], "replace all the settings"),
        (["--height", 151], "--height"),
        (["--person-height", 175], "--person-height"),
    ):
        status, _, err = cli("calibrate", "mount", walk, *flags, *more)
        assert status == 2 and message in err


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (stream(range(200)), "walking for only|stays between"),
        (stream(range(50), velocity=(0, 0.5, 0)), "walking for only"),
        ([replace(f, xyz=f.xyz * (1, 1, 0)) for f in stream(range(50))], "no elevation"),
    ],
    ids=["standing", "brief", "flat"],
)
def test_what_cannot_show_the_mount_is_refused(frames, message):
    with pytest.raises(InputError, match=message):
        fit_mount(Clouds.of(frames, Config()), Mount(), imaging=False, height_m=1.0)


def test_real_exercise_on_the_spot_is_refused(cli, tmp_path, data):
    (source,) = (data / "mars").rglob("subject3/timesplit/radar_data_test.csv")
    flags = ("--rate", 10, "--height", 1, "--out", tmp_path / "m.toml")
    status, _, err = cli("calibrate", "mount", source, *flags)
    assert status == 2 and "Walk alone towards the radar" in err
