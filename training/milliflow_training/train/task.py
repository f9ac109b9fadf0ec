"""What the training loop needs to know of a network and its way of learning."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor, nn

from milliflow_training.train.optimizer import Optimizer

Figures = dict[str, float | None]


@dataclass(frozen=True)
class TrainingData:
    """What a bundle says of the data that its network learnt from."""

    sensor: str
    period_s: float
    sources: list[dict[str, Any]]
    """Each dataset's name, credit, subjects and content hash."""
    classes: tuple[str, ...] = ()


class TrainingTask(Protocol):
    data: TrainingData
    steps: int
    checkpoint_steps: int
    patience: int | None
    """How many checkpoints may pass without a better validation loss."""
    samples_per_step: int
    optimizer: Optimizer
    networks: dict[str, nn.Module]
    """What a checkpoint holds: `network`, which learns, and any others."""

    @property
    def eval_model(self) -> nn.Module:
        """The network that is validated, and whose best weights are the result."""

    def round(self, step: int) -> Iterator[Tensor]:
        """The losses of the next few steps. They depend only on the weights, seed and `step`."""

    def update(self, step: int) -> None:
        """Apply the gradients of a step, counted from 1."""

    def validate(self) -> Figures:
        """`validation_loss`, and any other figures."""
