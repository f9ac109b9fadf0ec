import itertools
import json
import shutil
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import milliflow
from milliflow.errors import InputError
from milliflow.sensors.source import DropCounts
from milliflow.sensors.ti.cfg import Cfg
from milliflow.sensors.ti.decoder import Decoder
from milliflow.sensors.ti.packets import MAX_PACKET_BYTES
from tests.edge.sensors import packets
from tests.edge.sensors.packets import MAGIC, facts, out_of_box, person

WHOLE_FROM_FOLDER = {
    "sdk35-damaged": 58,
    "sdk33": 101,
    "sdk36-2d": 199,
    "sdk21-iwr1443": 44,
    "tracking": 300,
    "tracking-48-byte-header": 992,
    "iwrl6432": 100,
    "iwrl6432-lying": 1000,
}


def decode(data, bin_mps=None):
    return Decoder(bin_mps).feed(data, last=True)


@pytest.mark.parametrize(("folder", "whole"), WHOLE_FROM_FOLDER.items())
def test_real_captures_give_every_whole_frame(data, folder, whole):
    paths = [
        path for path in (data / "ti-uart" / folder).iterdir() if path.suffix in (".bin", ".dat")
    ]
    frames = [frame for path in paths for frame in milliflow.read(path)]
    assert len(frames) == whole
    xyz = np.concatenate([frame.xyz for frame in frames])
    assert (xyz[:, 1] >= 0).all()
    assert 1 < np.linalg.norm(xyz, axis=1).max() < 15


def test_real_damage_is_counted(data):
    decoder = Decoder()
    decoder.feed((data / "ti-uart/sdk35-damaged/capture.bin").read_bytes(), last=True)
    assert (decoder.losses.damaged, decoder.losses.missing) == (4, 18)


def test_a_flipped_bit_in_a_real_frame_number_changes_nothing(data, tmp_path):
    clean = (data / "ti-uart/tracking/pHistBytes_101.bin").read_bytes()
    damaged = bytearray(clean)
    damaged[clean.index(MAGIC, len(clean) // 2) + 22] ^= 0x10
    assert facts(decode(bytes(damaged))) == facts(decode(clean))


@given(st.lists(st.tuples(*[st.integers(-(2**15), 2**15 - 1)] * 4, *[st.integers(0, 255)] * 2)))
def test_low_power_points(rows):
    (frame,) = decode(packets.low_power(3, rows))
    decoded = np.column_stack([frame.xyz, frame.doppler, frame.intensity])
    assert np.allclose(
        decoded, np.reshape(rows, (-1, 6))[:, :5] * [0.001, 0.001, 0.001, 0.01, 0.25]
    )


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1), st.integers(1, 99))
def test_major_and_minor_motion_points_under_the_44_byte_header(counts, chunk):
    stream = b"".join(
        packets.major_and_minor(n, [(0.5, 2, 0.25, -1)] * major, [(0, 0, 0, 12_000, 250)] * minor)
        for n, (major, minor) in enumerate(counts)
    )
    decoder = Decoder()
    frames = [f for i in range(0, len(stream), chunk) for f in decoder.feed(stream[i : i + chunk])]
    frames += decoder.feed(b"", last=True)
    assert decoder.losses == DropCounts()
    for frame, (major, minor) in zip(frames, counts, strict=True):
        expected = [(0.5, 2, 0.25, -1, np.nan)] * major + [(0, 3, 0, 0, 10)] * minor
        decoded = np.column_stack([frame.xyz, frame.doppler, frame.intensity])
        assert np.allclose(decoded, np.reshape(expected, (-1, 5)), equal_nan=True)


def test_points_with_and_without_intensity_in_one_frame_are_converted_and_tracked(cli, tmp_path):
    path = tmp_path / "capture.bin"
    minor = [(0, 0, 0, 8_000, 250), (-20, 5, 0, 8_100, 300)]
    path.write_bytes(
        b"".join(packets.major_and_minor(n, person(n)[:, :4].tolist(), minor) for n in range(30))
    )
    first = json.loads(cli("convert", path, "-")[1].splitlines()[0])
    assert first["intensity"] == [None] * 30 + [10, 12]
    assert len(json.loads(cli("run", path)[1].splitlines()[-1])["people"]) == 1


