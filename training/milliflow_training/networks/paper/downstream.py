"""Activity recognition and human parsing, with or without a flow network (B.5 and B.6)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from milliflow.body.skeleton import PARTS
from milliflow_training.networks.paper.clips import Clips
from milliflow_training.networks.paper.config import PaperConfig
from milliflow_training.networks.paper.flow import LIMIT_M, FlowNetwork, PointInputs
from milliflow_training.networks.paper.layers import Encoder, Features, PointHead


class Outputs(NamedTuple):
    flow: Tensor | None = None
    """(source points, 3), where it is being learnt."""
    part: Tensor | None = None
    """(source points, 6): logits."""
    activity: Tensor | None = None
    """(clips, classes): logits."""


class PaperNetwork(nn.Module):
    """The flow network, a downstream one, or both, as the task and the strategy ask."""

    def __init__(self, config: PaperConfig, classes: int) -> None:
        super().__init__()
        self.config = config
        alone = config.task != "flow" and config.strategy == "raw"
        self.flow = None if alone else FlowNetwork(config)
        if config.task == "flow":
            return
        self.inputs, local, shared = PointInputs(config), config.point_features, 0
        if self.flow is not None and config.strategy == "s1":
            self.flow.requires_grad_(False)
            local += 3
        elif self.flow is not None:
            local, shared = self.flow.embedding.width, self.flow.embedding.shared_width
        self.lower = Encoder(config, local, shared, pooled=True)
        width = self.lower.width
        self.upper = Encoder(config, width, width, pooled=True)
        if config.task == "activity":
            (hidden,) = config.widths(128)
            self.lstm = nn.LSTM(width, width)
            self.classify = nn.Sequential(
                nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, classes)
            )
        else:
            self.cell = nn.GRUCell(width, width)
            self.parse = PointHead(config, width, width, len(PARTS))

    def train(self, mode: bool = True) -> "PaperNetwork":
        super().train(mode)
        if self.flow is not None and self.config.strategy == "s1":
            self.flow.eval()
        return self

    def forward(self, clips: Clips) -> Outputs:
        sources, config = clips.sources, self.config
        flow, features = (None, None) if self.flow is None else self.flow(clips)
        if config.task == "flow":
            return Outputs(flow)
        if config.strategy != "s2":
            added = [] if flow is None else [flow / LIMIT_M]
            flow, features = None, Features(torch.cat([self.inputs(sources.cloud), *added], -1))
        local, shared = self.upper(self.lower(features, sources), sources)
        if config.task == "activity":
            states, _ = self.lstm(shared.float().view(clips.length, clips.count, -1))
            return Outputs(flow, activity=self.classify(states[-1]).float())
        final = Features(local, clips.recur(self.cell, shared))
        return Outputs(flow, part=self.parse(final, sources))
