import json
from dataclasses import fields, replace

import numpy as np
import pytest

from milliflow import InputError
from milliflow.subtle import Window
from milliflow.subtle.store import read_windows, write_windows
from tests.edge.subtle.drives import BOX, vehicle


@pytest.fixture
def windows():
    return [replace(vehicle(0.0), track="é", time_s=1.5, scan_from_box=BOX), vehicle(0.15)]


@pytest.fixture
def path(tmp_path, windows):
    write_windows(tmp_path / "windows.npz", {"name": "mine"}, windows)
    return tmp_path / "windows.npz"


def test_windows_come_back_as_they_were_written(path, windows):
    about, found = read_windows(path)
    assert about == {"name": "mine", "sensor": "lidar"}
    for before, after in zip(windows, found, strict=True):
        for field in fields(Window):
            np.testing.assert_array_equal(getattr(after, field.name), getattr(before, field.name))


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("windows", lambda _: json.dumps({"format_version": 2}), "Upgrade milliflow"),
        ("windows", lambda _: "{", "not a whole file"),
        ("points", lambda points: points[:-1], "not a whole file"),
        ("points", lambda points: points * np.nan, "not a whole file"),
        ("points", lambda points: points.astype(object), "not a whole file"),
        ("offsets", lambda offsets: offsets[:, [0, 2, 1, 3, 4, 5]], "not a whole file"),
        ("size", lambda size: size * 100, "not a whole file"),
        ("track", lambda _: [1, 2], "not a whole file"),
    ],
)
def test_a_file_that_is_invalid_or_newer_is_refused(path, name, spoil, message):
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **arrays | {name: spoil(arrays[name])})
    with pytest.raises(InputError, match=message):
        read_windows(path)


@pytest.mark.parametrize("length", [0, 3, 5000, -10])
def test_a_cut_file_is_refused(path, length):
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match="not a whole file"):
        read_windows(path)


def test_no_windows_make_no_file(tmp_path):
    with pytest.raises(InputError, match="at least 1 window"):
        write_windows(tmp_path / "windows.npz", {}, [])
