"""Your own output: keep every event in a SQLite database, from a file or a live sensor.

    python examples/04_your_own_output.py walk.npz events.sqlite

A `Session` is `milliflow run` without the command line. It picks the model, reconnects a live
sensor, reports its faults as results, and hands every result to each of its outputs.
"""

import signal
import sqlite3
import sys
from contextlib import closing

from milliflow import Result
from milliflow.frames import Reading
from milliflow.session import Session


class EventDatabase:
    """Follows `milliflow.outputs.output.Output`. It runs in the frame loop, so it must be quick."""

    unwritten = 0
    failure: str | None = None

    def __init__(self, path: str) -> None:
        self._database = sqlite3.connect(path)
        self._database.execute("CREATE TABLE IF NOT EXISTS events (time_s, type, person, name)")

    def write_reading(self, reading: Reading) -> None:
        """Gets each frame, sweep or fault as the sensor gave it."""

    def write_result(self, result: Result) -> None:
        for event in result.events:
            row = (event.time_s, event.type, event.person, event.zone or event.activity)
            with self._database:
                self._database.execute("INSERT INTO events VALUES (?, ?, ?, ?)", row)

    def close(self) -> None:
        self._database.close()


if len(sys.argv) != 3:
    sys.exit(__doc__)
source, path = sys.argv[1:]
with Session(source) as session, closing(EventDatabase(path)) as database:
    session.outputs.append(database)
    signal.signal(signal.SIGINT, lambda *_: session.stop())
    events = sum(len(result.events) for result in session if result)
print(f"{events} events are in {path}")
