import errno
import io
import json
import resource
import shutil
import subprocess
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import NonSeekingReader, SeekingReader, make_reader
from rosbags.highlevel import AnyReader
from rosbags.rosbag2.storage_mcap import McapReader
from rosbags.typesys import Stores, get_typestore

import milliflow
from milliflow.body.skeleton import PARTS
from milliflow.config import Config, Mount, load_config
from milliflow.frames import Frame
from milliflow.radar import vtrig
from milliflow.recording import recorder, sealed
from milliflow.recording import writer as mcap
from milliflow.streams import Feed
from tests.edge.sensors import peers
from tests.edge.sensors.packets import echo, facts, out_of_box, person
from tests.edge.sensors.peers import Board

SMALL_FILES = ("--set", "recording.rotate_mb=0.01")


def messages(path, topic):
    """As rosbags reads them, with ROS's own definitions rather than the file's."""
    types = get_typestore(Stores.ROS2_HUMBLE)
    with AnyReader([path], default_typestore=types) as bag:
        for link in bag.connections:
            assert bag.typestore.hash_rihs01(link.msgtype) == types.hash_rihs01(link.msgtype)
        found = [(link, data) for link, _, data in bag.messages() if link.topic == topic]
        return [types.deserialize_cdr(data, link.msgtype) for link, data in found]


def column(cloud, name):
    (field,) = [field for field in cloud.fields if field.name == name]
    dtype = {1: "i1", 5: "i4", 7: "f4"}[field.datatype]
    return np.ndarray(cloud.width, dtype, cloud.data, field.offset, cloud.point_step)


def turn(points, *quaternion):
    *axis, w = quaternion
    return points + 2 * np.cross(axis, np.cross(axis, points) + w * points)


def test_ros_tools_read_the_results_and_the_transform(capture, tmp_path, cli):
    path = tmp_path / "o.mcap"
    _, out, _ = cli("run", capture, "--out", path, "--out=-", "--set", "mount.position_m=[0,0,1]")
    lines = list(map(json.loads, out.splitlines()))
    clouds = messages(path, "/milliflow/result/points")
    assert len(clouds) == len(lines) == len(messages(path, "/milliflow/points")) == 40
    line, cloud = next((a, b) for a, b in zip(lines, clouds, strict=True) if any(a["flow"]))
    flow_y = [np.nan if flow is None else flow[1] for flow in line["flow"]]
    assert np.allclose(column(cloud, "flow_y"), flow_y, atol=1e-4, equal_nan=True)
    assert [(*PARTS, None)[part] for part in column(cloud, "part")] == line["part"]
    assert column(cloud, "person").tolist() == [who or -1 for who in line["person"]]
    (transform,) = messages(path, "/tf")[0].transforms
    assert (transform.header.frame_id, transform.transform.translation.z) == ("milliflow_room", 1)
    states = [json.loads(m.data)["state"] for m in messages(path, "/milliflow/result/state")]
    assert states == [line["state"] for line in lines]


@given(st.floats(-1.6, 1.6), st.floats(-6, 6), st.floats(-6, 6), st.booleans())
def test_the_transform_is_the_mount(tilt, yaw, roll, x_forward):
    mount = Mount(tilt_rad=tilt, yaw_rad=yaw, roll_rad=roll, x_forward=x_forward)
    assert np.allclose(turn(np.eye(3), *mcap._pose(mount)[3:]).T, mount.room_from_sensor[:, :3])


def test_turned_axes_and_reversed_doppler_are_recorded_and_replayed(capture, tmp_path, cli):
    other, path = tmp_path / "ros.dat", tmp_path / "o.mcap"
    rows = [person(n)[:, [1, 0, 2, 3, 4]] * (1, -1, 1, -1, 1) for n in range(20)]
    capture.write_bytes(b"".join(out_of_box(n, person(n)) for n in range(20)))
    other.write_bytes(b"".join(map(out_of_box, range(20), rows)))
    tilt, turned = "--set=mount.tilt_rad=0.2", "--set=mount.x_forward=true"
    flags = (tilt, turned, "--set=mount.reverse_doppler=true")
    _, live, _ = cli("run", other, "--out", path, "--out=-", *flags)
    assert cli("run", path)[1] == live == cli("run", capture, tilt)[1]
    assert live != cli("run", other, tilt, turned)[1]
    raw, placed = (
        np.column_stack([column(messages(path, topic)[0], axis) for axis in "xyz"])
        for topic in ("/milliflow/points", "/milliflow/result/points")
    )
    q = messages(path, "/tf")[0].transforms[0].transform.rotation
    assert np.allclose(turn(raw, q.x, q.y, q.z, q.w), placed, atol=1e-5)


