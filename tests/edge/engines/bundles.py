"""A small recurrent model as a real bundle, with NumPy as the reference for what it computes."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from milliflow.bundle import GOLDEN, MANIFEST, WEIGHTS, Bundle, Manifest, graph_name
from milliflow.files import sha256
from milliflow.roles import PERSON_MODEL

# Odd sizes, so that no tensor ends on an alignment boundary.
INPUTS = {"points": (7, 3), "step": (1,)}
OUTPUTS = {"flow": (7, 3), "score": (3,)}
STATE = {"memory": (7, 3), "clock": (1,)}


def weights(seed):
    return np.random.default_rng(seed).normal(0, 0.5, (3, 3)).astype(np.float16)


def sequence(steps, batch, seed=0):
    """Inputs by name, as (steps, batch, ...) arrays."""
    random = np.random.default_rng(seed)
    return {
        name: random.uniform(0, 0.3, (steps, batch, *shape)).astype(np.float32)
        for name, shape in INPUTS.items()
    }


def reference(inputs, seed=0):
    """Outputs by name, as (steps, batch, ...) arrays, from zero state."""
    memory, flows = 0, []
    for points in inputs["points"]:
        memory = np.tanh((points + memory) @ weights(seed).astype(np.float32))
        flows.append(memory - points)
    flow = np.stack(flows)
    return {"flow": flow, "score": flow.max(axis=2) + np.cumsum(inputs["step"], axis=0)}


def replay(engine, inputs):
    """What an engine gives for `inputs`, in the form of `reference`."""
    results = []
    for step in range(len(inputs["points"])):
        for name, array in inputs.items():
            engine.inputs[name][:] = array[step]
        results.append({name: array.copy() for name, array in engine.run().items()})
    return {name: np.stack([result[name] for result in results]) for name in results[0]}


def assert_follows_reference(engine, batch=1, seed=0):
    inputs = sequence(9, batch, seed=5)
    actual, expected = replay(engine, inputs), reference(inputs, seed)
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], atol=1e-5)


def assert_takes_over(engine, other):
    """`engine` goes on from the state that `other` reaches, and gives the same state back."""
    inputs = sequence(9, 1, seed=5)
    replay(other, {name: array[:4] for name, array in inputs.items()})
    state = other.state()
    other.run()  # The copy must outlast this.
    engine.set_state(state)
    np.testing.assert_equal(dict(engine.state()), dict(state))
    rest = replay(engine, {name: array[4:] for name, array in inputs.items()})
    for name, expected in reference(inputs).items():
        np.testing.assert_allclose(rest[name], expected[4:], atol=1e-5)


def make_model(nodes, inputs, outputs, constants=(), dtype=TensorProto.FLOAT):
    inputs, outputs = (
        [helper.make_tensor_value_info(name, dtype, shape) for name, shape in shapes.items()]
        for shapes in (inputs, outputs)
    )
    graph = helper.make_graph(nodes, "test", inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


def make_graph(precision, batch, seed=0):
    node = helper.make_node
    dense = TensorProto.FLOAT16 if precision == "fp16" else TensorProto.FLOAT
    nodes = [
        node("Add", ["points", "state_in.memory"], ["sum"]),
        node("Cast", ["sum"], ["left"], to=dense),
        node("Cast", ["weights"], ["right"], to=dense),
        node("MatMul", ["left", "right"], ["product"]),
        node("Cast", ["product"], ["wide"], to=TensorProto.FLOAT),
        node("Tanh", ["wide"], ["state_out.memory"]),
        node("Sub", ["state_out.memory", "points"], ["flow"]),
        node("Add", ["state_in.clock", "step"], ["state_out.clock"]),
        node("ReduceMax", ["flow"], ["peak"], axes=[1], keepdims=0),
        node("Add", ["peak", "state_out.clock"], ["score"]),
    ]
    # The two sides list their state in opposite orders: pairs must be found by name.
    inputs = INPUTS | {f"state_in.{name}": STATE[name] for name in STATE}
    outputs = {f"state_out.{name}": STATE[name] for name in reversed(STATE)} | OUTPUTS
    return make_model(
        nodes,
        {name: (batch, *shape) for name, shape in inputs.items()},
        {name: (batch, *shape) for name, shape in outputs.items()},
        [numpy_helper.from_array(weights(seed), "weights")],
    )


def make_bundle(folder, seed=0, edit_golden=lambda golden: None):
    folder.mkdir()
    for precision in PERSON_MODEL.precisions:
        for batch in PERSON_MODEL.batch_sizes:
            (folder / graph_name(precision, batch)).write_bytes(make_graph(precision, batch, seed))
    inputs = sequence(6, 1)
    golden = {f"in.{name}": array[:, 0] for name, array in inputs.items()}
    golden |= {f"out.{name}": array[:, 0] for name, array in reference(inputs, seed).items()}
    edit_golden(golden)
    np.savez(folder / GOLDEN, **golden)
    (folder / WEIGHTS).touch()
    manifest = Manifest(
        name="small",
        sensor="ti",
        period_s=0.1,
        classes=(),
        network={},
        training={},
        metrics={},
        sha256={path.name: sha256(path) for path in folder.iterdir()},
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json())
    return Bundle.open(folder)
