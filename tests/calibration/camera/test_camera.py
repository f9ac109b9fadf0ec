"""The real SDK and the real pose networks."""

import hashlib
import http.server
import threading
import time
import zipfile
from contextlib import closing
from functools import partial

import numpy as np
import pyrealsense2 as rs
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st

from milliflow.body.skeleton import JOINTS
from milliflow.errors import InputError
from milliflow_calibration.camera import weights
from milliflow_calibration.camera.lifting import lift
from milliflow_calibration.camera.pose import DETECT_EVERY, BlazePose
from milliflow_calibration.camera.realsense import Camera
from tests.calibration import filming

SHOULDERS = [JOINTS.index(f"{side}_shoulder") for side in ("left", "right")]
WRIST, ANKLE = JOINTS.index("left_wrist"), JOINTS.index("left_ankle")


def played(path):
    with closing(Camera(str(path))) as camera:
        return list(filter(None, camera)), camera


def test_a_real_d435_recording(data):
    (shot,), camera = played(data / "realsense/single_depth_color_640x480.bag")
    assert not camera.live and camera.serial.isdigit()
    assert not shot.paired and camera.unpaired == 1  # Its depth is 268 ms later than its colour.
    assert shot.colour.shape == (480, 640, 3)
    assert np.isfinite(shot.depth_m).mean() == pytest.approx(0.979, abs=0.002)
    assert np.nanmedian(shot.depth_m) == pytest.approx(1.536, abs=0.002)
    xyz = shot.deproject(np.array([[319.939 + 61.3204, 239.183 - 122.6838]]), np.array([2.0]))
    assert xyz[0] == pytest.approx((0.2, 2.0, 0.4), abs=1e-3)


@pytest.mark.parametrize("bgr", [False, True])
def test_depth_is_aligned_to_colour_through_the_lens(tmp_path, bgr):
    colour, depth = filming.empty_room()
    colour[:] = (200, 100, 0)
    depth[43:58, 573:588] = 3000
    in_depth = np.array([580 - 320, 50 - 240, filming.FOCAL]) * 3 / filming.FOCAL
    optical = in_depth - (0.059, 0, 0)
    lens = {"lens": filming.D455_LENS, "baseline_m": -0.059, "bgr": bgr}
    shots, _ = played(filming.record(tmp_path / "square", [(colour, depth)] * 4, **lens))
    shot, true = shots[-1], optical[[0, 2, 1]] * (1, 1, -1)
    pixel = rs.rs2_project_point_to_pixel(shot.intrinsics, optical.tolist())
    assert np.linalg.norm(filming.project(true) - pixel) > 2, "a pinhole would have done"
    found = lift(np.tile(pixel, (len(JOINTS), 1)), shot.depth_m, filming.FOCAL, shot.deproject)
    assert np.linalg.norm(found.xyz[0] - true) < 0.005
    assert tuple(shots[-1].colour[0, 0]) == (200, 100, 0)


def test_no_frame_comes_twice_or_with_the_depth_of_another_moment(tmp_path):
    colour, depth = filming.empty_room()
    shots = [(colour, depth - n) for n in range(1, 15)]
    shots[4:6], shots[9] = [(colour, None)] * 2, (None, depth - 10)
    shots, camera = played(filming.record(tmp_path / "gaps", shots))
    numbers, paired = [shot.number for shot in shots], [shot for shot in shots if shot.paired]
    assert numbers == sorted(set(numbers)) and len(paired) >= 8
    for shot in paired:
        assert round(filming.WALL_MM - 1000 * shot.depth_m[240, 320]) == shot.number
    assert camera.unpaired >= 2 and camera.dropped and camera.repeated


def test_a_slow_start_loses_no_image(tmp_path, monkeypatch):
    class SlowToReturn(rs.pipeline):
        def start(self, config):
            profile = super().start(config)
            time.sleep(0.3)
            return profile

    monkeypatch.setattr(rs, "pipeline", SlowToReturn)
    shots, _ = played(filming.record(tmp_path / "film", [filming.empty_room()] * 12))
    assert [shot.number for shot in shots] == list(range(1, 13))


@pytest.mark.parametrize(
    ("content", "message"), [(None, "does not exist"), (b"words", "not a RealSense recording")]
)
def test_a_bad_recording_is_named(tmp_path, content, message):
    if content:
        (tmp_path / "x.bag").write_bytes(content)
    with pytest.raises(InputError, match=message):
        Camera(str(tmp_path / "x.bag"))


