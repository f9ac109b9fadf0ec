"""ROS bags, RadHAR's text, and `milliflow convert`."""

import json
import subprocess
import sys
import tarfile
from datetime import datetime

import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

import milliflow
from milliflow.errors import InputError
from tests.deploy.radar import streaming
from tests.edge.sensors.packets import facts

EVENING_S = datetime(2027, 1, 4, 23, 59, 59).timestamp()
RECORD = """header:
  seq: 9
  stamp:
    secs: 1561864197
    nsecs:  {}
  frame_id: "ti_mmwave"
point_id: {}
x: 2.0
y: 0.5
z: -0.25
range: 2.07
velocity: 0.75
doppler_bin: 8
bearing: 14.0
intensity: 30.5
---
"""


def write_bag(path, topics, storage=StoragePlugin.SQLITE3, *, stamped=True):
    """Clouds of 2 x 1 big-endian doubles, in padded rows."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    cloud_type, types = "sensor_msgs/msg/PointCloud2", store.types
    names = ("x", "y", "z", "Doppler")
    fields = [types["sensor_msgs/msg/PointField"](n, 8 * i, 8, 1) for i, n in enumerate(names)]
    data = np.array([[2, 0.5, -0.25, 0.75, 99], [3, -1, 0, 0, 99]], ">f8").view("u1").ravel()
    with Writer(path, version=8, storage_plugin=storage) as bag:
        for topic in topics:
            link = bag.add_connection(topic, cloud_type, typestore=store)
            for n in range(3):
                stamp = types["builtin_interfaces/msg/Time"](7 * stamped, n * stamped * 10**8)
                header = types["std_msgs/msg/Header"](stamp, "radar")
                cloud = types[cloud_type](header, 2, 1, fields, True, 32, 40, data, True)
                bag.write(link, (100 + n) * 10**8, store.serialize_cdr(cloud, cloud_type))
    return path


@pytest.mark.parametrize(
    ("storage", "stamped"), [(StoragePlugin.SQLITE3, True), (StoragePlugin.MCAP, False)]
)
def test_a_ros2_bag_is_read_as_a_folder_or_a_file_in_our_axes(storage, stamped, tmp_path):
    folder = write_bag(tmp_path / "bag", ["/radar"], storage, stamped=stamped)
    frames = list(milliflow.read(folder))
    assert frames[1].xyz.tolist() == [[-0.5, 2, -0.25], [1, 3, 0]]
    assert (frames[1].doppler.tolist(), frames[1].intensity) == ([0.75, 0], None)
    assert frames[1].time_s == (7.1 if stamped else 10.1)
    (file,) = [path for path in folder.iterdir() if path.suffix != ".yaml"]
    assert facts(milliflow.read(file)) == facts(frames)


def test_a_bag_with_two_clouds_needs_a_choice(tmp_path, cli):
    bag = write_bag(tmp_path / "bag", ["/lidar", "/radar"])
    status, _, err = cli("convert", bag, "-")
    assert (status, "--topic: /lidar, /radar" in err) == (2, True)
    assert len(cli("convert", bag, "-", "--topic", "radar")[1].splitlines()) == 3


def test_turning_a_bag_twice_is_pointed_out(tmp_path, cli, caplog):
    bag = write_bag(tmp_path / "bag", ["/radar"])
    cli("run", bag)
    assert "x_forward" not in caplog.text
    cli("run", bag, "--set", "mount.x_forward=true")
    assert "x_forward turns it again" in caplog.text


def test_the_real_ros1_bag(data, tmp_path):
    path = data / "rosbag/demo_ti_mmwave_rospkg_format.bag"
    frames = list(milliflow.read(path))
    assert [frame.number for frame in frames] == list(range(109, 521))
    assert frames[0].time_s == pytest.approx(1632233878.936, abs=0.001)
    assert all((frame.xyz[:, 1] >= 0).all() and frame.doppler is not None for frame in frames)
    (tmp_path / "cut.bag").write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(InputError, match="reindex"):
        list(milliflow.read(tmp_path / "cut.bag"))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_echoed_text_with_a_cut_off_last_record(newline, tmp_path):
    records = [RECORD.format(*pair) for pair in [(5000, 0), (6000, 1), (33_000_000, 0), (9, 1)]]
    (tmp_path / "a.txt").write_text("".join(records)[:-7], newline=newline)
    first, second = milliflow.read(tmp_path / "a.txt")
    assert first.xyz.tolist() == [[-0.5, 2, -0.25]] * 2
    assert (second.doppler.tolist(), second.intensity.tolist()) == ([0.75], [30.5])
    assert second.time_s - first.time_s == pytest.approx(0.032995, abs=1e-6)


def test_a_real_radhar_recording_survives_csv(data, tmp_path, cli):
    with tarfile.open(data / "radhar/Data.tar.bz2", "r|bz2") as archive:
        text = archive.extractfile(next(m for m in archive if m.name.endswith(".txt"))).read()
    (tmp_path / "a.txt").write_bytes(text)
    frames = list(milliflow.read(tmp_path / "a.txt"))
    assert len(frames) == text.count(b"point_id: 0\n")
    assert sum(len(frame.xyz) for frame in frames) == text.count(b"point_id")
    assert cli("convert", tmp_path / "a.txt", tmp_path / "a.csv")[0] == 0
    assert facts(milliflow.read(tmp_path / "a.csv")) == facts(frames)


@pytest.mark.parametrize("suffix", [".csv", ".mcap"])
@pytest.mark.parametrize("cfg", ["", "frameCfg 0 1 16 0 55 1 0"])
def test_converted_frames_read_back_the_same(suffix, cfg, capture, tmp_path, cli):
    (capture.parent / "walk.cfg").write_text(cfg)
    out = tmp_path / f"o{suffix}"
    assert cli("convert", capture, out, "--set", "mount.yaw_rad=0.3")[0] == 0
    assert facts(milliflow.read(out)) == facts(milliflow.read(capture))


@pytest.mark.parametrize(
    "name",
    [
        "ti-uart/sdk35-damaged/capture.bin",
        "ti-uart/sdk21-iwr1443/raw_data_sample.dat",
        "rosbag/demo_ti_mmwave_rospkg_format.bag",
        "csv/mhomeges-clap.csv",
    ],
)
def test_real_files_read_back_the_same_from_csv(name, data, tmp_path, cli):
    assert cli("convert", data / name, tmp_path / "o.csv")[0] == 0
    assert facts(milliflow.read(tmp_path / "o.csv")) == facts(milliflow.read(data / name))


def test_json_lines_hold_every_frame_at_the_given_rate(capture, cli):
    lines = list(map(json.loads, cli("convert", capture, "-", "--rate", 20)[1].splitlines()))
    assert [line["time_s"] for line in lines] == [line["frame"] / 20 for line in lines]
    assert lines[4] == {"frame": 9, "time_s": 0.45, "points": [], "doppler": [], "intensity": []}
    assert np.array_equal(np.float32(lines[0]["points"]), next(milliflow.read(capture)).xyz)


def test_a_cfg_times_a_csv_that_has_no_times(tmp_path, cli):
    (tmp_path / "a.csv").write_text("frame,x,y,z\n2,0,2,nan\n4,0,2,0\n")
    (tmp_path / "b.cfg").write_text("frameCfg 0 1 16 0 50 1 0")
    _, out, _ = cli("convert", tmp_path / "a.csv", "-", "--cfg", tmp_path / "b.cfg")
    first, second = map(json.loads, out.splitlines())
    assert (first["time_s"], second["time_s"], first["points"]) == (0.1, 0.2, [[0, 2, None]])


def timed_points(path, times_s):
    path.write_text(
        "time_s,x,y,z\n" + "".join(f"{t:.1f},{n / 8},2,0\n" for n, t in enumerate(times_s))
    )
    return path


@pytest.mark.parametrize(
    ("first_s", "flags", "kept"),
    [
        (100, "--start 100.3 --end 100.6", [3, 4, 5]),
        (100, "--start 1:41.8", [18, 19]),
        (100, "--end 100.2s", [0, 1]),
        (EVENING_S, "--start 0.3 --end 0.6", [3, 4, 5]),
        (EVENING_S, f"--start {EVENING_S + 1.8}", [18, 19]),
        (EVENING_S, "--start 23:59 --end 0:00", range(10)),
        (EVENING_S, "--start 21:00 --end 0:00", range(10)),
        (EVENING_S, "--start 00:00:00.8", [18, 19]),
        (EVENING_S, "--start 2027-01-05T00:00", range(10, 20)),
    ],
)
def test_start_and_end_choose_frames(tmp_path, cli, first_s, flags, kept):
    source = timed_points(tmp_path / "a.csv", first_s + np.arange(20) / 10)
    whole = cli("convert", source, "-")[1].splitlines()
    for name in ("o.csv", "o.mcap"):
        assert cli("convert", source, tmp_path / name, *flags.split())[0] == 0
        frames = list(milliflow.read(tmp_path / name))
        assert [8 * frame.xyz[0, 0] for frame in frames] == list(kept)
        assert [frame.time_s for frame in frames] == [json.loads(whole[n])["time_s"] for n in kept]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--start 2 --end 1", "--end must be later"),
        ("--start 9", "from 0 s to 1.9 s"),
        ("--end 1,5", "takes seconds or a time"),
        ("--end nan", "takes seconds or a time"),
        ("--start 2027-01-05T00:00Z", "the source has none"),
    ],
)
def test_a_range_that_cannot_be_meant_writes_nothing(tmp_path, cli, flags, message):
    source = timed_points(tmp_path / "a.csv", np.arange(20) / 10)
    status, _, errors = cli("convert", source, tmp_path / "o.csv", *flags.split())
    assert (status, message in errors, list(tmp_path.iterdir())) == (2, True, [source])


def test_a_source_with_no_times_needs_a_rate_to_be_cut(capture, cli):
    assert "--rate" in cli("convert", capture, "-", "--end", 1)[2]
    assert len(cli("convert", capture, "-", "--end", 1, "--rate", 10)[1].splitlines()) == 5


def test_a_live_sensor_stops_at_the_end(tmp_path, cli):
    with streaming(tmp_path / "port") as source:
        status, out, _ = cli("convert", source, "-", "--end", 0.5)
    times_s = [json.loads(line)["time_s"] for line in out.splitlines()]
    assert status == 0 and times_s[-1] - times_s[0] < 0.5


def test_nothing_is_overwritten_by_accident(capture, tmp_path, cli):
    out = tmp_path / "o.csv"
    cli("convert", capture, out)
    before = out.read_bytes()
    (tmp_path / "link.csv").symlink_to(out)
    (tmp_path / "bad.csv").write_text("frame,x,y,z\n1,0,2,0\n2,0,two,0\n3,0,2,0\n")
    assert "--force" in cli("convert", capture, out)[2]
    assert "is the input" in cli("convert", tmp_path / "link.csv", out, "--force")[2]
    assert cli("convert", tmp_path / "bad.csv", out, "--force")[0] == 2
    assert out.read_bytes() == before
    assert not list(tmp_path.glob(".*"))


def test_only_bags_need_the_ros_extra(capture, tmp_path):
    script = (
        "import sys; sys.modules['rosbags'] = None; from milliflow.cli import main; "
        f"print(main(['record', {str(capture)!r}, 'o.mcap']), main(['convert', 'o.mcap', 'o.csv']),"
        "main(['convert', 'bag', '-']))"
    )
    write_bag(tmp_path / "bag", ["/radar"])
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.split() == [b"0", b"0", b"2"]
    assert b'pip install ".[ros]"' in done.stderr
