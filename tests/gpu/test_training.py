import torch

from milliflow.bundle import Bundle
from tests.training import exercise


def test_a_model_trains_on_the_gpu_and_exports(cli, tmp_path):
    torch.cuda.reset_peak_memory_stats()
    recipe, run = exercise.write(tmp_path), tmp_path / "run"
    status, _, errors = cli("train", recipe, "--device", "cuda", "--out", run)
    assert status == 0, errors
    assert torch.cuda.max_memory_allocated() > 0
    assert cli("export", run, "--out", tmp_path / "model")[0] == 0
    assert Bundle.open(tmp_path / "model").manifest.classes == exercise.CLASSES