def test_replay_remembers_settings_and_the_user_overrides_them_one_by_one(capture, tmp_path, cli):
    path = tmp_path / "o.mcap"
    flags = ("--rate", 20, "--set", "mount.tilt_rad=0.2", "--set", "region.x_m=[-0.1,2]")
    assert cli("record", capture, path, *flags, "--set", "mount.yaw_rad=0.1")[0] == 0
    assert facts(milliflow.read(path)) == facts(milliflow.read(capture))
    assert cli("run", path)[1] == cli("run", capture, *flags, "--set", "mount.yaw_rad=0.1")[1]
    assert cli("run", path, "--set", "mount.yaw_rad=0")[1] == cli("run", capture, *flags)[1]


def test_sweeps_replay_with_their_own_calibration_across_files(tmp_path, cli):
    layout = vtrig.layout(np.linspace(62e9, 63e9, 48), range(1, 9), range(21, 29))
    rng = np.random.default_rng(0)
    iq = np.array([echo(layout, 0, 2 + n / 20, 0.2) for n in range(8)])
    np.savez(tmp_path / "s.npz", iq=iq + rng.normal(0, 0.01, iq.shape), **vars(layout))
    np.save(tmp_path / "c.npy", np.exp(0.3j * np.arange(64).reshape(8, 8)))
    flags = ("--model", "ti", "--set", f"radar.calibration={tmp_path / 'c.npy'}", *SMALL_FILES)
    _, live, _ = cli("run", tmp_path / "s.npz", "--out", tmp_path / "o.mcap", "--out=-", *flags)
    (tmp_path / "c.npy").unlink()
    assert any(json.loads(line)["points"] for line in live.splitlines())
    assert len(list(tmp_path.glob("o.*.mcap"))) > 3
    assert cli("run", tmp_path / "o.mcap")[:2] == (0, live)
    (sweep,) = messages(tmp_path / "o.mcap", "/milliflow/sweep64")
    assert [axis.size for axis in sweep.layout.dim] == [8, 8, 48, 2]


def test_the_quota_prunes_only_our_own_files(capture, tmp_path, cli):
    folder = tmp_path / "out"
    cli("record", capture, folder / "o.mcap")
    cli("record", capture, folder / "other.mcap")
    shutil.copy(folder / "o.mcap", folder / "o.0001.mcap")
    (folder / "o.0002.mcap").write_text("notes")
    (folder / "o.0003.mcap").symlink_to(folder / "other.mcap")
    kept = {path: path.read_bytes() for path in folder.iterdir() if path.name != "o.mcap"}
    capture.write_bytes(b"".join(out_of_box(n, person(n)) for n in range(400)))
    quota = ("--set", "recording.quota_mb=0.1")
    assert cli("record", capture, folder / "o.mcap", "--append", *quota)[0] == 0
    ours = sorted(set(folder.iterdir()) - set(kept))
    assert {path: path.read_bytes() for path in kept} == kept
    assert 70_000 < sum(path.stat().st_size for path in ours) <= 100_000
    numbers = [frame.number for frame in milliflow.read(ours[0])]
    assert numbers == list(range(numbers[0], 400))


def test_a_recording_is_replaced_whole_and_only_when_asked(capture, tmp_path, cli):
    path = tmp_path / "o.mcap"
    cli("record", capture, path, *SMALL_FILES)
    second = tmp_path / "o.0001.mcap"
    assert "is the input" in cli("record", second, path, "--force")[2]
    assert "is the input" in cli("convert", path, second, "--force")[2]
    path.unlink()
    assert "--force" in cli("record", capture, path)[2]
    assert cli("record", capture, path, "--force")[0] == 0
    assert list(tmp_path.glob("*.mcap")) == [path]


