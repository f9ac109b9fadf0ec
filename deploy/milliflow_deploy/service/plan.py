"""What the service will run. `doctor`, `model` and `image` ask here too, so they cannot differ."""

from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from milliflow.bundle import Bundle, shipped_models
from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.outputs.mqtt.names import machine_id
from milliflow.sensors.registry import open_source
from milliflow_deploy.places import Places, places
from milliflow_deploy.store import ModelStore


@dataclass(frozen=True)
class Plan:
    config: Config
    """With the installed model filled in, unless it names its own."""
    sensor: str | None
    """None with no source, and for a bridge, which says once it is connected."""
    where: Places = field(default_factory=places)

    @classmethod
    def of(cls, config: Config, name: str | None = None) -> "Plan":
        """This checks the sensor's settings, but touches no device. `name` is an instance's."""
        plan = cls(_with_own_device(config, name), sensor_kind(config), places(name))
        folder = ModelStore(plan.where.models).served() if config.model is None else None
        if folder is None or not plan.would_serve(folder):
            return plan
        return replace(plan, config=plan.config.model_copy(update={"model": str(folder)}))

    @property
    def folder(self) -> Path:
        return self.config.service.folder or self.where.data

    def would_serve(self, installed: Path) -> bool:
        """Instances may read different kinds of sensor, and each takes only a model for its own."""
        if self.config.model is not None:
            return False
        if self.where.name is not None and self.sensor is not None:
            with suppress(InputError):  # Loading it will report the damage.
                return Bundle.open(installed).manifest.sensor == self.sensor
        return True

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
                f"{self.where.title} reads a {self.sensor} one. Pass --force to install it anyway"
            )


def _with_own_device(config: Config, name: str | None) -> Config:
    """Each instance is a device of its own in MQTT and Home Assistant."""
    if name is None:
        return config
    mqtt = config.mqtt
    update = {"id": mqtt.id or f"{machine_id()}-{name}"}
    if "name" not in mqtt.model_fields_set:
        update["name"] = f"{mqtt.name} {name}"
    return config.model_copy(update={"mqtt": mqtt.model_copy(update=update)})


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
