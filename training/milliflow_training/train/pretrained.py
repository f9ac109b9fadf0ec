"""A bundle that training starts from."""

from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
from torch import nn

from milliflow.bundle import WEIGHTS, Bundle
from milliflow.errors import InputError
from milliflow.results import UNKNOWN_ACTIVITY


@dataclass(frozen=True)
class Parent:
    bundle: Bundle

    @classmethod
    def open(cls, model: str) -> "Parent":
        bundle = Bundle.open(model, role=None)
        if taught := bundle.manifest.training.get("taught"):
            raise InputError(
                f"training would lose the activities that `milliflow teach` added to {model}. "
                f"Start from {taught[0]['from']}, and teach the result"
            )
        return cls(bundle)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.bundle.manifest.classes

    @property
    def sources(self) -> list[dict[str, Any]]:
        """Its data, which the new model has therefore seen too and must credit."""
        return list(self.bundle.manifest.training["data"])

    @torch.no_grad()
    def load_pretrained(self, network: nn.Module) -> None:
        """Copy in the weights. New classes follow the parent's, and start as its `unknown`."""
        own = network.state_dict()
        for name, tensor in safetensors.torch.load_file(self.bundle.folder / WEIGHTS).items():
            target = own.get(name)
            if target is not None and name.startswith("activity_head."):
                if UNKNOWN_ACTIVITY in self.classes and target.shape[1:] == tensor.shape[1:]:
                    target[len(tensor) :] = tensor[self.classes.index(UNKNOWN_ACTIVITY)]
                target = target[: len(tensor)]
            if target is None or target.shape != tensor.shape:
                raise InputError(
                    f"the recipe's network does not fit {self.bundle.manifest.name}, whose "
                    f"network is {self.bundle.manifest.network}. Leave [network] out to use that"
                )
            target.copy_(tensor)
