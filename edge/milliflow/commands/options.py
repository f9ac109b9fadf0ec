"""Flags that several commands share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import tyro

from milliflow.config import Config, EngineName, Precision, load_config, parse_value
from milliflow.errors import InputError


@dataclass(frozen=True, kw_only=True)
class ConfigOptions:
    """Flags of any command that reads a source."""

    config: Annotated[Path | None, tyro.conf.arg(metavar="TOML")] = None
    """A settings file."""
    rate: Annotated[float | None, tyro.conf.arg(metavar="HZ")] = None
    """The frame rate, for a source with no usable time."""
    cfg: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None
    """A TI .cfg: sent to a live board, or giving a file's frame rate."""
    calibration: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None
    """A radar calibration, as `milliflow calibrate radar` writes."""
    topic: Annotated[str | None, tyro.conf.arg(metavar="NAME")] = None
    """Which of a ROS bag's PointCloud2 topics to read."""
    columns: Annotated[str | None, tyro.conf.arg(metavar="NAMES")] = None
    """The columns of a file with no header, in order, such as frame,_,x,y,z,doppler,snr."""
    secret_file: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None
    """Holds the secret that a bridge and its readers share."""
    set: Annotated[tyro.conf.UseAppendAction[list[str]], tyro.conf.arg(metavar="KEY=VALUE")] = (
        field(default_factory=list)
    )
    """Any setting, such as mount.tilt_rad=0.2."""

    def settings(self) -> Config:
        overrides = {}
        for item in self.set:
            key, equals, text = item.partition("=")
            if not equals:
                raise InputError(f"--set takes KEY=VALUE, not {item!r}")
            overrides[key.strip()] = parse_value(text)
        flags = {key: value for key, value in self._flags().items() if value is not None}
        return load_config(self.config, overrides | flags)

    def _flags(self) -> dict[str, Any]:
        return {
            "rate_hz": self.rate,
            "radar.calibration": self.calibration,
            "sensor.ti.cfg": self.cfg,
            "sensor.topic": self.topic,
            "sensor.columns": self.columns,
            "sensor.secret_file": self.secret_file,
        }


@dataclass(frozen=True, kw_only=True)
class ModelOptions(ConfigOptions):
    """Flags of any command that also runs a model."""

    model: Annotated[str | None, tyro.conf.arg(metavar="NAME|FOLDER")] = None
    """A shipped model or a bundle. By default, the one shipped for the kind of sensor."""
    engine: EngineName | None = None
    """By default, TensorRT on a Jetson and ONNX Runtime elsewhere."""
    precision: Precision | None = None
    """By default, fp32."""

    def _flags(self) -> dict[str, Any]:
        mine = {"model": self.model, "engine": self.engine, "precision": self.precision}
        return super()._flags() | mine


@dataclass(frozen=True, kw_only=True)
class ReportOptions(ModelOptions):
    """Flags of any command that also reports over the network."""

    mqtt: Annotated[str | None, tyro.conf.arg(metavar="URL")] = None
    """Publish to this broker: mqtts://HOST[:PORT], or mqtt://HOST[:PORT] for no encryption."""
    metrics: Annotated[int | None, tyro.conf.arg(metavar="PORT")] = None
    """Serve Prometheus metrics on this port, on loopback unless metrics.host is set."""

    def _flags(self) -> dict[str, Any]:
        return super()._flags() | {"mqtt.broker": self.mqtt, "metrics.port": self.metrics}
