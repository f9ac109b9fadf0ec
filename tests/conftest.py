import os
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # The tests run in parallel processes.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings. A source such as `owner/name` is on github.com.

    mars/synced_data       SizheAn/MARS
    radhar/Data.tar.bz2    nesl/RadHAR
    csv/mhomeges-clap.csv  GestureMan/mHomeGes-dataset
    vayyar                 tomer196/MIMO's test/52.mat, as a sweep file
    realsense              realsenseai/librealsense's single_depth_color_640x480.bag
    rosbag                 christopherdoer/reve
    ti-uart                Out-of-box SDK 3: Kanomace/mmWaveGui, giangtin1920/radar_ws and
                           libriIPcko/RadarData_MachineLearning. SDK 2: avstack-lab/lib-rad.
                           xWRL6432: ary-dz/437FinalProj and miscting/pose_detect. 3D people
                           tracking: sijesimochi/Tugas-Akhir-FYS1 and giangtin1920/radar_ws
    field                  A folder of clips for each set in docs/development.md
    mocap                  The shipped models' motion capture, as the arrays of docs/datasets.md
    raw                    mtranssee, mhomeges and accad: a few files of each download
    lidar                  The Argoverse 2 pair and the KITTI scans of docs/benchmarks.md
    """
    if "MILLIFLOW_DATA" not in os.environ:
        pytest.skip("set MILLIFLOW_DATA to a folder of real recordings; see docs/development.md")
    return Path(os.environ["MILLIFLOW_DATA"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def private_state(tmp_path_factory, monkeypatch):
    """No test goes on from the room that the user, or another test, has published."""
    folder = tmp_path_factory.getbasetemp() / "state" / uuid.uuid4().hex
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    return folder


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: `cli("run", path)` gives (status, stdout, stderr)."""
    from milliflow.cli import main

    def call(*args):
        try:
            status = main([str(arg) for arg in args])
        except SystemExit as stop:
            status = stop.code
        return (status, *capsys.readouterr())

    return call
