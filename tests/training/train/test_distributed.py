import subprocess
import sys

import pytest

from milliflow_training.train.checkpoint import Checkpoint
from tests.training import exercise

AVERAGE = """
import torch
from milliflow_training.train.distributed import init_distributed

with init_distributed("cpu") as distributed:
    tensors = [torch.eye(2) * distributed.rank, torch.tensor([3.0 - distributed.rank])]
    distributed.average(tensors)
assert [tensor.tolist() for tensor in tensors] == [[[0.5, 0], [0, 0.5]], [2.5]]
"""

FREE = """
import weakref
import torch
from milliflow_training.train.distributed import init_distributed

with init_distributed("cpu"):
    group = weakref.ref(torch.distributed.group.WORLD)
    torch.optim.AdamW([torch.zeros(1, requires_grad=True)])
    assert group() is not None
assert group() is None
"""


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*launcher, *local, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_two_processes_learn_as_much_as_one(cli, tmp_path):
    recipe = exercise.write(tmp_path, steps=32)
    recipe.write_text(recipe.read_text().replace("clips = 2", "clips = 3"))
    assert cli("train", recipe, "--out", tmp_path / "one", "--device", "cpu")[0] == 0
    torchrun("-m", "milliflow", "train", "--device=cpu", recipe, "--out", tmp_path / "two")
    one, two = (Checkpoint.load(tmp_path / name).progress.best for name in ("one", "two"))
    assert two["samples"] == one["samples"]
    assert two["validation_loss"] == pytest.approx(one["validation_loss"], rel=0.2)


def test_processes_average_their_gradients(tmp_path):
    (tmp_path / "average.py").write_text(AVERAGE)
    torchrun(tmp_path / "average.py")


def test_the_group_and_its_threads_end_before_python_does(tmp_path):
    (tmp_path / "free.py").write_text(FREE)
    torchrun(tmp_path / "free.py")


def test_two_processes_train_the_paper_network(tmp_path):
    recipe = exercise.write_paper(tmp_path)
    torchrun("-m", "milliflow", "train", "--device=cpu", recipe, "--out", tmp_path / "run")
    progress = Checkpoint.load(tmp_path / "run").progress
    assert progress.finished and progress.history[-1]["loss"] < progress.history[0]["loss"]
