"""Each file reader's speed in CPU time, on a minute of simulated points and on ten minutes.

python -m benchmarks.file_readers            # every reader
python -m benchmarks.file_readers MEGABYTES  # resident memory through a CSV of that size
python -m benchmarks.file_readers FOLDER     # CSV beside the older checkout in that folder
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import milliflow
from tests.edge.sensors import forms

FRAMES = (600, 6000)
POINTS = (20, 41)
FORMS = (
    forms.point_rows,
    forms.numbered_columns,
    forms.list_cells,
    forms.file_for_each_frame,
    forms.ti_replay,
    forms.echo,
    forms.npy,
    forms.matlab5,
    forms.matlab73,
)
_TIME_READING = """
import sys, time, milliflow
next(milliflow.read(sys.argv[1]))
began_s = time.process_time()
rows = sum(len(frame.xyz) for frame in milliflow.read(sys.argv[1]))
print(rows / (time.process_time() - began_s))
"""


def seconds_to_read(form, frames: int) -> float:
    """The better of two runs."""
    config = milliflow.Config(sensor={"columns": forms.COLUMNS.get(form)})
    options = {"per_file": 100} if form is forms.ti_replay else {}
    with tempfile.TemporaryDirectory() as folder:
        path, runs = form(Path(folder), forms.scene(0, frames, POINTS), **options), []
        for _ in range(2):
            began_s = time.process_time()
            assert sum(1 for _ in milliflow.read(path, config)) == frames
            runs.append(time.process_time() - began_s)
    return min(runs)


def follow_memory(megabytes: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = forms.point_rows(Path(folder), forms.scene(0, FRAMES[0], POINTS))
        header, rows = path.read_text().split("\n", 1)
        repeats = megabytes * 10**6 // len(rows)
        with path.open("w") as file:
            file.writelines([f"{header}\n", *[rows] * repeats])
        began_s, points = time.process_time(), 0
        for count, frame in enumerate(milliflow.read(path), start=1):
            points += len(frame.xyz)
            if count % (repeats * FRAMES[0] // 5) == 0:
                rate = points / (time.process_time() - began_s)
                resident = psutil.Process().memory_info().rss / 1e6
                print(f"{points:12,} rows  {rate:10,.0f} rows/s  {resident:4.0f} MB")


def compare_csv(older: Path) -> None:
    """The two take turns, each in its own process, and each one's best run counts."""
    with tempfile.TemporaryDirectory() as folder:
        path = forms.point_rows(Path(folder), forms.scene(0, FRAMES[1], POINTS))

        def rate(checkout: Path) -> float:
            environment = os.environ | {"PYTHONPATH": str(checkout / "edge")}
            command = [sys.executable, "-c", _TIME_READING, str(path)]
            return float(subprocess.check_output(command, env=environment, cwd=folder))

        runs = [(rate(older.resolve()), rate(Path(__file__).parents[1])) for _ in range(3)]
    before, now = map(max, zip(*runs, strict=True))
    print(f"{before:,.0f} and {now:,.0f} rows/s: {now / before:.1f} times")


def main() -> None:
    if len(sys.argv) > 1 and Path(sys.argv[1]).is_dir():
        compare_csv(Path(sys.argv[1]))
        return
    if len(sys.argv) > 1:
        follow_memory(int(sys.argv[1]))
        return
    for form in FORMS:
        short_s, long_s = (seconds_to_read(form, frames) for frames in FRAMES)
        print(f"{form.__name__:22} {short_s:6.3f} s {long_s:6.3f} s", flush=True)


if __name__ == "__main__":
    main()
