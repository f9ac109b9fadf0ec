"""Take the picture of the viewer that the docs show, from simulated people.

    python -m benchmarks.view_picture docs/view.png [SECONDS]

Each person is simulated alone, down to the radar's sweeps, and their points are then put in one
room. Everything after that is `milliflow run --view`.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from milliflow.config.radar import RadarSettings
from milliflow.radar import Preprocessor, vtrig
from milliflow_training.simulator.recording import SimulatedRecording
from tests.edge.outputs.browser import browser_page, seek, shown
from tests.edge.outputs.rooms import logged, running

CAST = ((901, "squat", (-1.3, 2.3)), (902, "arm_swing", (0.2, 3.2)), (903, "leg_swing", (1.6, 2.2)))
RADAR_HEIGHT_M, SECONDS, RATE_HZ = 1.0, 12.0, 13.2
SETTLING_S = 2.0
"""Left out, while each radar learns its clutter."""
ROOM = f"""
model = "vayyar"
view.port = 0
mount.position_m = [0, 0, {RADAR_HEIGHT_M}]
[room.zones]
"Exercise mat" = {{x_m = [-2.2, -0.8], y_m = [1.4, 3.2]}}
Kitchen = {{corners_m = [[0.9, 1.4], [2.4, 1.4], [2.4, 4], [1.5, 4], [1.5, 2.9], [0.9, 2.9]]}}
Sofa = {{x_m = [-2.2, -0.6], y_m = [3.4, 4]}}
[room.exclusions]
Fan = {{x_m = [-1.2, -0.8], y_m = [0.2, 0.6], z_m = [0, 0.4]}}
"""


def simulate(path: Path) -> None:
    layout, rows = vtrig.paper_layout(), []
    for person, motion, place in CAST:
        recording = SimulatedRecording.scripted(person, [motion], SECONDS, RATE_HZ)
        neck = recording.joints[0, 1]
        shift = (
            place[0] - neck[0],
            place[1] - neck[1],
            recording.mount.position_m[2] - RADAR_HEIGHT_M,
        )
        for frame in map(Preprocessor(layout, RadarSettings()).process, recording.sweeps(layout)):
            when = np.tile((frame.number, frame.time_s), (len(frame.xyz), 1))
            rows.append(np.column_stack([when, frame.xyz + shift, frame.intensity]))
    table = np.concatenate(rows)
    table = table[table[:, 1] >= SETTLING_S]
    table = table[table[:, 0].argsort(kind="stable")]
    np.savetxt(path, table, "%.6g", ",", header="frame,time,x,y,z,intensity", comments="")


def photograph(points: Path, picture: Path, time_s: float) -> None:
    settings = points.with_suffix(".toml")
    settings.write_text(ROOM)
    with running("run", points, "--view", "--config", settings) as command:
        url = logged(command, r"(?<=stays at )\S+")
        with browser_page(1440, 810, scale=1.25) as page:
            page.goto(url)
            shown(page, "frame", "latency")
            page.locator("#progress:empty").wait_for(state="attached")
            seek(page, time_s)
            page.evaluate("document.activeElement.blur()")
            page.wait_for_timeout(1000)
            page.screenshot(path=picture)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        simulate(csv := Path(folder) / "simulated.csv")
        photograph(csv, Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 8.5)
