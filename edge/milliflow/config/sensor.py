"""How sources are read and live sensors driven."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from milliflow.config.room import Span
from milliflow.schema import Strict


def _split_commas(names: object) -> object:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


ColumnNames = Annotated[tuple[str, ...], BeforeValidator(_split_commas), Field(max_length=10_000)]
Baud = Annotated[int, Field(ge=1200, le=12_000_000)]
Positive = Annotated[float, Field(gt=0)]


class TiSettings(Strict):
    """The `[sensor.ti]` section."""

    cfg: Path | None = None
    """The chirp configuration. A live board is sent it; a file takes its frame rate from it."""
    placement: bool = True
    """Whether the `.cfg`'s sensorPosition and boundaryBox are the default mount and region."""
    command_port: str | None = None
    """None is the other serial port of the same USB device."""
    command_baud: Baud = 115_200
    data_baud: Baud | None = None
    """None is the usual rate of the board that the `.cfg` is for."""


class VayyarSettings(Strict):
    """The `[sensor.vayyar]` section. The band and tones default to milliFlow's (appendix B.1)."""

    module: Path | None = None
    """The SDK's `vtrigU.py`, where it is neither importable nor in the installer's folder."""
    start_mhz: Positive = 62_000.0
    stop_mhz: Positive = 63_600.0
    tones: Annotated[int, Field(ge=2, le=4096)] = 151
    rbw_khz: Positive = 100.0
    transmitters: Literal[4, 10, 20] = 20


class EvkSettings(Strict):
    """The `[sensor.evk]` section: what Vayyar's EVK engine is told about its room."""

    mounting: Literal["wall", "ceiling"] = "wall"
    height_m: Annotated[float, Field(ge=0, le=20)] = 1.5
    x_m: Span = (-3.0, 3.0)
    y_m: Span | None = None
    """None is 0.5 to 6 m out from a wall, or 3 m to either side under a ceiling."""
    z_m: Span = (0.0, 3.0)


class SensorSettings(Strict):
    """The `[sensor]` section."""

    queue_frames: Annotated[int, Field(ge=1, le=256)] = 8
    """How many live frames may wait for processing. Beyond that the oldest go."""
    silence_s: Annotated[float, Field(ge=0.1, le=60)] = 1.0
    """How long a live sensor may give no new frame before that is a fault."""
    topic: str | None = None
    """Which of a ROS bag's PointCloud2 topics to read."""
    columns: ColumnNames | None = None
    """The names of a table's or an array's columns, in order, in place of any that it has."""
    secret_file: Path | None = None
    """Holds the secret that a bridge and its readers share."""
    ti: TiSettings = TiSettings()
    vayyar: VayyarSettings = VayyarSettings()
    evk: EvkSettings = EvkSettings()
