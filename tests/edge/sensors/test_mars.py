import h5py
import numpy as np
import pytest

from milliflow import InputError, read
from milliflow.sensors.mars import read_mars


def test_frames_span_the_blocks_that_are_read(tmp_path):
    table = np.ones((8, 40_000))
    table[0] = np.arange(40_000) // 33 * 2
    with h5py.File(tmp_path / "a.mat", "w") as file:
        file["radar_data_cropped"] = table
    frames = list(read_mars(tmp_path / "a.mat"))
    assert [len(frame.xyz) for frame in frames] == [33] * 1212 + [4]
    assert (frames[5].number, frames[5].time_s) == (10, 1.0)


def test_other_mat_files_are_refused(tmp_path):
    (tmp_path / "old.mat").write_bytes(b"MATLAB 5.0 MAT-file")
    h5py.File(tmp_path / "other.mat", "w").close()
    for name, message in (("old.mat", "MATLAB 7.3"), ("other.mat", "not a MARS recording")):
        with pytest.raises(InputError, match=message):
            next(read_mars(tmp_path / name))


def test_the_real_mat_and_csv_agree(data):
    folder = data / "mars/synced_data/wooutlier/subject3"
    text = next(read(folder / "timesplit/radar_data_test.csv"))
    binary = next(f for f in read_mars(folder / "radar_data1.mat") if f.number == text.number)
    assert text.time_s is None
    for name in ("xyz", "doppler", "intensity"):
        np.testing.assert_allclose(getattr(text, name), getattr(binary, name), atol=1e-3)
