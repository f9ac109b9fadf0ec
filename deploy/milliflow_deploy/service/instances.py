"""Which services this device has, and keeping each to one process."""

import os
from contextlib import AbstractContextManager
from pathlib import Path

from milliflow.outputs.claim import claim
from milliflow_deploy.places import Places, known_names, places, unit_state
from milliflow_deploy.service.status import Status


def is_running(where: Places) -> bool:
    return Status.read(where.status) is not None or unit_state(where) == "active"


def named_instances() -> list[Places]:
    """Those that have a settings file, or that run without one."""
    candidates = map(places, known_names())
    return [where for where in candidates if os.access(where.config, os.F_OK) or is_running(where)]


def services_in_use() -> list[Places]:
    """The named instances, after the unnamed service unless that has been given up for them."""
    unnamed, named = places(), named_instances()
    state = unit_state(unnamed)
    wanted = unnamed.config.exists() if state is None else state != "inactive"
    return [unnamed, *named] if wanted or not named or is_running(unnamed) else named


def claim_name(where: Places) -> AbstractContextManager[None]:
    remedy = "Stop it, or give this one a name of its own with --name"
    return claim(f"service {where.status.resolve()}", f"{where.title} is already running. {remedy}")


def claim_folder(folder: Path) -> AbstractContextManager[None]:
    remedy = "Stop it, or give each its own folder under [service]"
    refusal = f"another service keeps its files in {folder}. {remedy}"
    return claim(f"folder {folder.resolve()}", refusal)
