"""What the service will run. `doctor`, `model` and `image` ask here too, so they cannot differ."""

from contextlib import closing
from dataclasses import dataclass

from milliflow.bundle import Bundle, shipped_models
from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.sensors.registry import open_source
from milliflow_deploy.places import places
from milliflow_deploy.store import ModelStore


@dataclass(frozen=True)
class Plan:
    config: Config
    """With the installed model filled in, unless it names its own."""
    sensor: str | None
    """None with no source, and for a bridge, which says once it is connected."""

    @classmethod
    def of(cls, config: Config) -> "Plan":
        """This checks the sensor's settings, but touches no device."""
        sensor = sensor_kind(config)
        if config.model is None and (folder := ModelStore(places().models).served()):
            config = config.model_copy(update={"model": str(folder)})
        return cls(config, sensor)

    @property
    def models(self) -> list[str]:
        """The one that will be served, or all that may be."""
        model = self.config.model or self.sensor
        return [model] if model else shipped_models()

    @property
    def sweeps(self) -> bool:
        """Whether raw sweeps may come."""
        return self.config.service.source is not None and self.sensor != "ti"

    def check_sensor_kind(self, bundle: Bundle) -> None:
        if self.sensor not in (None, bundle.manifest.sensor):
            raise InputError(
                f"{bundle.manifest.name} was trained for a {bundle.manifest.sensor} sensor, but "
                f"the service reads a {self.sensor} one. Pass --force to install it anyway"
            )


def sensor_kind(config: Config) -> str | None:
    if config.service.source is None:
        return None
    source = open_source(config.service.source, config, wait=True)
    with closing(source.readings):
        if source.drain is None:
            raise InputError(
                f"the service needs a live sensor, and {config.service.source} is a file. "
                "`milliflow run` reads files, and `milliflow bridge` plays one as a sensor"
            )
    return source.sensor
