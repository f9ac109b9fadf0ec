"""Made-up results, and a command to watch."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

from milliflow.body.skeleton import JOINTS, PARTS
from milliflow.results import Person, Result
from milliflow.room.state import Incident, Occupant

AWKWARD = ("a/b #1 +", 'it\'s "{{ 7 * 7 }}" {% x', "<img src=x onerror=window.ran=1>", "Küche")
BOX = {"x_m": (-1, 1), "y_m": (1, 3)}


def person(id=1, activity="squat", zones=(), x=0.0, **more):
    joints = {name: (x + 0.03 * (n % 5), 2.0, 0.7 - 0.12 * n) for n, name in enumerate(JOINTS)}
    return Person(id, (x, 2.0, 0.0), activity, 0.9, joints, zones=tuple(zones), **more)


def result(*people, frame=0, events=(), points=60):
    """With `points` moving points for each person."""
    rng, count = np.random.default_rng(frame), points * len(people)
    centres = np.repeat(np.reshape([one.position for one in people], (-1, 3)), points, 0)
    xyz = (centres + rng.uniform(-1, 1, (count, 3)) * (0.25, 0.15, 0.8)).astype(np.float32)
    flow = rng.normal(0, 0.05, (count, 3)).astype(np.float32)
    parts = np.resize(np.array(PARTS, object), count)
    owners = np.repeat(np.array([one.id for one in people], object), points)
    state = min((one.state for one in people), default="empty")
    return Result(frame, frame / 10, 0.1, state, xyz, flow, parts, owners, people, events=events)


def fall_in(state):
    """Put someone who has fallen into a room's state. Its next result has the `fall` event."""
    state.last_id += 1
    shown, place = person(state.last_id, "unknown", posture="lying"), (0.0, 2.0)
    incident = Incident(place, 1.0, 0.2, time.time(), 0.9, raised=True)
    state.occupants.append(Occupant(shown, place, place, id=shown.id, incident=incident))


def until(probe, limit_s=30):
    """The first true value of `probe()`."""
    deadline_s = time.monotonic() + limit_s
    while not (value := probe()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.01)
    return value


def program(*names):
    """The first of these that is installed. CI must have one."""
    path = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"install {names[0]}")
    return found


@contextmanager
def running(*args, stdout=subprocess.DEVNULL):
    command = [sys.executable, "-m", "milliflow", *map(str, args)]
    with subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


def logged(child, pattern):
    """Read its log up to the first match."""
    lines = []
    for line in child.stderr:
        if match := re.search(pattern, line):
            return match[0]
        lines.append(line)
    pytest.fail(f"it never said {pattern}, only {lines}")


def interrupt(child):
    child.send_signal(signal.SIGINT)
    log = child.stderr.read()
    return child.wait(), log
