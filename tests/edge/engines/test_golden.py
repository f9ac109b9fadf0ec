import numpy as np
import pytest

from milliflow.bundle import Bundle, shipped_models
from milliflow.engines import open_engine
from milliflow.engines.golden import TOLERANCE, check_golden
from milliflow.errors import EngineError
from milliflow.roles import PERSON_MODEL
from tests.edge.engines.bundles import assert_follows_reference, make_bundle


@pytest.mark.parametrize("batch", PERSON_MODEL.batch_sizes)
def test_a_right_engine_passes_whatever_its_state_and_is_left_reset(bundle, batch):
    engine = open_engine(bundle, "onnxruntime", batch=batch)
    assert_follows_reference(engine, batch)
    assert check_golden(engine, bundle, "fp32") < 1e-5
    assert not any(array.any() for array in engine.inputs.values())
    assert_follows_reference(engine, batch)


@pytest.mark.parametrize("batch", PERSON_MODEL.batch_sizes)
@pytest.mark.parametrize("precision", PERSON_MODEL.precisions)
@pytest.mark.parametrize("model", shipped_models())
def test_every_shipped_graph_passes(model, precision, batch):
    shipped = Bundle.open(model)
    engine = open_engine(shipped, "onnxruntime", precision, batch)
    assert check_golden(engine, shipped, precision) <= TOLERANCE[precision]


def test_the_largest_error_is_held_to_the_tolerance_of_the_precision(tmp_path):
    def nudge(golden):
        golden["out.score"][5, 2] -= 0.01

    nudged = make_bundle(tmp_path / "bundle", edit_golden=nudge)
    engine = open_engine(nudged, "onnxruntime")
    assert check_golden(engine, nudged, "fp16") == pytest.approx(0.01, abs=1e-5)
    with pytest.raises(EngineError, match=r"score is off by 0\.01 at step 5.*fp32 allows 0\.001"):
        check_golden(engine, nudged, "fp32")
    assert_follows_reference(engine)


def spoil(engine, change):
    run = engine.run

    def spoilt():
        outputs = run()
        change(outputs["flow"])
        return outputs

    engine.run = spoilt
    return engine


@pytest.mark.parametrize("slot", range(4))
@pytest.mark.parametrize(("value", "problem"), [(9, "off by"), (np.nan, "NaN"), (np.inf, "NaN")])
def test_one_wrong_value_in_any_slot_fails(bundle, slot, value, problem):
    engine = open_engine(bundle, "onnxruntime", batch=4)
    spoil(engine, lambda flow: flow[slot, 6, 2:].fill(value))
    with pytest.raises(EngineError, match=f"flow is {problem}"):
        check_golden(engine, bundle, "fp16")


def test_slots_that_leak_into_each_other_fail(bundle):
    engine = open_engine(bundle, "onnxruntime", batch=4)
    spoil(engine, lambda flow: np.copyto(flow[3], flow[0]))
    with pytest.raises(EngineError, match="flow is off by"):
        check_golden(engine, bundle, "fp32")


@pytest.mark.parametrize(
    "edit",
    [
        lambda golden: golden.pop("out.flow"),
        lambda golden: golden.pop("in.step"),
        lambda golden: golden.update({"out.score": golden["out.score"][:, :1]}),
        lambda golden: golden.update({"out.score": golden["out.score"][:2]}),
        lambda golden: golden.update({name: array[:0] for name, array in golden.items()}),
    ],
)
def test_a_sequence_that_does_not_cover_the_graph_cannot_pass(tmp_path, edit):
    edited = make_bundle(tmp_path / "bundle", edit_golden=edit)
    with pytest.raises(EngineError, match="Export the model again"):
        check_golden(open_engine(edited, "onnxruntime"), edited, "fp32")
