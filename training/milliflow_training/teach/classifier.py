"""The classifier of taught activities, and how its answer joins the model's own."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from milliflow.inference import features as layout
from milliflow_training.networks.layers import mlp
from milliflow_training.networks.stepper import Stepper
from milliflow_training.teach.examples import COLUMNS

OWN_ACTIVITY = "own_activity"

_WIDTH = 64


class Classifier(nn.Module):
    """A point MLP, a mean over the frame and a GRU. Class 0 is "none of the taught activities"."""

    suppress_above: Tensor
    """(own classes,): the probability above which each of them begins to suppress taught ones."""

    def __init__(self, own_classes: int, taught_classes: int) -> None:
        super().__init__()
        self.embed = mlp(len(COLUMNS), _WIDTH // 2, _WIDTH)
        self.summarise = mlp(_WIDTH + 2, _WIDTH)
        self.gru = nn.GRU(_WIDTH, _WIDTH, batch_first=True)
        self.head = nn.Linear(_WIDTH, 1 + taught_classes)
        self.register_buffer("suppress_above", torch.zeros(own_classes))
        for module in (*self.embed, *self.summarise):
            if isinstance(module, nn.Linear):
                nn.init.kaiming_normal_(module.weight)

    def forward(
        self, points: Tensor, mask: Tensor, count: Tensor, speed_mps: Tensor, hidden: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Logits, (clips, frames, classes), and the GRU's state, from (clips, frames, ...)."""
        clips, frames, _ = mask.shape
        # Most slots are empty, so only the points are embedded.
        frame_of_point = mask.view(clips * frames, -1).nonzero()[:, 0]
        embedded = self.embed(2 * points[mask])
        total = embedded.new_zeros(clips * frames, _WIDTH).index_add(0, frame_of_point, embedded)
        mean = total.view(clips, frames, -1) / mask.sum(-1, keepdim=True).clamp(min=1)
        states, last = self.gru(self.observe(mean, count[..., None], speed_mps[..., None]), hidden)
        return self.head(states), last

    def observe(self, mean: Tensor, count: Tensor, speed_mps: Tensor) -> Tensor:
        summary: Tensor = self.summarise(
            torch.cat([mean, (count + 1).log() / 2, 2 * speed_mps], -1)
        )
        return summary

    def join(self, own: Tensor, logits: Tensor) -> Tensor:
        """The probabilities of the model's own classes and then of the taught ones.

        Taught classes take their share from all own classes alike. An own class reduces that share
        in proportion to how far its probability is above its threshold.
        """
        threshold = self.suppress_above
        excess = functional.relu(own - threshold) / (1 - threshold).clamp(min=1e-3)
        suppression = excess.sum(-1, keepdim=True).clamp(max=1)
        taught = functional.softmax(logits, -1)[..., 1:] * (1 - suppression)
        return torch.cat([own * (1 - taught.sum(-1, keepdim=True)), taught], -1)


class ClassifierStepper(Stepper):
    """The classifier a frame at a time, on a person model's inputs and its `activity` output."""

    def __init__(self, classifier: Classifier, shapes: Mapping[str, tuple[int, ...]], state: str):
        super().__init__()
        self.classifier = classifier
        self.cell = nn.GRUCell(_WIDTH, _WIDTH)
        for name, parameter in classifier.gru.named_parameters():
            setattr(self.cell, name.removesuffix("_l0"), parameter)
        self.input_shapes = {name: shapes[name] for name in ("points", "mask", "context")}
        self.input_shapes[OWN_ACTIVITY] = (len(classifier.suppress_above),)
        self.state_shapes = {state: (_WIDTH,)}
        self.output_names = ("activity",)

    def forward(
        self, points: Tensor, mask: Tensor, context: Tensor, own: Tensor, hidden: Tensor
    ) -> tuple[Tensor, Tensor]:
        """As in the person model, the inputs are frame t + 1's and the output is frame t's."""
        classifier, nothing = self.classifier, torch.zeros(())
        points = torch.where(mask[..., None] > 0, points[..., COLUMNS], nothing)
        count = mask.sum(1, keepdim=True)
        mean = (classifier.embed(2 * points) * mask[..., None]).sum(1) / count.clamp(min=1)
        velocity = context[:, layout.VELOCITY][:, :2]
        speed_mps = (velocity * velocity).sum(-1, keepdim=True).sqrt()
        kept = torch.where(context[:, layout.CONTINUES, None] > 0, hidden, nothing)
        following = self.cell(classifier.observe(mean, count, speed_mps), kept)
        return classifier.join(own, classifier.head(hidden)), following
