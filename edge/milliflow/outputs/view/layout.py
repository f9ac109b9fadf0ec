"""The settings that the page draws and edits: the mount, the region, zones and exclusions."""

from typing import Any, Literal

from milliflow.config import Config, Mount, Region
from milliflow.errors import InputError
from milliflow.outputs.view.messages import Json
from milliflow.schema import Strict, validate

Key = tuple[str, ...]
"""A setting's place in the file, such as ("mount", "tilt_rad") or ("room", "zones", "Sofa")."""

PLACE_KINDS: tuple[Literal["zones", "exclusions"], ...] = ("zones", "exclusions")


class Place(Strict):
    kind: Literal["zones", "exclusions"]
    name: str
    shape: dict[str, Any]
    """Its table, as in the settings file."""
    saved_name: str | None = None
    """Its name in the file, so that a renamed place keeps its comments. None for a new one."""


class Layout(Strict):
    mount: Mount
    region: Region
    places: tuple[Place, ...]

    @classmethod
    def of(cls, config: Config) -> "Layout":
        places = [
            Place(kind=kind, name=name, shape=_table(place), saved_name=name)
            for kind in PLACE_KINDS
            for name, place in getattr(config.room, kind).items()
        ]
        return cls(mount=config.mount, region=config.region, places=tuple(places))

    def as_json(self) -> Json:
        matrix = self.mount.room_from_sensor.tolist()
        return {"layout": self.model_dump(mode="json"), "room_from_sensor": matrix}

    def settings(self) -> dict[Key, Any]:
        """Each setting that has a value, in the form that the file holds."""
        found: dict[Key, Any] = {
            (name, key): value
            for name, section in (("mount", self.mount), ("region", self.region))
            for key, value in section.model_dump(mode="json", exclude_none=True).items()
        }
        return found | {("room", place.kind, place.name): place.shape for place in self.places}

    def differences(self, other: "Layout") -> set[Key]:
        mine, theirs = self.settings(), other.settings()
        return {key for key in mine.keys() | theirs.keys() if mine.get(key) != theirs.get(key)}

    def applied_to(self, config: Config) -> Config:
        """`config` with this layout, refused wherever a start would refuse it."""
        tables: Json = {kind: {} for kind in PLACE_KINDS}
        for place in self.places:
            if place.name in tables[place.kind]:
                raise InputError(f"two {place.kind} are named {place.name!r}. Rename one")
            tables[place.kind][place.name] = place.shape
        room = validate(type(config.room), _table(config.room) | tables, "room")
        room.check_reach(self.mount, self.region)
        return config.model_copy(update={"mount": self.mount, "region": self.region, "room": room})


def _table(section: Strict) -> Json:
    return section.model_dump(mode="json", exclude_defaults=True)
