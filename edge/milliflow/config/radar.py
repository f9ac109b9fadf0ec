"""How raw sweeps become points."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from milliflow.config.room import Span
from milliflow.schema import Strict

PAPER_BOX_M = ((-3.0, 3.0), (0.5, 5.0), (-1.5, 1.5))
"""The region of milliFlow's appendix B.2, as x, y and z in the sensor's axes."""

Decibels = Annotated[float, Field(gt=0, le=120)]


class RadarSettings(Strict):
    """The `[radar]` section. No setting depends on the scale of the samples."""

    clutter: Literal["adaptive", "empty_room", "difference", "off"] = "adaptive"
    """How echoes of things that stand still are removed."""
    memory_sweeps: Annotated[int, Field(ge=2, le=100_000)] = 50
    """How long the adaptive background remembers."""
    empty_sweeps: Annotated[int, Field(ge=1, le=100_000)] = 10
    """How many sweeps at the start of the stream show the empty room."""

    calibration: Path | None = None
    """A file from `calibrate radar`, or an `.npy` of factors: (tx, rx) or (tx, rx, tones)."""
    range_offset_m: Annotated[float, Field(ge=-10, le=10)] = 0.0
    """How much farther than the truth an echo appears."""

    x_m: Span | None = None
    y_m: Span | None = None
    z_m: Span | None = None
    """The box to search, in the sensor's axes. None is the paper's, shrunk to fit the sweep."""
    leakage_m: Annotated[float, Field(ge=0, le=10)] = 0.2
    """Echoes this close to either end of the unambiguous range are antenna leakage."""

    threshold_db: Decibels = 13.0
    """How far above the noise around it a cell must be."""
    sidelobe_db: Decibels = 25.0
    """A cell this far below the strongest at about its range is a sidelobe."""
    skirt_db: Decibels = 7.0
    """A cell this far below a neighbour is only that neighbour's skirt."""
    min_intensity: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The least amplitude of a point, as a share of the frame's strongest."""
    max_points: Annotated[int, Field(ge=1, le=10_000)] = 512
    """Beyond this many, the weakest points are dropped."""

    @property
    def box_m(self) -> tuple[tuple[float, float], ...]:
        given = (self.x_m, self.y_m, self.z_m)
        return tuple(span or paper for span, paper in zip(given, PAPER_BOX_M, strict=True))
