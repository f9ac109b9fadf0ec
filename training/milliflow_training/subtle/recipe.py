"""The keys of an S'More recipe."""

import math
from typing import Annotated

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from milliflow.schema import Strict
from milliflow.subtle.window import FRAMES
from milliflow_training.networks.smore import SmoreConfig
from milliflow_training.train.recipe import Recipe

_MAX_BATCH_VOXELS = 250_000_000


class WindowData(Strict):
    path: str
    """A file of windows, a folder of Argoverse 2 or KITTI tracking, or a radar dataset."""
    subjects: tuple[str, ...] | None = None
    """Which logs, sequences or people of a folder. None is all."""
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    """Whole tracks are held back."""


class LossWeights(Strict):
    """The paper weighs its five losses equally."""

    occupancy: NonNegativeFloat = 1.0
    moving: NonNegativeFloat = 1.0
    epe: NonNegativeFloat = 1.0
    relative: NonNegativeFloat = 1.0
    angle: NonNegativeFloat = 1.0


class Schedule(Strict):
    steps: PositiveInt = 3000
    clips: Annotated[int, Field(ge=2, multiple_of=2)] = 32
    """Windows in a batch. Half of them move."""
    first_stage: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of steps that train completion alone, which is then frozen. 0 is end to end."""
    learning_rate: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 0.05
    checkpoint_steps: PositiveInt = 500
    bfloat16: bool = False
    """Much faster where the processor has it."""


class SmoreRecipe(Recipe):
    moving_m: PositiveFloat = 0.05
    """An object that goes this far during a window is moving."""
    max_motion_m: PositiveFloat = 0.2
    """One that goes this far is left out of training."""
    data: Annotated[tuple[WindowData, ...], Field(min_length=1)]
    network: SmoreConfig
    loss: LossWeights = LossWeights()
    schedule: Schedule = Schedule()

    @model_validator(mode="after")
    def _is_consistent(self) -> "SmoreRecipe":
        if self.moving_m >= self.max_motion_m:
            raise ValueError("moving_m must be under max_motion_m")
        if self.schedule.first_stage and self.network.completion is None:
            raise ValueError("a first stage needs a completion network")
        voxels = self.schedule.clips * FRAMES * math.prod(self.network.grid.cells)
        if voxels > _MAX_BATCH_VOXELS:
            raise ValueError(
                f"a batch may hold at most {_MAX_BATCH_VOXELS:,} voxels, not {voxels:,}. "
                "Lower schedule.clips, or the grid's cells"
            )
        return self
