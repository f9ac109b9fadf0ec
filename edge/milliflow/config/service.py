"""What the service reads, and what it keeps."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from milliflow.schema import Strict


class ServiceSettings(Strict):
    """The `[service]` section. A megabyte is a million bytes."""

    source: str | None = None
    """The live sensor, as `milliflow run` takes it."""
    results: bool = False
    """Keep each result in `results.jsonl`. It has the points only if `record` is on too."""
    results_mb: Annotated[float, Field(ge=0.1)] = 200.0
    """Beyond this much, the oldest results are deleted."""
    record: bool = False
    """Keep the sensor's data in `recording.mcap`, as `[recording]` describes."""
    incidents: bool = False
    """Keep the 30 s before and after each fall or long lie, in `incident.mcap` and on."""
    folder: Path | None = None
    """Where those and `room.json` are kept. None is the service's own data folder."""
    health_s: Annotated[float, Field(ge=5)] = 600.0
    """How often the log gets a line of counts."""
