import subprocess
import sys
import time
from itertools import count

import pytest
import torch
from safetensors.torch import load_file

from milliflow.bundle import WEIGHTS, Bundle
from milliflow_training.train.checkpoint import CHECKPOINT, Checkpoint
from milliflow_training.train.kinds import read_recipe
from milliflow_training.train.paper import task as paper_task
from tests.training import exercise


def test_a_killed_run_resumes_to_the_very_same_weights(tmp_path):
    recipe = exercise.write(tmp_path, steps=96)
    command = [sys.executable, "-m", "milliflow", "train", recipe, "--device", "cpu", "--out"]
    subprocess.run(
        [*command, tmp_path / "whole", "--workers", "0"], check=True, capture_output=True
    )
    with subprocess.Popen([*command, tmp_path / "killed"], stderr=subprocess.DEVNULL) as child:
        while child.poll() is None and not (tmp_path / "killed" / CHECKPOINT).exists():
            time.sleep(0.01)
        child.kill()
    assert Checkpoint.load(tmp_path / "killed").progress.step < 96
    subprocess.run([*command, tmp_path / "killed"], check=True, capture_output=True)
    whole, resumed = (Checkpoint.load(tmp_path / name) for name in ("whole", "killed"))
    assert resumed.progress == whole.progress
    torch.testing.assert_close(resumed.groups, whole.groups, rtol=0, atol=0)
    losses = [entry["validation_loss"] for entry in whole.progress.history]
    assert losses[-1] < 0.8 * losses[0]


def test_a_finished_run_goes_on_for_more_steps(cli, tmp_path):
    command = ["train", exercise.write(tmp_path, steps=20), "--out", tmp_path / "run"]
    assert cli(*command)[0] == 0
    first = Checkpoint.load(tmp_path / "run").progress
    assert cli(*command, "--steps", 48)[0] == 0
    longer = Checkpoint.load(tmp_path / "run").progress
    assert [entry["step"] for entry in longer.history] == [16, 20, 32, 48]
    assert (longer.history[:2], longer.finished, longer.schedule_start) == (first.history, True, 20)
    assert longer.best["validation_loss"] < first.best["validation_loss"]
    status, _, errors = cli(*command, "--steps", 30)
    assert (status, "already taken 48 steps" in errors) == (2, True)


def test_a_checkpoint_that_lacks_a_weight_is_refused(cli, tmp_path):
    command = ["train", exercise.write(tmp_path, steps=1), "--out", tmp_path / "run"]
    assert cli(*command)[0] == 0
    checkpoint = Checkpoint.load(tmp_path / "run")
    del checkpoint.groups["network"]["embed.0.weight"]
    checkpoint.save(tmp_path / "run")
    status, _, errors = cli(*command)
    assert (status, "does not fit" in errors) == (2, True)


def test_another_recipe_does_not_overwrite_a_run(cli, tmp_path):
    command = ["train", exercise.write(tmp_path, steps=1), "--out", tmp_path / "run"]
    assert cli(*command)[0] == 0
    status, _, errors = cli(*command, "--seed", 1)
    assert (status, "--force" in errors) == (2, True)
    first = Checkpoint.load(tmp_path / "run").groups["best"]
    assert cli(*command, "--seed", 1, "--force")[0] == 0
    second = Checkpoint.load(tmp_path / "run").groups["best"]
    assert not torch.equal(first["embed.0.weight"], second["embed.0.weight"])


@pytest.mark.parametrize(
    ("extra", "status", "message"),
    [("learning_rate = 1e30", 1, "not finite"), ("epochs = 3", 2, "schedule.epochs: unknown key")],
)
def test_a_bad_recipe_stops_with_a_message(cli, tmp_path, extra, status, message):
    recipe = exercise.write(tmp_path)
    recipe.write_text(recipe.read_text() + extra)
    code, _, errors = cli("train", recipe, "--out", tmp_path / "run")
    assert (code, message in errors) == (status, True)


