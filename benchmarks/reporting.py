"""What MQTT, the metrics and the viewer cost when things go wrong, and how soon entities return.

    python -m benchmarks.reporting [SECONDS] [REPEATS]

The broker is a real Mosquitto. The radar, which sees one person at 10 Hz, and Home Assistant are
the tests' stand-ins. Each case senses for SECONDS, and is then flooded with results of four people
and an event each, to show any queue that has no bound.
"""

import logging
import random
import signal
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import psutil

from milliflow.config import Config
from milliflow.outputs.view.viewer import Viewer
from milliflow.results import Event
from milliflow.session import Session
from tests.deploy.radar import streaming
from tests.edge.outputs.broker import HOST, HomeAssistant, Mosquitto
from tests.edge.outputs.rooms import person, result, running, until

FLOOD = 100_000
CASES = (
    "No output",
    "MQTT and metrics",
    "Broker down",
    "Broker frozen, with points",
    "Browser reads nothing",
    "Viewer frozen",
)


def entities_return_s(broker: Mosquitto, disturb: Callable[[HomeAssistant], None]) -> float:
    """From a Home Assistant that knows nothing, until every entity has a state."""
    began_s = time.monotonic()
    with closing(HomeAssistant(broker)) as home:
        disturb(home)
        names = ("Presence", "Motion", "People", "Activity", "Radar fault")
        until(lambda: not {None, "unavailable"} & set(map(home.state, names)))
        return time.monotonic() - began_s


def recoveries(folder: Path, repeats: int) -> None:
    broker, rng = Mosquitto(folder).start(), random.Random(0)
    restarts, births, state = [], [], folder / "room.json"
    with ExitStack() as stack:
        stack.callback(broker.stop)
        source = stack.enter_context(streaming(folder / "port"))
        stack.enter_context(running("run", source, "--mqtt", broker.url, "--state", state))
        entities_return_s(broker, HomeAssistant.announce)
        for _ in range(repeats):
            broker.stop()
            time.sleep(rng.uniform(1, 3))
            restarts.append(entities_return_s(broker.start(), lambda _: None))
            time.sleep(7)  # Until it is back to heartbeats.
            births.append(entities_return_s(broker, HomeAssistant.announce))
    for name, times_s in (("a broker restart", restarts), ("a birth message", births)):
        print(
            f"After {name}: median {statistics.median(times_s):.2f} s, worst {max(times_s):.2f} s"
        )


def set_up(case: str, folder: Path, stack: ExitStack) -> tuple[Session, list[psutil.Process]]:
    broker, processes = Mosquitto(folder), [psutil.Process()]
    stack.callback(broker.stop)
    settings: dict[str, object] = {"view": {"port": 0}}
    if case.startswith(("MQTT", "Broker")):
        settings["mqtt"] = {"broker": broker.url, "points": "points" in case}
        if case != "Broker down":
            broker.start()
    if "metrics" in case:
        settings["metrics"] = {"port": 0}
    source = stack.enter_context(streaming(folder / "port"))
    config, state = Config.model_validate(settings), folder / f"{case}.json"
    session = stack.enter_context(Session(source, config, state=state))
    if case.startswith("Broker frozen"):
        until(lambda: session.publisher.working)
        broker.process.send_signal(signal.SIGSTOP)
    if case.startswith(("Browser", "Viewer")):
        viewer = stack.enter_context(closing(Viewer(session, source)))
        session.outputs.append(viewer)
        processes.append(psutil.Process(viewer.process.pid))
        link = socket.create_connection((HOST, int(viewer.url.rpartition(":")[2])))
        request = f"GET /moment HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode()
        stack.enter_context(link).sendall(500 * request)
        if case == "Viewer frozen":
            viewer.process.send_signal(signal.SIGSTOP)
    return session, processes


def run_case(case: str, folder: Path, seconds: float) -> None:
    with ExitStack() as stack:
        session, processes = set_up(case, folder, stack)
        laps_s, end_s = [], None
        for item in session:
            if item is None:
                continue
            laps_s.append(session.stopwatch.laps_s["outputs"])
            end_s = end_s or time.monotonic() + seconds
            if time.monotonic() > end_s:
                session.stop()
        counts = session.counts
        lost = counts.overflowed + counts.dropped + counts.missing + counts.damaged
        crowd = result(*(person(n, x=n) for n in range(1, 5)))
        before = sum(process.memory_info().rss for process in processes)
        for frame in range(FLOOD):
            events = (Event(frame, "entered", frame / 10, 1),)
            fresh = replace(crowd, frame=frame, points=crowd.points + frame % 9, events=events)
            for output in session.outputs:
                output.write_result(fresh)
        grown = sum(process.memory_info().rss for process in processes) - before
    print(
        f"{case:28}{lost} of {counts.frames} frames lost, "
        f"{1e6 * statistics.median(laps_s):.0f} µs a frame in outputs, {grown / 1e6:+.1f} MB",
        flush=True,
    )


def main() -> None:
    logging.disable()
    seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 30.0
    with tempfile.TemporaryDirectory() as folder:
        recoveries(Path(folder), int(sys.argv[2]) if len(sys.argv) > 2 else 10)
        for case in CASES:
            run_case(case, Path(folder), seconds)


if __name__ == "__main__":
    main()
