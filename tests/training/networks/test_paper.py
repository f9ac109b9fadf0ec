from types import SimpleNamespace

import numpy as np
import pytest
import torch

from milliflow import InputError
from milliflow.config import Mount
from milliflow.engines.onnx_runtime import OnnxRuntimeEngine
from milliflow.inference.network import PaperPersonNetwork
from milliflow.tracking.tracker import TrackedPerson
from milliflow_training.export import graphs
from milliflow_training.networks.paper.clips import Clips
from milliflow_training.networks.paper.config import PaperConfig
from milliflow_training.networks.paper.downstream import PaperNetwork
from milliflow_training.networks.paper.flow import FlowNetwork
from milliflow_training.networks.paper.layers import folded
from milliflow_training.networks.paper.stepper import PaperStepper
from tests.training.networks import oracle
from tests.training.networks.bodies import CPU, clouds, settled

SMALL = {"width": 0.125, "points": 40}
COUNTS = [40, 3, 20, 1, 30, 30, 12, 9]  # Long enough to pass the reset after five frames.
BARE = {"temporal": False, "global_features": False, "context": False, "clamp": False}


@pytest.mark.parametrize(
    "changes",
    [{}, {"pooling": "max"}, {"pooling": "average", "doppler": True}, {"temporal": False}, BARE],
)
def test_the_fast_network_is_the_plain_one(changes):
    network = settled(PaperConfig(**SMALL, **changes))
    clips = clouds(COUNTS), clouds(COUNTS[::-1], seed=5)
    plain = zip(*(oracle.flows(network, clip) for clip in clips), strict=True)
    expected = torch.cat([flow for moment in plain for flow in moment])
    assert (expected.abs() < 0.0999).float().mean() > 0.3, "the clamp would hide any error"
    torch.testing.assert_close(folded(network)(Clips(clips, CPU))[0], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("changes", [{}, BARE])
def test_the_exported_graph_is_too_and_a_new_track_starts_afresh(tmp_path, changes):
    network, clip = settled(PaperConfig(**SMALL, **changes)), clouds(COUNTS)
    (tmp_path / "a.onnx").write_bytes(graphs.finish(graphs.trace(PaperStepper(network), 1), "fp32"))
    runtime = PaperPersonNetwork(OnnxRuntimeEngine(tmp_path / "a.onnx"), Mount())
    person = TrackedPerson(1, False, np.zeros(3), np.zeros(3), None)
    for _ in range(2):
        runtime.set_inputs(clip[0], person, None, 0.1, paired=False)
        assert runtime.run().flow is None
        for cloud, expected in zip(clip[1:], oracle.flows(network, clip), strict=True):
            runtime.set_inputs(cloud, person, person, 0.1, paired=True)
            np.testing.assert_allclose(runtime.run().flow[: len(expected)], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("factors", "message"),
    [((np.nan, 1), "needs Doppler"), ((1, np.nan), "needs intensity"), ((1, 10), "averages")],
)
def test_a_source_unlike_the_training_data_is_refused(factors, message):
    shapes = PaperStepper(FlowNetwork(PaperConfig(**SMALL))).input_shapes
    engine = SimpleNamespace(inputs={k: np.zeros((1, *v), np.float32) for k, v in shapes.items()})
    runtime = PaperPersonNetwork(engine, Mount(), doppler=True, intensity_mean=3)
    for cloud in clouds([40] * 30):
        runtime.set_inputs(cloud, None, None, 0.1, paired=False)
    with pytest.raises(InputError, match=message):
        for cloud in clouds([40] * 30):
            runtime.set_inputs(
                cloud * np.float32((1, 1, 1, *factors)), None, None, 0.1, paired=False
            )


def test_point_order_changes_nothing_even_with_ties():
    network = settled(PaperConfig(**SMALL))
    pair = [np.round(cloud * 8) / 8 for cloud in clouds([40, 40])]
    order = np.random.default_rng(0).permutation(40)
    plain, shuffled = (network(Clips([c], CPU))[0] for c in (pair, [p[order] for p in pair]))
    torch.testing.assert_close(shuffled, plain[order], atol=1e-5, rtol=0)


def test_empty_frames_give_finite_flow():
    flow, _ = settled(PaperConfig(**SMALL))(Clips([clouds([9, 0, 0, 9, 0])], CPU))
    assert flow.shape == (18, 3) and flow.isfinite().all()


def test_a_clamped_point_still_learns():
    network = FlowNetwork(PaperConfig(**SMALL))
    with torch.no_grad():
        network.regressor.last.bias.fill_(50)
    flow, _ = network(Clips([clouds([9, 9])], CPU))
    flow.sum().backward()
    assert flow.detach().numpy() == pytest.approx(0.1, abs=1e-5)
    assert network.regressor.last.bias.grad.tolist() == pytest.approx([0.9] * 3)


@pytest.mark.parametrize("task", ["activity", "parts"])
@pytest.mark.parametrize("strategy", ["s1", "s2"])
def test_s1_freezes_the_flow_network_and_s2_trains_it(task, strategy):
    torch.manual_seed(0)
    network = PaperNetwork(PaperConfig(**SMALL, task=task, strategy=strategy), 3).train()
    before = {name: value.clone() for name, value in network.flow.state_dict().items()}
    outputs = network(Clips([clouds([12] * 4)], CPU))
    (outputs.part if task == "parts" else outputs.activity).square().sum().backward()
    torch.optim.SGD(network.parameters(), 0.1).step()
    same = {name: torch.equal(v, before[name]) for name, v in network.flow.state_dict().items()}
    assert all(same.values()) if strategy == "s1" else not same["cost.first.blocks.local.weight"]