def test_the_paper_network_resumes_exactly_after_a_loss_that_is_not_finite(
    cli, tmp_path, monkeypatch
):
    command = ("train", exercise.write_paper(tmp_path), "--device", "cpu", "--out")
    assert cli(*command, tmp_path / "whole")[0] == 0
    whole, calls, honest = Checkpoint.load(tmp_path / "whole"), count(), paper_task.paper_loss
    epoch = whole.progress.history[0]["step"]
    with monkeypatch.context() as patch:
        patch.setattr(paper_task, "paper_loss", lambda *a: honest(*a) / (next(calls) <= epoch))
        assert cli(*command, tmp_path / "broken")[0] == 1
    assert Checkpoint.load(tmp_path / "broken").progress.step == epoch
    assert cli(*command, tmp_path / "broken")[0] == 0
    resumed = Checkpoint.load(tmp_path / "broken")
    torch.testing.assert_close(resumed.groups, whole.groups, rtol=0, atol=0)


def test_fine_tuning_keeps_what_was_learnt_and_adds_classes(cli, tmp_path):
    exercise.write(tmp_path)
    command = ("train", "--from", "ti", "--data", tmp_path / "data", "--steps", 1)
    assert cli(*command, "--out", tmp_path / "run")[0] == 0
    parent, tuned = Bundle.open("ti"), Checkpoint.load(tmp_path / "run")
    assert tuned.progress.classes == (*parent.manifest.classes, *exercise.CLASSES)
    assert [source["name"] for source in tuned.progress.sources][:2] == ["exercise", "mars"]
    for name, before in load_file(parent.folder / WEIGHTS).items():
        assert (tuned.groups["best"][name][: len(before)] - before).abs().max() < 0.01
    rows, old = tuned.groups["best"]["activity_head.weight"], parent.manifest
    assert (rows[-1] - rows[old.classes.index("unknown")]).abs().max() < 0.01
    assert tuned.progress.recipe.loss.absent_classes == 0


def test_fine_tuning_does_not_inherit_how_the_parent_was_started(tmp_path):
    for parent in ("ti", "vayyar"):
        recipe = read_recipe(None, start=parent, data=tmp_path)
        assert recipe.inherit_classes
        assert (recipe.schedule.clips, recipe.schedule.learning_rate) == (16, 0.0015)


def test_a_recipe_can_drop_the_classes_of_its_parent(cli, tmp_path):
    exercise.write(tmp_path)
    (tmp_path / "own.toml").write_text(
        f"""name = "own"
        inherit_classes = false
        data = [{{ path = "{(tmp_path / "data").as_posix()}" }}]
        simulation = {{ classes = ["left_front_lunge"] }}
        schedule = {{ steps = 1, clips = 2, checkpoint_steps = 2 }}"""
    )
    assert cli("train", tmp_path / "own.toml", "--from", "ti", "--out", tmp_path / "run")[0] == 0
    parent, tuned = Bundle.open("ti"), Checkpoint.load(tmp_path / "run")
    assert tuned.progress.classes == (*exercise.CLASSES, "left_front_lunge")
    before = load_file(parent.folder / WEIGHTS)["activity_head.weight"]
    lunge = before[parent.manifest.classes.index("left_front_lunge")]
    # Validation has no frame of it, so it keeps its threshold too.
    threshold = parent.manifest.naming.thresholds["left_front_lunge"]
    assert tuned.groups["best"]["naming"][2] == pytest.approx(threshold)
    assert (tuned.groups["best"]["activity_head.weight"][-1] - lunge).abs().max() < 0.01


def test_a_network_that_does_not_fit_the_bundle_is_refused(cli, tmp_path):
    status, _, errors = cli("train", exercise.write(tmp_path), "--from", "ti", "--out", tmp_path)
    assert (status, "does not fit ti" in errors) == (2, True)
