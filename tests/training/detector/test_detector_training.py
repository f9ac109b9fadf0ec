import numpy as np
import pytest
import torch

from milliflow.bundle import Bundle
from milliflow.config import Mount, Region
from milliflow.roles import DETECTOR
from milliflow.tracking import cells, votes
from milliflow_training.detector.samples import samples_of
from milliflow_training.detector.streams import LabelledStream
from milliflow_training.networks.detector import DetectorConfig, DetectorNetwork, DetectorStepper
from milliflow_training.train.checkpoint import Checkpoint
from tests.scenes import stream, write_csv
from tests.training import exercise

RECIPE = """
name = "small"
network = {{ kind = "detector", width = 16, hidden = 16, blocks = 1 }}
scenes = {{ seconds = 2, per_round = 12, overlays = 0.4 }}
schedule = {{ steps = 180, frames = 8, steps_per_round = 30, checkpoint_steps = 30 }}
data = [{{ path = "{}" }}]
"""


@pytest.fixture(scope="module")
def samples():
    """A walker at 0.5 m/s from (1, 2), and a ghost 3 m behind."""
    rng, frame = np.random.default_rng(0), np.repeat(np.arange(20), 20)
    centres = np.c_[1 + 0.05 * np.arange(20), np.full(20, 2.0)]
    owner = np.tile(np.repeat([0, -1], 10), 20)
    cloud = np.float32(rng.normal(0, 0.1, (400, 5)))
    cloud[:, :2] += centres[frame] + np.outer(owner, (0, -3))
    return samples_of(
        LabelledStream(0.1, Mount(), True, cloud, frame, owner, centres[None]), 64, Region()
    )


def test_the_runtime_decodes_the_targets_to_the_true_person(samples):
    features, geometry, mask, targets = (array[15] for array in samples)
    decoded = votes.votes_of(targets[mask > 0], features, geometry, np.zeros(3))
    (found,) = map(votes.Detection._make, votes.cluster_votes(decoded))
    assert (found.x, found.y, found.vx, found.vy, found.weight) == pytest.approx(
        (1.75, 2, 0.5, 0, 1), abs=1e-3
    )


def test_neither_padding_nor_the_order_of_cells_nor_the_rooms_axes_change_a_result(samples):
    torch.manual_seed(0)
    stepper = DetectorStepper(DetectorNetwork(DetectorConfig()))
    features, geometry, mask = (torch.from_numpy(array[5:6]) for array in samples[:3])
    assert 0 < mask.sum() < 64
    junk, order = (1 - mask[..., None]) * torch.randn(1, 64, 1), torch.randperm(64)
    turned = geometry.clone()
    for x, y in ((cells.X, cells.Y), (cells.BEARING_X, cells.BEARING_Y)):
        turned[..., x], turned[..., y] = -geometry[..., y], geometry[..., x]
    (changed,) = stepper((features + junk)[:, order], (turned + junk)[:, order], mask[:, order])
    torch.testing.assert_close(
        changed, stepper(features, geometry, mask)[0][:, order], atol=1e-4, rtol=0
    )


def test_a_recipe_trains_a_detector_that_a_person_model_runs_behind(cli, tmp_path):
    exercise.write(tmp_path)
    (tmp_path / "small.toml").write_text(RECIPE.format(tmp_path / "data"))
    assert cli("train", tmp_path / "small.toml", "--out", tmp_path / "run")[0] == 0
    first, *_, last = Checkpoint.load(tmp_path / "run").progress.history
    assert last["validation_loss"] < first["validation_loss"]
    assert cli("export", tmp_path / "run", "--out", tmp_path / "model")[0] == 0
    assert str(tmp_path) not in Bundle.open(tmp_path / "model", DETECTOR).manifest.model_dump_json()
    walk = write_csv(tmp_path / "walk.csv", stream(range(12)))
    status, out, _ = cli("run", walk, "--set", f"detector={tmp_path / 'model'}")
    assert (status, len(out.splitlines())) == (0, 12)