def test_a_file_with_a_like_name_is_no_part_of_the_recording(capture, tmp_path, cli):
    cli("record", capture, tmp_path / "o.2024.mcap")
    assert cli("record", capture, tmp_path / "o.mcap", *SMALL_FILES)[0] == 0
    assert cli("record", capture, tmp_path / "o.mcap", *SMALL_FILES, "--force")[0] == 0
    for name in ("o.mcap", "o.2024.mcap"):
        assert facts(milliflow.read(tmp_path / name)) == facts(milliflow.read(capture))


def test_the_file_opens_after_any_write(capture, tmp_path, cli, monkeypatch, caplog):
    """What a kill would leave: it can cut a write at any page boundary. Pages are small here."""
    path, write, states, page = tmp_path / "o.mcap", sealed._write, [], 128

    def interruptible(file, offset, data):
        boundaries = range(-offset % page or page, len(data), page)
        for end in (*boundaries[:1], *boundaries[-1:], len(data)):
            write(file, offset, data[:end])
            states.append(path.read_bytes())

    monkeypatch.setattr(sealed, "_write", interruptible)
    monkeypatch.setattr(sealed, "_PAGE_BYTES", page)
    monkeypatch.setattr(recorder, "COMMIT_S", 0)
    capture.write_bytes(b"".join(out_of_box(n, person(n)) for n in range(4)))
    cli("record", capture, path)
    counts = []
    for state in dict.fromkeys([*states, path.read_bytes()]):
        path.write_bytes(state)
        counts.append(len(list(milliflow.read(path))))
        for reader in (SeekingReader, NonSeekingReader):
            found = reader(io.BytesIO(state), validate_crcs=True).iter_messages("/milliflow/points")
            assert len(list(found)) == counts[-1]
        with closing(McapReader(path)) as bag:
            bag.open()
            links = [link for link in bag.connections if link.topic == "/milliflow/points"]
            assert len(list(bag.messages(links))) == counts[-1]
    assert counts == sorted(counts)
    assert set(counts) == {0, 1, 2, 3, 4}
    assert "damaged" not in caplog.text


def test_every_channel_has_the_metadata_that_ros_requires(capture, tmp_path, cli):
    cli("run", capture, "--out", tmp_path / "o.mcap")
    channels = make_reader(io.BytesIO((tmp_path / "o.mcap").read_bytes())).get_summary().channels
    assert [list(one.metadata) for one in channels.values()] == [["offered_qos_profiles"]] * 6


def test_replay_remembers_the_room(capture, tmp_path, cli):
    def people(*flags):
        return any(json.loads(line)["people"] for line in cli("run", *flags)[1].splitlines())

    path, everywhere = tmp_path / "o.mcap", "--set=room.exclusions.All={x_m=[-2,2],y_m=[0.5,4]}"
    assert not people(capture, everywhere, "--out", path, "--out=-")
    assert not people(path)
    assert not people(path, "--set=room.hold_s=5")
    assert people(path, "--set=room.exclusions.Corner={x_m=[2,3],y_m=[4,5]}")


@pytest.mark.parametrize("delay_s", [0.1, 0.75])
def test_a_killed_recording_opens(delay_s, tmp_path):
    path = tmp_path / "o.mcap"
    with Board(tmp_path, configured=True) as board:
        process = peers.milliflow("record", board.source, path)
        while process.poll() is None and not (path.exists() and path.stat().st_size > 8000):
            time.sleep(0.02)
        time.sleep(delay_s)
        process.kill()
        process.communicate()
    numbers = [frame.number for frame in milliflow.read(path)]
    assert len(numbers) >= 8
    assert numbers == list(range(numbers[0], numbers[-1] + 1))


