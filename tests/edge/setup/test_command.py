import math
import re
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from milliflow.config import Config, load_config
from milliflow.setup import walk as walk_module
from milliflow.setup.walk import Walk
from milliflow.streams import Feed
from tests.deploy.radar import cloud_packet, streaming
from tests.edge.setup.walks import FAN, mount, walk
from tests.scenes import stream, write_csv

TRUE = mount(1.8, 12)
PACKAGED = Path(__file__).parents[3] / "deploy/debian/config.toml"
CFG = "frameCfg 0 2 96 0 100 1 0\nboundaryBox -4 4 6 9 0 3\nsensorPosition 3.2 0 45\nsensorStart\n"


@pytest.fixture
def setup(cli, tmp_path):
    """Gives the exit status, each check's verdict and words, and all that was printed."""

    def call(frames, *flags):
        source = write_csv(tmp_path / "<b>walk.csv", frames) if isinstance(frames, list) else frames
        status, out, err = cli("setup", source, "--out", tmp_path / "room.toml", *flags)
        lines = re.findall(r"(?m)^(ok|skip|warn|FAIL) +(.{14})(.*(?:\n {20}.*)?)", out)
        return status, {name.strip(): f"{how}: {words}" for how, name, words in lines}, out + err

    call.file, call.page = tmp_path / "room.toml", tmp_path / "room.html"
    return call


def test_a_walk_gives_the_mount_a_verdict_that_asks_for_a_tape_and_a_page(setup):
    status, checks, told = setup(walk(TRUE))
    found = load_config(setup.file).mount
    assert status == 0 and "Ready, with warnings" in told
    assert found.position_m[2] == pytest.approx(1.8, abs=0.2)
    assert found.tilt_rad == pytest.approx(TRUE.tilt_rad, abs=0.07)
    assert checks["rate"] == "ok: 10.0 frames a second"
    assert checks["height"].startswith("warn") and "--height" in checks["height"]
    assert "too steep" in checks["tilt"] and "30 at 2 to 3 m" in checks["points"]
    assert checks["falls"].startswith("ok: can be seen at 1 to 5 m")
    assert checks["moving things"].startswith("ok") and "given mount" not in checks
    page = setup.page.read_text()
    assert "<svg" in page and "&lt;b&gt;walk.csv" in page and "<b>" not in page


def test_what_was_measured_wins_and_the_file_keeps_all_else(setup):
    mine = PACKAGED.read_text().replace("#position_m = [0.0, 0.0, 1.5]", "position_m = [1, 2, 0.9]")
    mine += "\n[room.zones.Sofa]  # Mine\nx_m = [0, 1]\ny_m = [3, 4]\n"
    setup.file.write_bytes(mine.replace("\n", "\r\n").encode())
    status, checks, _ = setup(walk(TRUE), "--height", 1.77, "--tilt", 10)
    assert status == 0 and checks["height"].startswith("ok: 1.77 m, as measured")
    assert re.match(
        r"(?s)warn: the settings said 0.9 m.*0.87 m lower.*zones", checks["given mount"]
    )
    new = f"position_m = [1, 2, 1.77]\ntilt_rad = {math.radians(10):.4f}"
    expected = mine.replace("position_m = [1, 2, 0.9]", new).replace("\n", "\r\n")
    assert setup.file.read_bytes().decode() == expected
    assert setup(walk(TRUE), "--height", 0.6)[1]["height"].startswith("warn")


@pytest.mark.parametrize(
    ("saved", "kept"),
    [("1.55]", True), ("2.9]", False), ("1.55]\nprovisional = true", False)],
    ids=["plausible", "contradicted", "a sample's"],
)
def test_a_height_in_the_file_stays_unless_the_walk_contradicts_it(setup, saved, kept):
    setup.file.write_text(f"[mount]\nposition_m = [1, 2, {saved}\n")
    status, checks, _ = setup(walk(TRUE))
    found = load_config(setup.file).mount
    assert status == 0 and found.tilt_rad == pytest.approx(TRUE.tilt_rad, abs=0.07)
    assert found.position_m[2] == (1.55 if kept else pytest.approx(1.8, abs=0.15))
    assert checks["height"].startswith("ok: 1.55 m, as in the settings" if kept else "warn")


