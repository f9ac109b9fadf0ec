"""`milliflow model`."""

import json
import logging
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import tyro
from tyro.conf import Positional

from milliflow.bundle import Bundle, shipped_models
from milliflow.commands.options import ConfigOptions
from milliflow.config import Config
from milliflow.errors import EngineError, InputError
from milliflow_deploy import isolation
from milliflow_deploy.commands.options import with_service_config
from milliflow_deploy.places import UNIT, is_packaged, places, unit_state
from milliflow_deploy.service.plan import Plan, sensor_kind
from milliflow_deploy.store import ModelStore, model_id

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    """Install, list or roll back the model that the service runs."""

    action: Positional[Literal["install", "list", "rollback"]]
    bundle: Positional[str | None] = None
    """For install: a bundle's folder, or a shipped model's name."""
    config: Annotated[Path | None, tyro.conf.arg(metavar="TOML")] = None
    """The service's settings file, if it is not the usual one."""
    force: bool = False
    """Install a model that was trained for another kind of sensor."""
    json: bool = False
    """Print the list as JSON."""

    def run(self) -> None:
        if (self.action == "install") != (self.bundle is not None):
            raise InputError("give `model install BUNDLE`, `model list` or `model rollback`")
        store = ModelStore(places().models)
        config = with_service_config(ConfigOptions(config=self.config)).settings()
        if self.action == "list":
            self._list(store, config)
            return
        if config.model:
            raise InputError(
                f'the settings say model = "{config.model}", so the service would not run an '
                "installed model. Remove that setting first"
            )
        plan = Plan(config, sensor_kind(config))
        if self.bundle is not None:
            bundle = Bundle.open(self.bundle)
            if not self.force:
                plan.check_sensor_kind(bundle)
            name: str | None = store.install(bundle, lambda folder: _check(folder, plan))
        else:
            name = store.rollback(lambda folder: _check(folder, plan))
        print(f"Now serving {name or 'the shipped model'}")
        _restart_service()

    def _list(self, store: ModelStore, config: Config) -> None:
        served = [Path(model) for model in Plan.of(config).models]
        installed = [str(store.folder / name) for name in reversed(store.installed())]
        origins = dict.fromkeys(installed, "installed") | dict.fromkeys(shipped_models(), "shipped")
        if config.model:
            origins.setdefault(config.model, "settings")
        rows = [
            _describe(model) | {"origin": origin, "served": Path(model) in served}
            for model, origin in origins.items()
        ]
        if self.json:
            print(json.dumps(rows, indent=1))
            return
        width = max(len(str(row["id"])) for row in rows)
        for row in rows:
            about = row["problem"] or f"for {row['sensor']}"
            print(
                f"{'*' if row['served'] else ' '} {row['id']:{width}}  {row['origin']:9}  {about}"
            )


def _describe(model: str) -> dict[str, object]:
    try:
        bundle = Bundle.open(model)
    except InputError as error:
        return {"id": Path(model).name, "folder": model, "sensor": None, "problem": str(error)}
    folder, sensor = str(bundle.folder), bundle.manifest.sensor
    return {"id": model_id(bundle), "folder": folder, "sensor": sensor, "problem": None}


def _check(folder: Path, plan: Plan) -> None:
    from milliflow_deploy.warmup import try_model

    log.info("Building and checking %s. With TensorRT this can take minutes", folder.name)
    settings = plan.config.model_dump(mode="json")
    try:
        isolation.call(try_model, str(folder), settings, plan.sweeps, as_service=True)
    except EngineError as error:
        raise InputError(f"{folder.name} is refused, and nothing has changed: {error}") from None


def _restart_service() -> None:
    if unit_state() not in (None, "inactive"):
        if subprocess.run(["systemctl", "restart", UNIT], check=False).returncode:
            raise EngineError(
                "the service did not start again. See `journalctl -u milliflow`, or go back with "
                "`milliflow model rollback`"
            )
    elif not is_packaged():
        log.info("`milliflow serve` takes it up at its next start")
