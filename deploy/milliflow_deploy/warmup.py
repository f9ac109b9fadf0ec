"""A model's golden check and slow first calls, made before the first real frame."""

import dataclasses
import itertools
from contextlib import nullcontext, suppress
from typing import Any

from milliflow.config import Config
from milliflow.config.radar import RadarSettings
from milliflow.engines.golden import check_golden
from milliflow.errors import EngineError, InputError
from milliflow.pipeline import Pipeline
from milliflow.preprocess.sweeps import to_frames
from milliflow_deploy.workload import swaying_body, walking_body

_FRAMES = 30
_CORNER = {"corner": {"x_m": (8, 9), "y_m": (8, 9)}}
_WARM_UP_CONFIG = Config.model_validate({"room": {"zones": _CORNER, "exclusions": _CORNER}})


def warm_up(pipeline: Pipeline, config: Config, *, sweeps: bool) -> float:
    """Check the engine and compile the kernels, and give the error on the golden sequence.

    The pipeline is left as new. The warm-up has settings of its own, since the user's region
    may leave the synthetic person out.
    """
    bundle, engines, detector = pipeline.bundle, pipeline.engines, pipeline.detector
    error = max(check_golden(engine, bundle, config.precision) for engine in engines)
    error = max(error, check_golden(detector.engine, detector.bundle, "fp32"))
    for missing in ((), ("doppler",), ("intensity",), ("doppler", "intensity")):
        absent: dict[str, Any] = dict.fromkeys(missing)
        scratch = Pipeline(bundle, engines, detector, _WARM_UP_CONFIG)
        with suppress(InputError) if missing else nullcontext():  # A model may need the column.
            for frame in itertools.islice(walking_body(64, bundle.manifest.period_s), _FRAMES):
                scratch.step(dataclasses.replace(frame, **absent))
        scratch.flush()
    for engine in engines:
        engine.reset()
    if sweeps:
        radar = RadarSettings(clutter=config.radar.clutter, empty_sweeps=1)
        list(to_frames(itertools.islice(swaying_body(0.1, 4), 4), Config(radar=radar)))
    return error


def try_model(model: str, settings: dict[str, Any], sweeps: bool) -> dict[str, Any]:
    """Load and warm up a model, which fills the caches. Its values suit `isolation.call`."""
    config = Config.model_validate(settings)
    try:
        with Pipeline.load(model, config) as pipeline:
            error = warm_up(pipeline, config, sweeps=sweeps)
            return {"engine": pipeline.engine.name, "golden_error": error}
    except KeyError as missing:
        raise EngineError(
            f"the model has no {missing}, which the pipeline needs. Export it again with this "
            "version of milliflow"
        ) from missing
