"""A bundle that milliflow 0.1.0 exported: a tiny network, trained on made-up people."""

import json
from pathlib import Path

from milliflow.bundle import ActivityCalibration, Bundle
from milliflow.engines import open_engine
from milliflow.engines.golden import check_golden
from tests.scenes import stream, write_csv
from tests.training import exercise

STORED = Path(__file__).parent / "1/bundle"


def test_it_opens_and_gives_its_golden_outputs():
    bundle = Bundle.open(STORED)
    manifest = bundle.manifest
    assert (manifest.format_version, manifest.naming) == (1, ActivityCalibration())
    assert manifest.classes == exercise.CLASSES
    assert check_golden(open_engine(bundle, "onnxruntime", "fp32"), bundle, "fp32") < 1e-4


def test_it_runs(cli, tmp_path):
    recording = write_csv(tmp_path / "walk.csv", stream(range(12)))
    status, out, _ = cli("run", recording, "--model", STORED)
    results = list(map(json.loads, out.splitlines()))
    assert (status, len(results), len(results[-2]["people"])) == (0, 12, 1)
    assert any(results[-2]["flow"])


def test_it_can_be_fine_tuned_into_the_newer_format(cli, tmp_path):
    exercise.write(tmp_path)
    flags = ("--data", tmp_path / "data", "--steps", 2, "--out", tmp_path / "run")
    assert cli("train", "--from", STORED, *flags)[0] == 0
    assert cli("export", tmp_path / "run", "--out", tmp_path / "model")[0] == 0
    assert Bundle.open(tmp_path / "model").manifest.format_version == 2
