"""The keys that recipes share. A recipe is one TOML file with everything that decides a run."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from milliflow.bundle import PlainName
from milliflow.schema import Strict


class Recipe(Strict):
    """Each kind of network adds its own tables, with `network.kind` and `schedule.steps`."""

    LOCAL_PATHS: ClassVar[dict[str, Any]] = {"start": True, "data": {"__all__": {"path"}}}
    """The keys that a bundle's copy of the recipe leaves out, in pydantic's `exclude` form."""
    INHERITED: ClassVar[tuple[str, ...]] = ()
    """The tables that are taken from the `start` model's recipe, unless this one has them."""

    name: PlainName
    seed: NonNegativeInt = 0
    start: str | None = None
    """A shipped model or a bundle's folder, to start from its weights."""


class Data(Strict):
    path: str
    """A dataset's folder, from the working directory."""
    subjects: tuple[str, ...] | None = None
    """Who to train on. None is everyone."""
    validation_share: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The end of each sequence is held back, unless the dataset has a validation split."""
    validation_subjects: tuple[str, ...] = ()
    """Hold back these people instead."""
    exclude_activities: tuple[str, ...] = ()
    weight: NonNegativeFloat = 1.0
    """For `edge`: how often an episode comes from this dataset, relative to the others."""
    allow_shared_subjects: bool = False
    """Go on even if the dataset's splits have a person in common."""


class FlowLoss(Strict):
    """milliFlow's equation 1."""

    large: NonNegativeFloat = 2.0
    small: PositiveFloat = 1.0
    large_m: PositiveFloat = 0.1


class PersonRecipe(Recipe):
    """For a network that sees one person's radar points."""

    period_s: PositiveFloat | None = None
    """The model's frame period, which faster data is merged to. By default, the slowest data's."""
    whole_scene: bool = False
    """Give the network every point, with no tracker, as published benchmarks do."""
    data: Annotated[tuple[Data, ...], Field(min_length=1)]
