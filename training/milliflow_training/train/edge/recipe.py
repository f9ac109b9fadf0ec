"""The keys of an `edge` recipe."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from milliflow.schema import Strict
from milliflow_training.networks.edge import EdgeConfig
from milliflow_training.train.recipe import FlowLoss, PersonRecipe

Chance = Annotated[float, Field(ge=0, le=1)]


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


class EdgeRecipe(PersonRecipe):
    network: EdgeConfig = EdgeConfig()
    augment: Augment = Augment()
    loss: Loss = Loss()
    schedule: Schedule = Schedule()
