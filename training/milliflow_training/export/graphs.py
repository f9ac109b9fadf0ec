"""ONNX graphs: static shapes, opset 17, one self-contained file each."""

import copy
import io
import warnings

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from onnx import TensorProto, helper, numpy_helper

from milliflow.config import Precision
from milliflow.engines.engine import STATE_IN, STATE_OUT
from milliflow.errors import MilliflowError
from milliflow_training.networks.stepper import Stepper

OPSET = 17

# TensorRT 10.3 parses all of these, and none makes a shape depend on data.
_OPERATORS = frozenset({
    "Add", "Cast", "Clip", "Concat", "Div", "Gather", "Gemm", "Greater", "ReduceMean",
    "LeakyRelu", "Log", "MatMul", "Mul", "Reciprocal", "ReduceMax", "ReduceSum", "Relu", "Reshape",
    "Sigmoid", "Slice", "Softmax", "Split", "Sqrt", "Sub", "Tanh", "Transpose", "Unsqueeze",
    "Where", "Conv", "Resize", "Exp",
})  # fmt: skip
_SMALLEST_HALVED = 256  # Smaller tensors are not worth a cast.


def trace(stepper: Stepper, batch: int) -> onnx.ModelProto:
    """The FP32 graph."""
    buffer, state = io.BytesIO(), stepper.state_shapes
    with warnings.catch_warnings():
        # Shapes are static, so the tracer's notes on sizes turned into constants do not apply.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            stepper,
            stepper.blank_inputs(batch),
            buffer,  # type: ignore[arg-type]
            input_names=[*stepper.input_shapes, *(STATE_IN + name for name in state)],
            output_names=[*stepper.output_names, *(STATE_OUT + name for name in state)],
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnxscript.optimizer.optimize(onnx.load_from_string(buffer.getvalue()))
    model = onnxscript.optimizer.optimize(_with_reshapes(model))
    _expand_layer_norms(model.graph)
    if unknown := {node.op_type for node in model.graph.node} - _OPERATORS:
        raise MilliflowError(f"the graph uses {sorted(unknown)}, which TensorRT may not compile")
    return model


def finish(traced: onnx.ModelProto, precision: Precision) -> bytes:
    """The file for a precision.

    Weights are stored in half precision where it holds them exactly, and cast up where they are
    used in single. In `fp16` the per-point dense layers, which are most of the work, run in half
    precision between casts. Inputs, outputs, distances, attention and the GRU stay in single.
    """
    model = copy.deepcopy(traced)
    graph = model.graph
    halves = {}
    dense = {node.input[1] for node in graph.node if node.op_type == "MatMul"}
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        large = values.dtype == np.float32 and values.size >= _SMALLEST_HALVED
        rounded = precision == "fp16" and tensor.name in dense
        if large and (rounded or np.array_equal(values.astype(np.float16), values)):
            halves[tensor.name] = half = f"{tensor.name}.half"
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), half))

    nodes = []
    for node in graph.node:
        if precision == "fp16" and node.op_type == "MatMul" and node.input[1] in halves:
            output = node.output[0]
            nodes += [
                _cast(node.input[0], f"{output}.in", TensorProto.FLOAT16),
                helper.make_node(
                    "MatMul", [f"{output}.in", halves[node.input[1]]], [f"{output}.out"]
                ),
                _cast(f"{output}.out", output, TensorProto.FLOAT),
            ]
        else:
            nodes.append(copy.deepcopy(node))
    used = {name for node in nodes for name in node.input}
    casts = [_cast(half, name, TensorProto.FLOAT) for name, half in halves.items() if name in used]
    del graph.node[:], graph.value_info[:]
    graph.node.extend(casts + nodes)
    _shorten_names(graph)
    onnx.checker.check_model(model, full_check=True)
    return bytes(model.SerializeToString())


def _with_reshapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Make a `Reshape` of each operator that only adds or moves axes of size 1, so that runs merge.

    On a CPU these graphs are bound by their number of operators, more than by arithmetic.
    """
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    graph = model.graph
    shapes = {
        value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info, *graph.output)
    }
    for node in graph.node:
        if node.op_type == "Transpose":
            moved = [axis for axis in node.attribute[0].ints if shapes[node.input[0]][axis] != 1]
            if moved != sorted(moved):
                continue
        elif node.op_type != "Unsqueeze":
            continue
        shape = f"{node.output[0]}.shape"
        graph.initializer.append(numpy_helper.from_array(np.array(shapes[node.output[0]]), shape))
        node.CopyFrom(helper.make_node("Reshape", [node.input[0], shape], node.output))
    return model


def _expand_layer_norms(graph: onnx.GraphProto) -> None:
    """TensorRT 10.3 may refuse `LayerNormalization` in a strongly typed network."""
    nodes = []
    for node in graph.node:
        if node.op_type != "LayerNormalization":
            nodes.append(copy.deepcopy(node))
            continue
        (source, scale, bias), out = node.input, node.output[0]
        settings = {item.name: helper.get_attribute_value(item) for item in node.attribute}
        epsilon = np.array(settings.get("epsilon", 1e-5), np.float32)
        graph.initializer.append(numpy_helper.from_array(epsilon, f"{out}.epsilon"))
        axes = list(range(settings.get("axis", -1), 0))  # PyTorch counts them from the end.
        nodes += [
            helper.make_node("ReduceMean", [source], [f"{out}.mean"], axes=axes),
            helper.make_node("Sub", [source, f"{out}.mean"], [f"{out}.centred"]),
            helper.make_node("Mul", [f"{out}.centred"] * 2, [f"{out}.squared"]),
            helper.make_node("ReduceMean", [f"{out}.squared"], [f"{out}.variance"], axes=axes),
            helper.make_node("Add", [f"{out}.variance", f"{out}.epsilon"], [f"{out}.padded"]),
            helper.make_node("Sqrt", [f"{out}.padded"], [f"{out}.deviation"]),
            helper.make_node("Div", [f"{out}.centred", f"{out}.deviation"], [f"{out}.normalised"]),
            helper.make_node("Mul", [f"{out}.normalised", scale], [f"{out}.scaled"]),
            helper.make_node("Add", [f"{out}.scaled", bias], [out]),
        ]
    del graph.node[:]
    graph.node.extend(nodes)


def _cast(source: str, target: str, kind: int) -> onnx.NodeProto:
    return helper.make_node("Cast", [source], [target], to=kind)


def _shorten_names(graph: onnx.GraphProto) -> None:
    """The tracer's names and notes are a tenth of the file, and can hold local paths."""
    names = {value.name: value.name for value in (*graph.input, *graph.output)} | {"": ""}
    for tensor in graph.initializer:
        tensor.name = names.setdefault(tensor.name, f"w{len(names)}")
        del tensor.metadata_props[:]
    for index, node in enumerate(graph.node):
        for slots in (node.input, node.output):
            slots[:] = [names.setdefault(name, f"t{len(names)}") for name in slots]
        # ONNX Runtime before 1.22 refuses two nodes with one name, even a blank one.
        node.name, node.doc_string = f"n{index}", ""
        del node.metadata_props[:]
