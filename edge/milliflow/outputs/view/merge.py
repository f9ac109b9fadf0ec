"""Comparing layouts: merging the page's edits with the file's, and what a save must write."""

from collections.abc import Collection
from typing import Any

from milliflow.outputs.view.layout import Key, Layout, RefusalError
from milliflow.outputs.view.messages import Json

_OUTLINE_KEYS = ("x_m", "y_m", "corners_m")
_CHOICES = {"page": "Keep this page's", "file": "Keep the file's"}


def merge(base: Layout, page: Layout, file: Layout, keep: str | None) -> Layout:
    """`base` with the changes of both. `keep` says whose to take where they conflict."""
    conflicts: dict[Key, None] = {}

    def merged(old: Any, mine: Any, theirs: Any, key: Key) -> Any:
        if theirs in (old, mine):
            return mine
        if mine == old:
            return theirs
        if all(isinstance(one, dict) for one in (old, mine, theirs)):
            inner = {
                name: merged(old.get(name), mine.get(name), theirs.get(name), (*key, name))
                for name in mine | theirs
            }
            return {name: value for name, value in inner.items() if value is not None}
        conflicts[key[:2]] = None
        return mine if keep == "page" else theirs

    tree = merged(_tree(base), _tree(page), _tree(file), ())
    if conflicts and keep not in _CHOICES:
        reason = "Changed both here and in the file, so nothing was saved"
        raise RefusalError(reason, *conflicts, choices=_CHOICES)
    mount, region = tree.pop("mount"), tree.pop("region")
    x, y, (z, mount["provisional"]) = mount["position_m"].values()
    mount["position_m"] = x, y, z
    for place in tree.values():
        outline = place.pop("outline")
        place["shape"] |= outline if isinstance(outline, dict) else {"corners_m": outline}
    return Layout(mount=mount, region=region, places=tuple(tree.values()))


def _tree(layout: Layout) -> Json:
    """Nested so that each value that is not a dict must be taken whole from one side."""
    tree = layout.model_dump(mode="json")
    x, y, z = layout.mount.position_m
    tree["mount"]["position_m"] = {"x": x, "y": y, "z": (z, tree["mount"].pop("provisional"))}
    for place in tree.pop("places"):
        box = {key: place["shape"].pop(key, None) for key in _OUTLINE_KEYS}
        tree[place["id"]] = place | {"outline": box.pop("corners_m") or box}
    return tree


def file_changes(
    in_file: Layout, shown: Layout, draft: Layout, overridden: Collection[Key]
) -> tuple[dict[Key, str | None], dict[Key, Any]]:
    """The renames and changes that give `draft`, from a file that the page showed as `shown`.

    Settings that came with a recording are written too, so that the file is whole.
    """
    names = {place.id: place.name for place in draft.places}
    renames = {
        place.key: names.get(place.id)
        for place in in_file.places
        if names.get(place.id) != place.name and place.key not in overridden
    }
    wanted, keys = draft.settings(), draft.differences(shown) | shown.differences(in_file)
    changes = {key: wanted.get(key) for key in sorted(keys - {*overridden}) if key[0] != "room"}
    shapes = {place.id: place.shape for place in in_file.places}
    for place in draft.places:
        old = shapes.get(place.id, {})
        for name in place.shape | old:  # Additions come first, so that a table is never empty.
            if place.shape.get(name) != old.get(name) and place.key not in overridden:
                changes[(*place.key, name)] = place.shape.get(name)
    return renames, changes
