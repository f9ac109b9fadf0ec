"""`PointSets` with no padding, for training on a CPU.

Frames differ greatly in size. Packed end to end, their points go through each dense layer as one
matrix product, and the operations within a frame are Numba kernels with their own gradients.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function

from milliflow.arrays import Floats, Ints
from milliflow_training.networks import packed_kernels as kernels


@dataclass(frozen=True)
class Packed:
    xyz: Tensor
    """(points, 3)."""
    spans: Ints
    """(frames, 2): each frame's first row and the row after its last. Other rows are ignored."""

    @property
    def counts(self) -> Tensor:
        return torch.from_numpy(np.diff(self.spans)).float()

    def pool(self, features: Tensor) -> Tensor:
        pooled: Tensor = _Pool.apply(features.float(), self.spans)  # type: ignore[no-untyped-call]
        return pooled

    def spread(self, values: Tensor) -> Tensor:
        return self.matmul(torch.ones(len(self.xyz), 1), values[:, None]).to(values.dtype)

    def matmul(self, rows: Tensor, matrices: Tensor) -> Tensor:
        product: Tensor = _MatMul.apply(rows.float(), matrices.float(), self.spans)  # type: ignore[no-untyped-call]
        return product

    def softmax(self, logits: Tensor) -> Tensor:
        # PyTorch is many times slower along a last axis that is shorter than a vector register.
        return logits.T.softmax(0).T

    def attend(
        self, query: Tensor, targets: "Packed", key_value: Tensor, sharpness: Tensor
    ) -> Tensor:
        geometry = (_array(self.xyz), self.spans, _array(targets.xyz), targets.spans)
        found: Tensor = _Attend.apply(query.float(), key_value.float(), sharpness, geometry)  # type: ignore[no-untyped-call]
        return found


def _array(tensor: Tensor) -> Floats:
    return tensor.detach().contiguous().numpy()


class _Pool(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, spans: Ints) -> Tensor:
        pooled, largest = kernels.pool(_array(features), spans)
        ctx.arguments = (largest, spans, len(features))
        return torch.from_numpy(pooled)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(kernels.pool_gradient(_array(gradient), *ctx.arguments)), None


class _MatMul(Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, matrices: Tensor, spans: Ints) -> Tensor:
        ctx.arguments = (_array(rows), _array(matrices), spans)
        return torch.from_numpy(kernels.matmul(*ctx.arguments))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        gradients = kernels.matmul_gradients(_array(gradient), *ctx.arguments)
        return (*map(torch.from_numpy, gradients), None)


class _Attend(Function):
    @staticmethod
    def forward(
        ctx: Any,
        query: Tensor,
        key_value: Tensor,
        sharpness: Tensor,
        geometry: tuple[Floats, Ints, Floats, Ints],
    ) -> Tensor:
        ctx.arguments = (_array(query), _array(key_value), _array(sharpness), *geometry)
        found, ctx.weights = kernels.attend(*ctx.arguments)
        return torch.from_numpy(found)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        gradients = kernels.attend_gradients(_array(gradient), ctx.weights, *ctx.arguments)
        return (*map(torch.from_numpy, gradients), None)