def test_a_cut_or_damaged_file_gives_what_is_intact(capture, tmp_path, cli, monkeypatch, caplog):
    monkeypatch.setattr(recorder, "COMMIT_S", 0)
    path = tmp_path / "o.mcap"
    cli("record", capture, path)
    whole, expected = path.read_bytes(), facts(milliflow.read(capture))
    with path.open("rb") as file:
        chunk = make_reader(file).get_summary().chunk_indexes[10].chunk_start_offset
    for size in range(chunk, chunk + 1200, 37):
        path.write_bytes(whole[:size])
        assert facts(milliflow.read(path)) in (expected[:10], expected[:11])
    path.write_bytes(whole[: chunk + 300] + bytes(8) + whole[chunk + 308 :])
    assert facts(milliflow.read(path)) == expected[:10] + expected[11:]
    assert "damaged" in caplog.text
    length = chunk + 45  # Of the chunk's compressed data.
    path.write_bytes(whole[:length] + (2**60).to_bytes(8, "little") + whole[length + 8 :])
    assert facts(milliflow.read(path))[:10] == expected[:10]
    for size in (0, 5, 100, 900):
        path.write_bytes(whole[:size])
        assert cli("convert", path, "-")[0] == 2


def test_a_write_that_the_system_refuses_stops_the_recording_but_not_the_results(capture, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    capture.write_bytes(b"".join(out_of_box(n, person(n, 1000)) for n in range(100)))
    path, lines = tmp_path / "o.mcap", tmp_path / "o.jsonl"
    lines.write_text(" " * 900_000 + "\n")
    flags = ("--out", path, "--out", lines, "--out=-", "--append")
    process = peers.milliflow("run", capture, *flags, stdout=subprocess.PIPE, preexec_fn=limit)
    out, err = process.communicate(timeout=120)
    assert (process.returncode, len(out.splitlines())) == (1, 100)
    kept = len(messages(path, "/milliflow/points"))
    assert 0 < kept == len(list(milliflow.read(path)))
    assert err.count("has stopped") == 2
    whole = lines.read_text().splitlines(keepends=True)[1:]
    assert 0 < len(whole) < 100
    assert whole == out.splitlines(keepends=True)[: len(whole)]
    assert f"{100 - kept} frames not recorded" in err


def test_a_disk_that_fills_in_the_middle_of_a_write(capture, tmp_path, cli, monkeypatch):
    write = sealed._write

    def cramped(file, offset, data):
        if len(data) > 50 and offset + len(data) > 9000:
            write(file, offset, data[: len(data) // 2])
            raise OSError(errno.ENOSPC, "No space left on device")
        write(file, offset, data)

    monkeypatch.setattr(sealed, "_write", cramped)
    monkeypatch.setattr(recorder, "COMMIT_S", 0)
    assert cli("record", capture, tmp_path / "o.mcap")[0] == 1
    kept = len(messages(tmp_path / "o.mcap", "/milliflow/points"))
    assert 0 < kept == len(list(milliflow.read(tmp_path / "o.mcap"))) < 40


def test_the_last_of_the_disk_is_left_free(capture, tmp_path, cli, monkeypatch, caplog):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=1e10, free=10**8))
    status, out, _ = cli("run", capture, "--out", tmp_path / "o.mcap", "--out=-")
    assert (status, len(out.splitlines())) == (1, 40)
    assert "100 MB left" in caplog.text
    assert messages(tmp_path / "o.mcap", "/milliflow/points")


def test_a_stalled_disk_never_holds_up_a_live_sensor(tmp_path, monkeypatch):
    write, moving = sealed._write, threading.Event()
    monkeypatch.setattr(sealed, "_write", lambda *args: moving.wait() and write(*args))
    monkeypatch.setattr(recorder, "MAX_WAITING_BYTES", 50_000)
    feed = Feed(f"ti:{tmp_path / 'data'}", Config())
    with closing(recorder.Recorder(tmp_path / "o.mcap", feed)) as output:
        for number in range(100):
            output.write_reading(Frame(number / 10, person(number)[:, :3], number=number))
        moving.set()
    assert 70 < output.unwritten == 100 - len(list(milliflow.read(tmp_path / "o.mcap")))


def test_files_rotate_by_age(capture, tmp_path):
    config = load_config(None, {"recording.rotate_s": 1, "rate_hz": 20})
    feed = Feed(capture, config, paced=True)
    with closing(feed), closing(recorder.Recorder(tmp_path / "o.mcap", feed)) as output:
        for reading in filter(None, feed):
            output.write_reading(reading)
    assert (tmp_path / "o.0001.mcap").exists()
    assert facts(milliflow.read(tmp_path / "o.mcap")) == facts(milliflow.read(capture))
