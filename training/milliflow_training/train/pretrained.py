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
    def load_pretrained(self, network: nn.Module, classes: tuple[str, ...] = ()) -> None:
        """Copy in the weights. Those of `classes` that are new start as the parent's `unknown`."""
        own = network.state_dict()
        for name, tensor in safetensors.torch.load_file(self.bundle.folder / WEIGHTS).items():
            target = own.get(name)
            if (
                target is not None
                and name.startswith("activity_head.")
                and classes
                and target.shape[1:] == tensor.shape[1:]
            ):
                rows = dict(zip(self.classes, tensor, strict=False))
                starts = zip(classes, target, strict=True)
                tensor = torch.stack(
                    [rows.get(c, rows.get(UNKNOWN_ACTIVITY, new)) for c, new in starts]
                )
            if target is None or target.shape != tensor.shape:
                raise InputError(
                    f"the recipe's network does not fit {self.bundle.manifest.name}, whose "
                    f"network is {self.bundle.manifest.network}. Leave [network] out to use that"
                )
            target.copy_(tensor)