@pytest.mark.parametrize(
    ("seen_from", "more"), [(mount(1.2, -30), ""), (TRUE, "[region]\nx_m = [7, 8]\n")]
)
def test_a_failed_set_up_leaves_the_files_mount_alone(setup, seen_from, more):
    mine = f"[mount]\nposition_m = [1, 2, 1.4] # taped\n{more}"
    setup.file.write_text(mine)
    status, _, told = setup(walk(seen_from, fan=True), "--exclude")
    assert status == 1 and "not saved" in told and "Wrote nothing" in told
    assert setup.file.read_text() == mine


def test_the_reach_ends_at_the_region(setup):
    setup.file.write_text("[region]\ny_m = [0, 2.8]\n")
    _, checks, _ = setup(walk(TRUE))
    assert checks["falls"] == "ok: can be seen at 1 to 3 m inside the region"
    assert "3 to 4 m" not in checks["points"] + setup.page.read_text()


def test_a_wrong_cfg_hides_nobody_and_its_box_is_pointed_out(setup, tmp_path, cli):
    (tmp_path / "radar.cfg").write_text(CFG)
    setup.file.write_text('sensor.ti.cfg = "radar.cfg"\n')
    status, checks, told = setup(walk(TRUE))
    assert load_config(setup.file).mount.position_m[2] == pytest.approx(1.8, abs=0.2)
    assert checks["given mount"].startswith("warn: the .cfg said 3.2 m up and tilted 45")
    assert checks["region"].startswith("FAIL: it drops 100%") and "[6, 9]" in checks["region"]
    assert status == 1 and checks["falls"].startswith("FAIL") and "Not ready" in told
    setup.file.write_text(setup.file.read_text() + "[region]\ny_m = [0, 6]\n")
    assert setup(walk(TRUE))[0] == 0


def test_a_recording_that_was_made_under_a_wrong_mount_and_region(setup, cli, tmp_path):
    wrong = ["--set", "mount.tilt_rad=1.2", "--set", "region.x_m=[7,8]"]
    source = write_csv(tmp_path / "walk.csv", walk(TRUE))
    assert cli("record", source, tmp_path / "walk.mcap", *wrong)[0] == 0
    _, checks, _ = setup(tmp_path / "walk.mcap")
    assert load_config(setup.file).mount.tilt_rad == pytest.approx(TRUE.tilt_rad, abs=0.07)
    assert checks["region"].startswith("FAIL")


def test_a_fan_is_excluded_only_on_request_and_only_once(setup, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)  # A recording asks nothing even so.
    frames = walk(TRUE, fan=True)
    _, checks, told = setup(frames)
    assert "x = -1.6 m, y = 2.5 m" in checks["moving things"] and "[room.exclusions." in told
    assert not load_config(setup.file).room.exclusions
    setup(frames, "--exclude")
    (box,) = load_config(setup.file).room.exclusions.values()
    spans = np.array([box.x_m, box.y_m, box.z_m])
    assert spans.mean(1) == pytest.approx(FAN, abs=0.15) and np.ptp(spans, axis=1).max() < 0.8
    assert setup(frames, "--exclude")[1]["moving things"].startswith("ok")
    assert len(load_config(setup.file).room.exclusions) == 1


def test_the_reach_ends_where_the_points_thin_out(setup):
    _, checks, _ = setup(walk(TRUE, 30, points=lambda y_m: 30 if y_m < 3.9 else 3))
    assert checks["falls"].startswith("warn: can be seen at 1 to 4 m. At 4 to 5 m")


