import shutil

import numpy as np
import pytest

from milliflow import Config, Pipeline
from milliflow.bundle import SHIPPED
from milliflow.inference.inputs import PersonInput
from milliflow.tracking.tracker import TrackedPerson
from tests.scenes import body

STEPS = 30


def visit(person_id, start, stop):
    """A person's inputs, by step."""
    rng, inputs = np.random.default_rng(person_id), {}
    for step in range(start, stop):
        position = np.array([person_id % 5 - 2 + 0.03 * step, 3.0, 0.0])
        xyz, intensity, doppler = body(rng, position, 12)
        tracked = TrackedPerson(person_id, step == start, position, np.array([0.3, 0, 0]), None)
        inputs[step] = PersonInput(tracked, np.float32(np.c_[xyz, doppler, intensity]), None)
    return inputs


def outputs(inference, visits):
    found = {}
    for step in range(STEPS + 1):
        if inference.set_inputs([one[step] for one in visits if step in one], 0.1, paired=True):
            for person_id, estimate in inference.run().items():
                flow = [] if estimate.flow is None else estimate.flow[:12].ravel()
                found.setdefault(person_id, []).extend([*flow, *estimate.activity])
    return found


@pytest.mark.parametrize(("limit", "seed"), [(1, 0), (4, 1), (8, 2), (8, 3)])
def test_company_that_comes_and_goes_changes_nothing_for_anyone(limit, seed):
    """Rows are taken over with no empty step between, and the last person left is in any row."""
    rng, visits = np.random.default_rng(seed), []
    for last in rng.permutation(np.linspace(STEPS, 16, limit).astype(int)):
        start, change = len(visits) // 2, rng.integers(9, 15)
        visits += [visit(len(visits) + 1, start, change), visit(len(visits) + 2, change, last)]
    with Pipeline.load("ti", Config(room={"max_people": limit})) as pipeline:
        together = outputs(pipeline.inference, visits)
        assert len(together) == 2 * limit
        for one in visits:
            ((person_id, alone),) = outputs(pipeline.inference, [one]).items()
            np.testing.assert_allclose(together[person_id], alone, atol=1e-4)


def test_company_arrives_after_the_bundle_has_gone(tmp_path):
    with Pipeline.load(shutil.copytree(SHIPPED / "ti", tmp_path / "model")) as pipeline:
        shutil.rmtree(tmp_path / "model")
        assert len(outputs(pipeline.inference, [visit(1, 0, 9), visit(2, 3, 9)])) == 2
