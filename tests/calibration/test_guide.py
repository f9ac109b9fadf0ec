"""docs/own-data.md, command by command, with recordings in place of the live sensors."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.camera_calibration import errors
from benchmarks.simulated_rig import RADAR_HZ, calibration_walk
from milliflow.config import load_config
from milliflow.radar import vtrig
from milliflow_calibration.rig.file import CameraCalibration
from milliflow_calibration.rig.geometry import Rig
from milliflow_training.datasets.store import Dataset
from milliflow_training.simulator.recording import SimulatedRecording
from tests.calibration import filming
from tests.calibration.captures import write_sweeps

ROOT = Path(__file__).parents[2]
RIG = Rig(np.eye(3), np.zeros(3)).perturbed(np.array([0, 0.03, 0.06, 0.2, 0, 0.1, 0]), np.zeros(3))
PERSON, SECONDS = 3, 3


def stage(name, recording):
    """The flags that make `capture` read this recording."""
    write_sweeps(Path(f"{name}.npz"), recording.sweeps(vtrig.paper_layout()))
    seen = (recording.joints - RIG.translation_m) @ RIG.matrix
    return ["--camera", filming.record(Path(name), map(filming.mannequin, seen))]


@pytest.mark.timeout(600)
def test_the_guide_goes_from_captures_to_an_installed_model(cli, tmp_path, monkeypatch, pose_model):
    monkeypatch.chdir(tmp_path)
    for kind in ("CONFIG", "DATA"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / kind))
    Path("training").symlink_to(ROOT / "training")
    walk = calibration_walk(PERSON, 6.0)
    recordings = {
        name: SimulatedRecording.scripted(
            PERSON, ["walk", "squat", "wave"], SECONDS, RADAR_HZ, repeat=repeat
        )
        for repeat, name in enumerate(("teach", "check"))
    }
    short = ["--seconds", SECONDS, "--rest", 0, "--rounds", 1]
    more = {name: stage(name, recording) + short for name, recording in recordings.items()}
    more["walk"] = stage("walk", walk)

    told = {}
    for line in re.findall(r"^milliflow (.*)", (ROOT / "docs/own-data.md").read_text(), re.M):
        words, name, extra = shlex.split(line, comments=True), "walk", []
        if words[0] == "capture":
            name = Path(words[2]).name
            extra = [*more[name], "--pose-model", pose_model]
        if "--height" in words:
            extra = ["--height", walk.mount.position_m[2]]
        extra += {"train": ["--steps", 16], "evaluate": ["--json"]}.get(words[0], [])
        status, out, err = cli(*(f"{name}.npz" if w == "vayyar:" else w for w in words), *extra)
        assert status == 0, (line, err)
        told[" ".join(words[:2])] = out

    mount = load_config(Path("mount.toml"), {}).mount
    assert mount.position_m[2] == pytest.approx(walk.mount.position_m[2], abs=0.001)
    assert abs(mount.tilt_rad) < 0.06
    truth = replace(RIG, offset_s=0.0)
    assert (errors(CameraCalibration.read(Path("rig.toml")).rig, truth) < (10, 3, 30)).all()
    assert not list(Path("captures").rglob("*.[jp][pn]g"))

    dataset = Dataset.open(Path("datasets/mine"))
    assert [info.activity for info in dataset.sequences] == ["walk", "squat", "wave"]
    for sequence in map(dataset.load, dataset.sequences):
        assert sequence.info.labels.startswith("model-labelled")
        unlevelled = sequence.joints[:, 1] @ mount.room_from_sensor[:, :3]
        neck_m = unlevelled - recordings["teach"].joints[sequence.number, 1]
        assert np.nanmedian(np.linalg.norm(neck_m, axis=1)) < 0.15
    before, after = (json.loads(told[f"evaluate {name}"]) for name in ("vayyar", "my-model"))
    assert before["frames"] == after["frames"] > 50
    assert after["model"]["epe_m"] < after["zero_flow"]["epe_m"]
    assert told["model install"].startswith("Now serving own-data")
