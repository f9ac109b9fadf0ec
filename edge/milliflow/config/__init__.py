"""Settings. Flags override the environment, which overrides the file."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli
from pydantic import Field, model_validator

from milliflow.config.mqtt import MqttSettings
from milliflow.config.radar import RadarSettings
from milliflow.config.recording import RecordingSettings
from milliflow.config.room import Alerts, Mount, Region, Room
from milliflow.config.sensor import SensorSettings
from milliflow.config.servers import MetricsSettings, ViewSettings
from milliflow.config.service import ServiceSettings
from milliflow.errors import InputError
from milliflow.schema import Strict, read_toml, validate

__all__ = ["Config", "EngineName", "Mount", "Precision", "Region", "Room", "load_config"]

EngineName = Literal["auto", "onnxruntime", "tensorrt"]
Precision = Literal["fp32", "fp16"]

_PREFIX = "MILLIFLOW_"
_BUNDLE_KEYS = ("model", "detector")


class Config(Strict):
    """Every setting, each with a default."""

    model: str | None = None
    """A shipped model's name or a bundle's folder. None picks by the kind of sensor."""
    detector: str = "detector"
    """The shipped detector, or a bundle's folder."""
    engine: EngineName = "auto"
    precision: Precision = "fp32"
    rate_hz: Annotated[float, Field(gt=0, le=1000)] | None = None
    """The source's frame rate. It takes the place of the source's own times."""
    mount: Mount = Mount()
    region: Region = Region()
    room: Room = Room()
    alerts: Alerts = Alerts()
    radar: RadarSettings = RadarSettings()
    sensor: SensorSettings = SensorSettings()
    recording: RecordingSettings = RecordingSettings()
    service: ServiceSettings = ServiceSettings()
    mqtt: MqttSettings = MqttSettings()
    metrics: MetricsSettings = MetricsSettings()
    view: ViewSettings = ViewSettings()

    @model_validator(mode="after")
    def _is_inactive_before_gone(self) -> "Config":
        if (self.alerts.inactive_s or 0) >= self.room.hold_s:
            raise ValueError(
                "alerts.inactive_s must be under room.hold_s, after which a still person is "
                "taken to have left"
            )
        return self


def load_config(
    path: str | Path | None = None, overrides: Mapping[str, Any] | None = None
) -> Config:
    """Layer a TOML file, the environment and `overrides`, whose keys are dotted.

    `MILLIFLOW_MOUNT__TILT_RAD` sets `mount.tilt_rad`. A path in the file is relative to the file.
    """
    path = None if path is None else Path(path)
    values = read_toml(path) if path else {}
    config = validate(Config, values, path)
    if path:
        for key, named in paths_in(config):
            _assign(values, key, str(path.absolute().parent / named.expanduser()))
        config = validate(Config, values, path)
    for origin, layer in (("the environment", _environment()), ("the flags", overrides or {})):
        for key, value in layer.items():
            _assign(values, key, value)
        if layer:
            config = validate(Config, values, origin)
    return config


def paths_in(section: Strict, prefix: str = "") -> Iterator[tuple[str, Path]]:
    """Each setting that names a file or a folder, by its dotted key."""
    for name, value in section:
        if isinstance(value, Strict):
            yield from paths_in(value, f"{prefix}{name}.")
        elif isinstance(value, Path) or (prefix + name in _BUNDLE_KEYS and "/" in (value or "")):
            yield prefix + name, Path(value)


def parse_value(text: str) -> Any:
    """Read a value as TOML would, or as plain text where it is not TOML."""
    try:
        return tomli.loads(f"value = {text}")["value"]
    except tomli.TOMLDecodeError:
        return text


def _environment() -> dict[str, Any]:
    found = {}
    for name, text in os.environ.items():
        key = name.removeprefix(_PREFIX).lower().replace("__", ".")
        # A dotted name is taken even when unknown, so that a misspelt section is refused.
        if name.startswith(_PREFIX) and ("." in key or key in Config.model_fields):
            found[key] = parse_value(text)
    return found


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    *sections, name = key.split(".")
    for section in sections:
        values = values.setdefault(section, {})
        if not isinstance(values, dict):
            raise InputError(f"cannot set {key}: {section} is not a section")
    values[name] = value
