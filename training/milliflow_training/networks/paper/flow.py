"""The scene flow network."""

import torch
from torch import Tensor, nn

from milliflow.preprocess.points import DOPPLER, INTENSITY
from milliflow_training.networks.paper.clips import Clips
from milliflow_training.networks.paper.config import PaperConfig
from milliflow_training.networks.paper.layers import (
    UNIT_M,
    CostVolume,
    Encoder,
    Features,
    PointHead,
)
from milliflow_training.networks.paper.layout import Frames, Pairs

LIMIT_M = 0.1


class PointInputs(nn.Module):
    """Intensity in units of the training data's mean, and Doppler where it is asked for."""

    intensity_unit: Tensor

    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        self._doppler = config.doppler
        self.register_buffer("intensity_unit", torch.ones(1))

    def forward(self, cloud: Tensor) -> Tensor:
        intensity = cloud[..., INTENSITY : INTENSITY + 1] / self.intensity_unit
        if self._doppler:
            return torch.cat([intensity, cloud[..., DOPPLER : DOPPLER + 1]], -1)
        return intensity


class FlowNetwork(nn.Module):
    """The stages. `forward` runs them over whole clips, and `PaperStepper` a frame at a time."""

    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        self.config, self.inputs = config, PointInputs(config)
        features, pooled = config.point_features, config.global_features
        self.encoder = Encoder(config, features, pooled=pooled)
        self.context = Encoder(config, features, pooled=pooled) if config.context else None
        width, shared = self.encoder.width, self.encoder.shared_width
        self.cost = CostVolume(config, width, shared)
        self.embedding = Encoder(
            config,
            features + self.cost.width + width * config.context,
            shared * config.context,
            pooled=pooled or config.temporal,
            inner=(512, 256, 64),
        )
        self.cell = nn.GRUCell(width, width) if config.temporal else None
        self.regressor = PointHead(config, width, self.embedding.shared_width, 3)
        nn.init.normal_(self.regressor.last.weight, std=0.01)
        nn.init.zeros_(self.regressor.last.bias)

    def forward(self, clips: Clips) -> tuple[Tensor, Features]:
        """Each source point's flow, and the final features that it came from."""
        sources = clips.sources
        target = self.encode(clips.targets)
        shared = None if target.shared is None else target.shared[: sources.frames]
        source = Features(target.local[: len(sources.cloud)], shared)
        final = self.embed(source, sources, target, clips.targets, clips.ahead)
        if self.cell is not None and final.shared is not None:
            final = Features(final.local, clips.recur(self.cell, final.shared))
        return self.regress(final, sources), final

    def encode(self, frames: Frames) -> Features:
        features: Features = self.encoder(Features(self.inputs(frames.cloud)), frames)
        return features

    def embed(
        self, source: Features, sources: Frames, target: Features, targets: Frames, ahead: Pairs
    ) -> Features:
        inputs = self.inputs(sources.cloud)
        costs = self.cost(source, sources, target, targets, ahead)
        stacked, shared = [inputs.to(costs.dtype), costs], None
        if self.context is not None:
            local, shared = self.context(Features(inputs), sources)
            stacked.append(local)
        features: Features = self.embedding(Features(torch.cat(stacked, -1), shared), sources)
        return features

    def regress(self, final: Features, sources: Frames) -> Tensor:
        flow: Tensor = self.regressor(final, sources) * UNIT_M
        if not self.config.clamp:
            return flow
        clamped = flow.clamp(-LIMIT_M, LIMIT_M)
        # Gradients pass straight through, or a saturated point would stop learning.
        return flow + (clamped - flow).detach() if flow.requires_grad else clamped
