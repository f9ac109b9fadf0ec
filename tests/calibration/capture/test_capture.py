import json
import signal
import time

import numpy as np
import pytest

import milliflow
from milliflow.body.skeleton import JOINTS
from milliflow_calibration.camera.pose import Pose
from milliflow_calibration.camera.realsense import RgbdFrame
from milliflow_calibration.capture.feedback import Feedback
from milliflow_calibration.capture.script import plan
from milliflow_calibration.capture.session import keypoints
from milliflow_calibration.capture.store import RADAR, Capture
from tests.calibration import filming
from tests.edge.sensors import peers
from tests.scenes import stream, write_csv

NECK = JOINTS.index("neck")


@pytest.fixture
def radar(tmp_path):
    return write_csv(tmp_path / "radar.csv", stream(range(30)))


def test_a_photograph_becomes_keypoints_and_no_image_is_kept(cli, tmp_path, radar, pose_model):
    one, two = filming.photographs((10, 100)), filming.photographs((10, 100), (330, 100))
    film = filming.record(tmp_path / "film", [two] * 4 + [one] * 6 + [filming.empty_room()] * 3)
    out = tmp_path / "out"
    status, _, err = cli("capture", radar, out, "--camera", film, "--pose-model", pose_model)
    assert status == 0 and "2 people in view" in err
    assert {path.name for path in out.iterdir()} == {"capture.json", "camera.mcap", "radar.mcap"}
    capture = Capture.open(out)
    views, counts = capture.views(), capture.manifest.counts
    assert capture.manifest.finished and not capture.manifest.one_clock
    assert views.people.tolist() == [2] * 4 + [1] * 6 + [0] * 3
    assert (counts["nobody"], counts["radar_frames"]) == (3, 30) and counts["several_people"]
    assert np.diff(views.time_s) == pytest.approx(0.1)
    assert views.xyz[-4, NECK] == pytest.approx((-0.98, 2.0, 0.0), abs=0.06)
    assert len(list(milliflow.read(out / RADAR))) == 30


def test_a_joint_below_the_image_is_kept_as_outside_with_no_place():
    colour, depth_mm = filming.empty_room()
    image = RgbdFrame(0, 0, 1, colour, np.float32(depth_mm / 3000), filming.intrinsics(), True)
    pixels = np.full((len(JOINTS), 2), 240.0)
    pixels[JOINTS.index("left_ankle"), 1] = filming.HEIGHT + 20
    found = zip(JOINTS, keypoints(Pose(pixels, np.ones(len(JOINTS))), image), strict=True)
    assert [(name, one.xyz) for name, one in found if one.outside] == [("left_ankle", None)]


def test_the_real_recording_shows_nobody(cli, tmp_path, radar, pose_model, data):
    film, out = data / "realsense/single_depth_color_640x480.bag", tmp_path / "out"
    flags = ("--camera", film, "--pose-model", pose_model, "--keep-images")
    assert cli("capture", radar, out, *flags)[0] == 0
    assert Capture.open(out).manifest.counts["nobody"] == 1
    assert Capture.open(out).manifest.counts["camera_unpaired"] == 1
    assert sorted(path.suffix for path in (out / "images").iterdir()) == [".jpg", ".png"]
    status, _, err = cli("calibrate", "camera", out, "--out", tmp_path / "rig.toml")
    assert status == 2 and "in view of both" in err


@pytest.fixture(scope="module")
def long_film(tmp_path_factory):
    shots = [filming.photographs((10, 100))] * 60
    return filming.record(tmp_path_factory.mktemp("film") / "long", shots, rate_hz=2)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_live_capture_keeps_what_it_had(tmp_path, pose_model, long_film, ending):
    out = tmp_path / "out"
    flags = ("--camera", long_film, "--pose-model", pose_model, "--activities", "left_wave")
    with (
        peers.Engine() as engine,
        peers.milliflow("capture", engine.source, out, *flags, "--rest", 2) as process,
    ):
        lines = peers.until(process.stderr, lambda line: "NOW: left wave" in line, 120)
        time.sleep(1.5)
        process.send_signal(ending)
        process.communicate(timeout=60)
    assert any("In 2 s: left wave" in line for line in lines)
    assert "Hz, 0 dropped | camera" in lines[-1]
    assert process.returncode == {signal.SIGINT: 130, signal.SIGKILL: -9}[ending]
    capture = Capture.open(out)
    views, radar_s = capture.views(), [frame.time_s for frame in milliflow.read(out / RADAR)]
    assert not capture.manifest.finished and (views.people == 1).all()
    assert views.time_s[-1] >= 1 and 0 <= radar_s[0] < radar_s[-1] < 30


def test_prompts_follow_each_other_with_a_countdown_before_each():
    steps = plan(["walk", "sit_down"], 2, 0, 10, 3)
    assert [step.activity for step in steps] == ["walk", "sit_down"] * 2
    assert [(step.start_s, step.end_s) for step in steps[:2]] == [(3, 13), (16, 26)]


def test_a_terminal_gets_rates_and_a_bell_at_each_change(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    feedback, (step,) = Feedback(timed=True), plan(["walk"], 1, 0, 10, 1)
    for second in (0, 1):
        counts = {"radar_frames": 10 * second, "camera_frames": 30 * second}
        feedback.show(second, step, counts | {"radar_dropped": 0, "camera_dropped": 2}, "[nobody]")
    feedback.close()
    err = capsys.readouterr().err
    assert err.count("\a") == 2 and "[nobody]" in err
    assert "radar 10.0 Hz, 0 dropped | camera 30.0 Hz, 2 dropped" in err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--activities", "walk,sit"], "cannot name an activity"),
        (["--activities", "walk", "--reflector", 6], "Choose one"),
        (["--activities", "walk", "--seconds", 600, "--rounds", 7], "may last 3,600"),
        (["--seconds", "nan"], "--seconds"),
        (["--reflector", 2], "--reflector"),
        (["--subject", "../x"], "subject"),
    ],
)
def test_bad_flags_write_nothing(cli, tmp_path, radar, long_film, pose_model, flags, message):
    sources = (radar, tmp_path / "out", "--camera", long_film, "--pose-model", pose_model)
    status, _, err = cli("capture", *sources, *flags)
    assert status == 2 and message in err and not (tmp_path / "out").exists()


def test_a_folder_with_anything_in_it_is_left_alone(cli, tmp_path, radar):
    status, _, err = cli("capture", radar, tmp_path)
    assert status == 2 and "already exists" in err


def test_a_newer_capture_asks_for_an_upgrade(cli, tmp_path):
    (tmp_path / "capture.json").write_text(json.dumps({"format_version": 2}))
    status, _, err = cli("calibrate", "camera", tmp_path, "--out", tmp_path / "rig.toml")
    assert status == 2 and "pgrade" in err
