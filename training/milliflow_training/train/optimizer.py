"""Optimizers at one learning rate, with state that a checkpoint can hold."""

import torch
from torch import Tensor, nn


class Optimizer:
    def __init__(self, *parts: torch.optim.Optimizer) -> None:
        self._parts = parts

    def step(self, learning_rate: float) -> None:
        for part in self._parts:
            part.param_groups[0]["lr"] = learning_rate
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


def muon(network: nn.Module, weight_decay: float) -> Optimizer:
    """Muon for the hidden weight matrices, and AdamW for the rest."""
    matrices: list[Tensor] = []
    others: list[Tensor] = []
    for name, parameter in network.named_parameters():
        hidden = parameter.ndim == 2 and min(parameter.shape) >= 32 and "head" not in name
        (matrices if hidden else others).append(parameter)
    parts: list[torch.optim.Optimizer] = [torch.optim.AdamW(others, weight_decay=0.0)]
    if matrices:
        parts.append(
            torch.optim.Muon(matrices, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw")
        )
    return Optimizer(*parts)
