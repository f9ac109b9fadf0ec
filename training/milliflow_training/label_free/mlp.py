"""The coordinate MLP of NSFP, whose smoothness is the prior."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from milliflow.errors import InputError
from milliflow_training.label_free import sparse_mlp
from milliflow_training.label_free.sparse_mlp import BLOCK

_WIDTH, _DEPTH = 128, 8
_CHUNK = 16384


class Mlp(nn.Module):
    """Eight layers of 128 with ReLU, then a linear one, all initialised as PyTorch does."""

    def __init__(self, inputs: int = 3, outputs: int = 3) -> None:
        super().__init__()
        linears = (nn.Linear(*pair) for pair in pairwise([inputs, *[_WIDTH] * _DEPTH, outputs]))
        self.layers = nn.ParameterList(torch.vstack([each.weight.T, each.bias]) for each in linears)

    def forward(self, x: Tensor) -> Tensor:
        """The CPU is fastest when neighbours in space are neighbours in `x`."""
        if not x.is_cpu:
            return self.dense(x)
        blocks = functional.pad(x, (0, 0, 0, -len(x) % BLOCK)).unflatten(0, (-1, BLOCK))
        blocks = blocks.mT.contiguous()
        out: Tensor = _Compiled.apply(blocks, *self.layers)  # type: ignore[no-untyped-call]
        return out.mT.flatten(0, 1)[: len(x)]

    def dense(self, x: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers):
            x = torch.addmm(layer[-1], x.relu() if depth else x, layer[:-1])
        return x

    @torch.no_grad()
    def query(self, x: Tensor) -> Tensor:
        """`forward` for any number of points, in bounded memory, from the CPU and back to it."""
        device = next(self.parameters()).device
        return torch.cat([self(chunk.to(device)).cpu() for chunk in x.split(_CHUNK)])


class _Compiled(torch.autograd.Function):
    """`Mlp.dense` for blocks of points, by the Numba kernels."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, *layers: Tensor) -> Tensor:
        shape = len(x), len(layers), _WIDTH + 1
        ctx.activations = sparse_mlp.Activations(
            np.empty((*shape, BLOCK), np.float32),
            np.empty(shape, np.int64),
            np.empty(shape[:2], np.int64),
        )
        ctx.layers = tuple(layer.detach().numpy() for layer in layers)
        out = x.new_empty(len(x), layers[-1].shape[1], BLOCK)
        sparse_mlp.forward(x.detach().numpy(), ctx.layers, out.numpy(), ctx.activations)
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, ...]:
        grad_out = grads[0].contiguous().numpy()
        grad_x = np.empty((len(grad_out), len(ctx.layers[0]) - 1, BLOCK), np.float32)
        grad_layers = tuple(map(np.zeros_like, ctx.layers))
        sparse_mlp.backward(grad_out, ctx.layers, ctx.activations, grad_x, grad_layers)
        return tuple(map(torch.from_numpy, (grad_x, *grad_layers)))


def seeded_mlps(seed: int, count: int, inputs: int = 3, outputs: int = 3) -> list[Mlp]:
    """The caller's own random state is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return [Mlp(inputs, outputs) for _ in range(count)]


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch finds no CUDA device. Install its CUDA build, or use the CPU")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
