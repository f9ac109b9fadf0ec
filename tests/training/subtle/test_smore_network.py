import pytest
import torch

from milliflow_training.networks.smore import SmoreConfig, SmoreNetwork

SMALL = {"grid": {"cells": (12, 10, 3)}, "patch": (3, 2)}


def voxels(config, batch=2):
    torch.manual_seed(0)
    return (torch.rand(batch, 5, *config.grid.cells) < 0.1).float()


@pytest.mark.parametrize("head", ["voxels", "rigid"])
def test_training_reads_each_voxels_flow_where_the_export_puts_it(head):
    config = SmoreConfig(**SMALL, head=head)
    occupancy, network, stretch = voxels(config, 1), SmoreNetwork(config), torch.full((1, 3), 1.2)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    at, seen = occupancy[0, 0].nonzero(), config.fold(occupancy)
    pixel, place = config.locate(at)
    assert seen[0].flatten(0, 1)[pixel, 0, place].all()
    asked = network.motion(network.completion(seen).sigmoid(), seen, stretch, pixel[None]).flow
    flow = network(occupancy, stretch)[1][0]
    torch.testing.assert_close(flow[tuple(at.T)], asked[0, range(len(at)), place])
    assert flow.any(-1).sum() == len(at)
    # A small rigid motion stretches no line between two voxels.
    places = at * torch.tensor(config.grid.extent_m) / torch.tensor(config.grid.cells)
    stretched = (places.diff(dim=0) * flow[tuple(at.T)].diff(dim=0)).sum(1).abs().max()
    assert (stretched < 1e-6) == (head == "rigid")


def test_in_the_papers_wiring_motion_is_read_from_the_completed_voxels_alone():
    config = SmoreConfig(**SMALL, observed=False)
    occupancy, network = voxels(config), SmoreNetwork(config)
    seen = config.fold(occupancy).requires_grad_()
    completed = network.completion(seen.detach()).sigmoid()
    network.motion(completed, seen, torch.ones(2, 3)).flow.sum().backward()
    assert seen.grad is None and network.completion.head.weight.grad.any()


@pytest.mark.parametrize("cells", [(100, 100, 100), (2, 2, 1), (14, 6, 5)])
def test_any_grid_up_to_the_papers_runs(cells):
    config = SmoreConfig(grid={"cells": cells}, completion=(4, 4, 4), motion=(4, 4, 4))
    with torch.no_grad():
        moving, flow = SmoreNetwork(config)(voxels(config, 1), torch.ones(1, 3))
    assert 0 < moving.item() < 1 and flow.shape == (1, *cells, 3) and flow.isfinite().all()
