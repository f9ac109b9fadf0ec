"""`milliflow model`."""

import json
import logging
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro
from tyro.conf import Positional

from milliflow.bundle import Bundle, shipped_models
from milliflow.commands.options import ConfigOptions
from milliflow.config import Config
from milliflow.errors import EngineError, InputError
from milliflow_deploy import isolation
from milliflow_deploy.commands.options import InstanceName, with_service_config
from milliflow_deploy.places import Places, is_packaged, places, unit_state
from milliflow_deploy.service.instances import services_in_use
from milliflow_deploy.service.plan import Plan, sensor_kind
from milliflow_deploy.store import ModelStore, model_id

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    """Install, list or roll back the model that the service and its instances run."""

    action: Positional[Literal["install", "list", "rollback"]]
    bundle: Positional[str | None] = None
    """For install: a bundle's folder, or a shipped model's name."""
    config: Annotated[Path | None, tyro.conf.arg(metavar="TOML")] = None
    """The service's settings file, if it is not the usual one."""
    name: InstanceName = None
    """For list: mark only the model of this instance."""
    force: bool = False
    """Install a model that was trained for another kind of sensor."""
    json: bool = False
    """Print the list as JSON."""

    def run(self) -> None:
        if (self.action == "install") != (self.bundle is not None):
            raise InputError("give `model install BUNDLE`, `model list` or `model rollback`")
        if self.name is not None and self.action != "list":
            raise InputError(
                "installed models are shared, so leave --name out. To give one instance a model "
                f'of its own, set model = "FOLDER" in {places(self.name).config}'
            )
        store, configs = ModelStore(places().models), self._settings()
        if self.action == "list":
            self._list(store, configs)
            return
        if all(config.model for config in configs.values()):
            model = next(iter(configs.values())).model
            raise InputError(
                f'the settings say model = "{model}", so the service would not run an '
                "installed model. Remove that setting first"
            )
        plans = [Plan(c, sensor_kind(c), places(name)) for name, c in configs.items()]
        before = [_installed_for(plan, store) for plan in plans]
        if self.bundle is not None:
            bundle = Bundle.open(self.bundle)
            self._check_sensor_kind(bundle, plans)
            served: str | None = store.install(bundle, lambda folder: _check(folder, plans))
        else:
            served = store.rollback(lambda folder: _check(folder, plans))
        print(f"Now serving {served or 'the shipped model'}")
        pairs = zip(plans, before, strict=True)
        _restart([plan.where for plan, old in pairs if old or _installed_for(plan, store)])

    def _settings(self) -> dict[str | None, Config]:
        """Of each service that is concerned, by its name."""
        is_chosen = self.name is not None or self.config
        names = [self.name] if is_chosen else [where.name for where in services_in_use()]
        options = ConfigOptions(config=self.config)
        return {name: with_service_config(options, name).settings() for name in names}

    def _check_sensor_kind(self, bundle: Bundle, plans: list[Plan]) -> None:
        if self.force:
            return
        takers = [plan for plan in plans if plan.would_serve(bundle.folder)]
        for plan in takers or [plan for plan in plans if plan.config.model is None]:
            plan.check_sensor_kind(bundle)

    def _list(self, store: ModelStore, configs: dict[str | None, Config]) -> None:
        served = {
            name: [Path(model) for model in Plan.of(config, name).models]
            for name, config in configs.items()
        }
        installed = [str(store.folder / name) for name in reversed(store.installed())]
        origins = dict.fromkeys(installed, "installed") | dict.fromkeys(shipped_models(), "shipped")
        for config in configs.values():
            if config.model:
                origins.setdefault(config.model, "settings")
        rows: list[dict[str, Any]] = []
        for model, origin in origins.items():
            users = [name for name, models in served.items() if Path(model) in models]
            use = {"origin": origin, "served": bool(users), "instances": list(filter(None, users))}
            rows.append(_describe(model) | use)
        if self.json:
            print(json.dumps(rows, indent=1))
            return
        width = max(len(row["id"]) for row in rows)
        for row in rows:
            about = row["problem"] or f"for {row['sensor']}"
            if row["instances"]:
                about += f", served by {', '.join(row['instances'])}"
            print(
                f"{'*' if row['served'] else ' '} {row['id']:{width}}  {row['origin']:9}  {about}"
            )


def _describe(model: str) -> dict[str, Any]:
    try:
        bundle = Bundle.open(model)
    except InputError as error:
        return {"id": Path(model).name, "folder": model, "sensor": None, "problem": str(error)}
    folder, sensor = str(bundle.folder), bundle.manifest.sensor
    return {"id": model_id(bundle), "folder": folder, "sensor": sensor, "problem": None}


def _installed_for(plan: Plan, store: ModelStore) -> bool:
    folder = store.served()
    return folder is not None and plan.would_serve(folder)


def _check(folder: Path, plans: list[Plan]) -> None:
    """Under the settings of each service that would serve it, or else under the first's."""
    from milliflow_deploy.warmup import try_model

    log.info("Building and checking %s. With TensorRT this can take minutes", folder.name)
    for plan in [plan for plan in plans if plan.would_serve(folder)] or plans[:1]:
        settings = plan.config.model_dump(mode="json")
        try:
            isolation.call(try_model, str(folder), settings, plan.sweeps, as_service=True)
        except EngineError as error:
            raise InputError(
                f"{folder.name} is refused, and nothing has changed: {error}"
            ) from None


def _restart(services: list[Places]) -> None:
    failed = [
        where.unit
        for where in services
        if unit_state(where) not in (None, "inactive")
        and subprocess.run(["systemctl", "restart", where.unit], check=False).returncode
    ]
    if failed:
        raise EngineError(
            f"{' and '.join(failed)} did not start again. See `journalctl -u {failed[0]}`, or go "
            "back with `milliflow model rollback`"
        )
    if not is_packaged():
        log.info("`milliflow serve` takes it up at its next start")
