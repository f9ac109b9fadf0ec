"""The user's settings, with the files that they name, as the device is to have them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from milliflow.bundle import MANIFEST, Bundle, shipped_models
from milliflow.config import Config, paths_in
from milliflow.errors import InputError
from milliflow.roles import DETECTOR, PERSON_MODEL
from milliflow.schema import read_toml, validate
from milliflow_deploy.image.tree import Tree
from milliflow_deploy.places import SYSTEM, UNIT

_SECRET_WORDS = ("secret", "password", "token", "key_file")


@dataclass
class Payload:
    config: Config = field(default_factory=Config)
    files: dict[Path, bytes] = field(default_factory=dict)
    """By their names in the device's settings folder."""
    withheld: list[Path] = field(default_factory=list)
    """Where the device will look for the secrets that are not in the image."""

    @classmethod
    def read(cls, path: Path, tree: Tree, *, with_secrets: bool) -> "Payload":
        """From the file alone: this machine's environment is nothing to the device."""
        values = read_toml(path)
        payload = cls(validate(Config, values, path), {Path(SYSTEM.config.name): path.read_bytes()})
        named = dict(paths_in(payload.config))
        if payload.config.service.source is None:
            raise InputError(f"{path} names no sensor. Set source under [service]")
        for key in _keys(values):
            if is_secret(key) and key not in named and not with_secrets:
                raise InputError(f"{path} holds {key}. Remove it, or pass --with-secrets")
        if (folder := named.pop("service.folder", None)) and not tree.may_write(folder):
            raise InputError(
                f"service.folder is {folder}, where the service could not write. Choose a folder "
                f"in {SYSTEM.data}, or first give the tree's {UNIT} a drop-in that lists it in "
                "ReadWritePaths"
            )
        for key, role in (("model", PERSON_MODEL), ("detector", DETECTOR)):
            if (name := getattr(payload.config, key)) not in (None, *shipped_models(role)):
                named[key] = Path(name)
        for key, file in named.items():
            if is_secret(key) and not with_secrets:
                payload.withheld.append(SYSTEM.config.parent / file)
            elif not file.is_absolute() and ".." not in file.parts and key != "model":
                for name in _detector_files(path.parent, file) if key == "detector" else [file]:
                    payload.files[name] = (path.parent / name).read_bytes()
            elif not (file.is_absolute() and tree.inside(file).exists()):
                remedy = "Use --model" if key == "model" else "Put it beside the settings file"
                raise InputError(f"{key} is {file}, which the device would not have. {remedy}")
        return payload


def is_secret(key: str) -> bool:
    return any(word in key.rpartition(".")[2] for word in _SECRET_WORDS)


def _detector_files(parent: Path, folder: Path) -> list[Path]:
    manifest = Bundle.open(parent / folder, DETECTOR).manifest
    return [folder / name for name in (MANIFEST, *manifest.sha256)]


def _keys(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in values.items():
        yield from _keys(value, f"{prefix}{name}.") if isinstance(value, dict) else [prefix + name]
