"""An earlier commit and this tree, taking turns on one core, on real recordings.

    python -m benchmarks.side_by_side DATA [--commit f001965] [--rounds 3] [--parts files steps]

Each version has its own shipped `ti` model and this environment's libraries. Times are CPU time,
the median of the rounds, except that a first result is timed by the clock.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import psutil
import tyro

import milliflow
from milliflow.outputs import csv
from milliflow_deploy.bench.floor import measure_floor

ROOT = Path(__file__).parents[1]
MARS = "mars/synced_data/wooutlier/subject3/timesplit/radar_data_test.csv"
CAPTURE = "ti-uart/tracking"
WALK = "field/gait/walk/003.csv"
STILL = "field/still/sitting/003.csv"
PLACES_M = [(x, y, 0, 0, 0) for y in (0, 2.5) for x in (0, 1.6, -1.6, 3.2)]

Part = Literal["files", "steps", "night", "each", "start", "report", "memory"]


def unpack(commit: str, scratch: Path) -> Path:
    """Give the folder that holds that commit's tree."""
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", "--prefix=old/", commit])
    subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
    return scratch / "old"


def environment(tree: Path) -> dict[str, str]:
    """That of a process which imports milliflow from `tree`, with bytecode as pip leaves it."""
    folders = [str(tree / name) for name in ("edge", "training", "calibration", "deploy")]
    subprocess.run([sys.executable, "-m", "compileall", "-q", *folders], check=True)
    return os.environ | {"PYTHONPATH": os.pathsep.join(folders)}


class Version:
    """A process that imports milliflow from `tree`."""

    def __init__(self, tree: Path, scratch: Path) -> None:
        self.env = environment(tree)
        self._scratch = scratch
        self._start()

    def ask(self, *request: object) -> Any:
        assert self._worker.stdin and self._worker.stdout
        print(json.dumps(request, default=str), file=self._worker.stdin, flush=True)
        if not (line := self._worker.stdout.readline()):
            raise SystemExit((self._scratch / "log").read_text()[-2000:])
        return json.loads(line)

    def restart(self) -> None:
        self.close()
        self._start()

    def close(self) -> None:
        self._worker.communicate()

    def first_result_s(self, source: Path, cache: Path) -> float:
        """By the clock, from launching `run` to its first line."""
        command = [sys.executable, "-m", "milliflow", "run", str(source)]
        env, began_s = self.env | {"NUMBA_CACHE_DIR": str(cache)}, time.perf_counter()
        with psutil.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
            assert run.stdout.readline()
            elapsed_s = time.perf_counter() - began_s
            run.communicate()
        return elapsed_s

    def _start(self) -> None:
        with (self._scratch / "log").open("a") as log:
            self._worker = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.side_by_side_worker"],
                cwd=ROOT,
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )


