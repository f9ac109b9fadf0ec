import numpy as np
import pytest
import torch

from milliflow_training.networks.paper.clips import Clips
from milliflow_training.networks.paper.downstream import Outputs
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.edge.loss import class_loss, flow_loss
from milliflow_training.train.edge.recipe import Loss
from milliflow_training.train.paper.loss import paper_loss
from milliflow_training.train.paper.recipe import PaperLoss
from milliflow_training.train.paper.tracks import Labels
from tests.training.networks.bodies import CPU, clouds


def test_large_motions_count_double_and_masked_points_not_at_all():
    true = torch.tensor([[0.2, 0, 0], [0.05, 0, 0], [torch.nan] * 3])
    predicted = torch.zeros_like(true, requires_grad=True)
    loss = flow_loss(predicted[None, None], true[None, None], Loss())
    loss.backward()
    assert loss.item() == pytest.approx((2 * 0.2 + 0.05) / 3, abs=1e-5)
    assert predicted.grad[:, 0].tolist() == pytest.approx([-2 / 3, -1 / 3, 0], abs=1e-4)


@pytest.mark.parametrize(
    ("weigh", "expected"), [("points", (2 * 0.2 + 0.05 + 0.01) / 3), ("groups", 2 * 0.2 + 0.03)]
)
def test_both_readings_of_the_papers_equation(weigh, expected):
    true = torch.tensor([[0.2, 0, 0], [0.05, 0, 0], [0, 0.01, 0], [torch.nan] * 3])
    frames, labels = Clips([clouds([4, 4])], CPU).sources, Labels(true, None, None)
    loss = paper_loss(
        Outputs(torch.zeros(4, 3)), labels, frames, PaperLoss(weigh=weigh), Distributed()
    )
    assert loss.item() == pytest.approx(expected, abs=1e-5)


def push(allowed, offsets):
    logits = torch.zeros(1, 3, requires_grad=True)
    class_loss(logits, torch.tensor([allowed]) > 0, torch.tensor([offsets])).backward()
    return logits.grad[0].tolist()


def test_a_class_that_the_dataset_lacks_is_pushed_down_less():
    _, present, absent = push([1, 0, 0], [0.0, 0, 2])
    assert absent == pytest.approx(present * np.exp(-2), rel=1e-4)


def test_a_label_of_several_classes_pushes_down_only_the_others():
    first, second, other = push([1, 1, 0], [0.0, 0, 0])
    assert first == pytest.approx(second) and first < 0 < other
    assert push([0, 0, 0], [0.0, 0, 0]) == [0, 0, 0]
