"""A million frames through `milliflow serve`, from a made-up TI board with injected faults.

Usage: python -m benchmarks.soak [--frames N] [--record]

It prints the service's growth in memory, descriptors and threads, and its account of the frames,
and fails if any is off. The board runs as fast as the service can follow.
"""

import argparse
import itertools
import json
import os
import random
import re
import select
import struct
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests.deploy.radar import packet, plugged

EPISODE_FRAMES = 2500
LAP_FRAMES = 120
WARM_UP_SHARE = 0.05
AHEAD_FRAMES = 200
GLITCHES = ("noise", "torn", "gap", "burst", "empty", "restart")
OUTAGES = ("unplug", "silence", "freeze")
"""These take seconds of real time, so they are rarer."""
SETTINGS = """
rate_hz = 30
engine = "onnxruntime"
sensor = { queue_frames = 256, silence_s = 4 }
service = { source = "ti:port", folder = ".", results = true, results_mb = 4 }
recording = { rotate_mb = 10, quota_mb = 50 }
"""


class Board:
    def __init__(self, folder, service):
        self._service = service
        self.folder, self.sent, self.number = folder, 0, 0
        self.probes = 0
        """Frames that the service had while it reconnected, on top of `sent`."""
        self._rng = random.Random(0)
        self._packets = [
            packet(number, self._rng, self._rng.randint(6, 20), LAP_FRAMES)
            for number in range(8 * LAP_FRAMES)
        ]
        self._cable = ExitStack()
        self._plug()

    def send(self, count, *, throttled=True, empty=False):
        """Send whole frames. If throttled, never more than the service's queue holds."""
        start = self.number
        while count:
            batch = min(count, 50)
            deadline_s = time.monotonic() + 2
            while throttled and self.number - self._last_result(start) > AHEAD_FRAMES:
                if time.monotonic() > deadline_s:
                    break
                time.sleep(0.02)
            self.write(b"".join(self._next(empty) for _ in range(batch)))
            self.sent, count = self.sent + batch, count - batch

    def inject(self, fault):
        if fault == "noise":
            self.write(self._rng.randbytes(3000))
        elif fault == "torn":
            self.write(self._next(empty=False)[:-50])
        elif fault == "gap":
            self.number += 100
        elif fault == "burst":
            self.send(1000, throttled=False)
        elif fault == "empty":
            self.send(300, empty=True)
        elif fault == "restart":
            self.number = 0
        else:
            self._outage(fault)

    def resume(self):
        """Send probe frames until one arrives, since opening a port discards what it holds."""
        self._await(lambda status: status["state"] not in ("fault", "starting"), self._send_probe)
        number = self.number
        self.send(30)
        self._await(lambda _: self._last_result(number) > number)
        seen_s = time.time() + 0.2
        self._await(lambda status: status["time_s"] > seen_s)
        self.probes = self._received(self.status()) - self.sent

    def drain(self):
        self._await(lambda status: self._received(status) >= self.sent + self.probes)
        assert self._received(self.status()) == self.sent + self.probes, self.status()

    def _outage(self, fault):
        self.drain()
        if fault == "unplug":
            self._cable.close()
        repeated = self._next(empty=False) if fault == "freeze" else b""
        self._await(lambda status: status["state"] == "fault", lambda: self.write(repeated))
        if fault == "unplug":
            self._plug()
        self.resume()

    def write(self, data):
        while data:
            assert select.select([], [self._port], [], 120)[1], "the service has stopped reading"
            data = data[os.write(self._port, data) :]

    def status(self):
        path = self.folder / "milliflow/status.json"
        return json.loads(path.read_text()) if path.exists() else None

    def close(self):
        self._cable.close()

    def _plug(self):
        self._port = self._cable.enter_context(plugged(self.folder / "port"))
        os.set_blocking(self._port, False)

    def _next(self, empty):
        self.number += 1
        data = packet(0, self._rng, 0) if empty else self._packets[self.number % len(self._packets)]
        return data[:20] + struct.pack("<I", self.number) + data[24:]

    def _send_probe(self):
        with suppress(BlockingIOError):
            os.write(self._port, self._next(empty=True))

    def _await(self, condition, meanwhile=lambda: None):
        deadline_s = time.monotonic() + 300
        while not ((status := self.status()) and condition(status)):
            assert self._service.poll() is None, (self.folder / "log").read_text()
            assert time.monotonic() < deadline_s, f"{self.sent} frames sent, but {status}"
            meanwhile()
            time.sleep(0.05)

    def _last_result(self, start):
        """The number of the last frame that has a result, or else `start`."""
        with suppress(OSError), (self.folder / "results.jsonl").open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 20_000))
            for number in map(int, re.findall(rb'"frame":(\d+),', file.read())[-1:]):
                if start <= number <= self.number:
                    return number
        return start

    @staticmethod
    def _received(status):
        return status["counts"]["frames"] + status["counts"]["overflowed"]


