"""Every engine and precision of this machine side by side, with the board's power and heat."""

import logging
import platform
import statistics
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from milliflow.bundle import Bundle
from milliflow.config import EngineName, Precision
from milliflow.errors import EngineError
from milliflow.jetson import detect_jetson, power_mode
from milliflow.roles import PERSON_MODEL
from milliflow_deploy import isolation
from milliflow_deploy.bench.report import Board, Phase, Report, Setup, Variant
from milliflow_deploy.bench.telemetry import Sample, sampling
from milliflow_deploy.bench.timing import time_variant
from milliflow_deploy.probes import tensorrt_version
from milliflow_deploy.service.instances import is_running, services_in_use
from milliflow_deploy.store import model_id

log = logging.getLogger(__name__)

_TRACE_POINTS = 600


def variants(engine: EngineName | None, precision: Precision | None) -> list[Variant]:
    """All that this machine has, unless some are chosen.

    A Jetson always has TensorRT, so that a broken one shows in the report.
    """
    engines = ["onnxruntime", *["tensorrt"] * bool(detect_jetson() or find_spec("tensorrt"))]
    return [
        Variant(engine=name, precision=width, cuda_graph=cuda_graph)
        for name in (engines if engine in (None, "auto") else [str(engine)])
        for width in ([precision] if precision else PERSON_MODEL.precisions)
        for cuda_graph in ([False, True] if name == "tensorrt" else [False])
    ]


def survey(bundle: Bundle, variants: Sequence[Variant], rate_hz: float, seconds: float) -> Report:
    setup = _setup(bundle, rate_hz)
    if setup.service_running:
        log.warning("The service is running, and its work will be in these figures")
    with sampling() as samples:
        start_s = time.monotonic()
        time.sleep(min(seconds, 5))
        idle = summarise(samples, start_s, time.monotonic())
        timed = [_measure(one, bundle, rate_hz, seconds, samples, idle) for one in variants]
    decimated = samples[:: len(samples) // _TRACE_POINTS + 1]
    trace = [(round(one.time_s - start_s, 2), one.power_w, one.temperature_c) for one in decimated]
    return Report(setup=setup, idle=idle, variants=tuple(timed), trace=tuple(trace))


def summarise(samples: Sequence[Sample], start_s: float, end_s: float) -> Board:
    inside = [sample for sample in samples if start_s <= sample.time_s <= end_s]

    def known(name: str, among: Sequence[Sample] = inside) -> list[float]:
        return [value for sample in among if (value := getattr(sample, name)) is not None]

    def mean(name: str) -> float | None:
        return statistics.fmean(known(name)) if known(name) else None

    # The counter's last value from before, or events at the very start would be missed.
    before = [sample for sample in samples if sample.time_s < start_s][-1:]
    events = known("overcurrent_events", before + inside)
    return Board(
        power_w=mean("power_w"),
        temperature_c=max(known("temperature_c"), default=None),
        cpu_mhz=mean("cpu_mhz"),
        gpu_mhz=mean("gpu_mhz"),
        overcurrent_events=round(events[-1] - events[0]) if len(events) > 1 else None,
        heat_throttled=any(known("heat_throttled")) if known("heat_throttled") else None,
    )


def _measure(
    variant: Variant,
    bundle: Bundle,
    rate_hz: float,
    seconds: float,
    samples: Sequence[Sample],
    idle: Board,
) -> Variant:
    log.info("Timing %s", variant.label)
    folder = str(bundle.folder.absolute())
    choice = (variant.engine, variant.precision, variant.cuda_graph)
    try:
        found = isolation.call(time_variant, folder, *choice, rate_hz, seconds)
    except EngineError as error:
        return variant.model_copy(update={"error": str(error)})
    phases = {name: _phase(found[name], samples, idle) for name in ("flat_out", "paced")}
    return variant.model_copy(update=found | phases)


def _phase(timing: dict[str, Any], samples: Sequence[Sample], idle: Board) -> Phase:
    board = summarise(samples, *timing.pop("span_s"))
    energy_mj = above_mj = None
    if board.power_w is not None:
        energy_mj = 1e3 * board.power_w / timing["frames_per_s"]
        if idle.power_w is not None:
            above_mj = 1e3 * (board.power_w - idle.power_w) / timing["frames_per_s"]
    return Phase(**timing, board=board, energy_mj=energy_mj, energy_above_idle_mj=above_mj)


def _setup(bundle: Bundle, rate_hz: float) -> Setup:
    jetson, tensorrt = detect_jetson(), None
    with suppress(EngineError):
        tensorrt = isolation.call(tensorrt_version) if find_spec("tensorrt") else None
    return Setup(
        milliflow=version("milliflow"),
        board=jetson.model if jetson else None,
        l4t=jetson.l4t if jetson else None,
        machine=platform.machine(),
        python=platform.python_version(),
        tensorrt=tensorrt,
        power_mode=power_mode(),
        service_running=any(map(is_running, services_in_use())),
        model=model_id(bundle),
        rate_hz=rate_hz,
    )
