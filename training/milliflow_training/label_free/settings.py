"""A fit's settings. The command line loads this, so it imports nothing heavy."""

from dataclasses import dataclass
from typing import Annotated, Literal

import tyro

from milliflow.errors import InputError

Method = Literal["rigid", "nsfp", "mbnsf", "ntp", "mbnt"]

MAX_FIT_POINTS = 150_000


@dataclass(frozen=True)
class FieldSettings:
    """Settings of the neural methods: nsfp, mbnsf, ntp and mbnt."""

    points: Annotated[int, tyro.conf.arg(metavar="N")] = 8192
    """Fit on this many points of each cloud. The field then gives every point its flow."""
    steps: Annotated[int | None, tyro.conf.arg(metavar="N")] = None
    """At most this many steps a fit. By default 5000 for nsfp, 1000 for mbnsf, or else 1001."""
    cluster_radius_m: float = 0.8
    """DBSCAN's radius."""
    cluster_points: Annotated[int, tyro.conf.arg(metavar="N")] = 30
    """How many points within that radius start a cluster."""
    keep_ground: bool = False
    """Fit the ground too. The papers remove it."""
    seed: int = 0
    """For the initial weights and the choice of points."""
    device: Literal["auto", "cpu", "cuda"] = "auto"

    def __post_init__(self) -> None:
        if not 1 <= self.points <= MAX_FIT_POINTS:
            raise InputError(f"points is {self.points}, and must be from 1 to {MAX_FIT_POINTS}")
        if self.steps is not None and self.steps < 1:
            raise InputError(f"steps is {self.steps}, and must be 1 or more")
        if not 0.01 <= self.cluster_radius_m <= 10 or self.cluster_points < 1:
            raise InputError("a cluster needs a radius from 0.01 to 10 m, and 1 point or more")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"seed is {self.seed}, and must be from 0 to {2**32 - 1}")
