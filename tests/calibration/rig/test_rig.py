"""`calibrate camera` and `label`, on a simulated rig."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.camera_calibration import errors, stated_errors
from benchmarks.simulated_rig import RADAR_HZ, Trial, random_rig
from milliflow.cli import main
from milliflow.errors import InputError
from milliflow_calibration.capture.script import plan
from milliflow_calibration.rig.file import CameraCalibration
from milliflow_calibration.rig.geometry import Rig, procrustes
from milliflow_calibration.rig.person import fit_person
from milliflow_calibration.skeletons import Skeletons
from milliflow_training.datasets.store import Dataset
from milliflow_training.simulator.recording import SimulatedRecording
from tests.calibration.captures import write_capture

PNG = b"\x89PNG"
MIRROR = ("--set", "mount.mirror=true")


@pytest.fixture(scope="module")
def trial():
    return Trial.seeded(1001, 7.0).in_a_mirror()


@pytest.fixture(scope="module")
def rig_file(trial, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig")
    capture = write_capture(folder / "walk", trial.frames, trial.views)
    assert main(["calibrate", "camera", str(capture), "--out", str(folder / "rig.toml")]) == 0
    return folder / "rig.toml"


@pytest.fixture
def label(cli, rig_file, tmp_path):
    def call(frames, views, *flags, **manifest):
        capture = write_capture(tmp_path / "capture", frames, views, **manifest)
        return cli("label", capture, "--rig", rig_file, "--out", tmp_path / "data", *flags)

    return call


def test_a_mirrored_rig_is_found_among_ghosts_from_no_guess(trial, rig_file):
    found = CameraCalibration.read(rig_file)
    assert found.mirrored and "set mount.mirror = true" in "\n".join(found.summary())
    assert (errors(found.rig, trial.rig) < (5, 2, 20)).all()
    assert 0.03 < found.residual_m < 0.1 and 0 < found.uncertainty.at_body_m < 0.03
    assert rig_file.with_suffix(".png").read_bytes().startswith(PNG)


def test_one_spot_is_stated_to_fix_the_rotation_less_well(rig_file):
    rng = np.random.default_rng(0)
    trial = Trial.of(
        SimulatedRecording.scripted(1001, ["wave", "squat"], 7, RADAR_HZ), random_rig(rng), rng
    )
    fit = fit_person(trial.clouds, Skeletons.filtered(trial.views))
    assert (
        fit.covariance.rotation_rad
        > 1.5 * CameraCalibration.read(rig_file).uncertainty.rotation_rad
    )
    assert (errors(fit.rig, trial.rig) < 3 * stated_errors(fit)).all()


def test_motion_too_poor_is_refused_with_what_to_do(trial):
    rng, recording = (
        np.random.default_rng(0),
        SimulatedRecording.scripted(1001, ["wave"], 12, RADAR_HZ),
    )
    swaying = recording.joints[0] + rng.normal(0, 0.001, (len(recording.joints), 1, 3))
    still = Trial.of(replace(recording, joints=swaying), random_rig(rng), rng)
    late = replace(trial, views=replace(trial.views, time_s=trial.views.time_s + 5))
    brief = replace(trial, frames=trial.frames[:70])
    for poor in (still, late, brief):
        with pytest.raises(InputError, match=r"Walk about|Capture for longer"):
            fit_person(poor.clouds, Skeletons.filtered(poor.views))


def test_labels_follow_the_prompts_and_masked_frames_are_counted(label, trial, tmp_path):
    people = trial.views.people.copy()
    people[90:105], people[600] = 0, 2
    steps = plan(["walk", "wave", "walk", "squat"], 1, 0, 7, 0)
    views = replace(trial.views, people=people)
    status, out, _ = label(trial.frames, views, *MIRROR, steps=steps, one_clock=False)
    assert status == 0 and "to bone" in out
    dataset = Dataset.open(tmp_path / "data")
    activities = [info.activity for info in dataset.sequences]
    assert sorted(set(activities)) == ["squat", "walk", "wave"] and not dataset.about.simulated
    truth = SimulatedRecording.scripted(1001, ["walk", "wave", "walk", "squat"], 7.0, RADAR_HZ)
    for sequence in map(dataset.load, dataset.sequences):
        assert sequence.info.labels.startswith("model-labelled")
        assert {truth.activities[n] for n in sequence.number[:-3]} == {sequence.info.activity}
        camera_s = sequence.number / RADAR_HZ
        assert not ((camera_s > 3.05) & (camera_s < 3.45) | (np.abs(camera_s - 20) < 0.9)).any()
    report = json.loads((tmp_path / "data/quality.json").read_text())
    (capture,) = report["captures"].values()
    assert capture["time_offset_s"] == pytest.approx(trial.rig.offset_s, abs=0.02)
    assert capture["camera"]["frames_with_nobody"] >= 15
    assert capture["camera"]["frames_with_several_people"] == pytest.approx(60, abs=2)
    assert max(row["point_to_bone_m"] for row in report["sequences"]) < 0.12
    assert (tmp_path / "data/preview.png").read_bytes().startswith(PNG)


@pytest.mark.parametrize(
    ("shift_m", "flags", "manifest", "message"),
    [
        (0, (), {}, "mount.mirror = true"),
        (0, (*MIRROR, "--set", "mount.tilt_rad=0.6"), {}, "leans by"),
        (0, MIRROR, {"camera_serial": "2"}, "another camera"),
        (0.3, MIRROR, {}, "a sensor has moved"),
        (0, ("--method", "mbnsf"), {}, "uses no camera"),
    ],
)
def test_wrong_labels_are_not_written(label, trial, tmp_path, shift_m, flags, manifest, message):
    views = replace(trial.views, xyz=trial.views.xyz + np.array([shift_m, 0, 0]))
    status, _, err = label(trial.frames, views, *flags, **manifest)
    assert status == 2 and message in err and not (tmp_path / "data").exists()


def test_a_capture_can_be_labelled_without_its_camera(cli, trial, tmp_path, caplog):
    caplog.set_level("INFO")
    capture = write_capture(tmp_path / "capture", trial.frames[5:17], trial.views)
    status, _, err = cli("label", capture, "--out", tmp_path / "data")
    assert status == 2 and "--rig" in err
    assert cli("label", capture, "--method", "mbnsf", "--out", tmp_path / "data")[0] == 0
    dataset = Dataset.open(tmp_path / "data")
    (sequence,) = map(dataset.load, dataset.sequences)
    assert "MBNSF" in sequence.info.labels and sequence.valid.any()
    assert "labels are weak" in caplog.text and "Wrote" in caplog.text
    assert "train --from" not in caplog.text


def test_the_two_kinds_of_calibration_are_not_confused(cli, rig_file, tmp_path):
    (tmp_path / "radar.toml").write_text('kind = "radar"')
    flags = ("--rig", tmp_path / "radar.toml", "--out", tmp_path / "data")
    status, _, err = cli("label", rig_file.parent / "walk", *flags)
    assert status == 2 and "not a camera calibration" in err


@given(st.integers(0, 1000), st.booleans())
def test_matching_places_give_the_rig(seed, mirrored):
    rng = np.random.default_rng(seed)
    rig, camera = random_rig(rng), rng.normal(size=(6, 3))
    rig = Rig(rig.matrix * (-1 if mirrored else 1, 1, 1), rig.translation_m)
    found = procrustes(camera, rig.to_radar(camera), np.ones(6), mirrored=mirrored)
    assert errors(found, rig).max() < 1e-4
