import re
import subprocess
import sys

import pytest
from PIL import Image

BASE_INSTALL = """
import sys
class Absent:
    def find_spec(name, path=None, target=None):
        if name in ("torch", "tqdm", "matplotlib", "PIL", "onnx", "safetensors", "scipy"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent)
from milliflow.cli import main
sys.exit(main(sys.argv[1:]))
"""


def rows(output):
    """By true activity: the verdict, share, true and estimated speed, error and fastest part."""
    return {line.split()[0]: line.split()[1:] for line in output.splitlines() if "%" in line}


def in_a_base_install(*args):
    command = [sys.executable, "-c", BASE_INSTALL, "demo", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def test_the_demo_recognises_each_motion_in_a_base_install():
    done = in_a_base_install()
    assert done.returncode == 0, done.stderr
    table = rows(done.stdout)
    assert [row[0] for row in table.values()] == list(table)
    assert len(table) == 5
    true, seen, error = map(float, table["walk"][2:5])
    assert seen == pytest.approx(true, rel=0.25)
    assert error < 0.6 * true
    part, true, seen = table["wave"][5:]
    assert part.endswith("arm") and float(seen) > float(true) / 3
    assert "is left out" in done.stdout
    assert re.search(r"latency: \d+\.\d ms", done.stdout)
    assert "\x1b" not in done.stdout


def test_saving_in_a_base_install_names_the_extra_at_once(tmp_path):
    done = in_a_base_install("--save", tmp_path / "a.gif")
    assert (done.returncode, done.stdout) == (2, "")
    assert 'pip install ".[train]"' in done.stderr


@pytest.mark.parametrize("rate", [4, 30])
def test_speeds_are_right_at_any_rate_and_the_empty_room_is_empty(cli, rate):
    status, output, _ = cli("demo", "--motions", "empty", "walk", "--rate", rate, "--seconds", 4)
    table = rows(output)
    assert (status, table["empty"][:3]) == (0, ["empty", "100%", "-"])
    assert float(table["walk"][3]) == pytest.approx(float(table["walk"][2]), rel=0.35)


def test_a_terminal_sees_each_frame(cli, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    status, output, _ = cli("demo", "--motions", "wave", "--seconds", 1, "--fast")
    assert status == 0
    assert len(set(re.findall(r"Now, at +([\d.]+) s", output))) >= 8


def test_the_animation_plays_in_real_time_and_is_not_overwritten(cli, tmp_path):
    command = (
        "demo",
        "--motions",
        "walk",
        "--seconds",
        2,
        "--rate",
        5,
        "--save",
        tmp_path / "a.gif",
    )
    assert cli(*command)[0] == 0
    with Image.open(tmp_path / "a.gif") as animation:
        animation.seek(4)
        assert (animation.n_frames, animation.info["duration"]) == (9, 200)
    status, _, errors = cli(*command)
    assert status == 2
    assert "--force" in errors


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--save", "a.mp4"), "GIF"),
        (("--seconds", 500), "number of sweeps"),
        (("--seconds", 20, "--save", "a.gif"), "1 to 1,000"),
        (("--rate", 0), "--rate"),
    ],
)
def test_bad_flags_are_refused(cli, flags, message):
    status, _, errors = cli("demo", *flags)
    assert status == 2
    assert message in errors
