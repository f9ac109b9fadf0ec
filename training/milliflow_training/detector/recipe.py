"""The keys of a detector's recipe."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from milliflow.schema import Strict
from milliflow_training.networks.detector import DetectorConfig
from milliflow_training.train.recipe import Recipe

Share = Annotated[float, Field(ge=0, le=1)]


class OverlayData(Strict):
    path: str
    """A dataset of real clips that each show one person. Those who stay on one spot are used."""
    subjects: tuple[str, ...] | None = None
    """Who to train on. None is everyone outside the dataset's test split."""


class Scenes(Strict):
    mocap: str | None = None
    """A motion capture dataset. Without one, all motion is generated."""
    seconds: Annotated[float, Field(ge=2, le=120)] = 14.0
    per_round: PositiveInt = 256
    """How many the pool holds. Batches are random frames of them."""
    overlays: Share = 0.15
    """The share of scenes with real people in them, if there is `data`."""


class Schedule(Strict):
    steps: PositiveInt = 27_000
    frames: PositiveInt = 64
    """In a batch."""
    steps_per_round: PositiveInt = 750
    """In how many steps the pool is renewed."""
    learning_rate: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 0.03
    checkpoint_steps: PositiveInt = 1500
    bfloat16: bool = False
    """Much faster where the processor has it."""


class DetectorRecipe(Recipe):
    LOCAL_PATHS: ClassVar[dict[str, Any]] = Recipe.LOCAL_PATHS | {"scenes": {"mocap"}}

    data: tuple[OverlayData, ...] = ()
    scenes: Scenes = Scenes()
    network: DetectorConfig
    schedule: Schedule = Schedule()
