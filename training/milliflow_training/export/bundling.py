"""Writing a model bundle."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from milliflow import bundle
from milliflow.engines.golden import TOLERANCE
from milliflow.errors import InputError, MilliflowError
from milliflow.files import atomic_folder, sha256
from milliflow.roles import Role, role_of
from milliflow.schema import validate
from milliflow_training.export import graphs, parity
from milliflow_training.networks.edge import EdgeNetwork
from milliflow_training.networks.paper.downstream import PaperNetwork
from milliflow_training.networks.paper.stepper import PaperStepper
from milliflow_training.networks.smore import SmoreNetwork
from milliflow_training.networks.stepper import EdgeStepper, Stepper
from milliflow_training.subtle.probes import GOLDEN_WINDOWS, probe_windows
from milliflow_training.subtle.recipe import SmoreRecipe
from milliflow_training.train.checkpoint import Checkpoint
from milliflow_training.train.recipe import EdgeRecipe

PARITY_STEPS = 200
_GOLDEN_STEPS = 10
_LOCAL_PATHS: dict[str, Any] = {"start": True, "data": {"__all__": {"path"}}}


def export(
    checkpoint: Checkpoint, out: Path, *, name: str | None = None, force: bool = False
) -> bundle.Bundle:
    """Bundle a run's best weights. Nothing is written unless every graph agrees with PyTorch."""
    progress = checkpoint.progress
    stepper, weights = _stepper(checkpoint)
    if isinstance(stepper, SmoreNetwork):
        inputs, kept = probe_windows(stepper.config.grid), GOLDEN_WINDOWS
    else:
        inputs, kept = parity.probe_inputs(stepper, PARITY_STEPS, progress.period_s), _GOLDEN_STEPS
    outputs = parity.reference_outputs(stepper, inputs)

    with atomic_folder(out, force=force, marker=bundle.GOLDEN) as draft:
        errors = _write_graphs(
            stepper, role_of(progress.recipe.network.kind), draft, inputs, outputs
        )
        (draft / bundle.WEIGHTS).write_bytes(safetensors.torch.save(weights))
        golden = {f"in.{key}": values[:kept] for key, values in inputs.items()}
        # Adding 0 takes the sign off masked outputs, which then compress.
        golden |= {f"out.{key}": values[:kept] + 0 for key, values in outputs.items()}
        np.savez_compressed(draft / bundle.GOLDEN, **golden)  # type: ignore[arg-type]
        recipe = progress.recipe.model_dump(mode="json", exclude=_LOCAL_PATHS)
        curve = {"validation": progress.best, "history": progress.history}
        unit = weights.get("flow.inputs.intensity_unit")
        values = {
            "name": name or progress.recipe.name,
            "sensor": progress.sensor,
            "period_s": progress.period_s,
            "classes": progress.classes if "activity" in outputs else (),
            "naming": _naming(checkpoint),
            "whole_scene": recipe.get("whole_scene", False),
            "network": recipe.pop("network"),
            "training": {"data": progress.sources, "recipe": recipe, "torch": torch.__version__},
            "intensity_mean": None if unit is None else unit.item(),
            "metrics": curve | {"largest_onnx_error": errors},
            "sha256": {path.name: sha256(path) for path in sorted(draft.iterdir())},
        }
        manifest = validate(bundle.Manifest, values, "the bundle")
        (draft / bundle.MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", "utf-8")
    return bundle.Bundle.open(out, role=None)


def _naming(checkpoint: Checkpoint) -> bundle.ActivityCalibration:
    if (fitted := checkpoint.groups["best"].get("naming")) is None:
        return bundle.ActivityCalibration()
    *thresholds, sharpness = (round(value, 3) for value in fitted.tolist())
    by_class = dict(zip(checkpoint.progress.classes, thresholds, strict=False))
    return bundle.ActivityCalibration(thresholds=by_class, sharpness=sharpness)


def _stepper(checkpoint: Checkpoint) -> tuple[Stepper, dict[str, torch.Tensor]]:
    progress, weights = checkpoint.progress, checkpoint.groups["best"]
    if isinstance(progress.recipe, EdgeRecipe):
        # Rounded here, so that the weights file and every graph are small and hold the same values.
        weights = {key: tensor.half() for key, tensor in weights.items() if key != "naming"}
        edge = EdgeNetwork(progress.recipe.network, len(progress.classes))
        edge.load_state_dict(weights)
        return EdgeStepper(edge).eval().requires_grad_(False), weights
    if isinstance(progress.recipe, SmoreRecipe):
        weights = {key: tensor.half() for key, tensor in weights.items()}
        smore = SmoreNetwork(progress.recipe.network)
        smore.load_state_dict(weights)
        return smore.eval().requires_grad_(False), weights
    paper = PaperNetwork(progress.recipe.network, len(progress.classes))
    if paper.flow is None or paper.config.task != "flow":
        raise InputError(
            f"the paper's {paper.config.task} network gives no flow, so it makes no bundle. "
            "`milliflow reproduce` trains and scores it"
        )
    paper.load_state_dict(weights)
    return PaperStepper(paper.flow).eval(), weights


def _write_graphs(
    stepper: Stepper, role: Role, folder: Path, inputs: parity.Steps, outputs: parity.Steps
) -> dict[str, float]:
    errors = {}
    rounding = {"fp32": 0.0, "fp16": parity.half_precision_error(stepper, inputs, outputs)}
    for batch in role.batch_sizes:
        traced = graphs.trace(stepper, batch)
        for precision in role.precisions:
            path = folder / bundle.graph_name(precision, batch)
            path.write_bytes(graphs.finish(traced, precision))
            error = parity.largest_error(path, inputs, outputs) + rounding[precision]
            errors[path.name] = error
            if not error <= TOLERANCE[precision]:
                raise MilliflowError(
                    f"{path.name} differs from PyTorch by {error:.2g}; "
                    f"the limit is {TOLERANCE[precision]}. No bundle was written"
                )
    return errors
