"""S'More: one encoder-decoder completes an object's occupancy, and another reads its motion.

Height and time are channels, so every convolution is 2D. Inside, a volume is kept `folded`:
(batch, x, y, frames, voxels), where each patch of neighbouring columns is one pixel.

Only the paper's supplement was available, so the crop, the layers, the forms of the losses and the
optimiser are ours. Our grid is smaller, and by default our second network also reads the observed
voxels.
"""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple, cast

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from milliflow.schema import Strict
from milliflow.subtle.grid import Grid
from milliflow.subtle.window import FRAMES
from milliflow_training.networks.stepper import Stepper

_FLOW_UNIT_M = 0.1
_CERTAIN = 4.0

_Width = Annotated[int, Field(ge=1, le=1024)]
_Widths = Annotated[tuple[_Width, ...], Field(min_length=1, max_length=6)]


class SmoreConfig(Strict):
    kind: Literal["smore"] = "smore"
    grid: Grid = Grid()
    patch: tuple[_Width, _Width] = (2, 2)
    """The columns, along x and y, that make one pixel."""
    frame_width: _Width = 24
    """Each frame's heights become this many channels, by weights that the frames share."""
    completion: _Widths | None = (16, 32)
    """The widths of the first network's levels. None leaves it out."""
    observed: bool = True
    """Whether the second network also reads the observed voxels. The paper's does not."""
    motion: _Widths = (48, 64)
    head: Literal["voxels", "rigid"] = "voxels"
    """A flow for each voxel, or one translation and turn for the object."""

    @model_validator(mode="after")
    def _patches_tile_the_grid(self) -> "SmoreConfig":
        if any(cells % patch for cells, patch in zip(self.grid.cells, self.patch, strict=False)):
            raise ValueError("the grid's cells along x and y must be multiples of the patch")
        return self

    @property
    def voxels(self) -> int:
        """How many voxels of one frame a pixel holds."""
        return math.prod(self.patch) * self.grid.cells[2]

    def fold(self, volume: Tensor) -> Tensor:
        """From (batch, frames, x, y, z)."""
        (x, y, z), (a, b) = self.grid.cells, self.patch
        patches = volume.reshape(-1, FRAMES, x // a, a, y // b, b * z).permute(0, 2, 4, 1, 3, 5)
        return patches.reshape(-1, x // a, y // b, FRAMES, self.voxels)

    def locate(self, voxels: Tensor) -> tuple[Tensor, Tensor]:
        """The pixel of each voxel, (..., 3), counted row by row, and its place in that pixel."""
        (x, y, z), (a, b), cells = voxels.unbind(-1), self.patch, self.grid.cells
        return x // a * (cells[1] // b) + y // b, (x % a * b + y % b) * cells[2] + z


class _Conv(nn.Module):
    """3 x 3, on channels-last tensors. Its weight is a matrix, so that Muon can train it."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.stride = stride
        self.weight = nn.Parameter(torch.randn(outputs, 9 * inputs) / math.sqrt(9 * inputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, pixels: Tensor) -> Tensor:
        weight = self.weight.view(len(self.bias), 3, 3, -1).permute(0, 3, 1, 2)
        planes = functional.conv2d(pixels.permute(0, 3, 1, 2), weight, self.bias, self.stride, 1)
        return planes.permute(0, 2, 3, 1).relu()


class _Encoder(nn.Module):
    def __init__(self, config: SmoreConfig, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.heights = nn.Linear(config.voxels, config.frame_width)
        nn.init.normal_(self.heights.weight, std=0.5)  # Few voxels are occupied.
        nn.init.zeros_(self.heights.bias)
        self.times = nn.Linear(FRAMES * config.frame_width, widths[0])
        self.first = _Conv(widths[0], widths[0])
        self.down = nn.ModuleList(
            nn.ModuleList([_Conv(fine, coarse, 2), _Conv(coarse, coarse)])
            for fine, coarse in pairwise(widths)
        )

    def forward(self, folded: Tensor, more: Tensor | None = None) -> list[Tensor]:
        frames = self.heights(folded) if more is None else self.heights(folded) + more
        levels = [self.first(self.times(frames.relu().flatten(3)))]
        for shrink, refine in cast(Iterable[tuple[_Conv, _Conv]], self.down):
            coarse = shrink(levels[-1])
            levels.append(coarse + refine(coarse))
        return levels


class _Decoder(nn.Module):
    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.up = nn.ModuleList(map(nn.Linear, widths[1:], widths[:-1]))

    def forward(self, levels: list[Tensor]) -> Tensor:
        pixels = levels[-1]
        for skip, narrow in zip(levels[-2::-1], self.up[::-1], strict=True):
            planes = functional.interpolate(narrow(pixels).permute(0, 3, 1, 2), scale_factor=2.0)
            pixels = (skip + planes.permute(0, 2, 3, 1)[:, : skip.shape[1], : skip.shape[2]]).relu()
        return pixels


class Completion(nn.Module):
    """Folded voxels to the logits of their occupancy. It starts out giving back what it saw."""

    def __init__(self, config: SmoreConfig, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.encoder, self.decoder = _Encoder(config, widths), _Decoder(widths)
        self.head = nn.Linear(widths[0], FRAMES * config.voxels)
        nn.init.zeros_(self.head.weight)
        nn.init.constant_(self.head.bias, -_CERTAIN)
        self.skip = nn.Parameter(torch.tensor(0.5))

    def forward(self, folded: Tensor) -> Tensor:
        guessed: Tensor = self.head(self.decoder(self.encoder(folded))).view_as(folded)
        # The skip connection: what this frame saw in a voxel, and what any frame saw.
        anyone = folded.amax(3, keepdim=True) * (_CERTAIN * self.skip)
        return torch.add(guessed, folded, alpha=1.5 * _CERTAIN).add_(anyone)


class Motion(NamedTuple):
    moving: Tensor
    """(batch,): a logit."""
    flow: Tensor
    """(batch, pixels, voxels, 3), in metres."""


class MotionNetwork(nn.Module):
    def __init__(self, config: SmoreConfig) -> None:
        super().__init__()
        self.config, widths = config, config.motion
        self.encoder, self.decoder = _Encoder(config, widths), _Decoder(widths)
        both = config.observed and config.completion is not None
        self.completed = nn.Linear(config.voxels, config.frame_width, bias=False) if both else None
        self.trust_head = nn.Linear(widths[-1], widths[-1])
        self.summary = nn.Sequential(
            nn.Linear(widths[-1] + 3, 2 * widths[-1]),
            nn.ReLU(),
            nn.Linear(2 * widths[-1], widths[-1]),
        )
        self.moving_head = nn.Linear(widths[0], 1)
        rigid = config.head == "rigid"
        self.flow_head = nn.Linear(widths[0], 4 if rigid else 3)
        if rigid:
            self.register_buffer("yaw_jacobian", _yaw_jacobian(config), persistent=False)
        else:
            self.voxel_head = nn.Parameter(torch.zeros(config.voxels, 3, widths[0]))

    def forward(
        self, occupancy: Tensor, seen: Tensor, stretch: Tensor, at: Tensor | None = None
    ) -> Motion:
        """`at`, (batch, n), asks for those pixels' flow alone."""
        observed = seen[:, :, :, 0].sum(3).clamp(max=1).flatten(1)[..., None].float()
        given = (occupancy,) if self.completed is None else (seen, self.completed(occupancy))
        *levels, deepest = self.encoder(*given)
        # Much of a vehicle looks the same after a small move, so the mean weighs what does not.
        pixels = deepest.flatten(1, 2)
        trust = self.trust_head(pixels).softmax(1)
        whole = self.summary(torch.cat([(pixels * trust).sum(1), stretch.log()], 1))
        pixels = self.decoder([*levels, (deepest + whole[:, None, None]).relu()]).flatten(1, 2)
        mean = (pixels * observed).sum(1) / observed.sum(1).clamp(min=1)
        scale = _FLOW_UNIT_M * stretch[:, None, None]
        if self.config.head == "rigid":
            motion, jacobian = self.flow_head(mean)[:, None, None], self.get_buffer("yaw_jacobian")
            flow = motion[..., :3] + motion[..., 3:] * (jacobian if at is None else jacobian[at])
        else:
            if at is not None:
                pixels = pixels.take_along_dim(at[..., None], 1)
            # Each voxel of a pixel adds weights of its own to those that they all share.
            weight = (self.flow_head.weight + self.voxel_head).flatten(0, 1)
            flow = functional.linear(pixels, weight).view(*pixels.shape[:2], -1, 3)
            flow = flow + self.flow_head.bias
        return Motion(self.moving_head(mean)[:, 0], flow * scale)


class SmoreNetwork(Stepper):
    """Both networks, as they are exported. Flow is zero outside the first frame's voxels."""

    def __init__(self, config: SmoreConfig) -> None:
        super().__init__()
        self.config, self.motion = config, MotionNetwork(config)
        self.completion = Completion(config, config.completion) if config.completion else None
        self.input_shapes = {"occupancy": (FRAMES, *config.grid.cells), "stretch": (3,)}
        self.state_shapes, self.output_names = {}, ("moving", "flow")

    def forward(self, occupancy: Tensor, stretch: Tensor) -> tuple[Tensor, Tensor]:
        """The chance that it moves, (batch, 1), and flow, (batch, x, y, z, 3)."""
        seen = self.config.fold(occupancy)
        completed = seen if self.completion is None else self.completion(seen).sigmoid()
        # An unused batch slot has a stretch of 0.
        logit, flow = self.motion(completed, seen, stretch.clamp(min=0.5))
        (x, y, z), (a, b) = self.config.grid.cells, self.config.patch
        flow = flow.reshape(-1, x // a, y // b, a, b * z * 3).transpose(2, 3)
        return logit.sigmoid()[:, None], flow.reshape(-1, x, y, z, 3) * occupancy[:, 0, ..., None]


def _yaw_jacobian(config: SmoreConfig) -> Tensor:
    """(pixels, voxels, 3): where a small turn about the grid's centre takes each voxel."""
    grid = config.grid
    voxels = torch.cartesian_prod(*map(torch.arange, grid.cells))
    x, y, _ = (((voxels + 0.5) / torch.tensor(grid.cells) - 0.5) * torch.tensor(grid.extent_m)).T
    jacobian = torch.zeros(len(voxels) // config.voxels, config.voxels, 3)
    jacobian[config.locate(voxels)] = torch.stack([-y, x, 0 * x], 1) / grid.extent_m[0]
    return jacobian
