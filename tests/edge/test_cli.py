import json
import subprocess
import sys

import pytest

from tests.scenes import stream, write_csv


@pytest.fixture
def recording(tmp_path):
    return write_csv(tmp_path / "walk.csv", stream(range(200)))


def without(module, *args):
    """Run the command line in a process in which `module` is not installed."""
    code = f"""
import sys
class Absent:
    def find_spec(name, *_):
        if name == {module!r}:
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent)
import milliflow.__main__
"""
    command = [sys.executable, "-c", code, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_main_job_needs_no_torch(recording):
    done = without("torch", "run", recording)
    assert done.returncode == 0, done.stderr
    assert [json.loads(line)["frame"] for line in done.stdout.splitlines()] == list(range(200))


def test_help_needs_no_extra_and_a_missing_one_says_how_to_get_it():
    assert "evaluate" in without("torch", "--help").stdout
    done = without("torch", "train", "recipe.toml")
    assert (done.returncode, 'pip install ".[train]"' in done.stderr) == (2, True)


def test_a_reader_that_stops_early_is_no_error(recording):
    command = [sys.executable, "-m", "milliflow", "run", recording]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        child.stdout.close()
        assert b"Error" not in child.stderr.read()
    assert child.returncode == 0


def test_an_existing_output_is_kept_unless_forced(cli, recording, tmp_path):
    out = tmp_path / "out.jsonl"
    out.write_text("precious")
    (tmp_path / "bad.csv").write_text("a,b\n1,2\n")
    assert cli("run", recording, "--out", out)[0] == 2
    assert cli("run", tmp_path / "bad.csv", "--out", out, "--force")[0] == 2
    assert out.read_text() == "precious"
    assert cli("run", recording, "--out", out, "--force")[0] == 0
    assert len(out.read_text().splitlines()) == 200


@pytest.mark.parametrize(
    ("before", "kept"), [('{"frame":7}\n{"schema":1,"fra', [7]), ('{"frame":7}', [7]), ("{", [])]
)
def test_appending_leaves_whole_lines_only(before, kept, cli, capture, tmp_path):
    out = tmp_path / "out.jsonl"
    out.write_text(before)
    assert cli("run", capture, "--out", out, "--append")[0] == 0
    frames = [json.loads(line)["frame"] for line in out.read_text().splitlines()]
    assert frames == [*kept, *range(5, 25), *range(27, 47)]


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory\nmore")]
)
def test_running_out_of_memory_is_one_line(error, cli, capture, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr("milliflow.pipeline.Pipeline.step", fail)
    status, _, err = cli("run", capture)
    assert (status, err.count("\n"), "out of memory" in err) == (1, 1, True)


def test_a_region_that_drops_most_points_is_pointed_out(cli, recording, caplog):
    cli("run", recording)
    assert "dropped by the region" not in caplog.text
    assert cli("run", recording, "--set", "region.y_m=[10,11]")[0] == 0
    assert "dropped by the region" in caplog.text


@pytest.mark.parametrize(
    ("setting", "status"), [("position_m=[0,0,1]", 2), ("tilt_rad=0.2", 2), ("x_forward=true", 0)]
)
def test_only_a_mount_that_turns_the_axes_excuses_x_forward(cli, setting, status, tmp_path):
    rows = [f"{n // 10},{2 + n % 7 / 20},{n % 5 / 10 - 0.2},{n % 9 / 10}\n" for n in range(200)]
    (tmp_path / "ros.csv").write_text("frame,x,y,z\n" + "".join(rows))
    code, _, errors = cli("run", tmp_path / "ros.csv", "--set", f"mount.{setting}")
    assert (code, "x seems to be forward" in errors) == (status, bool(status))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "nonesuch"], "neither a shipped model"),
        (["--rate", "1"], "0.5 s"),
        (["--set", "mount.tilt=1"], "unknown key"),
        (["--config", "absent.toml"], "absent.toml"),
    ],
)
def test_bad_usage_exits_2_with_one_message(cli, recording, flags, message):
    status, out, errors = cli("run", recording, *flags)
    assert (status, out, message in errors, "Traceback" in errors) == (2, "", True, False)


@pytest.mark.parametrize(
    ("flags", "dt_s", "assumed"), [([], 0.1, True), (["--rate", "5"], 0.2, None)]
)
def test_a_real_csv_with_no_time(cli, data, flags, dt_s, assumed):
    status, out, _ = cli("run", data / "csv/mhomeges-clap.csv", *flags)
    results = [json.loads(line) for line in out.splitlines()]
    assert (status, len(results), results[0]["frame"]) == (0, 344, 212)
    assert {(result["dt_s"], result.get("rate_assumed")) for result in results} == {(dt_s, assumed)}
