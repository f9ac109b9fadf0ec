import gzip
import json
import pickle

import numpy as np
import pytest

import milliflow
from milliflow import Config, InputError
from tests.edge.sensors import forms


def read(path, columns=None):
    return list(milliflow.read(path, Config(sensor={"columns": columns})))


def written(form, folder, scene):
    folder.mkdir()
    return form(folder, scene)


def assert_same_points(frames, scene):
    assert [len(frame.xyz) for frame in frames] == [len(points) for points in scene]
    for frame, points in zip(frames, scene, strict=True):
        np.testing.assert_allclose(frame.xyz, points[:, :3], atol=1e-5)
        np.testing.assert_allclose(frame.doppler, points[:, 3], atol=1e-5)
        np.testing.assert_allclose(frame.intensity, points[:, 4], atol=0.1)


@pytest.mark.parametrize("form", forms.FORMS, ids=lambda form: form.__name__)
def test_every_form_gives_the_scene(form, tmp_path):
    for seed in range(3):
        scene = forms.scene(seed, frames=12)
        frames = read(written(form, tmp_path / str(seed), scene), forms.COLUMNS.get(form))
        assert_same_points(frames, scene)
        if form in forms.TIMED:
            assert np.diff([f.time_s for f in frames]) == pytest.approx([0.1] * 11, abs=1e-4)


@pytest.mark.parametrize(
    "form",
    [
        forms.numbered_columns,
        forms.numbered_columns_ragged,
        forms.list_cells,
        forms.json_frames,
        forms.cloud_in_a_cell,
        forms.file_for_each_frame,
        forms.csv_for_each_frame,
        forms.ti_replay,
        forms.echo_of_point_lists,
        forms.npy,
        forms.npy_for_each_frame,
        forms.matlab5_cells,
        forms.matlab5_structs,
        forms.rows_longer_than_the_header,
        forms.unquoted_lists_beside_a_position,
        forms.npz_with_an_array_for_each_frame,
    ],
    ids=lambda form: form.__name__,
)
def test_empty_frames_are_kept(form, tmp_path):
    scene = forms.scene(0)
    scene[0] = scene[3] = np.empty((0, 5))
    assert_same_points(read(form(tmp_path, scene), forms.COLUMNS.get(form)), scene)


@pytest.mark.parametrize(
    "form",
    [forms.point_rows, forms.list_cells, forms.echo, forms.structured_npy, forms.matlab73],
    ids=lambda form: form.__name__,
)
def test_frames_span_the_blocks_that_are_read(form, tmp_path):
    scene = forms.scene(0, frames=40, points=(300, 400))
    frames = read(form(tmp_path, scene))
    assert_same_points(frames, scene)


@pytest.mark.parametrize("form", forms.FORMS, ids=lambda form: form.__name__)
@pytest.mark.filterwarnings("error")
def test_damage_gives_frames_or_a_message(form, tmp_path):
    rng, source = np.random.default_rng(0), form(tmp_path, forms.scene(0, frames=4))
    files = sorted(tmp_path.iterdir())
    for _ in range(12):
        path = files[rng.integers(len(files))]
        whole = path.read_bytes()
        start = rng.integers(len(whole) + 1)
        junk = rng.choice(np.frombuffer(b'\n",-[9e x\0\xff', "u1"), rng.integers(4)).tobytes()
        path.write_bytes(whole[:start] + junk + whole[start + rng.choice([0, 1, 20, 10**6]) :])
        try:
            assert read(source, forms.COLUMNS.get(form))
        except InputError as error:
            assert str(tmp_path) in str(error) or "sensorPosition" in str(error)
        path.write_bytes(whole)


def test_the_command_line_takes_columns(tmp_path, cli):
    scene = forms.scene(0)
    path = forms.no_header(tmp_path, scene)
    assert "--columns" in cli("convert", path, "-")[2]
    assert "fits the 9 names" in cli("convert", path, "-", "--columns", "frame,_,_,_,_,_,x,y,z")[2]
    _, out, _ = cli("convert", path, "-", "--columns", "frame, _, x, y, z")
    np.testing.assert_allclose(json.loads(out.splitlines()[1])["points"], scene[1][:, :3])


def test_columns_replace_a_misleading_header(tmp_path):
    path = forms.text_file(tmp_path, "frame,posX,posY,posZ\n1,0,30,2\n")
    [frame] = read(path, "frame,elevation_deg,azimuth_deg,range")
    np.testing.assert_allclose(frame.xyz, [[1, 3**0.5, 0]], atol=1e-6)


def test_a_folder_keeps_its_numbers_and_their_gaps(tmp_path):
    forms.npy_for_each_frame(tmp_path, forms.scene(0))
    (tmp_path / "frame9.npy").unlink()
    (tmp_path / "notes_2024.txt").write_text("Walking")
    assert [frame.number for frame in read(tmp_path)] == [5, 6, 7, 8, 10, 11, 12]


