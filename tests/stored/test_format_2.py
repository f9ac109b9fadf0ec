"""The files in `2` open whole. milliflow 0.1.0 wrote them at commit 2afa1e8, from simulations.

`sweeps-points.jsonl` and `capture-quality.json` are what it made of the recording and the capture.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import milliflow
from milliflow.bundle import Bundle
from milliflow.config import load_config
from milliflow.engines import open_engine
from milliflow.engines.golden import check_golden
from milliflow.radar.calibration import read_correction
from milliflow.schema import read_toml
from milliflow.streams import Feed
from milliflow.subtle.store import read_windows
from milliflow_calibration.capture.store import Capture
from milliflow_calibration.rig.file import CameraCalibration
from milliflow_training.datasets.store import Dataset
from tests.scenes import stream, write_csv
from tests.stored.compare import assert_keeps, assert_keeps_arrays

STORED = Path(__file__).parent / "2"


def read_json(name):
    return json.loads((STORED / name).read_text())


def test_a_dataset_keeps_its_manifest_and_every_array():
    dataset, manifest = Dataset.open(STORED / "dataset"), read_json("dataset/dataset.json")
    assert_keeps(dataset.about.model_dump(), manifest["about"])
    assert_keeps([info.model_dump() for info in dataset.sequences], manifest["sequences"])
    assert [info.split for info in dataset.sequences] == ["train", "test"]
    for sequence in map(dataset.load, dataset.sequences):
        assert_keeps_arrays(sequence, STORED / "dataset")


@pytest.mark.parametrize(("precision", "batch"), [("fp32", 1), ("fp16", 4)])
def test_a_bundle_keeps_its_manifest_and_its_golden_outputs(precision, batch):
    bundle = Bundle.open(STORED / "bundle")
    assert_keeps(bundle.manifest.model_dump(), read_json("bundle/manifest.json"))
    engine = open_engine(bundle, "onnxruntime", precision, batch)
    assert check_golden(engine, bundle, precision) < 1e-3


def test_a_bundle_runs(cli, tmp_path):
    recording = write_csv(tmp_path / "walk.csv", stream(range(12)))
    status, out, _ = cli("run", recording, "--model", STORED / "bundle")
    results = list(map(json.loads, out.splitlines()))
    assert (status, len(results), len(results[-2]["people"])) == (0, 12, 1)
    assert any(results[-2]["flow"])


def test_a_recording_of_sweeps_gives_its_points_through_its_own_calibration():
    written = map(json.loads, (STORED / "sweeps-points.jsonl").read_text().splitlines())
    for frame, line in zip(milliflow.read(STORED / "sweeps.mcap"), written, strict=True):
        assert frame.time_s == pytest.approx(line["time_s"])
        np.testing.assert_allclose(frame.xyz, np.reshape(line["points"], (-1, 3)), atol=1e-3)
        np.testing.assert_allclose(frame.intensity, line["intensity"], atol=0.01)


def test_a_radar_calibration_keeps_every_channel():
    feed = Feed(STORED / "sweeps.mcap", milliflow.Config())
    layout = next(filter(None, feed)).layout
    feed.close()
    settings = milliflow.Config(radar={"calibration": STORED / "radar.toml"}).radar
    factors, offset_m = read_correction(settings, layout)
    stored = read_toml(STORED / "radar.toml")
    expected = np.multiply(stored["gain"], np.exp(1j * np.array(stored["phase_rad"])))
    np.testing.assert_allclose(factors[..., 0], expected / np.abs(expected).max())
    assert (offset_m, factors[2, 3, 0]) == (stored["range_offset_m"], 0)


def test_a_camera_calibration_keeps_every_value():
    path = STORED / "rig.toml"
    assert_keeps(CameraCalibration.read(path).model_dump(), read_toml(path))


def test_a_mount_calibration_is_a_settings_file():
    mount = load_config(STORED / "mount.toml", {}).mount
    assert (mount.position_m, mount.tilt_rad) == ((0, 0, 1.815), 0.3569)


def test_a_capture_gives_the_same_labels(cli, tmp_path):
    manifest = Capture.open(STORED / "capture").manifest
    assert_keeps(manifest.model_dump(), read_json("capture/capture.json"))
    flags = ("--rig", STORED / "rig.toml", "--out", tmp_path / "data")
    assert cli("label", STORED / "capture", *flags)[0] == 0
    new = json.loads((tmp_path / "data/quality.json").read_text())
    old = read_json("capture-quality.json")
    assert_keeps(list(new["captures"].values()), list(old["captures"].values()))
    assert new["sequences"][0] == pytest.approx(old["sequences"][0], abs=0.002)


def test_lidar_windows_keep_every_array():
    about, (window,) = read_windows(STORED / "windows.npz")
    assert about["name"] == "simulated"
    with np.load(STORED / "windows.npz") as arrays:
        np.testing.assert_array_equal(window.points, arrays["points"])
        for name in set(arrays) - {"windows", "points"}:
            np.testing.assert_array_equal(getattr(window, name), arrays[name][0])
