import json
import shutil

import numpy as np
import pytest
from pyarrow import feather

from milliflow.subtle.store import write_windows
from tests.edge.subtle.drives import vehicle, write_argoverse, write_kitti
from tests.edge.test_cli import without


@pytest.fixture
def kitti(tmp_path):
    return write_kitti(tmp_path / "kitti", vehicle(0.15))


def lines(text):
    return list(map(json.loads, text.splitlines()))


@pytest.mark.parametrize("write", [write_kitti, write_argoverse])
def test_a_creeping_vehicle_in_a_datasets_folder(cli, tmp_path, write):
    status, out, errors = cli("subtle", write(tmp_path / "drive", vehicle(0.15)))
    assert status == 0, errors
    (line,) = lines(out)
    assert (line["track"], line["state"], line["time_s"]) == ("7", "moving", 0)
    np.testing.assert_allclose(line["position"], (12, 4, -1), atol=0.002)
    np.testing.assert_allclose(line["motion"], (0, 0.15, 0), atol=0.06)


def test_it_needs_no_torch(kitti):
    done = without("torch", "subtle", kitti)
    assert [line["state"] for line in lines(done.stdout)] == ["moving"], done.stderr


def test_files_are_written_and_never_replaced_unasked(cli, tmp_path):
    source, out, picture = (tmp_path / name for name in ("in.npz", "out.jsonl", "out.png"))
    write_windows(source, {}, [vehicle(0.0), vehicle(0.15)])
    assert cli("subtle", source, "--out", out, "--picture", picture)[:2] == (0, "")
    assert [line["state"] for line in lines(out.read_text())] == ["static", "moving"]
    assert picture.read_bytes().startswith(b"\x89PNG")
    out.write_text("precious")
    assert (cli("subtle", source, "--out", out)[0], out.read_text()) == (2, "precious")
    assert (cli("subtle", source, "--out", out, "--force")[0], out.read_text()[0]) == (0, "{")


def test_a_folder_of_several_sequences_needs_a_choice(cli, kitti):
    write_kitti(kitti, vehicle(0.0), "0001")
    status, _, errors = cli("subtle", kitti)
    assert (status, "0000, 0001" in errors) == (2, True)
    assert lines(cli("subtle", kitti, "--sequence", "0001")[1])[0]["state"] == "static"


def test_cropped_copies_of_the_scans_are_not_read(cli, kitti):
    before = cli("subtle", kitti)[1]
    for path in shutil.copytree(kitti / "velodyne", kitti / "velodyne_reduced").glob("*/*"):
        path.write_bytes(path.read_bytes()[:160])
    assert cli("subtle", kitti)[1] == before


def test_boxes_without_tracks_are_refused(cli, tmp_path):
    path = write_argoverse(tmp_path, vehicle(0.15)) / "annotations.feather"
    feather.write_feather(feather.read_table(path).drop_columns("track_uuid"), path)
    status, _, errors = cli("subtle", tmp_path)
    assert (status, "track_uuid" in errors) == (2, True)


def relabel(folder, change):
    path = folder / "label_02/0000.txt"
    path.write_text(change(path.read_text()))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "velodyne/0000/000003.bin").write_bytes(b""), "is empty"),
        (lambda folder: (folder / "velodyne/0000/000003.bin").unlink(), "5 scans in a row"),
        (lambda folder: shutil.rmtree(folder / "label_02"), "no tracked boxes"),
        (lambda folder: shutil.rmtree(folder / "oxts"), "no poses"),
        (lambda folder: shutil.rmtree(folder / "calib"), "neither a KITTI"),
        (lambda folder: relabel(folder, lambda s: s.replace("2 7 Car", "2 9 Car")), "no vehicle"),
        (
            lambda folder: relabel(folder, lambda s: s.replace(str(vehicle(0.15).size[0]), "4500")),
            "at most 30 m",
        ),
    ],
)
def test_a_folder_that_cannot_be_judged_leaves_no_output(cli, kitti, tmp_path, spoil, message):
    spoil(kitti)
    status, _, errors = cli("subtle", kitti, "--out", tmp_path / "out.jsonl")
    assert (status, message in errors, list(tmp_path.iterdir())) == (2, True, [kitti]), errors


def test_the_real_kitti_scans(cli, data):
    found = lines(cli("subtle", data / "lidar/kitti_tracking_0000")[1])
    van = [line for line in found if line["track"] == "0"]
    parked = [line["state"] for line in found if line["track"] != "0"]
    assert {(line["state"], line["basis"]) for line in van} == {("moving", "boxes")}
    assert parked.count("static") >= max(20, 4 * parked.count("moving"))


def test_the_real_argoverse_pair_is_too_short(cli, data):
    status, _, errors = cli("subtle", data / "lidar/av2")
    assert (status, "takes 5 scans in a row" in errors) == (2, True)
