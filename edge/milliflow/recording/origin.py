"""What a recording needs to know of the stream that it keeps. `streams.Feed` provides it."""

from collections.abc import Mapping
from typing import Any, Protocol

from milliflow.config import Config


class SourceInfo(Protocol):
    """The members of `sensors.source.Source` that describe its sensor."""

    sensor: str | None
    settings: Mapping[str, Any]
    unbroken: bool


class Origin(Protocol):
    config: Config
    live: bool

    @property
    def source(self) -> SourceInfo: ...
