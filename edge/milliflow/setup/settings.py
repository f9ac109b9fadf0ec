"""Putting a mount and exclusions into a settings file, which keeps all else that it holds."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from milliflow.config import Mount
from milliflow.config.room import Exclusion
from milliflow.errors import InputError
from milliflow.outputs.view.settings_file import read_text, settings_in, write_edited


def check_writable(path: Path) -> None:
    """Before the walk, so that nobody walks for nothing."""
    folder = next(folder for folder in path.resolve().parents if folder.exists())
    for place in (folder, path) if path.exists() else (folder,):
        if not os.access(place, os.W_OK) or not folder.is_dir():
            raise InputError(f"cannot write to {place}. Use sudo, or choose another place")


def exclusion_names(path: Path) -> list[str]:
    """It raises an `InputError` if the file is not valid."""
    return list(settings_in(read_text(path)).room.exclusions)


def saved_mount(path: Path) -> Mount:
    return settings_in(read_text(path)).mount


def save(path: Path, mount: Mount | None, exclusions: Mapping[str, Exclusion]) -> None:
    text = read_text(path)  # Afresh, since the user may have edited it during the walk.
    changes: dict[tuple[str, ...], Any] = {}
    if mount is not None:
        before = settings_in(text).mount.model_dump(mode="json")
        for key, value in mount.model_dump(mode="json").items():
            # A height or a tilt that is left out would be taken from a .cfg.
            if value != before[key] or key in ("position_m", "tilt_rad"):
                changes["mount", key] = value
    for name, box in exclusions.items():
        changes |= {("room", "exclusions", name, key): span for key, span in _spans(box).items()}
    write_edited(path, text or "", {}, changes)


def as_toml(exclusions: Mapping[str, Exclusion]) -> str:
    tables = {name: _spans(box) for name, box in exclusions.items()}
    return tomlkit.dumps({"room": {"exclusions": tables}})


def _spans(box: Exclusion) -> dict[str, Any]:
    return box.model_dump(mode="json", exclude_defaults=True)
