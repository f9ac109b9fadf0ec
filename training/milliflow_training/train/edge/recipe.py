"""The keys of an `edge` recipe."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from milliflow.schema import Strict
from milliflow_training.motion.library import KINDS
from milliflow_training.networks.edge import EdgeConfig
from milliflow_training.train.recipe import Data, FlowLoss, PersonRecipe

Chance = Annotated[float, Field(ge=0, le=1)]


class EdgeData(Data):
    activities: tuple[str, ...] = ()
    """In place of the dataset's own labels: every frame shows one of these activities."""
    postures: tuple[Literal["standing", "sitting", "crouching", "bending", "lying"], ...] = ()
    """Every frame shows one of these postures. Where there is a skeleton, that says which."""
    replay: bool = False
    """Let simulated people act out its skeletons. With a `weight` of 0, that is its only use."""


class Simulation(Strict):
    """Episodes with a new person, motion, radar and room each. Each chance is per episode."""

    mocap: str | None = None
    """A folder from `milliflow import mocap`. With none, all motion is generated."""
    classes: tuple[str, ...] = ()
    """Activities to learn beside those of the datasets."""
    weight: PositiveFloat = 1.0
    """How often an episode is simulated, relative to the datasets' weights."""
    mix: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """Weights of the kinds of motion, in place of those of `motion.library.Mix`."""
    dense: Chance = 0.5
    """For `ti`: the people-tracking firmware's dense points, and not the out-of-box demo's."""
    facing: Chance = 0.4
    """Start by facing the radar, and not at a random heading."""
    mount_known: Chance = 0.5
    blackout: Chance = 0.15
    """Lose every point for up to 3 s, as behind furniture."""
    drop_frames: Chance = 0.1
    static_points: Chance = 0.0
    """Gain points with no Doppler on a body at rest, as from a radar's fine-motion mode."""
    lose_track: Chance = 0.14
    """The track loses its person and keeps only stray points, which must not look like a fall."""

    @field_validator("mix")
    @classmethod
    def _names_kinds(cls, mix: dict[str, float]) -> dict[str, float]:
        if set(mix) - set(KINDS) or (len(mix) == len(KINDS) and not any(mix.values())):
            raise ValueError(f"the kinds are {', '.join(KINDS)}, and one must have a weight")
        return mix


class Augment(Strict):
    """What is done to the datasets' episodes. Each chance is per episode."""

    mirror: Chance = 0.5
    """This applies to simulated episodes too, and is at most a half."""
    size: Annotated[float, Field(ge=0, lt=1)] = 0.15
    """The most that a body grows or shrinks, as a share. Half as much again applies per axis."""
    pace: Annotated[float, Field(ge=0, le=1)] = 0.45
    """The most that motion speeds up or slows down, as a natural logarithm."""
    turn_rad: NonNegativeFloat = 0.15
    """The deviation of the body's heading. Lean gets a third of it."""
    turn_around: Chance = 0.0
    """Turn the person's back to the radar, so that left and right need evidence of heading."""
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
    wrong_doppler: Chance = 0.0
    """Give up to a tenth of the points a random Doppler, as tracking firmware does."""
    drop_static: Chance = 0.0
    """Lose the points that have no Doppler speed, as under a radar's own clutter removal."""
    add_static: Chance = 0.0
    """Gain such points on the body."""
    freeze: Chance = 0.0
    """Hold one pose from some frame on, since every recorded person is doing something."""
    hide_doppler: Chance = 0.1
    hide_intensity: Chance = 0.1
    hide_elevation: Chance = 0.03
    hide_mount: Chance = 0.6
    """Withhold the radar's height, which is otherwise estimated from the body."""


class Loss(FlowLoss):
    """The weight of each term."""

    flow: NonNegativeFloat = 1.0
    joint_flow: NonNegativeFloat = 0.5
    part: NonNegativeFloat = 0.02
    joints: NonNegativeFloat = 0.1
    activity: NonNegativeFloat = 0.008
    posture: NonNegativeFloat = 0.02
    heading: NonNegativeFloat = 0.02
    fall: NonNegativeFloat = 0.06
    absent_classes: NonNegativeFloat = 0.0
    """How much is taken, in training alone, off the logits of classes that an episode's dataset
    lacks. The network then gains less by learning which radar it is looking through."""


class Schedule(Strict):
    steps: PositiveInt = 10_000
    clips: PositiveInt = 16
    """Clips in a batch."""
    clip_frames: PositiveInt = 20
    episode_clips: PositiveInt = 4
    """Clips in an episode. The recurrent state carries over between them, but not gradients."""
    points: PositiveInt = 128
    """The most points of a frame in nine steps out of ten. Fewer is faster."""
    reuse: Annotated[int, Field(ge=1, le=16)] = 4
    """How often each episode is used, mirrored or not. More needs fewer workers."""
    learning_rate: PositiveFloat = 3e-3
    decay_share: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The share of the steps, at the end, in which the learning rate falls to 0."""
    weight_decay: NonNegativeFloat = 0.05
    checkpoint_steps: PositiveInt = 500
    """Validate and save this often."""
    bfloat16: bool = False
    """Train the dense layers in bfloat16 if the processor has it, which is much faster."""


class EdgeRecipe(PersonRecipe):
    LOCAL_PATHS: ClassVar[dict[str, Any]] = PersonRecipe.LOCAL_PATHS | {"simulation": {"mocap"}}
    # Without its simulated episodes, a fine-tuned model would forget postures and falls.
    INHERITED: ClassVar[tuple[str, ...]] = ("simulation",)

    data: Annotated[tuple[EdgeData, ...], Field(min_length=1)]
    inherit_classes: bool = True
    """Whether the `start` model's classes stay, beside those of this recipe."""
    naming_precision: Chance = 0.95
    """How often a name must be right on the validation frames. Higher says `unknown` more often."""
    simulation: Simulation | None = None
    network: EdgeConfig = EdgeConfig()
    augment: Augment = Augment()
    loss: Loss = Loss()
    schedule: Schedule = Schedule()

    @model_validator(mode="after")
    def _has_something_to_learn_from(self) -> "EdgeRecipe":
        if self.simulation is None and not any(data.weight for data in self.data):
            raise ValueError("every dataset has a weight of 0, and there is no [simulation]")
        if self.simulation is None and (self.network.posture or self.network.fall):
            raise ValueError("posture and falls are learnt from simulation. Add [simulation]")
        return self
