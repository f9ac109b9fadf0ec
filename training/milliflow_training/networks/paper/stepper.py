"""The flow network one frame at a time, with explicit state: the form that is exported."""

import torch
from torch import Tensor

from milliflow.inference.features import CONTEXT_FEATURES, CONTINUES, PAIRED
from milliflow.inference.neighbours import OWN_COLUMNS, PATCH
from milliflow.preprocess.points import COLUMNS
from milliflow_training.networks.paper.config import CLIP_FRAMES
from milliflow_training.networks.paper.flow import FlowNetwork
from milliflow_training.networks.paper.layers import Features, folded
from milliflow_training.networks.paper.layout import Padded, PaddedPairs
from milliflow_training.networks.stepper import Stepper


class PaperStepper(Stepper):
    def __init__(self, network: FlowNetwork) -> None:
        super().__init__()
        self.network = folded(network)
        slots, width = network.config.points, network.encoder.width
        frame: dict[str, tuple[int, ...]] = {
            "points": (slots, COLUMNS),
            "mask": (slots,),
            "own": (slots, OWN_COLUMNS),
        }
        self.input_shapes = frame | {"ahead": (slots, PATCH), "context": (CONTEXT_FEATURES,)}
        self.output_names = ("flow",)
        self.state_shapes = frame | {"local": (slots, width)}
        if network.config.global_features:
            self.state_shapes["shared"] = (width,)
        if network.config.temporal:
            self.state_shapes |= {"hidden": (width,), "age": (1,)}

    def forward(
        self,
        points: Tensor,
        mask: Tensor,
        own: Tensor,
        ahead: Tensor,
        context: Tensor,
        *old: Tensor,
    ) -> tuple[Tensor, ...]:
        network, state = self.network, dict(zip(self.state_shapes, old, strict=True))
        points = torch.where(mask[..., None] > 0, points, torch.zeros(()))
        targets = Padded(points, mask, own)
        sources = Padded(state["points"], state["mask"], state["own"])
        source, target = Features(state["local"], state.get("shared")), network.encode(targets)
        pairs = PaddedPairs(ahead, sources.cloud, points)
        final = network.embed(source, sources, target, targets, pairs)
        new = {"points": points, "mask": mask.clamp(0, 1), "own": own.clamp(min=0)}
        new["local"] = target.local
        if target.shared is not None:
            new["shared"] = target.shared
        if network.cell is not None:
            hidden = network.cell(final.shared, state["hidden"])
            final = Features(final.local, hidden)
            age = (state["age"] + 1) * context[:, CONTINUES, None]
            new["age"] = torch.where(age > CLIP_FRAMES - 0.5, torch.zeros(()), age)
            new["hidden"] = torch.where(new["age"] > 0, hidden, torch.zeros(()))
        flow = (
            network.regress(final, sources) * (state["mask"] * context[:, PAIRED, None])[..., None]
        )
        return (flow, *(new[name] for name in self.state_shapes))
