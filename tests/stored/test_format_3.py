"""The files in `3` open whole. milliflow 0.2.0 wrote them at commit f001965, from made-up people.

`results.jsonl` holds the same results as the recording. The motion capture is made up too: it has
ACCAD's credit only because that release imported no other source.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import milliflow
from milliflow.bundle import Bundle
from milliflow.engines import open_engine
from milliflow.engines.golden import check_golden
from milliflow_training.datasets.mocap import Mocap
from milliflow_training.datasets.store import Dataset
from tests.stored.compare import assert_keeps, assert_keeps_arrays

STORED = Path(__file__).parent / "3"
RESULTS = list(map(json.loads, (STORED / "results.jsonl").read_text().splitlines()))


def read_json(name):
    return json.loads((STORED / name).read_text())


def test_a_recording_keeps_its_points():
    for frame, result in zip(milliflow.read(STORED / "recording.mcap"), RESULTS, strict=True):
        assert (frame.number, frame.time_s) == (result["frame"], pytest.approx(result["time_s"]))
        np.testing.assert_allclose(np.add(frame.xyz, (0, 0, 1)), result["points"], atol=1e-3)
        assert len(frame.doppler) == len(frame.intensity) == len(frame.xyz)


@pytest.mark.parametrize("model", ["ti", STORED / "bundle"])
def test_a_recording_replays_in_its_own_room(cli, model):
    status, out, _ = cli("run", STORED / "recording.mcap", "--model", model)
    last = json.loads(out.splitlines()[-2])
    assert (status, last["points"]) == (0, RESULTS[-2]["points"])
    (person,) = last["people"]
    assert person["zones"] == ["Mat"]
    assert person["posture"] is not None


@pytest.mark.parametrize("name", ["recording.mcap", "results.jsonl"])
def test_results_give_a_report_of_their_events(cli, tmp_path, name):
    assert cli("report", STORED / name, "--out", tmp_path / "report")[0] == 0
    events = (tmp_path / "report/events.csv").read_text(encoding="utf-8")
    assert "zone_entered" in events
    assert "Mat" in events


def test_a_dataset_keeps_its_manifest_and_every_array():
    dataset, manifest = Dataset.open(STORED / "dataset"), read_json("dataset/dataset.json")
    assert_keeps(dataset.about.model_dump(mode="json"), manifest["about"])
    (info,) = dataset.sequences
    assert_keeps([info.model_dump(mode="json")], manifest["sequences"])
    assert (info.people, info.mount.position_m[2]) == (1, 1.5)
    assert_keeps_arrays(dataset.load(info), STORED / "dataset")


@pytest.mark.parametrize(("precision", "batch"), [("fp32", 1), ("fp16", 4)])
def test_a_bundle_keeps_its_manifest_and_its_golden_outputs(precision, batch):
    bundle = Bundle.open(STORED / "bundle")
    assert_keeps(bundle.manifest.model_dump(), read_json("bundle/manifest.json"))
    engine = open_engine(bundle, "onnxruntime", precision, batch)
    assert check_golden(engine, bundle, precision) < 1e-3


def test_motion_capture_keeps_its_clips_and_joints():
    mocap = Mocap.open(STORED / "mocap")
    (clip,) = mocap.clips
    assert_keeps([clip.model_dump()], read_json("mocap/mocap.json")["clips"])
    np.testing.assert_array_equal(mocap.joints_of(clip), np.load(STORED / "mocap/joints.npy"))
