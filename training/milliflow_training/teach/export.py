"""Adding the classifier to a bundle's ONNX graphs.

The model's own nodes and weights are copied as they are, so every output but `activity` stays the
same to the last bit, whichever version trained it. Teaching again adds a further classifier.
"""

import shutil
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.torch

from milliflow.bundle import FORMAT_VERSION, GOLDEN, MANIFEST, Bundle, Manifest
from milliflow.engines.engine import STATE_IN, STATE_OUT
from milliflow.engines.golden import check_golden
from milliflow.engines.onnx_runtime import OnnxRuntimeEngine
from milliflow.files import atomic_folder, sha256
from milliflow.schema import validate
from milliflow_training.export import graphs, parity
from milliflow_training.teach.classifier import OWN_ACTIVITY, Classifier, ClassifierStepper

_ACTIVITY = "activity"


def bundle_folder(out: Path, *, force: bool) -> AbstractContextManager[Path]:
    """An empty folder that becomes `out` if the block succeeds."""
    stale = [path.name for path in out.glob("taught*.safetensors")]
    return atomic_folder(out, force=force, marker=GOLDEN, ours=stale)


def write_bundle(
    base: Bundle, classifier: Classifier, changes: dict[str, Any], folder: Path
) -> None:
    """`changes` are the manifest's new keys. Raises unless every graph is right."""
    tag = f"taught{len(changes['training']['taught'])}"
    with np.load(base.golden) as arrays:
        golden = dict(arrays)
    inputs = {key.removeprefix("in."): golden[key] for key in golden if key.startswith("in.")}
    shapes = {name: values.shape[1:] for name, values in inputs.items()}
    stepper = ClassifierStepper(classifier, shapes, tag).eval().requires_grad_(False)
    inputs[OWN_ACTIVITY] = golden[f"out.{_ACTIVITY}"]
    golden[f"out.{_ACTIVITY}"] = parity.reference_outputs(stepper, inputs)[_ACTIVITY]

    for name in base.manifest.sha256:
        shutil.copyfile(base.folder / name, folder / name)
    np.savez_compressed(folder / GOLDEN, **golden)
    safetensors.torch.save_file(classifier.state_dict(), folder / f"{tag}.safetensors")
    for batch in base.role.batch_sizes:
        large = [base.graph(precision, batch) for precision in base.role.precisions]
        _write_graphs(large, stepper, batch, tag, folder)
        for slots, path in base.small_graphs(batch).items():
            cut = shapes | {name: (slots, *shapes[name][1:]) for name in ("points", "mask")}
            small = ClassifierStepper(classifier, cut, tag).eval().requires_grad_(False)
            _write_graphs([path], small, batch, tag, folder)
    hashes = {path.name: sha256(path) for path in sorted(folder.iterdir())}
    values = base.manifest.model_dump() | changes
    values |= {"format_version": FORMAT_VERSION, "sha256": hashes}
    manifest = validate(Manifest, values, "the bundle")
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", "utf-8")
    _check(Bundle.open(folder), inputs)


def _write_graphs(
    paths: list[Path], stepper: ClassifierStepper, batch: int, tag: str, folder: Path
) -> None:
    addition = graphs.finish(graphs.trace(stepper, batch), "fp32")
    for path in paths:
        model = onnx.load(path)
        _merge(model.graph, onnx.load_from_string(addition).graph, tag)
        onnx.checker.check_model(model, full_check=True)
        onnx.save(model, folder / path.name)


def _merge(graph: onnx.GraphProto, addition: onnx.GraphProto, tag: str) -> None:
    """Feed the graph's inputs and its `activity` to `addition`, whose output takes that name."""
    shared = {"", _ACTIVITY, STATE_IN + tag, STATE_OUT + tag, *(item.name for item in graph.input)}

    def renamed(name: str) -> str:
        return name if name in shared else f"{tag}.{name}"

    for node in graph.node:
        for slots in (node.input, node.output):
            slots[:] = [renamed(OWN_ACTIVITY) if name == _ACTIVITY else name for name in slots]
    for node in addition.node:
        node.name = f"{tag}.{node.name}"
        for slots in (node.input, node.output):
            slots[:] = map(renamed, slots)
    for tensor in addition.initializer:
        tensor.name = renamed(tensor.name)
    graph.node.extend(addition.node)
    graph.initializer.extend(addition.initializer)
    graph.input.extend(item for item in addition.input if item.name == STATE_IN + tag)
    graph.output.remove(next(item for item in graph.output if item.name == _ACTIVITY))
    graph.output.extend(addition.output)


def _check(bundle: Bundle, inputs: parity.Steps) -> None:
    for batch in bundle.role.batch_sizes:
        for precision in bundle.role.precisions:
            engine = OnnxRuntimeEngine(bundle.graph(precision, batch))
            check_golden(engine, bundle, precision)
            engine.close()
        for small in bundle.small_graphs(batch).values():
            error = parity.small_error(small, bundle.graph("fp32", batch), inputs)
            parity.require_agreement(small, error, "fp32")
