"""Checked reading of the TOML and JSON files that users write or keep."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import tomli
from pydantic import BaseModel, ConfigDict, ValidationError

from milliflow.errors import InputError


class Strict(BaseModel):
    """A frozen model that refuses unknown keys, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


_Model = TypeVar("_Model", bound=BaseModel)


def validate(model: type[_Model], values: Mapping[str, Any], origin: object) -> _Model:
    """Build `model`, or raise an error that names `origin` and each bad key."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = []
        for item in error.errors():
            key = ".".join(map(str, item["loc"]))
            reason = "unknown key" if item["type"] == "extra_forbidden" else item["msg"]
            problems.append(f"{key}: {reason}" if key else reason)
        raise InputError(f"{origin}: {'; '.join(problems)}") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(
            f"{path} is not valid TOML in UTF-8: {error}. Quote a name with spaces or accents, "
            "and all text"
        ) from None


def check_format_version(values: Mapping[str, Any], newest_version: int, path: Path) -> None:
    """Refuse a file from a later release. Call it first, since such a file may have new keys."""
    version = values.get("format_version")
    if isinstance(version, int) and version > newest_version:
        raise InputError(
            f"{path} has format version {version}, but this milliflow reads up to "
            f"{newest_version}. Upgrade milliflow"
        )


def read_manifest(model: type[_Model], path: Path, newest_version: int) -> _Model:
    """Read a JSON manifest, refusing a `format_version` above `newest_version`."""
    try:
        values = json.loads(path.read_bytes())
        values["format_version"] = int(values["format_version"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Restore it from a copy, or make it again") from None
    check_format_version(values, newest_version, path)
    return validate(model, values, f"{path} is damaged")
