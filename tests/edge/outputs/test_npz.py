import errno
import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from milliflow import Frame, Pipeline
from milliflow.outputs import npz
from milliflow.streams import to_results
from tests.scenes import stream, write_csv


@pytest.mark.parametrize(("period_s", "points"), [(0.1, 30), (0.033, 30), (0.05, 200)])
def test_each_point_is_the_sources_row_through_cropping_merging_and_subsampling(
    cli, tmp_path, period_s, points
):
    frames = stream(range(60), period_s, points=points, velocity=(0.3, 0, 0))
    frames[7].xyz[3, 0] = np.nan
    path = write_csv(tmp_path / "in.csv", frames)
    assert cli("run", path, "--out", tmp_path / "out.npz", "--set", "region.z_m=[-0.5,2]")[0] == 0
    rows, arrays = np.loadtxt(path, delimiter=",", skiprows=1), np.load(tmp_path / "out.npz")
    joined = rows[arrays["source_index"]]
    assert 0 < len(joined) < len(rows)
    measured = np.column_stack([arrays[name] for name in ("points", "doppler", "intensity")])
    np.testing.assert_allclose(measured, joined[:, 2:], atol=1e-4)
    assert (joined[arrays["offsets"][:-1], 0] == arrays["frame"]).all()


def test_the_arrays_are_numeric_and_say_what_the_lines_say(cli, tmp_path):
    path = write_csv(tmp_path / "in.csv", stream(range(40), velocity=(0.7, 0, 0)))
    assert cli("run", path, "--out", tmp_path / "a.npz", "--out", tmp_path / "a.jsonl")[0] == 0
    arrays = {
        name: pytest.importorskip("torch").from_numpy(a).numpy()
        for name, a in np.load(tmp_path / "a.npz").items()
    }
    names = json.loads(arrays["names"].tobytes())
    lines = list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
    assert arrays["format_version"].tolist() == [1]
    assert arrays["time_s"] == pytest.approx([line["time_s"] for line in lines])
    assert [names["state"][n] for n in arrays["state"]] == [line["state"] for line in lines]
    assert np.diff(arrays["people_offsets"]).tolist() == [len(line["people"]) for line in lines]
    line, rows, row = lines[30], slice(*arrays["offsets"][30:32]), arrays["people_offsets"][30]
    np.testing.assert_allclose(arrays["flow"][rows], line["flow"], atol=1e-4)
    assert [names["part"][n] for n in arrays["part"][rows]] == line["part"]
    assert arrays["person"][rows].tolist() == line["person"]
    [person] = line["people"]
    joints = [person["joints"][name] for name in names["joints"]]
    np.testing.assert_allclose(arrays["joints"][row], joints, atol=1e-4)
    assert [names[key][arrays[key][row]] for key in ("posture", "activity")] == [
        person["posture"],
        person["activity"],
    ]
    assert np.isnan(arrays["flow"][arrays["offsets"][-2] :]).all()
    assert sorted(one.name for one in tmp_path.iterdir()) == ["a.jsonl", "a.npz", "in.csv"]


def test_a_2d_source_and_a_fault_have_placeholders(tmp_path):
    frames = [Frame(f.time_s, f.xyz * (1, 1, 0), None, f.doppler) for f in stream(range(30))]
    output = npz.ResultArrays(tmp_path / "a.npz", tuple)
    with Pipeline.load("ti") as pipeline:
        for result in [*to_results(frames, pipeline), pipeline.fault(3.0, "unplugged")]:
            output.write_result(result)
    output.close()
    arrays = np.load(tmp_path / "a.npz")
    assert {*arrays["posture"], *arrays["activity"], *arrays["part"], arrays["frame"][-1]} == {-1}
    assert np.isnan(arrays["joints"]).all() and np.isnan(arrays["intensity"]).all()


@pytest.fixture(scope="module")
def result():
    with Pipeline.load("ti") as pipeline:
        return list(to_results(stream(range(20), points=100), pipeline))[-2]


def test_memory_stays_flat(tmp_path, result):
    output = npz.ResultArrays(tmp_path / "a.npz", lambda: [result.people[0].activity])
    tracemalloc.start()
    for number in range(2000):
        output.write_result(replace(result, frame=number))
    output.close()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "a.npz").stat().st_size / 5


def test_a_full_disk_leaves_the_older_file_and_says_why(tmp_path, result, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "a.npz").write_text("older")
    output = npz.ResultArrays(path, lambda: [result.people[0].activity])
    output.write_result(result)
    monkeypatch.setattr(npz.shutil, "copyfileobj", full)
    output.close()
    assert (output.failure, path.read_text()) == ("No space left on device", "older")
    assert list(tmp_path.iterdir()) == [path]