@pytest.mark.parametrize(
    "header",
    [
        {"platform": 0x2944, "version": 0x04040001},
        {"platform": 0x2943, "version": 0x04040001},
        {"platform": 0xA6844, "version": 0x06010005, "subframe": 0xFFFFFFFF},
    ],
)
def test_other_platforms_with_the_same_packets(header):
    assert facts(decode(out_of_box(1, person(1), **header))) == facts(
        decode(out_of_box(1, person(1)))
    )


def test_overhead_firmware_pads_nothing_and_may_end_in_part_of_the_magic_word():
    tlvs = [
        (1020, packets.compressed([(20, -30, 1000, 8000, 250)])),
        (1010, bytes(112)),
        (1011, b"\2"),
    ]
    data = b"".join(packets.packet(n, 1, tlvs, pad=1) for n in range(4))
    assert [len(frame.xyz) for frame in decode(data)] == [1] * 4


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e30])
@pytest.mark.parametrize("column", range(4))
def test_an_invalid_point_costs_only_itself(column, value):
    rows = person(1)
    rows[4, column] = value
    decoder = Decoder()
    frames = decoder.feed(out_of_box(1, rows), last=True)
    assert facts(frames) == facts(decode(out_of_box(1, np.delete(rows, 4, axis=0))))
    assert (decoder.losses.invalid_points, decoder.losses.damaged) == (1, 0)


def test_invalid_points_are_reported_and_a_list_of_absurd_ones_is_damage(tmp_path, cli, caplog):
    rows = [np.vstack([person(n), [0, np.nan, 0, 0, 10]]) for n in range(3)] + [
        person(3) * [1e9, 1, 1, 1, 1]
    ]
    (path := tmp_path / "a.dat").write_bytes(b"".join(map(out_of_box, range(4), rows)))
    for command in (("run", path), ("convert", path, "-")):
        caplog.clear()
        assert len(cli(*command)[1].splitlines()) == 3
        assert caplog.text.count("3 NaN or infinite points dropped") == 1
        assert "1 damaged frames" in caplog.text


def test_out_of_box_points():
    (frame,) = decode(out_of_box(7, [[0.5, 2, -0.25, 1.5, 12.3]]))
    assert (frame.number, frame.xyz.tolist(), frame.doppler[0]) == (7, [[0.5, 2, -0.25]], 1.5)
    assert frame.intensity[0] == pytest.approx(12.3)


@pytest.mark.parametrize("platform", [0xA1443, 0xA1642])
def test_fixed_point_doppler_needs_the_cfg(platform, tmp_path):
    body = struct.pack("<2H", 1, 9) + struct.pack("<HhH3h", 5, -2, 99, -256, 1024, 128)
    data = packets.packet(1, 1, [(1, body)], version=0x02010004, platform=platform)
    path = tmp_path / "a.cfg"
    path.write_text("profileCfg 0 77 429 7 57.14 0 0 70 1 240 4884 0 0 30\nframeCfg 0 1 16 0 100 1")
    (frame,) = decode(data, Cfg.read(path).doppler_bin_mps)
    assert (frame.xyz.tolist(), frame.intensity[0]) == ([[-0.5, 2, 0.25]], 20)
    # 3.893 mm / (2 x 486.14 µs x 2 transmitters x 16 bins) is 0.125 m/s.
    assert frame.doppler[0] == pytest.approx(-0.25, abs=0.002)
    assert decode(data)[0].doppler is None


def test_every_spherical_form_gives_the_same_point():
    body = packets.compressed([(20, -30, 1000, 8000, 250)])
    floats = struct.pack("<4f", 2, -0.3, 0.2, 0.28)
    data = packets.packet(1, 1, [(1021, bytes(4)), (1020, body)])
    data += packets.checksummed(2, [(6, body), (7, bytes(112))])
    data += packets.packet(3, 1, [(1000, floats)])
    data += packets.legacy(4, [[2, -0.3, 0.2, 0.28, 10]])
    frames = decode(data)
    assert [frame.number for frame in frames] == [1, 2, 3, 4]
    for frame in frames:
        assert frame.xyz[0] == pytest.approx([-0.57926, 1.87259, 0.39734], abs=1e-4)
        assert frame.doppler[0] == pytest.approx(0.28)


def test_a_frame_comes_out_as_soon_as_it_is_whole_even_if_empty():
    decoder = Decoder(live=True)
    assert [len(decoder.feed(out_of_box(n, []))) for n in range(3)] == [1, 1, 1]


