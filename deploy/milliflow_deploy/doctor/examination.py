"""The order of the checks, and which of them apply."""

from collections.abc import Iterator

from milliflow.commands.options import ConfigOptions
from milliflow.config import Config
from milliflow.errors import InputError, MilliflowError
from milliflow.jetson import detect_jetson
from milliflow.setup.finding import Finding
from milliflow_deploy.doctor import machine, reporting, room, sensing
from milliflow_deploy.places import Places
from milliflow_deploy.service.plan import Plan
from milliflow_deploy.service.status import Status

_ON_CPU = Finding("skip", "the engine is ONNX Runtime")
_NO_SETTINGS = Finding("skip", "needs the settings")


def examine(options: ConfigOptions, where: Places) -> Iterator[tuple[str, Finding]]:
    """Every check by name, in the same order on every machine. A failure does not stop the rest.

    MQTT and metrics are listed only where they are set up, and the room only while it is sensed.
    """
    jetson = detect_jetson()
    yield "board", machine.check_board(jetson)
    yield "jetpack", machine.check_jetpack(jetson)

    plan = None
    try:
        plan = Plan.of(options.settings(), where.name)
        if where.name and plan.config.service.source is None:
            raise InputError(f"{where.title} has no sensor. Set service.source in {where.config}")
        yield "config", Finding("ok", str(options.config or "the defaults"))
    except (MilliflowError, OSError) as error:
        yield "config", Finding.failure(error, "Correct the settings, then restart the service")
    config = plan.config if plan else Config()

    on_gpu = config.engine == "tensorrt" or (config.engine == "auto" and jetson is not None)
    yield "groups", machine.check_groups() if on_gpu and jetson else _unneeded(on_gpu)
    yield "tensorrt", machine.check_tensorrt() if on_gpu else _ON_CPU
    yield "cuda", machine.check_cuda() if on_gpu else _ON_CPU

    model = sensing.check_model(plan) if plan else _NO_SETTINGS
    yield "model", model
    if plan and on_gpu and model.verdict == "ok":
        yield "engine cache", sensing.check_engine_cache(plan)
    else:
        yield "engine cache", Finding("skip", "needs a working model") if on_gpu else _ON_CPU
    yield "ports", sensing.check_ports(plan) if plan else _NO_SETTINGS
    yield "sensor", sensing.check_sensor(plan) if plan else _NO_SETTINGS
    if config.mqtt.broker:
        yield "mqtt", reporting.check_broker(config)
    if config.metrics.port is not None:
        yield "metrics", reporting.check_metrics(config, where)
    yield "disk", machine.check_disk(where.cache, config.service.folder or where.data)
    yield "service", sensing.check_service(where)
    if status := Status.read(where.status):
        yield from room.check_room(status, where)


def _unneeded(on_gpu: bool) -> Finding:
    return Finding("skip", "not a Jetson") if on_gpu else _ON_CPU
