"""The time and memory of `milliflow report`, and the picture in the README.

    python -m benchmarks.report [--picture docs/report.png]

The hour is a minute of one simulated person, played 60 times at 10 Hz. The days are made-up
results with no points, one a second.
"""

import argparse
import io
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from milliflow.config import Config
from milliflow.frames import Frame
from milliflow.outputs import csv
from milliflow.preprocess.sweeps import to_frames
from milliflow.radar import vtrig
from milliflow_training.simulator.recording import SimulatedRecording
from tests.edge.outputs.browser import browser_page
from tests.edge.outputs.report import household

MONDAY_S = 1_799_020_800
MILLIFLOW = (sys.executable, "-m", "milliflow")
BOTH = """<body style="margin: 0; display: flex; align-items: center; background: #f6f7f8">
<iframe src="morning/index.html" width="1070" height="960" style="border: 0"></iframe>
<iframe src="week/index.html" width="390" height="900"
  style="border: 9px solid #17212b; border-radius: 28px"></iframe>
"""


def measure(name, source, *flags):
    """Print the CPU time and the peak memory of one report."""
    out = source.parent / "report"
    command = [*MILLIFLOW, "report", source, "--out", out, "--force", *flags]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    print(
        f"{name:32}{source.stat().st_size / 1e6:7.0f} MB in{usage.ru_utime + usage.ru_stime:7.1f} s"
        f"{usage.ru_maxrss / 1024:6.0f} MiB{(out / 'index.html').stat().st_size / 1e3:7.0f} kB out",
        flush=True,
    )


def write_minutes(path, minute, count):
    looped = itertools.islice(itertools.cycle(minute), count * len(minute))
    frames = (Frame(n / 10, f.xyz, f.intensity, f.doppler, n) for n, f in enumerate(looped))
    with path.open("wb") as file:
        csv.write_frames(frames, file, path.parent)
    return path


def timings(folder):
    person = SimulatedRecording.scripted(5002, ["walk", "squat", "wave", "walk"], 15, 10)
    minute = list(to_frames(person.sweeps(vtrig.paper_layout()), Config()))
    for minutes in (6, 60):
        points = write_minutes(folder / f"{minutes}.csv", minute, minutes)
        lines, recording = points.with_suffix(".jsonl"), points.with_suffix(".mcap")
        run = [*MILLIFLOW, "run", points, "--model", "vayyar", "--out", lines, "--out", recording]
        subprocess.run(run, check=True, stderr=subprocess.DEVNULL)
        measure(f"{minutes} min of results, .jsonl", lines)
        measure(f"{minutes} min of results, .mcap", recording)
        measure(f"{minutes} min through the model", recording, "--model", "vayyar")
    for days in (2, 7):
        results = household.days(days, MONDAY_S)
        measure(f"{days} days of results", household.write_lines(folder / "days.jsonl", results))


def picture(folder, out):
    """Two minutes on a desktop beside a week on a phone."""
    (folder / "room.toml").write_text(household.ROOM_TOML)
    stories = {"morning": household.two_minutes(), "week": household.days(7, MONDAY_S)}
    for name, results in stories.items():
        source = household.write_lines(folder / f"{name}.jsonl", results)
        flags = ("--out", folder / name, "--config", folder / "room.toml")
        subprocess.run([*MILLIFLOW, "report", source, *flags], check=True)
    (folder / "both.html").write_text(BOTH)
    with browser_page(1500, 960) as page:
        page.goto((folder / "both.html").as_uri())
        page.frames[2].evaluate(
            "document.querySelector('.day').closest('section').scrollIntoView()"
        )
        Image.open(io.BytesIO(page.screenshot())).convert("RGB").quantize(dither=0).save(out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        picture(Path(folder), options.picture) if options.picture else timings(Path(folder))


if __name__ == "__main__":
    main()