@given(st.data())
def test_damage_costs_only_the_frames_it_touches_however_the_bytes_are_split(data):
    whole = [out_of_box(n, person(n)[: n % 4]) for n in range(8)]
    hit = data.draw(st.integers(1, 6))
    start = data.draw(st.integers(0, len(whole[hit]) - 1))
    stop = data.draw(st.integers(start + 1, len(whole[hit])))
    junk = data.draw(st.binary(max_size=40))
    stream = junk + b"".join([*whole[:hit], whole[hit][:start], whole[hit][stop:]])
    stream += b"".join(whole[hit + 1 :])
    cuts = [0, *sorted(data.draw(st.lists(st.integers(0, len(stream))))), len(stream)]
    decoder = Decoder()
    frames = [f for a, b in itertools.pairwise(cuts) for f in decoder.feed(stream[a:b])]
    frames += decoder.feed(b"", last=True)
    assert facts(frames) == facts(decode(b"".join(whole[:hit] + whole[hit + 1 :])))
    assert decoder.losses.damaged + decoder.losses.missing == 1


@given(st.lists(st.tuples(st.integers(8, 127), st.integers(0, 255)), max_size=6))
def test_corrupt_bytes_never_give_a_point_that_is_not_finite(changes):
    data = bytearray(out_of_box(1, person(1)[:3]))
    for place, value in changes:
        data[place] = value
    frames = decode(bytes(data) + out_of_box(2, person(2)))
    assert len(frames[-1].xyz) == 30
    assert all(np.isfinite([*frame.xyz.flat, *frame.doppler]).all() for frame in frames)


def test_a_length_past_the_limit_is_not_waited_for_and_junk_is_not_kept():
    decoder, junk = Decoder(), bytes(1 << 16)
    tracemalloc.start()
    decoder.feed(MAGIC + struct.pack("<4I", 0x03050004, MAX_PACKET_BYTES + 1, 0xA6843, 1))
    assert decoder.losses.damaged == 1
    for _ in range(200):
        decoder.feed(junk)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(junk)


@pytest.mark.parametrize(
    ("packet", "name"),
    [
        (packets.legacy(1, [[2, 0.1, 0.5, 20]] * 5) + packets.legacy(2, []), "2D people-counting"),
        (packets.packet(1, 3, [(77, bytes(64))], platform=0x1234), "platform 0x1234"),
        (packets.packet(1, 3, [(2, bytes(64))]), "TLV types: 2"),
    ],
)
def test_other_firmware_is_refused_by_name(packet, name):
    with pytest.raises(InputError, match=name):
        Decoder().feed(packet * 6)


def test_only_the_first_subframe_is_used(caplog):
    data = b"".join(out_of_box(n // 2, person(n), subframe=n % 2) for n in range(6))
    assert [frame.number for frame in decode(data)] == [0, 1, 2]
    assert caplog.text.count("sub-frames") == 1


def test_a_flat_stream_is_named(tmp_path, capture, caplog):
    list(milliflow.read(capture))
    assert "2D" not in caplog.text
    path = tmp_path / "flat.bin"
    path.write_bytes(b"".join(out_of_box(n, person(n) * [1, 1, 0, 1, 1]) for n in range(20)))
    list(milliflow.read(path))
    assert caplog.text.count("2D only") == 1


def test_a_capture_takes_its_rate_from_the_cfg_that_is_clearly_its_own(capture):
    def first_time_s(**settings):
        return next(milliflow.read(capture, milliflow.load_config(None, settings))).time_s

    def write(name, period_ms):
        (capture.parent / name).write_text(f"\ufeffframeCfg 0 1 16 0 {period_ms} 1 0 % Note\r\n")

    assert first_time_s() is None
    (capture.parent / "setup.cfg").write_text("[metadata]")
    write("one.cfg", 50)
    assert first_time_s() == 5 * 0.05
    write("two.cfg", 100)
    assert first_time_s() is None
    write("walk.cfg", 200)
    assert first_time_s() == 5 * 0.2
    assert first_time_s(**{"sensor.ti.cfg": capture.parent / "two.cfg"}) == 5 * 0.1
    with pytest.raises(InputError, match="frameCfg"):
        first_time_s(**{"sensor.ti.cfg": capture.parent / "setup.cfg"})


def test_a_capture_is_known_by_its_content_and_raw_samples_are_named(capture, tmp_path):
    assert len(list(milliflow.read(shutil.copy(capture, tmp_path / "putty.log")))) == 40
    (tmp_path / "adc.bin").write_bytes(np.arange(5000, dtype="i2").tobytes())
    with pytest.raises(InputError, match="no TI UART packets"):
        list(milliflow.read(tmp_path / "adc.bin"))
