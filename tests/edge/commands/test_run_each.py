import subprocess
import sys

import numpy as np
import pytest

from milliflow import Config, read
from milliflow.session.each import plan_jobs
from tests.scenes import stream, write_csv

NAMES = ("a/walk", "a/still", "b/c/walk")


@pytest.fixture
def root(tmp_path):
    for seed, name in enumerate(NAMES):
        (path := tmp_path / f"in/{name}.csv").parent.mkdir(parents=True, exist_ok=True)
        write_csv(path, stream(range(20 + seed), velocity=(0.4 * seed, 0, 0), seed=seed))
    return tmp_path / "in"


def each(root, out, *flags):
    command = [sys.executable, "-m", "milliflow", "run", root, "--each", "--out", out, *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.returncode, done.stderr


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_it_goes_on_past_a_bad_file_and_then_runs_only_what_is_left(cli, root):
    (root / "a/bad.csv").write_text("x,y\n")
    status, log = each(root, out := root.parent / "results", "--jobs", "2")
    assert (status, files(out)) == (1, sorted(f"{name}.jsonl" for name in NAMES))
    assert "3 written" in log and "bad.csv" in log.splitlines()[-1]
    for name in NAMES:
        assert (out / f"{name}.jsonl").read_text() == cli("run", root / f"{name}.csv")[1]

    write_csv(root / "a/bad.csv", stream(range(5)))
    status, log = each(root, out)
    assert status == 0 and f"1 written to {out}, 3 there already (--force replaces them), 0" in log


def test_a_stream_in_parts_and_the_recordings_beside_it_are_all_run(root):
    write_csv(root / "1.csv", stream(range(5)))
    write_csv(root / "2.csv", stream(range(5, 10)))
    assert each(root, out := root.parent / "out", "--jobs", "1")[0] == 0
    assert files(out) == sorted(f"{name}.jsonl" for name in (*NAMES, "in"))


def test_workers_end_when_their_parent_is_killed(root):
    program = (
        "import os; from pathlib import Path; from milliflow import Config\n"
        "from milliflow.session.each import Job, run_jobs\n"
        "jobs = [Job(Path('missing.csv'), Path(f'{n}.jsonl')) for n in range(2)]\n"
        "for _ in run_jobs(jobs, Config(), 2): os.kill(os.getpid(), 9)"
    )
    # The workers inherit the pipes, so this returns only once they have all ended.
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=root, capture_output=True, timeout=60, check=False)
    assert done.returncode == -9


@pytest.mark.parametrize("format_", ["npz", "mcap"])
def test_the_other_formats_are_one_file_each(root, tmp_path, format_):
    out, flags = tmp_path / "out", ("--jobs", "1", "--set", "recording.rotate_mb=0.01")
    assert each(root, out, "--format", format_, *flags)[0] == 0
    assert files(out) == sorted(f"{name}.{format_}" for name in NAMES)
    last = out / f"b/c/walk.{format_}"
    if format_ == "npz":
        assert np.load(last)["source_index"].tolist() == list(range(22 * 30))
    else:
        assert len(list(read(last))) == 22


def test_sources_with_one_stem_keep_their_suffixes(root, tmp_path):
    (root / "a/Walk.txt").write_text((root / "a/walk.csv").read_text())
    targets = [job.target.name for job in plan_jobs(root, tmp_path / "out", ".npz", Config())]
    assert sorted(targets) == ["Walk.txt.npz", "still.npz", "walk.csv.npz", "walk.npz"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--each"], "Add --out FOLDER"),
        (["--each", "--out", "."], "mistaken for recordings"),
        (["--each", "--out", "a/results"], "mistaken for recordings"),
        (["--each", "--out", "a/walk.csv"], "names a folder"),
        (["--each", "--out", "out", "--view"], "--view is for one stream"),
        (["--each", "--out", "out", "--jobs", "0"], "1 or more"),
        (["--each", "--out", "out", "--model", "nope"], "nope"),
        (["--format", "npz"], "go with --each"),
    ],
)
def test_a_mistake_is_refused_before_any_work(cli, root, monkeypatch, flags, cause):
    monkeypatch.chdir(root)
    status, _, log = cli("run", ".", *flags)
    assert status == 2 and cause in log
    assert len(files(root)) == len(NAMES)
