"""A training recipe: everything that decides a run's outcome, as one TOML file."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from milliflow.bundle import Bundle, PlainName
from milliflow.errors import InputError
from milliflow.schema import Strict, read_toml, validate
from milliflow_training.networks.edge import EdgeConfig
from milliflow_training.networks.paper.config import PaperConfig
from milliflow_training.subtle.recipe import SmoreRecipe

Chance = Annotated[float, Field(ge=0, le=1)]


class Data(Strict):
    path: str
    """A dataset's folder, from the working directory."""
    subjects: tuple[str, ...] | None = None
    """Who to train on. None is everyone."""
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The end of each sequence is held back, unless the dataset has a validation split."""
    exclude_activities: tuple[str, ...] = ()
    weight: PositiveFloat = 1.0
    """For `edge`: how often an episode comes from this dataset, relative to the others."""
    allow_shared_subjects: bool = False
    """Go on even if the dataset's splits have a person in common."""


class Augment(Strict):
    """Each chance is per episode."""

    mirror: Chance = 0.5
    size: Annotated[float, Field(ge=0, lt=1)] = 0.15
    """The most that a body grows or shrinks, as a share. Half as much again applies per axis."""
    pace: Annotated[float, Field(ge=0, le=1)] = 0.45
    """The most that motion speeds up or slows down, as a natural logarithm."""
    turn_rad: NonNegativeFloat = 0.15
    """The deviation of the body's heading. Lean gets a third of it."""
    jitter_m: NonNegativeFloat = 0.025
    move: Chance = 0.5
    """Stand somewhere else in the room."""
    travel: Chance = 0.2
    travel_mps: NonNegativeFloat = 1.8
    other_rate: Chance = 0.25
    """Use a step anywhere from 0.05 to 0.3 s."""
    switch_activity: Chance = 0.4
    drop_points: Chance = 0.5
    add_points: Chance = 0.05
    drop_frames: Chance = 0.2
    ghosts: Chance = 0.3
    neighbour: Chance = 0.0
    """Trade outlying points with someone who stands close by."""
    coarse_doppler: Chance = 0.0
    """Scale Doppler by up to a quarter, and round it to steps of up to 0.7 m/s."""
    drop_static: Chance = 0.0
    """Lose the points that have no Doppler speed, as under a radar's own clutter removal."""
    add_static: Chance = 0.0
    """Gain such points on the body."""
    hide_doppler: Chance = 0.1
    hide_intensity: Chance = 0.1
    hide_elevation: Chance = 0.03


class FlowLoss(Strict):
    """milliFlow's equation 1."""

    large: NonNegativeFloat = 2.0
    small: PositiveFloat = 1.0
    large_m: PositiveFloat = 0.1


class PaperLoss(FlowLoss):
    weigh: Literal["points", "groups"] = "points"
    """The equation can be read as weighing each point, or the mean error of each of two groups."""


class Loss(FlowLoss):
    """Weights of the `edge` network's other terms."""

    joint_flow: NonNegativeFloat = 0.5
    part: NonNegativeFloat = 0.02
    joints: NonNegativeFloat = 0.1
    activity: NonNegativeFloat = 0.008
    absent_classes: NonNegativeFloat = 0.0
    """How much is taken, in training alone, off the logits of classes that an episode's dataset
    lacks. The network then gains less by learning which radar it is looking through."""


class Schedule(Strict):
    steps: PositiveInt = 10_000
    clips: PositiveInt = 16
    """Clips in a batch."""
    clip_frames: PositiveInt = 20
    points: PositiveInt = 128
    """The most points of a frame that training sees. Fewer is faster."""
    learning_rate: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 0.05
    checkpoint_steps: PositiveInt = 500
    """Validate and save about this often."""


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
    """Train the dense layers in bfloat16, which is much faster where the processor has it."""


class _Common(Strict):
    name: PlainName
    seed: NonNegativeInt = 0
    start: str | None = None
    """A shipped model or a bundle's folder, to start from its weights."""
    period_s: PositiveFloat | None = None
    """The model's frame period, which faster data is merged to. By default, the slowest data's."""
    whole_scene: bool = False
    """Give the network every point, with no tracker, as published benchmarks do."""
    data: Annotated[tuple[Data, ...], Field(min_length=1)]


class EdgeRecipe(_Common):
    network: EdgeConfig = EdgeConfig()
    augment: Augment = Augment()
    loss: Loss = Loss()
    schedule: Schedule = Schedule()


class PaperRecipe(_Common):
    network: PaperConfig
    loss: PaperLoss = PaperLoss()
    schedule: Epochs = Epochs()


Recipe = EdgeRecipe | PaperRecipe
AnyRecipe = Recipe | SmoreRecipe


def read_recipe(
    path: Path | None,
    *,
    start: str | None = None,
    data: Path | None = None,
    steps: int | None = None,
    seed: int | None = None,
) -> AnyRecipe:
    """Read a recipe, or make one to fine-tune `start`. `data` replaces its first dataset."""
    if path is not None:
        values = read_toml(path)
    elif start is not None and data is not None:
        values = _fine_tuning(Bundle.open(start, role=None), data)
    else:
        raise InputError("give a recipe, or --from MODEL and --data DATASET to fine-tune")
    if start := start or values.get("start"):
        values["start"] = start
        values.setdefault("network", Bundle.open(str(start), role=None).manifest.network)
    values = _any_recipe(values, path).model_dump(mode="json")
    if data is not None:
        values["data"][0]["path"] = str(data)
    if steps is not None:
        values["schedule"]["steps"] = steps
    if seed is not None:
        values["seed"] = seed
    return _any_recipe(values, "the flags")


def _any_recipe(values: dict[str, Any], origin: object) -> AnyRecipe:
    network = values.get("network")
    if isinstance(network, dict) and network.get("kind") == "smore":
        return validate(SmoreRecipe, values, origin)
    return make_recipe(values, origin)


def make_recipe(values: dict[str, Any], origin: object) -> Recipe:
    network = values.get("network")
    if isinstance(network, dict) and network.get("kind") == "paper":
        return validate(PaperRecipe, values, origin)
    return validate(EdgeRecipe, values, origin)


def _fine_tuning(bundle: Bundle, data: Path) -> dict[str, Any]:
    """The model's own recipe, made short and gentle."""
    manifest = bundle.manifest
    values: dict[str, Any] = manifest.training["recipe"] | {
        "name": f"{manifest.name[:94]}-tuned",
        "data": [{"path": str(data)}],
    }
    values.pop("period_s", None)
    if "absent_classes" in values.get("loss", {}):  # It would let the old classes outbid the new.
        values["loss"] = values["loss"] | {"absent_classes": 0}
    schedule = values["schedule"]
    gentle = {"steps": 1500, "learning_rate": schedule["learning_rate"] / 2}
    return values | {"schedule": schedule | gentle}