def in_turns(rounds: int, *jobs: Callable[[], float]) -> list[float]:
    """Each job's median, which leaves out a first round that had to compile."""
    rows = [[job() for job in jobs] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def files(old: Version, new: Version, data: Path, scratch: Path, rounds: int) -> None:
    capture, recording = scratch / "capture.bin", scratch / "walk.mcap"
    parts = sorted((data / CAPTURE).glob("*.bin"))
    capture.write_bytes(b"".join(part.read_bytes() for part in parts) * 5)
    old.ask("command", "convert", data / WALK, recording)
    for name, source in {"CSV": data / MARS, "TI capture": capture, "MCAP": recording}.items():
        frames = sum(1 for _ in milliflow.read(source))
        run = ("command", "run", source, "--model=ti", f"--out={scratch / 'out.jsonl'}", "--force")
        old_s, new_s, steps_s = in_turns(
            rounds,
            partial(old.ask, *run),
            partial(new.ask, *run),
            partial(new.ask, "steps_alone", source),
        )
        print(
            f"{name}, {frames} frames: {frames / old_s:.0f} -> {frames / new_s:.0f} frames/s "
            f"({old_s / new_s:.2f} times), {new_s / steps_s:.2f} times its steps alone"
        )


def crowd(data: Path, points: int, people: int) -> np.ndarray:
    """(200, points * people, 5): one person's stream of points, cut into frames and copied."""
    frames = itertools.islice(milliflow.read(data / MARS), 1000)
    stream = np.concatenate([np.column_stack([f.xyz, f.doppler, f.intensity]) for f in frames])
    stream = stream[np.hypot(*(stream[:, :2] - np.median(stream[:, :2], 0)).T) < 0.7]
    person = np.stack([stream[32 * number :][:points] for number in range(200)])
    return np.concatenate([person + place for place in PLACES_M[:people]], 1)


def steps(old: Version, new: Version, data: Path, scratch: Path, rounds: int) -> None:
    for points in (32, 128):
        for people in (1, 4, 8):
            np.save(scratch / f"{people}.npy", crowd(data, points, people))
        cases = ((old, 1), (new, 1), (new, 4), (new, 8))
        jobs = [partial(one.ask, "step", scratch / f"{n}.npy", n) for one, n in cases]
        old_ms, new_ms, four_ms, eight_ms = (1e3 * s for s in in_turns(rounds, *jobs))
        print(
            f"{points} points: {old_ms:.3f} -> {new_ms:.3f} ms ({old_ms / new_ms:.2f} times). "
            f"Four people {four_ms / new_ms:.1f} times one, and eight {eight_ms / new_ms:.1f}"
        )
    floor = measure_floor()
    print(
        f"Floor on {floor['blas']}: {1e3 * floor['seconds']:.0f} ms, or "
        + " -> ".join(f"{1e3 * floor['seconds'] / step_ms:.0f}" for step_ms in (old_ms, new_ms))
        + " steps of 128 points"
    )


def night(old: Version, new: Version, data: Path, scratch: Path, rounds: int) -> None:
    """Someone walks about, and keeps still: with real points, and then giving none at all."""
    walk = list(itertools.islice(milliflow.read(data / WALK), 100))
    still = list(itertools.islice(milliflow.read(data / STILL), 9000))
    nothing = milliflow.Frame(0, np.empty((0, 3)), np.empty(0), np.empty(0))
    for name, frames in {
        "sparse points": still,
        "no points": still[:300] + [nothing] * 18_000,
    }.items():
        path = scratch / "night.csv"
        with path.open("wb") as file:
            timed = (replace(f, time_s=n / 10, number=n) for n, f in enumerate(walk + frames))
            csv.write_frames(timed, file, scratch)
        run = ("command", "run", path, "--model=ti", f"--out={scratch / 'out.jsonl'}", "--force")
        for part, request in {"run": run, "steps alone": ("steps_alone", path)}.items():
            old_s, new_s = in_turns(rounds, *(partial(one.ask, *request) for one in (old, new)))
            print(
                f"A still person with {name}, {part}: {len(frames) / old_s:.0f} -> "
                f"{len(frames) / new_s:.0f} frames/s ({old_s / new_s:.2f} times)"
            )


def each(old: Version, new: Version, data: Path, scratch: Path, rounds: int) -> None:
    """By the clock, from launching the command, on every core."""

    def seconds(jobs: int) -> float:
        flags = ("--each", "--out", scratch / "each", "--force", "--jobs", str(jobs))
        command = [sys.executable, "-m", "milliflow", "run", data / "field/falls", *flags]
        began_s = time.perf_counter()
        with psutil.Popen(command, env=new.env, stderr=subprocess.DEVNULL) as run:
            run.cpu_affinity([])
        assert not run.returncode
        return time.perf_counter() - began_s

    one_s, two_s = in_turns(rounds, partial(seconds, 1), partial(seconds, 2))
    print(f"--each: {one_s:.1f} s with one job, {two_s:.1f} s with two ({one_s / two_s:.2f} times)")


def start(old: Version, new: Version, data: Path, scratch: Path, rounds: int) -> None:
    jobs = [
        partial(version.first_result_s, data / WALK, scratch / f"kernels-{name}")
        for name, version in {"old": old, "new": new}.items()
    ]
    for state, turns in {"empty": 1, "full": rounds}.items():
        old_s, new_s = in_turns(turns, *jobs)
        print(f"First result, {state} cache: {old_s:.2f} -> {new_s:.2f} s")


def report(old: Version, new: Version, data: Path, scratch: Path, rounds: int) -> None:
    hour = itertools.islice(itertools.cycle(milliflow.read(data / MARS)), 36_000)
    points, recording = scratch / "hour.csv", scratch / "hour.mcap"
    with points.open("wb") as file:
        frames = (replace(f, time_s=n / 10, number=n) for n, f in enumerate(hour))
        csv.write_frames(frames, file, scratch)
    old.ask("command", "convert", points, recording)
    run = ("command", "report", recording, "--out", scratch / "report", "--model=ti", "--force")
    old_s, new_s = (version.ask(*run) for version in (old, new))
    print(f"Report on an hour's recording, through the model: {old_s:.1f} -> {new_s:.1f} s")


def memory(old: Version, new: Version, data: Path, scratch: Path, rounds: int) -> None:
    for name, version in {"old": old, "new": new}.items():
        version.ask("resident_mb", data / WALK, 1)  # Compiling takes memory, so it is done first.
        version.restart()
        _, first, *_, last = version.ask("resident_mb", data / WALK, 5)
        print(f"Resident, {name}: {first:.1f} MB after 2 passes, {last:.1f} MB after 5")


def main(
    data: Path,
    /,
    commit: str = "f001965",
    rounds: int = 3,
    parts: Sequence[Part] = get_args(Part),
) -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        scratch = Path(name)
        trees = unpack(commit, scratch), ROOT
        old, new = (stack.enter_context(closing(Version(tree, scratch))) for tree in trees)
        for part in parts:
            globals()[part](old, new, data.resolve(), scratch, rounds)
            sys.stdout.flush()


if __name__ == "__main__":
    tyro.cli(main)
