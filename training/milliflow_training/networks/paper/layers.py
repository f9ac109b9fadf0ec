"""The paper's layers, with each first linear map applied per point instead of per neighbour.

The paper gathers every neighbour's features, appends its frame's global vector and its offset, and
then multiplies. A product distributes over a concatenation, so here each input has its own block of
the weights: the global vector's acts once per frame, as a bias, and the features' once per point.
"""

import copy
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from milliflow.inference.neighbours import RADII_M
from milliflow_training.networks.paper.config import PaperConfig
from milliflow_training.networks.paper.layout import Frames, Pairs

UNIT_M = 0.1
"""Lengths enter and leave the layers in units that make them about 1. The network can express the
same functions in metres, but Adam's steps are then too small for offsets and too large for flow."""

_Module = TypeVar("_Module", bound=nn.Module)


class Features(NamedTuple):
    local: Tensor
    """Per point."""
    shared: Tensor | None = None
    """Per frame: the global vector."""


class Dense(nn.Module):
    """A linear layer on named inputs, then batch norm and ReLU, or else a leaky ReLU alone."""

    def __init__(self, inputs: Mapping[str, int], width: int, *, leaky: bool = False) -> None:
        super().__init__()
        self.blocks = nn.ModuleDict()
        bound = sum(inputs.values()) ** -0.5  # As for the one layer that the blocks make up.
        for name, size in inputs.items():
            if size:
                self.blocks[name] = nn.Linear(size, width, bias=leaky and not self.blocks)
        for parameter in self.blocks.parameters():
            nn.init.uniform_(parameter, -bound, bound)
        self.norm: nn.Module = nn.Identity() if leaky else nn.BatchNorm1d(width)
        self._leaky = leaky

    def forward(self, values: Tensor) -> Tensor:
        return self.finish(self.blocks["local"](values))

    def project(self, features: Features, frames: Frames, prefix: str = "") -> Tensor:
        """The part of the product that belongs to each point."""
        values: Tensor = self.blocks[f"{prefix}local"](features.local)
        if features.shared is None:
            return values
        return values + frames.spread(self.blocks[f"{prefix}shared"](features.shared))

    def finish(self, values: Tensor) -> Tensor:
        values = self.norm(values)
        return functional.leaky_relu_(values, 0.1) if self._leaky else functional.relu_(values)

    @torch.no_grad()
    def fold(self) -> None:
        norm = self.norm
        if not isinstance(norm, nn.BatchNorm1d):
            return
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight / (norm.running_var + norm.eps).sqrt()
        for weight in self.blocks.parameters():
            weight.mul_(scale[:, None])
        self.blocks["local"].bias = nn.Parameter(norm.bias - scale * norm.running_mean)
        self.norm = nn.Identity()


def folded(network: _Module) -> _Module:
    """A copy for inference, with each batch norm folded into the layer before it."""
    network = copy.deepcopy(network)
    for module in list(network.modules()):
        if isinstance(module, Dense):
            module.fold()
    return network.eval().requires_grad_(False)


def stack(widths: Sequence[int], *, leaky: bool = False) -> nn.Sequential:
    return nn.Sequential(*(Dense({"local": a}, b, leaky=leaky) for a, b in pairwise(widths)))


class SetAbstraction(nn.Module):
    """One scale: an MLP on each neighbour in a ball, their maximum, and a second MLP."""

    def __init__(
        self, radius_m: float, local: int, shared: int, inner: list[int], outer: list[int]
    ) -> None:
        super().__init__()
        self._unit_m = radius_m / 2
        self.first = Dense({"local": local, "shared": shared, "offset": 3}, inner[0])
        self.inner, self.outer = stack(inner), stack([inner[-1], *outer])

    def forward(self, features: Features, frames: Frames, ball: Pairs) -> Tensor:
        values = ball.neighbours(self.first.project(features, frames))
        values = self.first.finish(values + self.first.blocks["offset"](ball.offset / self._unit_m))
        result: Tensor = self.outer(ball.peak(self.inner(values)))
        return result


class Pool(nn.Module):
    """A frame's global vector."""

    def __init__(self, config: PaperConfig, width: int) -> None:
        super().__init__()
        self.kind, (hidden,) = config.pooling, config.widths(128)
        if self.kind == "attention":
            self.score = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def forward(self, local: Tensor, frames: Frames) -> Tensor:
        if self.kind == "max":
            return frames.peak(local)
        scores = self.score(local) if self.kind == "attention" else 0 * local[..., :1].detach()
        return frames.blend(local, scores)


class Encoder(nn.Module):
    """Set abstraction at four scales, and the global vector where it is `pooled`."""

    def __init__(
        self,
        config: PaperConfig,
        local: int,
        shared: int = 0,
        *,
        pooled: bool,
        inner: tuple[int, ...] = (32, 32, 64),
    ) -> None:
        super().__init__()
        outer = config.widths(64, 64, 64)
        self.scales = nn.ModuleList(
            SetAbstraction(radius_m, local, shared, config.widths(*inner), outer)
            for radius_m in RADII_M
        )
        self.width = len(RADII_M) * outer[-1]
        self.shared_width = self.width if pooled else 0
        self.pool = Pool(config, self.width) if pooled else None

    def forward(self, features: Features, frames: Frames) -> Features:
        scales = zip(self.scales, frames.balls, strict=True)
        local = torch.cat([scale(features, frames, ball) for scale, ball in scales], -1)
        return Features(local, None if self.pool is None else self.pool(local, frames))


class CostVolume(nn.Module):
    """Costs of matching to the nearest targets, summed over those and then over a source patch."""

    def __init__(self, config: PaperConfig, local: int, shared: int) -> None:
        super().__init__()
        (self.width,) = config.widths(512)
        inputs = {"local": local, "shared": shared, "target_local": local, "target_shared": shared}
        self.first = Dense(inputs | {"offset": 3}, self.width, leaky=True)
        self.rest = stack([self.width] * 3, leaky=True)
        self.target_weights, self.source_weights = self._weights(), self._weights()

    def forward(
        self, source: Features, sources: Frames, target: Features, targets: Frames, ahead: Pairs
    ) -> Tensor:
        first, patch, offset = self.first, sources.patch, ahead.offset / UNIT_M
        values = ahead.neighbours(first.project(target, targets, "target_"))
        values = values + ahead.centres(first.project(source, sources))
        costs = self.rest(first.finish(values + first.blocks["offset"](offset)))
        costs = ahead.total(self.target_weights(offset) * costs)
        return patch.total(self.source_weights(patch.offset / UNIT_M) * patch.neighbours(costs))

    def _weights(self) -> nn.Sequential:
        sizes = pairwise((3, 8, 8, self.width))
        return nn.Sequential(*(layer for a, b in sizes for layer in (nn.Linear(a, b), nn.ReLU())))


class PointHead(nn.Module):
    """An MLP on each point's local features and its frame's global vector."""

    def __init__(self, config: PaperConfig, local: int, shared: int, outputs: int) -> None:
        super().__init__()
        widths = config.widths(256, 128, 64)
        self.first = Dense({"local": local, "shared": shared}, widths[0])
        self.rest, self.last = stack(widths), nn.Linear(widths[-1], outputs)

    def forward(self, features: Features, frames: Frames) -> Tensor:
        result: Tensor = self.last(
            self.rest(self.first.finish(self.first.project(features, frames)))
        )
        return result.float()
