"""Optimizers at one learning rate, with state that a checkpoint can hold."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from milliflow_training.train.precision import has_bfloat16

_MOMENTUM = 0.95
_QUINTIC = 3.4445, -4.7750, 2.0315  # Five rounds of it take singular values near 1.


class Optimizer:
    """The learning rate is a tensor, so that a captured step can be given another."""

    def __init__(self, *parts: torch.optim.Optimizer) -> None:
        self._parts = parts
        self.learning_rate = torch.zeros((), device=parts[0].param_groups[0]["params"][0].device)

    def step(self) -> None:
        for part in self._parts:
            part.param_groups[0]["lr"] = self.learning_rate
            part.step()

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{part}.{parameter}.{name}": tensor
            for part, optimizer in enumerate(self._parts)
            for parameter, state in optimizer.state_dict()["state"].items()
            for name, tensor in state.items()
        }

    def load(self, tensors: dict[str, Tensor]) -> None:
        saved = [optimizer.state_dict() for optimizer in self._parts]
        for key, tensor in tensors.items():
            part, parameter, name = key.split(".")
            saved[int(part)]["state"].setdefault(int(parameter), {})[name] = tensor
        for optimizer, state in zip(self._parts, saved, strict=True):
            optimizer.load_state_dict(state)


class Muon(torch.optim.Optimizer):
    """Orthogonalised Nesterov momentum (Jordan and others, 2024), with steps the size of AdamW's.

    PyTorch's own always works in bfloat16, which takes most of a step on a processor without it.
    """

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, _closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            if matrix.grad is None:
                continue
            if matrix not in self.state:
                self.state[matrix]["momentum_buffer"] = torch.zeros_like(matrix)
            momentum = self.state[matrix]["momentum_buffer"]
            momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
            update = _orthogonalised(matrix.grad.lerp(momentum, _MOMENTUM))
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.addcmul_(update, group["lr"], value=-0.2 * math.sqrt(max(matrix.shape)))


def _orthogonalised(matrix: Tensor) -> Tensor:
    """By Newton-Schulz iteration, on the side that gives the smaller Gram matrix."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix.bfloat16() if has_bfloat16(matrix.device) else matrix
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    linear, cubic, quintic = _QUINTIC
    for _ in range(5):
        gram = matrix @ matrix.T
        factor = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, factor, matrix, beta=linear)
    return matrix


def adam(parameters: Sequence[Tensor]) -> torch.optim.Adam:
    return torch.optim.Adam(parameters, fused=True, capturable=parameters[0].is_cuda)


def muon(network: nn.Module, weight_decay: float) -> Optimizer:
    """Muon for the hidden weight matrices, and Adam for the rest."""
    matrices: list[Tensor] = []
    others: list[Tensor] = []
    for name, parameter in network.named_parameters():
        hidden = parameter.ndim == 2 and min(parameter.shape) >= 32 and "head" not in name
        (matrices if hidden else others).append(parameter)
    parts: list[torch.optim.Optimizer] = [adam(others)]
    if matrices:
        parts.append(Muon(matrices, weight_decay))
    return Optimizer(*parts)
