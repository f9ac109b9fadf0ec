"""Which of the room's zones a place is in."""

from collections.abc import Collection, Mapping

from milliflow.config.room import Zone
from milliflow.preprocess.polygons import signed_distance

MARGIN_M = 0.15
"""How far outside a zone someone must be to have left it, since a position jitters this much."""


class Zones:
    def __init__(self, zones: Mapping[str, Zone]) -> None:
        self._outlines = {name: zone.outline for name, zone in zones.items()}
        self._beds = {name for name, zone in zones.items() if zone.kind == "bed"}

    def containing(self, x: float, y: float, before: Collection[str]) -> tuple[str, ...]:
        """The zones of someone at (x, y) who was in the zones `before`."""
        return tuple(
            name
            for name, outline in self._outlines.items()
            if signed_distance(outline, x, y) >= -MARGIN_M * (name in before)
        )

    def bed_among(self, names: Collection[str]) -> str | None:
        return next((name for name in names if name in self._beds), None)
