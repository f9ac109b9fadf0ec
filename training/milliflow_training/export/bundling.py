"""Writing a model bundle."""

from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from milliflow import bundle
from milliflow.files import atomic_folder, sha256
from milliflow.roles import Role, role_of
from milliflow.schema import validate
from milliflow_training.export import graphs, parity
from milliflow_training.networks.stepper import Exportable
from milliflow_training.train.checkpoint import Checkpoint
from milliflow_training.train.kinds import kind_of


def export(
    checkpoint: Checkpoint, out: Path, *, name: str | None = None, force: bool = False
) -> bundle.Bundle:
    """Bundle a run's best weights. Nothing is written unless every graph agrees with PyTorch."""
    progress = checkpoint.progress
    model = kind_of(progress.recipe).exportable(
        progress.recipe, progress.data, checkpoint.groups["best"]
    )
    recipe = progress.recipe.model_dump(mode="json", exclude=progress.recipe.LOCAL_PATHS)
    outputs = parity.reference_outputs(model.stepper, model.probes)

    with atomic_folder(out, force=force, marker=bundle.GOLDEN) as draft:
        errors = _write_graphs(model, role_of(recipe["network"]["kind"]), draft, outputs)
        (draft / bundle.WEIGHTS).write_bytes(safetensors.torch.save(model.weights))
        golden = {f"in.{key}": values[: model.golden_steps] for key, values in model.probes.items()}
        # Adding 0 takes the sign off masked outputs, which then compress.
        golden |= {
            f"out.{key}": values[: model.golden_steps] + 0 for key, values in outputs.items()
        }
        np.savez_compressed(draft / bundle.GOLDEN, **golden)  # type: ignore[arg-type]
        curve = {"validation": progress.best, "history": progress.history}
        values = {
            "name": name or progress.recipe.name,
            "sensor": progress.sensor,
            "period_s": progress.period_s,
            "classes": (),
            "network": recipe.pop("network"),
            "training": {"data": progress.sources, "recipe": recipe, "torch": torch.__version__},
            "metrics": curve | {"largest_onnx_error": errors},
            "sha256": {path.name: sha256(path) for path in sorted(draft.iterdir())},
        }
        manifest = validate(bundle.Manifest, values | model.manifest, "the bundle")
        (draft / bundle.MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", "utf-8")
    return bundle.Bundle.open(out, role=None)


def _write_graphs(
    model: Exportable, role: Role, folder: Path, outputs: parity.Steps
) -> dict[str, float]:
    stepper, inputs = model.stepper, model.probes
    errors = {}
    rounding = {"fp32": 0.0, "fp16": parity.half_precision_error(stepper, inputs, outputs)}
    for batch in filter(None, (*role.batch_sizes, role.block_size)):
        traced = graphs.trace(stepper, batch)
        for precision in role.precisions:
            path = folder / bundle.graph_name(precision, batch)
            path.write_bytes(graphs.finish(traced, precision))
            errors[path.name] = parity.largest_error(path, inputs, outputs) + rounding[precision]
            parity.require_agreement(path, errors[path.name], precision)
        for slots in (slots for its_batch, slots in role.small_slots if its_batch == batch):
            if model.with_slots is None or slots >= stepper.input_shapes["mask"][0]:
                break
            path = folder / bundle.small_graph_name(batch, slots)
            path.write_bytes(graphs.finish(graphs.trace(model.with_slots(slots), batch), "fp32"))
            large = folder / bundle.graph_name("fp32", batch)
            errors[path.name] = errors[large.name] + parity.small_error(path, large, inputs)
            parity.require_agreement(path, errors[path.name], "fp32")
    return errors
