import subprocess
import sys

import pytest
import torch

from milliflow_training.train.checkpoint import Checkpoint
from tests.training import exercise


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*launcher, *local, "-m", "milliflow", "train", "--device=cpu", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_two_processes_take_the_steps_of_one(cli, tmp_path):
    recipe = exercise.write(tmp_path, steps=8)
    recipe.write_text(recipe.read_text().replace("clips = 2", "clips = 3"))
    assert cli("train", recipe, "--out", tmp_path / "one", "--device", "cpu")[0] == 0
    torchrun(recipe, "--out", tmp_path / "two")
    one, two = (Checkpoint.load(tmp_path / name) for name in ("one", "two"))
    measured = ({k: v for k, v in run.progress.best.items() if v is not None} for run in (two, one))
    assert next(measured) == pytest.approx(next(measured), rel=1e-3)
    # Muon works in bfloat16, which magnifies rounding. Each step moves a weight by up to 3e-3.
    torch.testing.assert_close(two.groups["best"], one.groups["best"], atol=1.5e-3, rtol=0)


def test_two_processes_train_the_paper_network(tmp_path):
    torchrun(exercise.write_paper(tmp_path), "--out", tmp_path / "run")
    progress = Checkpoint.load(tmp_path / "run").progress
    assert progress.finished and progress.history[-1]["loss"] < progress.history[0]["loss"]
