"""One version's half of `benchmarks.side_by_side`. It answers a JSON line with a JSON line.

It uses only what both versions have, and gives CPU seconds.
"""

import json
import math
import sys
import time

import numpy as np
import psutil

import milliflow
from milliflow.cli import main


def command(*arguments: str) -> float:
    began_s = time.process_time()
    assert not main(arguments)
    return time.process_time() - began_s


def steps_alone(source: str) -> float:
    """Loading the model and stepping through frames that are already in memory."""
    frames = list(milliflow.read(source))
    began_s = time.process_time()
    with milliflow.Pipeline.load("ti") as pipeline:
        for frame in frames:
            pipeline.step(frame)
    return time.process_time() - began_s


def step(clouds: str, people: int) -> float:
    """The median of the steps that list everyone, or NaN if under a quarter do."""
    times_s = []
    with milliflow.Pipeline.load("ti") as pipeline:
        for number, cloud in enumerate(np.load(clouds)):
            frame = milliflow.Frame(number / 10, cloud[:, :3], cloud[:, 4], cloud[:, 3], number)
            began_s = time.thread_time()
            result = pipeline.step(frame)
            if result and len(result.people) == people:
                times_s.append(time.thread_time() - began_s)
    return float(np.median(times_s)) if len(times_s) > number / 4 else math.nan


def resident_mb(source: str, passes: int) -> list[float]:
    """After each pass of a file through one pipeline."""
    found = []
    with milliflow.Pipeline.load("ti") as pipeline:
        for _ in range(passes):
            for frame in milliflow.read(source):
                pipeline.step(frame)
            pipeline.flush()
            found.append(psutil.Process().memory_info().rss / 1e6)
    return found


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(globals()[name](*arguments)), file=answers, flush=True)
