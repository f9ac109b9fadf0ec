"""The coordinate MLP of NSFP, whose smoothness is the prior."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from milliflow.errors import InputError

_WIDTH, _DEPTH = 128, 8
_IMAGES = 16
_CHUNK = 16384


class Mlp(nn.Module):
    """Eight layers of 128 with ReLU, then a linear one, all initialised as PyTorch does."""

    def __init__(self, inputs: int = 3, outputs: int = 3) -> None:
        super().__init__()
        sizes = pairwise([inputs, *[_WIDTH] * _DEPTH, outputs])
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in sizes)

    def forward(self, x: Tensor) -> Tensor:
        first, *hidden, last = self.layers
        # A linear layer is a 1 x 1 convolution. Given a batch of 16 images, PyTorch hands that to
        # oneDNN, which on AMD processors is much faster than the BLAS behind `Linear`.
        y = first(functional.pad(x, (0, 0, 0, -len(x) % _IMAGES))).relu()
        y = y.view(_IMAGES, -1, 1, _WIDTH).permute(0, 3, 1, 2)
        for layer in hidden:
            weight, bias = layer.parameters()
            y = functional.conv2d(y, weight[:, :, None, None], bias).relu_()
        out: Tensor = last(y.permute(0, 2, 3, 1).reshape(-1, _WIDTH))
        return out[: len(x)]

    @torch.no_grad()
    def query(self, x: Tensor) -> Tensor:
        """`forward` for any number of points, in bounded memory, from the CPU and back to it."""
        device = next(self.parameters()).device
        return torch.cat([self(chunk.to(device)).cpu() for chunk in x.split(_CHUNK)])


def seeded_mlps(seed: int, count: int, inputs: int = 3, outputs: int = 3) -> list[Mlp]:
    """The caller's own random state is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return [Mlp(inputs, outputs) for _ in range(count)]


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch finds no CUDA device. Install its CUDA build, or use the CPU")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
