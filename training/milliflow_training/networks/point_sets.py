"""The operations that mix the points of a frame, on frames padded to one size.

They use only operators that TensorRT fuses well. `packed` has the same ones for training on a CPU.
"""

from dataclasses import dataclass
from typing import Protocol, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

OFFSET_GAIN = 5.0
"""Brings a neighbourhood's offset, in metres, to the scale of the other features."""

_EXCLUDED = -1e4  # Finite, so that a frame with no points gives no NaN, even in half precision.

_Self = TypeVar("_Self")


class PointSets(Protocol):
    """The points of several frames. Below, `...` stands for the axes that index a point."""

    @property
    def xyz(self) -> Tensor:
        """(..., 3), in metres from the person's origin."""

    @property
    def counts(self) -> Tensor:
        """(frames, 1): how many points each frame has."""

    def pool(self, features: Tensor) -> Tensor:
        """Max and mean of non-negative features: (..., width) to (frames, 2 * width)."""

    def spread(self, values: Tensor) -> Tensor:
        """Give each point its frame's values: (frames, width) to what adds to (..., width)."""

    def matmul(self, rows: Tensor, matrices: Tensor) -> Tensor:
        """Multiply each point's row, (..., m), by its frame's matrix, (frames, m, n)."""

    def softmax(self, logits: Tensor) -> Tensor:
        """Over the last axis of (..., n)."""

    def attend(
        self: _Self, query: Tensor, targets: _Self, key_value: Tensor, sharpness: Tensor
    ) -> Tensor:
        """Attention over the same frame of `targets`, with a penalty on squared distance.

        `query` is (..., heads * width), `key_value` is (..., heads * 2 * width) and `sharpness`,
        (heads,), scales the penalty. Each head gives the neighbours' mean value and their mean
        offset, so the result is (..., heads * (width + 3)). It is zero where there is no target.
        """


@dataclass(frozen=True)
class Padded:
    xyz: Tensor
    """(frames, slots, 3)."""
    mask: Tensor
    """(frames, slots): 1 for a point and 0 for padding."""

    @property
    def counts(self) -> Tensor:
        return self.mask.sum(1, keepdim=True)

    def pool(self, features: Tensor) -> Tensor:
        masked = features * self.mask[..., None]
        return torch.cat([masked.amax(1), masked.sum(1) / self.counts.clamp(min=1)], -1)

    def spread(self, values: Tensor) -> Tensor:
        return values[:, None]

    def matmul(self, rows: Tensor, matrices: Tensor) -> Tensor:
        with torch.autocast(rows.device.type, enabled=False):
            return rows.float() @ matrices.float()

    def softmax(self, logits: Tensor) -> Tensor:
        return functional.softmax(logits, -1)

    def attend(
        self, query: Tensor, targets: "Padded", key_value: Tensor, sharpness: Tensor
    ) -> Tensor:
        # The penalty -s|p - q|^2 equals 2s p.q - s|q|^2 up to a constant for each query, so it
        # and the mask are extra columns in the same matrix product as the learned term.
        (frames, slots), heads = self.mask.shape, len(sharpness)
        width, sharpness = query.shape[-1] // heads, sharpness.view(1, heads, 1, 1)
        query = query.view(frames, slots, heads, width).transpose(1, 2)
        key, value = key_value.view(frames, -1, heads, 2 * width).transpose(1, 2).split(width, -1)
        p, q = (torch.stack([xyz] * heads, 1) for xyz in (self.xyz, targets.xyz))
        bias = (1 - targets.mask[:, None, :, None]) * _EXCLUDED
        bias = bias - sharpness * (q * q).sum(-1, keepdim=True)
        query = torch.cat([query * width**-0.5, p, p.new_ones(frames, heads, slots, 1)], -1)
        key = torch.cat([key, 2 * sharpness * q, bias], -1)
        weights = functional.softmax(self.matmul(query, key.transpose(2, 3)), -1)
        features, centre = self.matmul(weights, torch.cat([value, q], -1)).split([width, 3], -1)
        found = torch.cat([features, OFFSET_GAIN * (centre - p)], -1).transpose(1, 2)
        return found.reshape(frames, slots, -1) * targets.mask.amax(1)[:, None, None]
