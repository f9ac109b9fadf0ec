"""Our code against NVIDIA's real software, as far as that goes without a GPU."""

import json
import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, numpy_helper

from milliflow.bundle import SHIPPED
from tests.edge.engines import doubles
from tests.edge.engines.bundles import make_model

SCRIPTS = Path(__file__).with_name("scripts")


@pytest.fixture
def compile_graphs(nvidia, python):
    """For each graph, the size of its plan or else the error."""

    def run(*graphs):
        result = python(SCRIPTS / "compile_graphs.py", *graphs, packages=nvidia("rtx"))
        return dict(zip(graphs, map(json.loads, result.stdout.splitlines()), strict=True))

    return run


def test_the_real_builder_compiles_every_shipped_graph(compile_graphs):
    graphs = sorted(SHIPPED.glob("*/*.onnx"))
    assert graphs, "no model is shipped"
    for graph, outcome in compile_graphs(*graphs).items():
        assert isinstance(outcome, int), outcome
        assert outcome > 0, graph


def test_the_real_builder_compiles_the_paper_network(compile_graphs, tmp_path):
    pytest.importorskip("torch")
    from milliflow_training.export import graphs
    from milliflow_training.networks.paper.config import PaperConfig
    from milliflow_training.networks.paper.flow import FlowNetwork
    from milliflow_training.networks.paper.stepper import PaperStepper

    stepper = PaperStepper(FlowNetwork(PaperConfig(width=0.125)))
    paths = [tmp_path / "fp32.onnx", tmp_path / "fp16.onnx"]
    for path, batch in zip(paths, (1, 4), strict=True):
        path.write_bytes(graphs.finish(graphs.trace(stepper, batch), path.stem))
    assert [type(outcome) for outcome in compile_graphs(*paths).values()] == [int, int]


def test_the_real_parser_and_builder_give_their_reasons(compile_graphs, bundle, tmp_path):
    unreadable, unbuildable = tmp_path / "unique.onnx", tmp_path / "top.onnx"
    nodes = [helper.make_node("Unique", ["x"], ["y"])]
    unreadable.write_bytes(make_model(nodes, {"x": (4,)}, {"y": ("n",)}))
    nodes = [helper.make_node("TopK", ["x", "k"], ["y", "index"])]
    too_many = numpy_helper.from_array(np.array([4000], np.int64), "k")
    unbuildable.write_bytes(make_model(nodes, {"x": (1, 5000)}, {"y": (1, 4000)}, [too_many]))
    outcomes = compile_graphs(unreadable, unbuildable, bundle.graph("fp16", 4))
    assert re.match(r"TensorRT cannot read .*unique\.onnx: .*Unique", outcomes[unreadable], re.S)
    assert re.match(r"TensorRT cannot compile .*top\.onnx: .*3840", outcomes[unbuildable], re.S)
    assert outcomes[bundle.graph("fp16", 4)] > 0


@pytest.mark.parametrize("version", ["10.3", "11.4"])
def test_the_tensorrt_double_matches_the_real_bindings(nvidia, python, version):
    checked = python(SCRIPTS / "compare_bindings.py", packages=nvidia(version)).stdout.split()
    assert {
        "NetworkDefinitionCreationFlag.STRONGLY_TYPED",
        "ILogger.Severity.ERROR",
        "IBuilderConfig.max_aux_streams",
        "IExecutionContext.execute_async_v3",
    } <= set(checked)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc")
@pytest.mark.parametrize("library", ["cuda", "pycuda"])
def test_the_engine_runs_through_the_real_cuda_library(python, bundle, tmp_path, library):
    spec = find_spec(library)
    if spec is None:
        pytest.skip(f"{library} is not installed")
    linked = {
        name.decode()
        for module in Path(spec.submodule_search_locations[0]).glob("_driver*.so")
        for name in re.findall(rb"(?<=\0)cu[A-Z]\w+(?=\0)", module.read_bytes())
    }
    libcuda = doubles.compile_libcuda(tmp_path, unused=linked)
    result = python(SCRIPTS / "drive_cuda.py", library, libcuda, bundle.folder)
    assert "cuMemAlloc failed" in result.stdout
