"""Functions for `isolation.call`, which load native libraries or must run as the service user."""

import os
import time
from contextlib import closing
from typing import Any

from milliflow.bundle import Bundle
from milliflow.config import Config, Precision
from milliflow.frames import Fault
from milliflow.roles import DETECTOR

_LISTEN_S = 2.0
_TIMEOUT_S = 30.0


def tensorrt_version() -> str:
    from milliflow.engines.tensor_rt.library import import_tensorrt

    return str(import_tensorrt().__version__)


def gpu_description() -> str:
    from milliflow.engines.cuda import current, open_gpu

    gpu = open_gpu()
    with current(gpu):
        gpu.release()
    return gpu.description


def uncached_engines(model: str, detector: str, precision: Precision, max_people: int) -> list[str]:
    """Names for the engines that the pipeline needs and that TensorRT has not cached."""
    from milliflow.engines.tensor_rt import is_cached
    from milliflow.inference.batch import engine_batches

    bundle = Bundle.open(model)
    sizes = engine_batches(bundle, max_people)
    absent = [f"batch {size}" for size in sizes if not is_cached(bundle, precision, size)]
    return absent + ["the detector"] * (not is_cached(Bundle.open(detector, DETECTOR)))


def can_access(path: str) -> bool:
    return os.access(path, os.R_OK | os.W_OK)


def listen(source: str, settings: dict[str, Any]) -> dict[str, Any]:
    """The sensor's frame rate over two seconds, or its first fault."""
    from milliflow.streams import Feed

    times: list[float] = []
    deadline_s = time.monotonic() + _TIMEOUT_S
    with closing(Feed(source, Config.model_validate(settings), wait=True)) as feed:
        for reading in feed:
            if isinstance(reading, Fault):
                return {"rate_hz": None, "cause": reading.cause}
            if reading is not None:
                times.append(time.monotonic())
            if time.monotonic() > deadline_s or (times and times[-1] - times[0] >= _LISTEN_S):
                break
    if len(times) < 2:
        return {"rate_hz": None, "cause": f"{source} gave no frames"}
    return {"rate_hz": (len(times) - 1) / (times[-1] - times[0]), "cause": None}


def log_in_to_broker(settings: dict[str, Any]) -> str:
    """Connect and disconnect, under a client id other than the service's. Gives the root topic."""
    from milliflow.outputs.mqtt.connection import Connection
    from milliflow.outputs.mqtt.credentials import Credentials
    from milliflow.outputs.mqtt.names import Topics

    mqtt = Config.model_validate(settings).mqtt
    with closing(Connection(Credentials.of(mqtt), f"milliflow-doctor-{os.getpid()}")) as link:
        link.disconnect()
    return Topics.of(mqtt).root
