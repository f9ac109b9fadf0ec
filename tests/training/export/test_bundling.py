import json

import numpy as np
import onnx
import pytest

from milliflow.bundle import SHIPPED, Bundle, shipped_models
from milliflow.engines import open_engine
from milliflow.engines.onnx_runtime import OnnxRuntimeEngine
from milliflow_training.export import graphs
from milliflow_training.export.bundling import export
from milliflow_training.train.checkpoint import Checkpoint
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.kinds import read_recipe
from milliflow_training.train.trainer import train
from tests.scenes import CONFIRMED, stream, write_csv
from tests.training import exercise


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    recipe = exercise.write(folder, steps=2)
    recipe.write_text(recipe.read_text().replace("points = 24", "points = 72"))
    train(read_recipe(recipe), folder / "run", Distributed())
    return folder


def test_from_a_run_to_results_and_scores(cli, folder, tmp_path):
    model, report = tmp_path / "model", tmp_path / "report"
    assert cli("export", folder / "run", "--out", model)[0] == 0
    assert Bundle.open(model).manifest.classes == exercise.CLASSES
    assert str(folder) not in (model / "manifest.json").read_text()
    assert cli("export", folder / "run", "--out", model)[0] == 2
    for path in model.glob("*.onnx"):
        nodes = onnx.load(path).graph.node
        assert len({node.name for node in nodes} - {""}) == len(nodes)
        assert "LayerNormalization" not in {node.op_type for node in nodes}

    recording = write_csv(tmp_path / "walk.csv", stream(range(CONFIRMED + 5), points=80))
    status, out, _ = cli("run", recording, "--model", model, "--precision", "fp16")
    kept = [len(json.loads(line)["points"]) for line in out.splitlines()]
    assert (status, kept[CONFIRMED:]) == (0, [72] * 5)

    status, out, _ = cli("evaluate", model, folder / "data", "--out", report, "--json")
    assert (status, json.loads(out)["subjects"], json.loads(out)["frames"]) == (0, ["b"], 240)
    pictures = {path.stem for path in report.glob("*.png")}
    assert pictures == {"activities", "parts", "flow", "errors", "learning"}
    status, _, errors = cli("evaluate", model, folder / "data", "--subjects", "a")
    assert (status, "--allow-seen" in errors) == (2, True)


def test_small_graphs_take_the_steps_that_fit_and_change_no_output(folder, monkeypatch):
    bundle = export(Checkpoint.load(folder / "run"), folder / "small")
    rng, slots, run = np.random.default_rng(0), [], OnnxRuntimeEngine.run
    for batch in bundle.role.batch_sizes:
        engine = open_engine(bundle, "onnxruntime", batch=batch)
        large = OnnxRuntimeEngine(bundle.graph("fp32", batch))
        with monkeypatch.context() as patch:
            patch.setattr(
                OnnxRuntimeEngine,
                "run",
                lambda one: slots.append(one.inputs["mask"].shape[1]) or run(one),
            )
            for step, count in enumerate([5, 32, 33, 32, 0, 9, 70, 3, 64, 20, 20, 65]):
                given = large.inputs
                given["points"][:] = rng.normal(0, 0.3, given["points"].shape)
                given["mask"][-1] = np.arange(given["mask"].shape[1]) < count
                given["context"][:, :3] = 0.1, 1, 1
                for name, values in given.items():
                    engine.inputs[name][:] = values
                if step in (5, 7):
                    engine.set_state(engine.state())
                outputs = engine.run()
                for name, expected in run(large).items():
                    np.testing.assert_allclose(outputs[name], expected, atol=1e-5)
    single = [32, 32, 64, 64, 32, 32, 72, 72, 64, 64, 32, 72]
    assert slots == single + [32 if count == 32 else 72 for count in single]


def test_a_graph_whose_state_is_wrong_writes_no_bundle(cli, folder, tmp_path, monkeypatch):
    honest = graphs.trace

    def forgetful(stepper, batch):
        model = honest(stepper, batch)
        node = next(node for node in model.graph.node if "state_out.hidden" in node.output)
        node.input[1] = "state_in.hidden"
        return model

    monkeypatch.setattr(graphs, "trace", forgetful)
    status, _, errors = cli("export", folder / "run", "--out", tmp_path / "model")
    assert (status, "differs from PyTorch" in errors, list(tmp_path.iterdir())) == (1, True, [])


@pytest.mark.parametrize("name", shipped_models())
def test_shipped_graphs_are_static_self_contained_opset_17(name):
    for path in (SHIPPED / name).glob("*.onnx"):
        model = onnx.shape_inference.infer_shapes(onnx.load(path, load_external_data=False))
        assert [item.version for item in model.opset_import] == [17]
        assert not any(tensor.external_data for tensor in model.graph.initializer)
        for value in (*model.graph.input, *model.graph.output):
            assert np.all([dim.dim_value for dim in value.type.tensor_type.shape.dim])
        kinds = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
        products = [kinds[node.output[0]] for node in model.graph.node if node.op_type == "MatMul"]
        assert (onnx.TensorProto.FLOAT16 in products) == path.name.startswith("fp16")
