import json
import shutil

import pytest

from milliflow import InputError
from milliflow.bundle import SHIPPED, Bundle, shipped_models
from milliflow.roles import DETECTOR


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED / "ti", tmp_path / "model")


@pytest.mark.parametrize("name", shipped_models())
def test_a_shipped_model_is_whole_small_and_has_a_card(name):
    bundle = Bundle.open(name)
    assert bundle.manifest.sensor == name
    assert sum(path.stat().st_size for path in bundle.folder.iterdir()) <= 5_000_000
    assert (bundle.folder / "README.md").is_file()


@pytest.mark.parametrize("name", ["fp32-batch1.onnx", "weights.safetensors", "manifest.json"])
def test_a_cut_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:500])
    with pytest.raises(InputError, match="damaged") as error:
        Bundle.open(folder)
    assert name in str(error.value)


def test_a_missing_file_is_named(folder):
    (folder / "golden.npz").unlink()
    with pytest.raises(InputError, match=r"golden\.npz is missing"):
        Bundle.open(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99, "novelty": 1}, "Upgrade milliflow"),
        ({"sha256": {"../secret": "0"}}, "damaged"),
        ({"period_s": 0}, "period_s"),
    ],
)
def test_a_manifest_that_cannot_be_used(folder, change, message):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        Bundle.open(folder)


def amend(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_manifest_that_says_version_1_keeps_its_activity_calibration(folder):
    shipped = Bundle.open("ti").manifest
    assert shipped.format_version == 2 and shipped.naming.thresholds
    amend(folder, format_version=1)
    assert Bundle.open(folder).manifest.naming == shipped.naming


def test_the_kind_of_network_decides_the_graphs_and_the_use(folder):
    hashes = Bundle.open(folder).manifest.sha256
    for path in folder.glob("*batch4.onnx"):
        path.unlink()
        del hashes[path.name]
    amend(folder, sha256=hashes)
    with pytest.raises(InputError, match=r"batch4\.onnx is missing"):
        Bundle.open(folder)
    amend(folder, network={"kind": "detector"})
    assert Bundle.open(folder, DETECTOR).role == Bundle.open(folder, role=None).role == DETECTOR
    with pytest.raises(InputError, match=r"is a person detector, .* not a radar model such as ti"):
        Bundle.open(folder)
