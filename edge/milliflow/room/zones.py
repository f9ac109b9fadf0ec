"""Which of the room's zones each person is in."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from milliflow.config.room import Zone
from milliflow.preprocess.polygons import signed_distance
from milliflow.results import Person

MARGIN_M = 0.15
"""Hysteresis: how far outside a zone someone must be to have left it."""


class Zones:
    def __init__(self, zones: Mapping[str, Zone]) -> None:
        self._outlines = {name: zone.outline for name, zone in zones.items()}
        self._zones_from_id: dict[int, tuple[str, ...]] = {}

    def update(self, people: Sequence[Person]) -> tuple[Person, ...]:
        """The next frame's people, with their `zones` filled in."""
        if not self._outlines:
            return tuple(people)
        before = self._zones_from_id
        self._zones_from_id = {
            person.id: self.containing(*person.position[:2], before.get(person.id, ()))
            for person in people
        }
        return tuple(replace(person, zones=self._zones_from_id[person.id]) for person in people)

    def containing(self, x: float, y: float, before: Collection[str]) -> tuple[str, ...]:
        """The zones of someone at (x, y) who was in the zones `before`."""
        return tuple(
            name
            for name, outline in self._outlines.items()
            if signed_distance(outline, x, y) >= -MARGIN_M * (name in before)
        )
