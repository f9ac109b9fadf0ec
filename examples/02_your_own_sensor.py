"""Your own sensor: make a `Frame` from whatever its SDK gives, and step the pipeline.

Here the sensor is any program that prints a JSON line for each frame, such as `convert`:

    milliflow convert walk.npz - | python examples/02_your_own_sensor.py vayyar

For `milliflow run acme:PORT`, with reconnection and recording, write a driver: see docs/sensors.md.
"""

import json
import sys
from collections.abc import Iterator

import milliflow


def frames() -> Iterator[milliflow.Frame]:
    for line in sys.stdin:
        packet = json.loads(line)
        # Pass on empty frames too: they show that the sensor is alive and sees no motion.
        yield milliflow.Frame(
            time_s=packet["time_s"],
            xyz=packet["points"],  # (N, 3) in metres: x right, y forward, z up.
            doppler=packet["doppler"],  # (N,) in m/s, positive away from the radar; or None.
            intensity=packet["intensity"],  # (N,) on any scale, or None.
            number=packet["frame"],  # The sensor's own count, which reveals dropped frames.
        )


if len(sys.argv) != 2:
    sys.exit(__doc__)
# Any key of docs/configuration.md. `milliflow.load_config("room.toml")` reads them from a file.
config = milliflow.Config.model_validate({"region": {"y_m": [0.4, 6.0]}})
state = None
with milliflow.Pipeline.load(sys.argv[1], config) as pipeline:
    for frame in frames():
        if (result := pipeline.step(frame)) and result.state != state:
            state = result.state
            print(f"From {result.time_s:.2f} s the room is {state}")
