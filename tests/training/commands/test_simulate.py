import numpy as np
import pytest

from milliflow.config.radar import RadarSettings
from milliflow.radar import Preprocessor
from milliflow.sensors.sweep_file import read_sweeps
from milliflow_training.datasets.mocap import import_mocap
from milliflow_training.datasets.store import Dataset
from milliflow_training.evaluation.selection import for_testing
from milliflow_training.motion.captured import split_of
from milliflow_training.motion.library import MotionLibrary
from milliflow_training.motion.names import MOTIONS
from milliflow_training.train.corpus import Corpus
from milliflow_training.train.edge.recipe import EdgeRecipe
from tests.training import exercise

SHORT = ("--seconds", 1, "--rate", 4)


def test_a_dataset_has_every_motion_of_every_person(cli, tmp_path):
    assert cli("simulate", tmp_path / "set", "--people", 2, "--seed", 7, *SHORT)[0] == 0
    dataset = Dataset.open(tmp_path / "set")
    assert (dataset.subjects, dataset.about.simulated) == (["7", "8"], True)
    assert [info.activity for info in dataset.sequences] == [*MOTIONS[:-1], None] * 2
    assert {(info.period_s, info.reach_m) for info in dataset.sequences} == {(0.25, 0.5)}
    assert [sequence.valid.any() for sequence in dataset.select(["7"])] == [True] * 10 + [False]


def test_raw_sweeps_give_the_points_of_the_dataset(cli, tmp_path):
    for out in ("set", "raw.npz"):
        assert cli("simulate", tmp_path / out, "--people", 1, "--motions", "wave", *SHORT)[0] == 0
    (sequence,) = Dataset.open(tmp_path / "set").select()
    sweeps = list(read_sweeps(tmp_path / "raw.npz"))
    preprocessor = Preprocessor(sweeps[0].layout, RadarSettings())
    xyz = np.concatenate([preprocessor.process(sweep).xyz for sweep in sweeps])
    assert len(xyz) > 0
    np.testing.assert_array_equal(xyz, sequence.xyz)
    with np.load(tmp_path / "raw.npz") as raw:
        np.testing.assert_array_equal(raw["joints"], sequence.joints)
        assert raw["activity"].tolist() == ["wave"] * 4
        assert raw["time_s"].tolist() == [0, 0.25, 0.5, 0.75]


def test_replay_takes_only_the_named_subjects_and_keeps_their_credit(cli, tmp_path):
    cli("simulate", tmp_path / "source", "--people", 2, "--motions", "bow", "--seconds", 2)
    replay = ("--replay", tmp_path / "source", "--replay-subjects", 1, "--clips", 4)
    assert cli("simulate", tmp_path / "set", "--people", 1, *replay, *SHORT)[0] == 0
    dataset = Dataset.open(tmp_path / "set")
    assert [info.labels.split()[-1] for info in dataset.sequences] == ["person1-bow"] * 4
    assert {info.activity for info in dataset.sequences} == {None}
    assert "with motion from Simulated by milliflow" in dataset.about.credit


def test_someone_whose_skeleton_was_replayed_counts_as_seen(cli, tmp_path):
    exercise.write(tmp_path)
    real = Dataset.open(tmp_path / "data")
    first, *others = real.subjects
    flags = ("--sensor", "ti", "--people", 1, "--seconds", 2, "--replay", real.folder)
    assert cli("simulate", tmp_path / "set", *flags, "--replay-subjects", first)[0] == 0
    recipe = EdgeRecipe(name="acted", data=[{"path": str(tmp_path / "set")}])
    assert {info.subject for info in for_testing(real, Corpus.load(recipe).sources)} == set(others)


def test_a_ti_dataset_names_the_replayed_activities_too(cli, tmp_path):
    exercise.write(tmp_path)
    flags = ("--sensor", "ti", "--people", 2, "--seconds", 2, "--replay", tmp_path / "data")
    assert cli("simulate", tmp_path / "set", *flags, "--motions", "boxing", "unknown")[0] == 0
    dataset = Dataset.open(tmp_path / "set")
    assert (dataset.about.sensor, dataset.about.simulated) == ("ti", True)
    names = ["boxing", "unknown", *exercise.CLASSES]
    assert [info.activity for info in dataset.sequences] == names * 2
    assert all(sequence.valid.sum() > 20 for sequence in dataset.select())


def test_held_out_motion_capture_is_acted_out_and_credited(cli, tmp_path):
    walk = MotionLibrary(None).draw(np.random.default_rng(0), 6, "walk", area=None).joints
    (tmp_path / "cmu").mkdir()
    held_out = next(n for n in range(10, 99) if split_of(f"cmu/{n}") == "held_out")
    np.savez(tmp_path / f"cmu/{held_out}.npz", a=walk)
    (tmp_path / "index.csv").write_text(f"source,subject,clip,description\ncmu,{held_out},a,walk\n")
    import_mocap(tmp_path, tmp_path / "mocap")
    flags = ("--mocap", tmp_path / "mocap", "--people", 1, "--clips", 2, *SHORT)
    status, _, errors = cli("simulate", tmp_path / "set", *flags)
    assert (status, "no subject in the train split" in errors) == (2, True)
    assert cli("simulate", tmp_path / "set", *flags, "--held-out")[0] == 0
    dataset = Dataset.open(tmp_path / "set")
    assert "mocap.cs.cmu.edu" in dataset.about.credit
    assert [sequence.valid.any() for sequence in dataset.select()] == [True, True]


@pytest.mark.parametrize("name", ["set", "raw.npz"])
def test_nothing_is_replaced_without_force(cli, tmp_path, name):
    command = ("simulate", tmp_path / name, "--people", 1, "--motions", "empty", *SHORT)
    assert [cli(*command)[0], cli(*command)[0], cli(*command, "--force")[0]] == [0, 2, 0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--rate", 2), "--rate must be from 4"),
        (("--seconds", "nan"), "--seconds"),
        (("--people", 0), "--people"),
        (("--seed", -1), "--seed"),
        (("--people", 3), "one person"),
        (("--sensor", "ti"), "writes a dataset"),
        (("--clips", 3), "need --replay"),
        (("--held-out",), "needs --mocap"),
        (("--mocap", "nowhere"), "Give a folder"),
        (("--motions",), "nothing to simulate"),
        (("--motions", "moonwalk"), "moonwalk"),
        (("--replay", "nowhere"), "not a dataset"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(cli, tmp_path, flags, message):
    status, _, errors = cli("simulate", tmp_path / "raw.npz", *flags)
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert message in errors


def test_a_file_of_points_is_not_taken_for_a_folder(cli, tmp_path):
    status, _, errors = cli("simulate", tmp_path / "walk.csv", "--people", 1, *SHORT)
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert "milliflow convert" in errors
