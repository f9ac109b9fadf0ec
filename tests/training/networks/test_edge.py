import numpy as np
import pytest
import torch

from milliflow.inference import features
from milliflow_training.export.parity import reference_outputs
from milliflow_training.networks.edge import EdgeConfig, EdgeNetwork
from milliflow_training.networks.stepper import EdgeStepper
from milliflow_training.networks.unroll import unroll
from milliflow_training.train.probes import probe_inputs


@pytest.fixture(params=[{}, {"posture": True, "fall": True, "heads": 1}], ids=["plain", "posture"])
def stepper(request):
    torch.manual_seed(0)
    network = EdgeNetwork(EdgeConfig(points=64, **request.param), 3)
    return EdgeStepper(network).requires_grad_(False)


def with_silence(inputs):
    inputs["mask"][14:18] = 0
    return inputs


def unrolled(network, inputs, frames, state, *, packed):
    """`frames` as two equal clips, to show up anything that leaks from one to the other."""
    points, mask, context = (
        torch.from_numpy(np.stack([values[frames]] * 2, 1)) for values in inputs.values()
    )
    return unroll(network, points, mask, context, state, packed=packed)


@pytest.mark.parametrize("packed", [True, False])
def test_training_and_stepping_compute_the_same(stepper, packed):
    inputs, network = with_silence(probe_inputs(stepper, 30, 0.1)), stepper.network
    stepped = {name: rows[11:] for name, rows in reference_outputs(stepper, inputs).items()}
    _, state = unrolled(network, inputs, slice(11), torch.zeros(2, 112), packed=packed)
    (flow, _, body), _ = unrolled(network, inputs, slice(10, 30), state, packed=packed)
    present = inputs["mask"][10:-1] > 0
    for frames in (slice(0, None, 2), slice(1, None, 2)):
        np.testing.assert_allclose(flow[frames][present], stepped["flow"][present], atol=2e-5)
        np.testing.assert_allclose(body.joints[frames], stepped["joints"], atol=2e-5)
        np.testing.assert_allclose(
            body.activity[frames].softmax(-1), stepped["activity"], atol=2e-5
        )
        if network.config.posture:
            np.testing.assert_allclose(body.heading[frames], stepped["heading"], atol=2e-5)
            np.testing.assert_allclose(body.fall[frames].sigmoid(), stepped["fall"], atol=2e-5)


def test_the_packed_kernels_give_the_gradients_that_pytorch_does(stepper):
    inputs, network = with_silence(probe_inputs(stepper, 20, 0.1)), stepper.network
    inputs["mask"][7, 1:] = 0  # A max over equal points has no one gradient.
    gradients = []
    for packed in (True, False):
        network.requires_grad_(True).zero_grad()
        (flow, part, body), _ = unrolled(
            network, inputs, slice(20), torch.zeros(2, 112), packed=packed
        )
        present = inputs["mask"][:19].repeat(2, 0) > 0
        (
            flow[present].sin().sum() + part[present].square().mean() + body.joints.square().mean()
        ).backward()
        gradients.append({name: p.grad for name, p in network.named_parameters()})
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=5e-3)


def test_a_network_with_posture_holds_its_state_through_silence(stepper):
    inputs = probe_inputs(stepper, 20, 0.1)
    inputs["mask"][10:] = 0
    activity = reference_outputs(stepper, inputs)["activity"]
    assert np.array_equal(activity[10], activity[-1]) == stepper.network.config.posture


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
