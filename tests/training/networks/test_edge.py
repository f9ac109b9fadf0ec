import numpy as np
import pytest
import torch

from milliflow.inference import features
from milliflow_training.export.parity import reference_outputs
from milliflow_training.networks.edge import EdgeConfig, EdgeNetwork
from milliflow_training.networks.stepper import EdgeStepper
from milliflow_training.networks.unroll import unroll
from milliflow_training.train.probes import probe_inputs


@pytest.fixture
def stepper():
    torch.manual_seed(0)
    return EdgeStepper(EdgeNetwork(EdgeConfig(points=64), 3)).requires_grad_(False)


def test_training_and_stepping_compute_the_same(stepper):
    inputs = probe_inputs(stepper, 30, 0.1)
    stepped = reference_outputs(stepper, inputs)
    points, mask, context = (torch.from_numpy(values)[None] for values in inputs.values())
    _, state = unroll(
        stepper.network, points[:, :11], mask[:, :11], context[:, :11], torch.zeros(1, 112)
    )
    clip, _ = unroll(stepper.network, points[:, 10:], mask[:, 10:], context[:, 10:], state)
    np.testing.assert_allclose(
        clip.flow[0] * mask[0, 10:-1, :, None], stepped["flow"][11:], atol=1e-5
    )
    np.testing.assert_allclose(clip.joints[0], stepped["joints"][11:], atol=1e-5)
    np.testing.assert_allclose(clip.activity[0].softmax(-1), stepped["activity"][11:], atol=1e-5)


def test_padding_and_order_change_nothing(stepper):
    inputs = probe_inputs(stepper, 12, 0.1)
    order = np.random.default_rng(0).permutation(64)
    littered = np.where(inputs["mask"][..., None] > 0, inputs["points"], np.float32("nan"))
    changed = inputs | {"points": littered[:, order], "mask": inputs["mask"][:, order]}
    plain, other = (reference_outputs(stepper, steps) for steps in (inputs, changed))
    np.testing.assert_allclose(other["flow"], plain["flow"][:, order], atol=1e-5)
    np.testing.assert_allclose(other["joints"], plain["joints"], atol=1e-5)


@pytest.mark.parametrize("step_s", [0.05, 0.3])
def test_flow_is_bounded_by_speed(stepper, step_s):
    stepper.network.body_head.bias += 50
    flow = reference_outputs(stepper, probe_inputs(stepper, 4, step_s))["flow"]
    assert np.linalg.norm(flow, axis=-1).max() == pytest.approx(features.MAX_SPEED_MPS * step_s)