def test_no_camera_is_reported_without_asking_the_sdk_to_start(cli, tmp_path, monkeypatch):
    if len(rs.context().query_devices()):
        pytest.skip("a camera is connected")
    monkeypatch.delattr(rs, "pipeline")  # Starting one is what takes 15 s.
    status, _, err = cli("capture", tmp_path / "radar.csv", tmp_path / "out")
    assert status == 2 and "RealSense camera" in err and not (tmp_path / "out").exists()


def test_the_pose_in_a_real_photograph_is_mediapipes_own(pose_model):
    (pose,) = BlazePose(pose_model)(skimage.data.astronaut())
    assert np.abs(pose.pixels[SHOULDERS] - [(306, 257), (113, 240)]).max() < 2
    assert pose.confidence[SHOULDERS].min() > 0.9
    assert pose.confidence[ANKLE] < 0.1 and pose.pixels[ANKLE, 1] > 512


@pytest.mark.parametrize("size", [300, 100])
def test_a_newcomer_is_found_near_or_far(pose_model, size):
    estimate = BlazePose(pose_model)
    assert len(estimate(filming.photographs((10, 100), size=size)[0])) == 1
    both = filming.photographs((10, 100), (330, 100), size=size)[0]
    counts = (len(estimate(both)) for _ in range(7 * DETECT_EVERY))
    assert next((count for count in counts if count != 1), 1) == 2
    assert estimate(filming.empty_room()[0]) == []


def test_a_file_that_is_no_pose_model_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.task", "w") as task:
        for name in ("pose_detector.tflite", "pose_landmarks_detector.tflite"):
            task.writestr(name, "not a network")
    with pytest.raises(InputError, match="not a MediaPipe Pose Landmarker"):
        BlazePose(tmp_path / "x.task")


def test_the_download_is_checked_and_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "m.task").write_bytes(b"weights")
    digest = hashlib.sha256(b"weights").hexdigest()
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/m.task"
        with pytest.raises(InputError, match="checksum"):
            weights.fetch(url, "0" * 64)
        with pytest.raises(InputError, match="--pose-model"):
            weights.fetch(url + "x", digest)
        assert not (tmp_path / "cache").exists()
        weights.fetch(url, digest).write_bytes(b"damaged")
        assert weights.fetch(url, digest).read_bytes() == b"weights"
        (tmp_path / "m.task").unlink()
        assert weights.fetch(url, digest).read_bytes() == b"weights"
        server.shutdown()


def lifted(pixels, depth_m):
    return lift(pixels, depth_m, filming.FOCAL, lambda at, depth: np.column_stack([at, depth]))


@given(st.floats(1, 4), st.floats(-0.6, 0.6), st.integers(-2, 2), st.integers(0, 100))
def test_a_thin_limb_is_not_given_the_depth_behind_it(trunk_m, reach_m, miss, seed):
    depth_m = np.full((480, 640), trunk_m + 0.8)
    depth_m[100:300, 250:350] = trunk_m
    half = round(0.025 * filming.FOCAL / trunk_m)
    depth_m[:, 500 - half : 501 + half] = trunk_m + reach_m
    chance = np.random.default_rng(seed).random(depth_m.shape)
    depth_m[chance < 0.1] = np.nan
    depth_m[chance > 0.99] = trunk_m - 0.8
    pixels = np.tile((300.0, 200.0), (len(JOINTS), 1))
    pixels[WRIST] = (500 + miss, 200)
    assert lifted(pixels, depth_m).xyz[WRIST, 2] == pytest.approx(trunk_m + reach_m)


@given(st.sampled_from([(-0.6, 5), (639.6, 5), (5, -1), (5, 480), (1e6, -1e6)]))
def test_holes_and_joints_outside_the_image_have_no_place(outside):
    depth_m, pixels = np.full((480, 640), 2.0), np.tile((300.0, 200.0), (len(JOINTS), 1))
    depth_m[:50, :50] = np.nan
    pixels[WRIST], pixels[ANKLE] = (10, 10), outside
    found = lifted(pixels, depth_m)
    assert np.flatnonzero(np.isnan(found.xyz[:, 0])).tolist() == [WRIST, ANKLE]
    assert np.flatnonzero(found.outside).tolist() == [ANKLE]
    assert np.isnan(lifted(pixels, depth_m * np.nan).xyz).all()
