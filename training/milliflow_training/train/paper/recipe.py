"""The keys of a `paper` recipe."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from milliflow.schema import Strict
from milliflow_training.networks.paper.config import PaperConfig
from milliflow_training.train.recipe import FlowLoss, PersonRecipe


class PaperLoss(FlowLoss):
    weigh: Literal["points", "groups"] = "points"
    """The equation can be read as weighing each point, or the mean error of each of two groups."""


class Epochs(Strict):
    """The paper's schedule: Adam, at a rate that falls after each epoch."""

    epochs: PositiveInt = 40
    epoch_frames: PositiveInt | None = None
    """How many frames an epoch draws. By default, as many as the data has."""
    patience: PositiveInt = 8
    """Stop after this many epochs without a better validation loss."""
    steps: PositiveInt | None = None
    """Stop here at the latest."""
    clips: PositiveInt = 64
    """Clips in a batch."""
    learning_rate: PositiveFloat = 1e-3
    decay: Annotated[float, Field(gt=0, le=1)] = 0.9
    bfloat16: bool = False
    """Train the dense layers in bfloat16 if the processor has it, which is much faster."""


class PaperRecipe(PersonRecipe):
    network: PaperConfig
    loss: PaperLoss = PaperLoss()
    schedule: Epochs = Epochs()
