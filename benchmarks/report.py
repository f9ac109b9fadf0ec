"""The time and memory of `milliflow report`, and the picture in the README.

    python -m benchmarks.report [--picture docs/report.png]

Six minutes are one minute of a simulated person at 10 Hz, looped, and the hour is ten such files.
The days are scripted results with no points, one a second.
"""

import argparse
import io
import shutil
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


# A child's ru_maxrss starts at its parent's, so the child reads its own peak.
MEASURED = r"""
import re, sys, time
from milliflow.cli import main
assert not main()
print(time.process_time(), re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1])
"""


def measure(name, sources, *flags):
    """Print the CPU time and the peak memory of one report."""
    out = sources[0].parent / "report"
    command = [sys.executable, "-c", MEASURED, "report", *sources, "--out", out, "--force", *flags]
    cpu_s, peak_kib = map(float, subprocess.check_output(command).split()[-2:])
    size_mb = sum(path.stat().st_size for path in sources) / 1e6
    print(
        f"{name:32}{size_mb:7.0f} MB in{cpu_s:7.1f} s{peak_kib / 1024:6.0f} MiB"
        f"{(out / 'index.html').stat().st_size / 1e3:7.0f} kB out",
        flush=True,
    )


def six_minutes(folder):
    """Results as .jsonl and as .mcap."""
    person = SimulatedRecording.scripted(5002, ["walk", "squat", "wave", "walk"], 15, 10)
    minute = list(to_frames(person.sweeps(vtrig.paper_layout()), Config()))
    frames = (Frame(n / 10, f.xyz, f.intensity, f.doppler, n) for n, f in enumerate(minute * 6))
    points, lines, recording = (folder / f"6.{suffix}" for suffix in ("csv", "jsonl", "mcap"))
    with points.open("wb") as file:
        csv.write_frames(frames, file, folder)
    run = [*MILLIFLOW, "run", points, "--model", "vayyar", "--out", lines, "--out", recording]
    subprocess.run(run, check=True)
    return lines, recording


def timings(folder, lines, recording):
    for path in (lines, recording):
        hour = [Path(shutil.copy(path, folder / f"{n}-{path.name}")) for n in range(10)]
        measure(f"6 min of results, {path.suffix}", [path])
        measure(f"1 h of results, {path.suffix}", hour)
    measure("6 min through the model", [recording], "--model", "vayyar")
    for days in (2, 7):
        results = household.days(days, MONDAY_S)
        measure(f"{days} days of results", [household.write_lines(folder / "days.jsonl", results)])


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
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.picture:
            picture(folder, options.picture)
        else:
            timings(folder, *six_minutes(folder))


if __name__ == "__main__":
    main()