def resource_use(service):
    """The least of several samples, since a file or a port may be open for a moment.

    The kernel may drop the pages of libraries, which would hide a leak in the resident size. So
    the anonymous part, with whatever is swapped out, is measured too.
    """
    samples = []
    for _ in range(5):
        memory = service.memory_full_info()
        sizes = (memory.rss / 1e6, (memory.rss - memory.shared + memory.swap) / 1e6)
        samples.append((*sizes, service.num_fds(), service.num_threads()))
        time.sleep(0.05)
    least = map(min, zip(*samples, strict=True))
    return dict(zip(("resident_mb", "anonymous_mb", "descriptors", "threads"), least, strict=True))


def soak(frames, record, folder):
    (folder / "config.toml").write_text(SETTINGS)
    command = [sys.executable, "-m", "milliflow", "serve", "--config", "config.toml"]
    command += ["--set", "service.record=true"] * record
    homes = dict.fromkeys(("XDG_CACHE_HOME", "XDG_DATA_HOME"), str(folder))
    glitches, outages = itertools.cycle(GLITCHES), itertools.cycle(OUTAGES)
    with (folder / "log").open("w") as log:
        service = psutil.Popen(command, cwd=folder, env=os.environ | homes, stderr=log)
    injected, board, warm = Counter(), Board(folder, service), None
    try:
        board.resume()
        while board.sent < frames:
            fault = next(outages if injected.total() % 16 == 3 else glitches)
            injected[fault] += 1
            board.inject(fault)
            board.send(EPISODE_FRAMES)
            if warm is None and board.sent >= WARM_UP_SHARE * frames:
                warm = resource_use(service)
            if injected.total() % 20 == 0:
                print(f"{board.sent:,} frames: {resource_use(service)}", file=sys.stderr)
        last, cpu_s = resource_use(service), sum(service.cpu_times()[:2])
        board.drain()
    finally:
        service.terminate()
        status = service.wait()
        board.close()
    lines = (folder / "log").read_text().splitlines()
    pairs = (word.split("=") for word in lines[-1].partition(";")[0].split() if "=" in word)
    counts = {name: int(value) for name, value in pairs if value.isdigit()}
    return {
        "sent": board.sent + board.probes,
        "injected": injected,
        "counts": counts,
        "growth": {name: round(last[name] - warm[name], 2) for name in warm},
        "resident_mb": round(last["resident_mb"]),
        "cpu_s": round(cpu_s),
        "log_lines": len(lines),
        "exit_status": status,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--frames", type=int, default=1_000_000)
    parser.add_argument("--record", action="store_true", help="with rotating recordings too")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report = soak(options.frames, options.record, Path(folder))
    print(json.dumps(report, indent=1))
    counts, growth = report["counts"], report["growth"]
    accounted = sum(counts[name] for name in ("results", "merged", "dropped", "overflowed"))
    checks = {
        "frames are unaccounted for": accounted == report["sent"],
        "memory grew by 5 MB": max(growth["resident_mb"], growth["anonymous_mb"]) < 5,
        "descriptors or threads leaked": growth["descriptors"] <= 0 and growth["threads"] <= 0,
        "the service failed": report["exit_status"] == 0,
    }
    return "; ".join(problem for problem, passed in checks.items() if not passed) or 0


if __name__ == "__main__":
    sys.exit(main())
