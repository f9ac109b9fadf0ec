import pytest
import torch

from milliflow.bundle import Bundle
from milliflow_training.train.checkpoint import Checkpoint
from milliflow_training.train.edge.task import EdgeTask
from tests.training import exercise


def test_a_model_trains_on_the_gpu_and_exports(cli, tmp_path):
    torch.cuda.reset_peak_memory_stats()
    recipe, run = exercise.write(tmp_path), tmp_path / "run"
    status, _, errors = cli("train", recipe, "--device", "cuda", "--out", run)
    assert status == 0, errors
    assert torch.cuda.max_memory_allocated() > 0
    assert cli("export", run, "--out", tmp_path / "model")[0] == 0
    assert Bundle.open(tmp_path / "model").manifest.classes == exercise.CLASSES


def test_captured_steps_learn_as_eager_ones_do(cli, tmp_path, monkeypatch):
    recipe, losses = exercise.write(tmp_path), {}
    for captured in (True, False):
        monkeypatch.setattr(EdgeTask, "capturable", captured)
        run = tmp_path / f"run-{captured}"
        assert cli("train", recipe, "--device", "cuda", "--out", run)[0] == 0
        losses[captured] = [entry["loss"] for entry in Checkpoint.load(run).progress.history]
    assert losses[True] == pytest.approx(losses[False], rel=0.02)
    assert losses[True][-1] < losses[True][0]
