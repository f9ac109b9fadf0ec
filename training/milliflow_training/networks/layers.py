"""The layers that the `edge` network is built from."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from milliflow_training.networks.point_sets import PointSets


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers, each followed by a ReLU."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class Neighbours(nn.Module):
    """Attention over a cloud that favours near points: a soft, order-free nearest neighbours."""

    def __init__(self, width: int, heads: int, head_width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, heads * head_width)
        self.key_value = nn.Linear(width, heads * 2 * head_width)
        self.log_sharpness = nn.Parameter(torch.linspace(3.0, 1.0, heads).view(1, heads, 1, 1))
        self.out_width = heads * (head_width + 3)

    def forward(
        self, source: Tensor, sources: PointSets, target: Tensor, targets: PointSets
    ) -> Tensor:
        """Each source point's features, then its neighbours' mean features and mean offset."""
        sharpness = self.log_sharpness.exp().flatten()
        found = sources.attend(self.query(source), targets, self.key_value(target), sharpness)
        return torch.cat([source, found.to(source.dtype)], -1)
