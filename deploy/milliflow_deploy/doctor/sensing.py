"""Checks of the model, the sensor and the service."""

import os
from pathlib import Path

from serial.tools.list_ports import comports

from milliflow.bundle import Bundle
from milliflow.errors import MilliflowError
from milliflow.sensors.ti.ports import find_board
from milliflow.setup.finding import Finding
from milliflow.setup.rate import check_rate
from milliflow_deploy import isolation, probes
from milliflow_deploy.places import Places, unit_state
from milliflow_deploy.service.plan import Plan
from milliflow_deploy.service.status import Status
from milliflow_deploy.store import model_id
from milliflow_deploy.warmup import try_model

_NO_SOURCE = Finding("skip", "no sensor is set. Name one: milliflow doctor SOURCE")
_CHECK_SENSOR = "Check its power and cable, and the [sensor] settings"


def check_model(plan: Plan) -> Finding:
    """From the files' hashes to results from synthetic frames, on the engine that will serve."""
    details, settings = [], plan.config.model_dump(mode="json")
    try:
        for model in plan.models:
            bundle = Bundle.open(model)
            folder = str(bundle.folder.absolute())
            found = isolation.call(try_model, folder, settings, plan.sweeps, as_service=True)
            details.append(
                f"{model_id(bundle)} on {found['engine']}, golden error {found['golden_error']:.1g}"
            )
    except MilliflowError as error:
        return Finding.failure(error, "Run `milliflow model rollback`, or choose another engine")
    return Finding("ok", "; ".join(details))


def check_engine_cache(plan: Plan) -> Finding:
    """After `check_model`, so an engine that is absent is one that could not be kept."""
    remedy = f"Make {plan.where.cache} writable, with room to spare"
    try:
        for model in plan.models:
            folder = str(Bundle.open(model).folder.absolute())
            choice = (
                folder,
                plan.config.detector,
                plan.config.precision,
                plan.config.room.max_people,
            )
            if absent := isolation.call(probes.uncached_engines, *choice, as_service=True):
                detail = f"the engine for {absent[0]} is not kept, so every start builds it"
                return Finding("fail", detail, remedy)
    except MilliflowError as error:
        return Finding.failure(error, remedy)
    return Finding("ok", "holds intact engines for this device")


def check_ports(plan: Plan) -> Finding:
    scheme, _, port = (plan.config.service.source or "").partition(":")
    seen = ", ".join(sorted(item.device for item in comports() if item.vid)) or "none"
    if scheme.lower() != "ti":
        return Finding("skip", f"none is needed. USB serial ports: {seen}")
    try:
        ports = [port] if port else list(find_board())
    except MilliflowError as error:
        return Finding.failure(error, "Plug the radar in, or correct source under [service]")
    for path in filter(None, (*ports, plan.config.sensor.ti.command_port)):
        if not os.access(path, os.F_OK):
            return Finding(
                "fail",
                f"{path} does not exist. USB serial ports: {seen}",
                "Plug the radar in, or correct source under [service]",
            )
        if not isolation.call(probes.can_access, str(Path(path).absolute()), as_service=True):
            return Finding(
                "fail",
                f"no permission for {path}",
                "Add the user to the group that owns it, usually dialout, then log in again",
            )
    return Finding("ok", ", ".join(ports))


def check_sensor(plan: Plan) -> Finding:
    """A second reader would take frames from a running service, so its status is read instead."""
    source, status = plan.config.service.source, Status.read(plan.where.status)
    if source is None:
        return _NO_SOURCE
    if status and status.source == source:
        return _check_rate(status.rate_hz, status.cause)
    if status is None and unit_state(plan.where) in ("active", "activating"):
        remedy = "Try again in a moment" if os.geteuid() == 0 else "Run this with sudo"
        return Finding("warn", "the service has it open, but its status cannot be read", remedy)
    try:
        settings = plan.config.model_dump(mode="json")
        return _check_rate(**isolation.call(probes.listen, source, settings, as_service=True))
    except MilliflowError as error:
        return Finding.failure(error, _CHECK_SENSOR)


def check_service(where: Places) -> Finding:
    state, status = unit_state(where), Status.read(where.status)
    if status and status.failures:
        return Finding.failure(
            status.failures[0], "Free some disk space, and check that the service may write there"
        )
    if status and status.cause:
        return Finding("warn", "running, but it has no frames", "Mend its sensor. It keeps trying")
    if status:
        results = status.counts["results"]
        return Finding("ok", f"{status.state}, {results:,} results so far from {status.model}")
    if state is None:
        return Finding("skip", "not running, and not managed by systemd")
    if state == "active":
        return Finding("ok", "running")
    return Finding(
        "warn" if state == "activating" else "fail",
        f"{where.unit} is {state}",
        f"See `journalctl -u {where.unit}`. `sudo systemctl enable --now {where.unit}` starts it",
    )


def _check_rate(rate_hz: float | None, cause: str | None) -> Finding:
    if cause:
        return Finding.failure(cause, _CHECK_SENSOR)
    if rate_hz is None:
        return Finding("warn", "the service has only just started", "Try again in a moment")
    return check_rate(rate_hz)
