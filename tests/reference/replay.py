"""The reference replay: `milliflow run` on simulated recordings, against stored results.

`make reference` rewrites the stored results and prints what changed. `two-people.mcap` holds
simulated TI points of two people, with a gap and a fault. It is stored so that a change to the
simulator cannot change it. Raw sweeps are too large to store, so they are simulated from a seed.
"""

import gzip
import json
import math
import re
import tempfile
from collections import Counter
from itertools import zip_longest
from pathlib import Path

from milliflow.cli import main

FOLDER = Path(__file__).parent
CASES = ("two-people", "sweeps")

# Results round lengths to 0.1 mm, and speeds and confidences to 0.001. One step of that may differ.
_TOLERANCE = 1.5e-4
_COARSE_TOLERANCE = 1.5e-3
_COARSE_KEYS = re.compile(r"confidence|speed_mps|heading_rad")


def replay(case, scratch):
    """The results that this code gives for a case."""
    source, out = FOLDER / f"{case}.mcap", scratch / f"{case}.jsonl"
    if case == "sweeps":
        source = scratch / "sweeps.npz"
        flags = ["--motions", "walk", "squat", "--seconds", "1.5", "--seed", "7"]
        assert not main(["simulate", str(source), *flags])
    assert not main(["run", str(source), "--engine", "onnxruntime", "--out", str(out)])
    return [json.loads(line) for line in out.read_text().splitlines()]


def stored(case):
    path = FOLDER / f"{case}.json.gz"
    return json.loads(gzip.decompress(path.read_bytes())) if path.exists() else []


def differences(old, new, path=""):
    """Each value that differs, as its path and both versions."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key, "absent"), new.get(key, "absent"), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list):
        for index, pair in enumerate(zip_longest(old, new, fillvalue="absent")):
            yield from differences(*pair, f"{path}[{index}]")
    elif isinstance(old, float) and isinstance(new, float):
        tolerance = _COARSE_TOLERANCE if _COARSE_KEYS.search(path) else _TOLERANCE
        if not math.isclose(old, new, rel_tol=0, abs_tol=tolerance):
            yield path, old, new
    elif old != new:
        yield path, old, new


def summary(changes):
    """A line for each key that changed, with a count and its first change."""
    counts, first = Counter(), {}
    for path, old, new in changes:
        key = re.sub(r"\[\d+]", "", path).lstrip(".") or "whole results"
        counts[key] += 1
        first.setdefault(key, f"{path}: {old!s:.60} -> {new!s:.60}")
    return [f"{key}: {count} changed, first {first[key]}" for key, count in counts.items()]


def rewrite():
    for case in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            results = replay(case, Path(scratch))
        lines = summary(differences(stored(case), results))
        print(f"{case}:", *lines or ["unchanged"], sep="\n  ")
        if lines:
            packed = gzip.compress(json.dumps(results).encode(), mtime=0)
            (FOLDER / f"{case}.json.gz").write_bytes(packed)


if __name__ == "__main__":
    rewrite()
