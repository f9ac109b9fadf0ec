"""The last step of an image. The package's own Python runs it, in the tree's chroot."""

import shutil
import sys
from pathlib import Path

from milliflow.bundle import Bundle
from milliflow.config import load_config, paths_in
from milliflow.errors import MilliflowError
from milliflow_deploy import isolation
from milliflow_deploy.image.payload import is_secret
from milliflow_deploy.places import SYSTEM, USER
from milliflow_deploy.service.plan import Plan, sensor_kind
from milliflow_deploy.store import ModelStore
from milliflow_deploy.warmup import try_model


def finish(stage: Path) -> None:
    """Put the staged settings and model in place, once this version has accepted them."""
    staged = stage / "settings"
    config = load_config(staged / SYSTEM.config.name if staged.is_dir() else SYSTEM.config)
    plan = Plan(config, None if (stage / "withheld").exists() else sensor_kind(config))
    if (stage / "model").is_dir():
        bundle = Bundle.open(stage / "model")
        if not (stage / "force").exists():
            plan.check_sensor_kind(bundle)
        # It passed on the host. There is no GPU here; the device checks it at every boot.
        ModelStore(SYSTEM.models).install(bundle, check=lambda _: None)
    secrets = {file for key, file in paths_in(config) if is_secret(key)}
    if (stage / "with-secrets").exists():
        secrets.add(staged / SYSTEM.config.name)
    for file in filter(Path.is_file, staged.rglob("*")):
        target = SYSTEM.config.parent / file.relative_to(staged)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
        shutil.chown(target, "root", USER)
        target.chmod(0o640 if file in secrets else 0o644)
    _compile_ahead(sweeps=plan.sensor != "ti")


def _compile_ahead(*, sweeps: bool) -> None:
    """Fill the service's cache of bytecode and kernels, which no model or engine changes."""
    print("Compiling, so that the device need not. Under QEMU this takes minutes", file=sys.stderr)
    try:
        isolation.call(try_model, "ti", {"engine": "onnxruntime"}, sweeps, as_service=True)
    except MilliflowError as error:  # An emulator may not run all that the device does.
        print(f"The device will compile at its first boot instead: {error}", file=sys.stderr)


if __name__ == "__main__":
    try:
        finish(Path(sys.argv[1]))
    except MilliflowError as error:
        print(f"milliflow: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
