"""The shipped models on simulated people who hardly move."""

import numpy as np
import pytest

from milliflow import Pipeline
from milliflow.streams import to_results
from milliflow_training.datasets.store import Dataset


@pytest.mark.parametrize(("motion", "state"), [("wave", "active"), ("stand_still", "still")])
def test_a_wave_is_active_and_neither_it_nor_standing_is_counted(cli, tmp_path, motion, state):
    flags = "--people", 1, "--seed", 903, "--seconds", 5, "--motions", motion
    assert cli("simulate", tmp_path / "set", *flags)[0] == 0
    dataset = Dataset.open(tmp_path / "set")
    with Pipeline.load("vayyar") as pipeline:
        results = list(to_results(dataset.load(dataset.sequences[0]).frames(), pipeline))
    seen = [(one.activity, one.state, one.repetitions) for r in results[40:] for one in r.people]
    assert np.mean([item == (motion, state, None) for item in seen]) > 0.9
