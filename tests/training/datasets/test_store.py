import json

import numpy as np
import pytest

from milliflow import InputError
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.datasets.store import Dataset, write_dataset
from tests.training.exercise import ABOUT, sequence


def test_a_sequence_comes_back_whole_and_a_gap_has_no_flow(tmp_path):
    original = sequence(numbers=[0, 1, 2, 5, 6])
    [loaded] = write_dataset(tmp_path / "set", ABOUT, [original]).select(["a"])
    for name, value in vars(original).items():
        np.testing.assert_array_equal(getattr(loaded, name), value)
    assert loaded.valid.reshape(5, 20).all(1).tolist() == [True, True, False, True, False]


def test_a_cut_has_no_label_that_looks_past_it():
    assert sequence().cut(3, 6).valid.reshape(3, 20).any(1).tolist() == [True, True, False]


def test_damage_a_newer_version_and_an_unknown_subject_are_named(tmp_path):
    dataset = write_dataset(tmp_path / "set", ABOUT, [sequence()])
    with pytest.raises(InputError, match="no subject z"):
        dataset.select(["z"])
    (dataset.folder / "a-left_raise.npz").write_bytes(b"PK")
    with pytest.raises(InputError, match=r"a-left_raise\.npz"):
        dataset.select()
    (dataset.folder / "dataset.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        Dataset.open(dataset.folder)


def test_own_data_is_cleaned_or_refused():
    info, frames = sequence().info, list(sequence(numbers=range(4)).frames())
    frames[0].xyz[0, 0] = np.nan
    assert len(Sequence.labelled(info, frames, None).xyz) == 79
    with pytest.raises(InputError, match="increase"):
        Sequence.labelled(info, frames + frames, None)
    with pytest.raises(InputError, match="shape"):
        Sequence.labelled(info, frames, np.zeros((3, 14, 3)))