def test_a_folder_of_two_series_or_none_is_refused(tmp_path):
    with pytest.raises(InputError, match="numbered files"):
        read(tmp_path)
    for name in ("walk1.csv", "walk2.csv", "sit1.csv", "sit2.csv"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=r"sitN\.csv, walkN\.csv"):
        read(tmp_path)


def test_a_replay_that_was_being_saved_costs_only_its_last_file(tmp_path):
    last = forms.ti_replay(tmp_path, forms.scene(0)) / "replay_3.json"
    last.write_text(last.read_text()[:300])
    assert [frame.number for frame in read(tmp_path)] == list(range(1, 7))


def test_a_damaged_frame_number_in_a_replay_is_mended(tmp_path):
    path = forms.ti_replay(tmp_path, forms.scene(0)) / "replay_2.json"
    path.write_text(path.read_text().replace('"frameNum": 5', f'"frameNum": {5 + 2**20}'))
    assert [frame.number for frame in read(tmp_path)] == list(range(1, 9))


def test_a_replay_leaves_out_frames_that_the_visualiser_could_not_parse(tmp_path, caplog):
    path = forms.ti_replay(tmp_path, forms.scene(0, frames=3)) / "replay_1.json"
    path.write_text(path.read_text().replace('"error": 0', '"error": 2', 1))
    (tmp_path / "replay_2.json").touch()
    assert [frame.number for frame in read(tmp_path)] == [2, 3]
    assert "replay_2.json is cut short" in caplog.text


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([np.ones((2, 5)), np.ones((3, 5))], object), "pickled"),
        (np.ones((4, 5, 64)), "3 to 16 columns"),
        (np.ones((4, 330)), "a column for each point"),
        (np.ones((4, 8, 5), complex), "real numbers"),
        (np.full((9, 5), [0.1, 2, 0.3, 0, 9]), "no frame or time column"),
        (np.full((4, 8, 5), [2.1, 0.3, 0.1, 0, 9]), "range, azimuth and elevation"),
        (np.full((4, 8, 5), [2.1, -0.3, 0.1, 0, 9]), "--columns"),
        (np.full((4, 8, 5), [7, 2.3, 0.1, 0, 9]), "whole numbers"),
        (np.full((4, 8, 3), [250.5, 2000, 400]), "metres"),
        (np.full((3, 10, 64, 5), [0.1, 2, 0.3, 0, 9]), "clips"),
        (np.full((1, 10, 8, 5), [0.1, 2, 0.3, 0, 9]), "clips"),
        (np.zeros((1, 100_001, 3), "f2"), "100,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_array_that_is_not_points_is_refused(array, message, tmp_path):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pkl", pickle.dumps([1]), "pickle"),
        ("a.csv.gz", gzip.compress(b"frame,x,y,z"), "compressed"),
        ("a.xlsx", b"PK\x03\x04" + bytes(40), "workbook"),
        ("a.json", b'{\n  "frames": []}', "not a replay"),
        ("a.json", b'{"data": [{"frameData": {"trackData": [[1, 0, 2, 0]]}}]}', "Tracks alone"),
        ("a.json", b'{"data": [{"frameData": {"pointCloud": [[1, ', "cut short"),
        ("a.json", b'[{"frame": 1, "points": [{"x": 0, "y": 2, "z": 0}]}]', "none inside them"),
        ("a.json", b'[{"frame": 1, "x": [0], "y": [2], "z": [0]}, {"fr', "cut short"),
        ("a.txt", b"frame: 1\n" + b"point_id: 0 x: 0.2 y: 2.0 z: 0.4\n" * 2, "names among"),
        ("a.csv", b"elev, azim, range, 0.1, 0.2, 2.5\nTID,x,y\n" * 2, "names among"),
        ("a.log", b"12:00:00 x=0.2, y=2.0, z=0.4\n", "a name beside each value"),
        ("a.txt", b"[12:00:00]IN<-" + bytes(range(1, 40)).hex(" ").encode(), "hexadecimal"),
        ("a.bin", np.arange(40.0).tobytes(), "no header"),
        ("a.raw", np.arange(40.0).tobytes(), "binary"),
        ("a.txt", b"header:\n  seq: 1\npoint_step: 16\ndata: [1, 2]\n---\n", "PointCloud2"),
        ("a.txt", b"header:\n  seq: 1\ntracks:\n- x: 1\n  y: 2\n  z: 0\n---\n", "tracker's"),
        ("a.mat", b"MATLAB 5.0 MAT-file", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_form_that_is_not_read_gets_its_true_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_files_that_are_loaded_whole_have_limits(tmp_path, monkeypatch):
    monkeypatch.setattr("milliflow.sensors.ti_replay.MAX_BYTES", 100)
    monkeypatch.setattr("milliflow.sensors.matlab5.MAX_BYTES", 100)
    for form in (forms.ti_replay, forms.matlab5):
        with pytest.raises(InputError, match="the limit"):
            read(written(form, tmp_path / form.__name__, forms.scene(0)))
