"""The settings that the page draws and edits: the mount, the region, zones and exclusions."""

import secrets
from typing import Any, Literal

from pydantic import Field, ValidationError

from milliflow.config import Config, Mount, Region
from milliflow.config.room import MAX_ZONES, Room
from milliflow.errors import InputError
from milliflow.outputs.view.messages import Json
from milliflow.schema import Strict, validate

Key = tuple[str, ...]
"""A setting's place in the file, such as ("mount", "tilt_rad") or ("room", "zones", "Sofa")."""

PLACE_KINDS: tuple[Literal["zones", "exclusions"], ...] = ("zones", "exclusions")


class RefusalError(InputError):
    """The page marks `fields`: each is "mount", "region" or a place's id, and then any key."""

    def __init__(self, reason: str, *fields: Key, choices: Json | None = None) -> None:
        super().__init__(reason)
        self.fields, self.choices = fields, choices


class Place(Strict):
    id: str = Field(default_factory=secrets.token_hex)
    """Stays the same when the place is renamed, or others are added and deleted."""
    kind: Literal["zones", "exclusions"]
    name: str
    shape: dict[str, Any]
    """Its table, as in the settings file, with any keys that the page does not edit."""

    @property
    def key(self) -> Key:
        return ("room", self.kind, self.name)


class Layout(Strict):
    mount: Mount
    region: Region
    places: tuple[Place, ...]

    @classmethod
    def of(cls, config: Config, *earlier: "Layout") -> "Layout":
        """A place gets the id that its name has in the last of `earlier` to hold it."""
        ids = {place.key[1:]: place.id for layout in earlier for place in layout.places}
        new = secrets.token_hex(4) if earlier else ""
        places = [
            Place(
                id=ids.get((kind, name), f"{new}{kind}.{name}"),
                kind=kind,
                name=name,
                shape=_table(place),
            )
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
        return found | {place.key: place.shape for place in self.places}

    def differences(self, other: "Layout") -> set[Key]:
        mine, theirs = self.settings(), other.settings()
        return {key for key in mine.keys() | theirs.keys() if mine.get(key) != theirs.get(key)}

    def applied_to(self, config: Config) -> Config:
        """`config` with this layout, refused wherever a start would refuse it."""
        tables: Json = {kind: {} for kind in PLACE_KINDS}
        for place in self.places:
            if place.name in tables[place.kind]:
                raise RefusalError(f"Two {place.kind} have this name", (place.id, "name"))
            if len(tables[place.kind]) == MAX_ZONES:
                raise RefusalError(f"A room can have {MAX_ZONES} {place.kind}", (place.id,))
            self._check(place)
            tables[place.kind][place.name] = place.shape
        room = validate(type(config.room), _table(config.room) | tables, "room")
        return config.model_copy(update={"mount": self.mount, "region": self.region, "room": room})

    def _check(self, place: Place) -> None:
        """Refuse in the page's words, and not in the file's."""
        try:
            room = Room.model_validate({place.kind: {place.name: place.shape}})
            room.check_reach(self.mount, self.region)
        except ValidationError as error:
            first = error.errors()[0]
            reason = (
                first["msg"].removeprefix("Value error, ").replace("Tuple", "The list of corners")
            )
            raise RefusalError(reason, (place.id, "name" * ("[key]" in first["loc"]))) from None
        except InputError:
            raise RefusalError("It lies outside the region or its range", (place.id,)) from None


def _table(section: Strict) -> Json:
    return section.model_dump(mode="json", exclude_defaults=True)
