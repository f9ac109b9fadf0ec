"""`calibrate radar`, on the benchmark's independent signal model."""

import json

import numpy as np
import pytest

from benchmarks.radar_accuracy import ChannelErrors, echoes, noise
from milliflow.frames import Sweep, SweepLayout
from milliflow.radar import vtrig
from milliflow.schema import read_toml
from tests.calibration.captures import write_sweeps
from tests.edge.radar.scenes import FURNITURE, PAPER, PATH, stream
from tests.scenes import stream as points
from tests.scenes import write_csv

PLACE = (0.2, 1.8, -0.1)
FAULTS = ChannelErrors.random(PAPER, np.random.default_rng(0))


def recorded(path, sweeps, layout=PAPER):
    return write_sweeps(path, (Sweep(n / 10, iq, layout) for n, iq in enumerate(sweeps)))


def still(places, dead=()):
    rng = np.random.default_rng(len(places))
    iq = FAULTS.factors * (echoes(PAPER, FURNITURE, 10) + echoes(PAPER, places, 10))
    for channel in dead:
        iq[channel] = 0
    return [iq + noise(rng, iq.shape) for _ in range(4)]


@pytest.fixture
def calibrate(cli, tmp_path):
    def call(sweeps, empty=None, place=PLACE, *more):
        flags = ["--empty", recorded(tmp_path / "empty.npz", empty)] if empty else []
        flags += ["--reflector", *place, "--out", tmp_path / "radar.toml", *more]
        return cli("calibrate", "radar", recorded(tmp_path / "reflector.npz", sweeps), *flags)

    return call


def test_one_reflector_restores_the_image_for_convert_run_and_recordings(cli, calibrate, tmp_path):
    dead = [np.s_[3], np.s_[7, 2]]
    status, out, _ = calibrate(still([PLACE], dead), still([], dead))
    assert status == 0 and "dead channels  Tx 3, Tx 7 with Rx 2\n" in out
    stored = read_toml(tmp_path / "radar.toml")
    assert stored["range_offset_m"] == pytest.approx(FAULTS.range_offset_m, abs=0.005)
    assert len(stored["dead_channels"]) == 17
    walk = recorded(tmp_path / "walk.npz", (FAULTS.factors * iq for iq in stream()))

    def misses(*arguments):
        assert cli(*arguments, "--force")[0] == 0
        lines = (tmp_path / "out.jsonl").read_text().splitlines()
        clouds = [np.reshape(json.loads(line)["points"], (-1, 3)) for line in lines][-8:]
        gaps = (np.linalg.norm(c - at, axis=1) for c, at in zip(clouds, PATH[-8:], strict=True))
        return np.array([gap.min(initial=9) for gap in gaps])

    out, flags = tmp_path / "out.jsonl", ("--calibration", tmp_path / "radar.toml")
    assert np.median(misses("convert", walk, out)) > 0.1
    assert misses("convert", walk, out, *flags).max() < 0.05
    assert misses("run", walk, "--out", out, *flags).max() < 0.05
    assert cli("run", walk, "--out", tmp_path / "kept.mcap", *flags)[0] == 0
    (tmp_path / "radar.toml").unlink()
    assert misses("convert", tmp_path / "kept.mcap", out).max() < 0.05


def test_a_calibration_for_another_sweep_or_layout_is_refused(cli, calibrate, tmp_path):
    assert calibrate(still([PLACE]), still([]))[0] == 0
    tones, tx, rx = PAPER.freqs_hz, PAPER.tx_xyz_m, PAPER.rx_xyz_m
    for layout, message in (
        (SweepLayout(tones + 1e9, tx, rx), "another sweep"),
        (SweepLayout(tones[:100], tx, rx), "another sweep"),
        (vtrig.layout(tones, vtrig.TX_PORTS, vtrig.RX_PORTS), "20 Tx and 16 Rx, not"),
        (SweepLayout(tones, tx[::-1], rx), "another order"),
    ):
        other = recorded(tmp_path / "other.npz", [echoes(layout, [PLACE])] * 2, layout)
        flags = ("--calibration", tmp_path / "radar.toml")
        status, _, err = cli("convert", other, tmp_path / "out.csv", *flags)
        assert status == 2 and message in err and not (tmp_path / "out.csv").exists()


def test_the_reflector_is_placed_as_the_user_sees_a_turned_and_mirrored_board(calibrate, tmp_path):
    assert calibrate(still([PLACE]), still([]))[0] == 0
    upright = read_toml(tmp_path / "radar.toml")
    mount = ("--set", f"mount.roll_rad={np.pi / 2}", "--set", "mount.mirror=true")
    assert calibrate(still([PLACE]), still([]), (-0.1, 1.8, 0.2), *mount, "--force")[0] == 0
    assert read_toml(tmp_path / "radar.toml") == upright


def test_a_clear_room_needs_no_empty_recording(calibrate, tmp_path):
    assert calibrate(still([(0, 1.0, 0)]), place=(0, 1.0, 0))[0] == 0
    product = read_toml(tmp_path / "radar.toml")["gain"] * np.abs(FAULTS.factors[..., 0])
    assert product.std() / product.mean() < 0.08


def test_what_could_give_a_wrong_calibration_is_refused(calibrate, tmp_path):
    empty, nearby = still([]), (0.2, 2.0, 0)
    for arguments, message in (
        ((still([PLACE, nearby]),), "give --empty"),
        ((still([])[::-1] + still([(0, 6, 0)]), empty), "above the noise"),
        ((still([PLACE])[:2] + still([np.add(PLACE, (0, 0.0008, 0))])[:2], empty), "moved"),
        ((still([PLACE]), empty, (20, 180, -10)), "in metres"),
        ((still([PLACE]), empty, (0.2, -0.1, 1.8)), "y forward"),
    ):
        status, _, err = calibrate(*arguments)
        assert status == 2 and message in err and not (tmp_path / "radar.toml").exists()


def test_points_cannot_calibrate_channels(cli, tmp_path):
    source = write_csv(tmp_path / "points.csv", points(range(3)))
    flags = ("--reflector", *PLACE, "--out", tmp_path / "radar.toml")
    status, _, err = cli("calibrate", "radar", source, *flags)
    assert status == 2 and "raw sweeps" in err
