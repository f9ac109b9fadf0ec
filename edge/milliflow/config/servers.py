"""Where the metrics and the viewer listen. Port 0 picks a free one."""

from typing import Annotated

from pydantic import Field

from milliflow.schema import Strict


class MetricsSettings(Strict):
    """The `[metrics]` section."""

    port: Annotated[int, Field(ge=0, le=65_535, strict=True)] | None = None
    """None serves no metrics."""
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    people: bool | None = None
    """Whether people and their alerts are shown. None shows them only if `host` is loopback."""


class ViewSettings(Strict):
    """The `[view]` section. The viewer listens on loopback alone."""

    port: Annotated[int, Field(ge=0, le=64_000, strict=True)] = 8080
    """If it is taken, the next free one is used."""
    spool_mb: Annotated[float, Field(ge=0.01)] = 1000.0
    """How much of a file's results is kept on disk, for seeking."""
