"""What the training loop needs to know of a network and its way of learning."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from torch import Tensor, nn

from milliflow_training.train.optimizer import Optimizer

Figures = dict[str, float | None]
Tensors = dict[str, Tensor]

_Batch = TypeVar("_Batch")


@dataclass(frozen=True)
class TrainingData:
    """What a bundle says of the data that its network learnt from."""

    sensor: str
    period_s: float
    sources: list[dict[str, Any]]
    """Each dataset's name, credit, subjects and content hash."""
    classes: tuple[str, ...] = ()


class TrainingTask(ABC, Generic[_Batch]):
    data: TrainingData
    steps: int
    checkpoint_steps: int
    samples_per_step: int
    optimizer: Optimizer
    network: nn.Module
    """The network that learns."""
    eval_model: nn.Module
    """The network that is validated, and whose best weights are the result."""
    average_weight: float | None = None
    """With this, `eval_model` is a running average, in which each step has at least this weight."""
    max_gradient_norm: float | None = None
    patience: int | None = None
    """How many checkpoints may pass without a better validation loss."""
    validation_noise: float = 0.0
    """Later weights are kept unless their validation loss is this share above the lowest."""
    capturable: bool = False
    """Whether a step can be a CUDA graph: batches are `Tensors` of a few fixed shapes, and on a GPU
    `loss` neither reads a tensor's value nor depends on anything else that changes."""

    @abstractmethod
    def batches(self, step: int) -> Iterator[_Batch]:
        """This process's batches after `step` steps. They depend only on the seed and the step."""

    @abstractmethod
    def loss(self, batch: _Batch) -> Tensor: ...

    @abstractmethod
    def learning_rate(self, step: int, start: int) -> float:
        """For a step, counted from 1. `start` is 0, or the step at which the run once finished."""

    @abstractmethod
    def validate(self) -> Figures:
        """`validation_loss`, and any other figures."""
