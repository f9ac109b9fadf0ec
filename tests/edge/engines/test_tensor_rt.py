"""The TensorRT engine, end to end on a stand-in GPU, through both CUDA libraries."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from onnx import TensorProto, helper

from milliflow.engines import open_engine
from milliflow.engines.tensor_rt.engine import TensorRTEngine
from milliflow.errors import EngineError
from tests.edge.engines import doubles
from tests.edge.engines.bundles import assert_follows_reference, assert_takes_over, make_model
from tests.edge.engines.doubles.driver import OUT_OF_MEMORY


@pytest.mark.parametrize("cuda_graph", [True, False])
@pytest.mark.parametrize("batch", [1, 4])
def test_state_carries_from_step_to_step_until_reset(device, bundle, batch, cuda_graph):
    with closing(open_engine(bundle, "tensorrt", batch=batch, cuda_graph=cuda_graph)) as engine:
        assert (engine.name, engine.uses_cuda_graph) == ("tensorrt", cuda_graph)
        assert not any(array.any() for array in engine.inputs.values())
        assert_follows_reference(engine, batch)
        engine.reset()
        assert_follows_reference(engine, batch)


@pytest.mark.parametrize("names", [("tensorrt", "onnxruntime"), ("onnxruntime", "tensorrt")])
def test_state_moves_between_engines(device, bundle, names):
    with (
        closing(open_engine(bundle, names[0])) as one,
        closing(open_engine(bundle, names[1])) as two,
    ):
        assert_takes_over(one, two)


def test_tensorrt_11_is_driven_with_its_own_flag_bits(device, bundle, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", doubles.load_tensorrt(device.driver, "11.4.0.106"))
    with closing(open_engine(bundle, "tensorrt")) as engine:
        assert_follows_reference(engine)


def test_fp16_builds_the_fp16_graph(device, bundle):
    open_engine(bundle, "tensorrt", "fp16").close()
    assert device.trt._builds == [bundle.graph("fp16", 1).read_bytes()]


def test_a_step_is_one_launch_and_one_wait(device, bundle):
    with closing(open_engine(bundle, "tensorrt")) as engine:
        before = device.driver.calls.copy()
        engine.run()
        calls = ["cuCtxPushCurrent", "cuGraphLaunch", "cuStreamSynchronize", "cuCtxPopCurrent"]
        assert device.driver.calls - before == dict.fromkeys(calls, 1)


@pytest.mark.parametrize(
    "failure", ["cuStreamBeginCapture", "refused to capture", "cuGraphInstantiateWithFlags"]
)
def test_a_failed_capture_falls_back_to_plain_steps_and_says_why(device, bundle, caplog, failure):
    if failure.startswith("cu"):
        device.driver.failing[failure] = (0, OUT_OF_MEMORY)
    else:
        device.trt._refuse.add("capture")
    with closing(open_engine(bundle, "tensorrt")) as engine:
        assert not engine.uses_cuda_graph
        assert_follows_reference(engine)
    assert "without a CUDA graph" in caplog.text
    assert failure in caplog.text


def test_an_engine_opened_on_one_thread_runs_on_another(device, bundle):
    with closing(open_engine(bundle, "tensorrt")) as engine, ThreadPoolExecutor(1) as pool:
        pool.submit(assert_follows_reference, engine).result()


def test_engines_are_independent_and_close_in_any_order(device, bundle):
    first, second = open_engine(bundle, "tensorrt"), open_engine(bundle, "tensorrt", batch=4)
    assert_follows_reference(first)
    first.close()
    assert_follows_reference(second, 4)
    second.close()


def test_closing_frees_the_device_but_arrays_still_held_stay_valid(device, bundle):
    engine = open_engine(bundle, "tensorrt")
    flow = engine.run()["flow"]
    expected = flow.copy()
    engine.close()
    engine.close()
    assert device.driver.leaks() == {"host": 3}
    for method in (engine.run, engine.reset):
        with pytest.raises(EngineError, match="closed"):
            method()
    del engine, method
    assert device.driver.leaks() == {"host": 1}
    np.testing.assert_array_equal(flow, expected)


def test_a_forgotten_engine_frees_everything(device, bundle):
    open_engine(bundle, "tensorrt")
    assert device.driver.leaks() == {}


@pytest.mark.parametrize("step", ["parse", "build", "start", "bind", "run"])
def test_a_refusal_gives_tensorrts_reason(device, bundle, cache_folder, step):
    device.trt._refuse.add(step)
    with pytest.raises(EngineError, match=f"TensorRT cannot .*: refused to {step}$"):
        open_engine(bundle, "tensorrt")
    assert not cache_folder.exists()


@pytest.mark.parametrize(("function", "after"), [("cuMemAlloc", 2), ("cuMemHostAlloc", 1)])
def test_running_out_of_memory_is_an_engine_error(device, bundle, function, after):
    device.driver.failing[function] = (after, OUT_OF_MEMORY)
    with pytest.raises(EngineError, match=r"OUT_OF_MEMORY|CUDA error 2"):
        open_engine(bundle, "tensorrt")


def test_a_gpu_fault_is_an_engine_error_and_closing_still_works(device, bundle):
    with closing(open_engine(bundle, "tensorrt")) as engine:
        device.driver.dead = True
        with pytest.raises(EngineError, match="cuGraphLaunch failed"):
            engine.run()
    assert device.driver.leaks().keys() <= {"device", "host", "streams", "graphs"}


def test_a_gpu_that_will_not_start_names_the_groups(device, bundle):
    device.driver.failing["cuInit"] = (0, 999)
    with pytest.raises(EngineError, match=r"cannot use the GPU.*video and render"):
        open_engine(bundle, "tensorrt")


def plan_of_negation(shape, dtype=TensorProto.FLOAT):
    nodes = [helper.make_node("Neg", ["x"], ["y"])]
    return b"10.3.0|0|" + make_model(nodes, {"x": shape}, {"y": shape}, dtype=dtype)


def test_a_graph_needs_no_state(device):
    with closing(TensorRTEngine(device.trt, plan_of_negation((1, 2)))) as engine:
        engine.inputs["x"][:] = [1, 2]
        assert engine.run()["y"].tolist() == [[-1, -2]]


@pytest.mark.parametrize(
    ("shape", "dtype"), [(("batch", 2), TensorProto.FLOAT), ((1, 2), TensorProto.INT32)]
)
def test_dynamic_and_integer_tensors_are_refused(device, shape, dtype):
    with pytest.raises(EngineError, match="x is not float32 with a static shape"):
        TensorRTEngine(device.trt, plan_of_negation(shape, dtype))
