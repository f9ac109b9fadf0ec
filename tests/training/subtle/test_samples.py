import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from milliflow.subtle import Window
from milliflow.subtle.grid import Grid
from milliflow_training.subtle.losses import motion_losses, occupancy_loss
from milliflow_training.subtle.samples import PROBES, sample
from milliflow_training.train.distributed import Distributed
from tests.edge.subtle.drives import flat

GRID = Grid(cells=(112, 24, 12))


def wall(step_m):
    """It goes away from the sensor. Each frame sees another fifth of its width."""
    y, z = np.mgrid[-0.95:1:0.1, -0.4:0.6:0.05].reshape(2, -1)
    frames = np.repeat(range(5), 80)
    points = np.column_stack([0.01 + step_m * frames, y, z]).astype(np.float32)
    path, sensors = np.array([flat(step_m * k, 0) for k in range(5)]), np.tile((-9.0, 0, 0), (5, 1))
    return Window(points, np.arange(0, 401, 80), np.array([4, 1.8, 1.5]), path, sensors)


@given(st.integers(0, 10**6))
def test_probes_are_on_the_whole_moved_surface_or_in_front_of_what_was_seen(seed):
    made = sample(wall(0.05), GRID, np.random.default_rng(seed), augment=False)
    frame, known = made.probes[0, 0], made.known.astype(bool)
    occupied, empty = made.probes[::2][known[::2]], made.probes[1::2][known[1::2]]
    assert len(occupied) == len(empty) > 0.9 * PROBES
    assert set(occupied[:, 1]) == {56 + frame} and empty[:, 1].max() < 56 + frame
    assert 0 < made.occupancy[tuple(occupied.T)].mean() < 0.4


@given(st.integers(0, 10**6))
def test_an_augmented_samples_flow_still_agrees_with_its_voxels(seed):
    made = sample(wall(0.1), GRID, np.random.default_rng(seed), augment=True)
    first, last = (np.argwhere(made.occupancy[frame])[0, 0] for frame in (0, 4))
    np.testing.assert_allclose(made.flow[:, 0], (last - first) * 0.05 * made.stretch[0], atol=0.055)
    assert made.occupancy[0][tuple(made.voxels.T)].all()


def test_the_motion_losses_have_their_worked_values_and_ignore_a_static_objects_flow():
    true = torch.tensor([[[0.09, 0, 0]], [[0.0, 0, 0]]])
    flow = torch.tensor([[[0, 0.12, 0]], [[5.0, 5, 5]]])
    losses = motion_losses(torch.zeros(2), flow, torch.tensor([1.0, 0]), true, Distributed())
    expected = {"moving": np.log(2), "epe": 0.21, "relative": 0.15 / 0.1, "angle": np.pi / 2}
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected)


@pytest.mark.parametrize("share", [0.0, 1.0, -1.0])
def test_the_gradient_is_finite_for_no_flow_the_true_flow_and_its_opposite(share):
    true = torch.tensor([[[0.1, 0, 0], [0, 0, 0]]])
    flow = (share * true).requires_grad_()
    sum(motion_losses(torch.zeros(1), flow, torch.ones(1), true, Distributed()).values()).backward()
    assert flow.grad.isfinite().all()


def test_the_occupancy_loss_ignores_unknown_voxels():
    logits, known = torch.tensor([[2.0, -2, -9, 9]]), torch.tensor([[1.0, 1, 0, 0]])
    assert occupancy_loss(logits, known, Distributed()).item() == pytest.approx(
        np.log1p(np.exp(-2))
    )
