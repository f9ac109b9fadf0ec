import os
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper

from milliflow.engines import onnx_runtime, open_engine
from milliflow.engines.onnx_runtime import OnnxRuntimeEngine
from milliflow.errors import EngineError
from milliflow.jetson import has_offline_cores
from tests.edge.engines.bundles import INPUTS, assert_follows_reference, make_model


@pytest.mark.parametrize("batch", [1, 4])
def test_state_carries_from_step_to_step_until_reset(bundle, batch):
    engine = open_engine(bundle, "onnxruntime", batch=batch)
    assert not engine.uses_cuda_graph
    for _ in range(3):  # An odd number of steps each, so both sets of state get to go first.
        assert_follows_reference(engine, batch)
        engine.reset()


def test_buffers_are_allocated_once_and_inputs_keep_their_values(bundle):
    engine = open_engine(bundle, "onnxruntime")
    assert engine.inputs.keys() == INPUTS.keys()
    engine.inputs["step"][:] = 0.25
    score = engine.run()["score"]
    assert engine.run()["score"] is score
    np.testing.assert_allclose(score, 0.5)
    with pytest.raises(TypeError):
        engine.inputs["step"] = np.ones((1, 1), np.float32)


def test_a_closed_engine_refuses_to_run(bundle):
    engine = open_engine(bundle, "onnxruntime")
    engine.close()
    engine.close()
    with pytest.raises(EngineError, match="closed"):
        engine.run()


def negation(source="x", target="y", shape=(1, 2), dtype=TensorProto.FLOAT):
    nodes = [helper.make_node("Neg", [source], [target])]
    return make_model(nodes, {source: shape}, {target: shape}, dtype=dtype)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (b"not a graph", "cannot load"),
        (negation(shape=("batch", 2)), "x is not float32 with a static shape"),
        (negation(dtype=TensorProto.INT32), "x is not float32 with a static shape"),
        (negation("state_in.a", "state_out.b"), "takes the state {'a'.*gives the state {'b'"),
    ],
    ids=["damaged", "dynamic", "integer", "unpaired"],
)
def test_a_graph_that_breaks_the_rules_is_refused_quietly(tmp_path, capfd, model, message):
    (tmp_path / "graph.onnx").write_bytes(model)
    with pytest.raises(EngineError, match=message):
        OnnxRuntimeEngine(tmp_path / "graph.onnx")
    assert capfd.readouterr() == ("", "")


def test_it_starts_no_thread_prints_nothing_and_leaves_no_telemetry_files(bundle, python, tmp_path):
    script = """if True:
        import sys, psutil
        from milliflow.engines.onnx_runtime import OnnxRuntimeEngine
        before = psutil.Process().num_threads()
        engine = OnnxRuntimeEngine(sys.argv[1])
        engine.run()
        print(psutil.Process().num_threads() - before)
    """
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    result = python("-c", script, bundle.graph("fp16", 1), env=env)
    assert (result.stdout, result.stderr) == ("0\n", "")
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def orin(tmp_path, monkeypatch):
    """An Arm board that has not imported ONNX Runtime. Write its online cores to the path given."""
    (tmp_path / "present").write_text("0-7\n")
    monkeypatch.setattr(onnx_runtime, "has_offline_cores", lambda: has_offline_cores(tmp_path))
    monkeypatch.setattr(onnx_runtime, "power_mode", lambda: "15W")
    monkeypatch.setattr(onnx_runtime.platform, "machine", lambda: "aarch64")
    monkeypatch.delitem(sys.modules, "onnxruntime", raising=False)
    return tmp_path / "online"


def test_a_build_that_aborts_with_cores_offline_names_the_power_mode(bundle, orin, monkeypatch):
    (orin.parent / "onnxruntime.py").write_text(
        "import os, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.abort()"
    )
    monkeypatch.setenv("PYTHONPATH", str(orin.parent))  # Only a child process sees this one.
    orin.write_text("0-3\n")
    with pytest.raises(
        EngineError, match=r"power mode 15W has CPU cores offline.*nvpmodel"
    ) as error:
        open_engine(bundle, "onnxruntime")
    assert error.value.exit_code == 2
    orin.write_text("0-7\n")
    assert_follows_reference(open_engine(bundle, "onnxruntime"), 1)


def test_a_build_that_survives_offline_cores_runs(bundle, orin):
    orin.write_text("0-3\n")
    assert_follows_reference(open_engine(bundle, "onnxruntime"), 1)