@pytest.mark.parametrize(
    ("frames", "check", "words", "status"),
    [
        (walk(mount(1.2, -30)), "tilt", "ceiling", 1),
        (walk(mount(2.2, 15, roll_rad=math.pi)), "height", "upside down", 1),
        (walk(TRUE, 40)[::4], "falls", "frames are over 0.3 s apart", 1),
        ([replace(f, xyz=f.xyz * (1, 1, 0)) for f in walk(TRUE)], "falls", "no elevation", 2),
        (stream(range(60)), "walk", "walking for only", 2),
    ],
    ids=["aimed up", "upside down", "slow", "flat", "nobody walks"],
)
def test_a_bad_installation_fails_in_plain_words(setup, frames, check, words, status):
    found, checks, _ = setup(frames)
    assert found == status and checks[check].startswith("FAIL") and words in checks[check]
    assert setup.file.exists() == (check == "falls" and status == 1) and setup.page.exists()


def test_a_measured_mount_is_written_even_if_nobody_walks(setup):
    status, checks, _ = setup(stream(range(40)), "--height", 2, "--tilt", 0)
    assert status == 0 and checks["falls"].startswith("skip")
    assert setup.file.read_text() == "[mount]\nposition_m = [0.0, 0.0, 2.0]\ntilt_rad = 0.0\n"


@pytest.mark.parametrize(
    ("files", "flags", "message"),
    [
        ({}, ["--height", 180], "--height must be from 0.1 to 4 metres"),
        ({}, ["--height", "nan"], "--height must be"),
        ({}, ["--out", "room.json"], "must name a .toml"),
        ({}, ["--out", "."], "must name a .toml"),
        ({"room.toml": "[mount]\nheight = 2"}, [], "mount.height: unknown key"),
        ({"room.html": "my own page"}, [], "--page"),
        ({"file": ""}, ["--out", "file/room.toml"], "cannot write to"),
    ],
)
def test_bad_usage_is_refused_before_the_walk(setup, tmp_path, monkeypatch, files, flags, message):
    monkeypatch.chdir(tmp_path)
    for name, text in files.items():
        Path(name).write_text(text)
    status, _, told = setup("ti:/no/port", *flags)
    assert status == 2 and message in told
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_a_silent_radar_is_named_at_once(setup, tmp_path):
    with streaming(tmp_path / "port", packet=lambda *_: b"") as source:
        status, _, told = setup(source, "--seconds", 600)
    assert status == 2 and "port" in told and not setup.file.exists()


def test_a_live_walk_asks_before_it_excludes(setup, tmp_path, monkeypatch, caplog):
    frames, questions = walk(TRUE, 7.2, fan=True), []  # One lap.
    monkeypatch.setattr(walk_module, "MAX_FRAMES", 300)
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda text: questions.append(text) or " Yes")

    def packet(number, _):
        frame = frames[number % len(frames)]
        return cloud_packet(number, np.column_stack([frame.xyz, frame.doppler]).tolist())

    with streaming(tmp_path / "port", 0.02, packet) as source:
        status, _, _ = setup(source, "--rate", 10, "--height", 1.8)
    config = load_config(setup.file)
    assert status == 0 and "Walk about" in caplog.text and len(questions) == 1
    assert (
        config.mount.tilt_rad == pytest.approx(TRUE.tilt_rad, abs=0.07) and config.room.exclusions
    )


def test_a_live_walk_ends_after_its_seconds_and_shows_progress(tmp_path):
    shown = []
    with (
        streaming(tmp_path / "port", 0.02) as source,
        closing(Feed(source, Config())) as feed,
    ):
        seen = Walk.read(feed, 0.3, lambda *progress: shown.append(progress))
    assert seen.sensor == "ti" and len(seen.frames) < walk_module.MAX_FRAMES
    assert shown[-1][0] >= 0.3 > shown[0][0] and "moving points" in shown[0][1]


def test_it_needs_no_extra(tmp_path):
    code = """
import sys
from milliflow.cli import main
status = main(sys.argv[1:])
extras = {"torch", "tomli_w", "matplotlib", "milliflow_calibration", "milliflow_training"}
sys.exit(status or ", ".join(extras & set(sys.modules)) or 0)
"""
    source = write_csv(tmp_path / "walk.csv", walk(TRUE))
    command = [sys.executable, "-c", code, "setup", source, "--out", tmp_path / "room.toml"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
