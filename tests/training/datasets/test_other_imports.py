import json

import numpy as np
import pytest

from milliflow.body.skeleton import PARTS
from milliflow_training.datasets.store import Dataset
from milliflow_training.train.corpus import as_seen
from tests.training import exercise

RECORD = "header:\n  stamp:\n    secs: 5\n    nsecs: 0\npoint_id: {}\nx: {}\ny: 0.5\nz: 0.0\n"
RECORD += "velocity: 0.0\nintensity: 9.0\n---\n"


def test_the_authors_format_keeps_its_labels_splits_and_mask(cli, tmp_path):
    exercise.write_as_authors(tmp_path / "raw")
    assert cli("import", "milliflow", tmp_path / "raw", "--out", tmp_path / "set")[0] == 0
    dataset = Dataset.open(tmp_path / "set")
    sides = {(info.subject, info.split) for info in dataset.sequences}
    assert sides == {("a", "train"), ("d", "train"), ("b", "val"), ("c", "test")}
    assert {info.activity for info in dataset.sequences} == {"left", "right"}
    for info in dataset.sequences:
        found = dataset.load(info)
        made = exercise.sequence(info.subject, f"{info.activity}_raise", range(len(found)))
        masked = (np.arange(len(made.xyz)) % 20 == 0) & (info.split == "train")
        np.testing.assert_array_equal(found.xyz, made.xyz)
        np.testing.assert_array_equal(found.valid, made.valid & ~masked)
        np.testing.assert_allclose(found.flow[found.valid], made.flow[found.valid], atol=1e-6)
        np.testing.assert_array_equal(found.part[found.valid], made.part[found.valid])
    assert set(found.part) == {-1, *range(len(PARTS))}


@pytest.mark.parametrize(
    "content",
    ['{"pc1": [[1, 2', "[]", json.dumps({"pc1": [[0, 1, 0, 1, 0]], "pc2": [], "gt": []})],
)
def test_a_damaged_pair_is_named(cli, tmp_path, content):
    path = tmp_path / "raw/train/a/bow_1/pair_7.json"
    path.parent.mkdir(parents=True)
    path.write_text(content)
    status, _, errors = cli("import", "milliflow", tmp_path / "raw", "--out", tmp_path / "set")
    assert (status, "pair_7.json" in errors, (tmp_path / "set").exists()) == (2, True, False)


def test_radhar_is_renamed_and_merges_to_10_hz_without_leakage(cli, tmp_path):
    text = (RECORD.format(0, 2.0) + RECORD.format(1, 0.05).replace("0.5", "0.0")) * 30
    for name in ("Train/jack/a 1.txt", "Test/squats/a 1.txt"):
        (tmp_path / "Data" / name).parent.mkdir(parents=True)
        (tmp_path / "Data" / name).write_text(text)
    assert cli("import", "radhar", tmp_path, "--out", tmp_path / "set")[0] == 0
    dataset = Dataset.open(tmp_path / "set")
    found = [(info.split, info.activity) for info in dataset.sequences]
    assert found == [("test", "squat"), ("train", "jumping_jacks")]
    seen = as_seen(dataset.load(dataset.sequences[0]), 0.1)
    assert [frame.xyz.tolist() for frame in seen.frames()] == [[[-0.5, 2, 0]] * 3] * 10

    (tmp_path / "Data/Train/jack/a 1.txt").write_text(text + text.replace("x: 2.0", "x: ?"))
    status, _, errors = cli("import", "radhar", tmp_path, "--out", tmp_path / "other")
    assert (status, "a 1.txt" in errors) == (2, True)
