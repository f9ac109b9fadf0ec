"""An earlier commit's trainer on one core, beside this tree's on one and on two.

    python -m benchmarks.training_speed [--commit f001965] [--steps 120]

Run it where `datasets/` holds the data of `ti.toml`. Each version trains by its own `ti.toml`, but
with batches of the same size. Start-up and the first steps, which compile, are left out.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tomlkit
import tyro

from benchmarks.side_by_side import ROOT, environment, unpack

BATCH = {"clips": 24, "clip_frames": 20, "episode_clips": 6, "points": 48}
"""That of version 0.2.0's recipe."""
WARM_UP_STEPS = 40


def frames_per_second(tree: Path, launcher: list[str], cores: int, steps: int, out: Path) -> float:
    """By the clock, from the times at which the progress bar shows each step."""
    recipe = tomlkit.parse((tree / "training/recipes/ti.toml").read_text()).unwrap()
    recipe["schedule"] |= BATCH
    (out / "ti.toml").write_text(tomlkit.dumps(recipe))
    pinned = ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))]
    train = ["-m", "milliflow", "train", str(out / "ti.toml"), f"--out={out / 'run'}", "--force"]
    seen: list[tuple[int, float]] = []
    with subprocess.Popen(
        [*pinned, sys.executable, *launcher, *train, "--device=cpu"],
        env=environment(tree) | {"TQDM_MINITERS": "1"},
        stderr=subprocess.PIPE,
        text=True,
    ) as run:
        for line in run.stderr or ():
            shown = re.search(r"(\d+)/\d+ \[.*step", line)
            if shown and int(shown[1]) >= WARM_UP_STEPS:
                seen.append((int(shown[1]), time.perf_counter()))
                if seen[-1][0] - seen[0][0] >= steps:
                    run.send_signal(signal.SIGTERM)
                    break
        else:
            raise SystemExit(f"Training ended early: {line}")
    (first, began_s), (last, ended_s) = seen[0], seen[-1]
    return (last - first) * BATCH["clips"] * BATCH["clip_frames"] / (ended_s - began_s)


def main(commit: str = "f001965", steps: int = 120) -> None:
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        old = frames_per_second(unpack(commit, scratch), [], 1, steps, scratch)
        print(f"{commit}, one core: {old:.0f} frames/s", flush=True)
        for label, launcher, cores in (
            ("One core", [], 1),
            ("Two cores", [], 2),
            ("Two cores, two processes", [*torchrun, "--nproc-per-node=2"], 2),
        ):
            new = frames_per_second(ROOT, launcher, cores, steps, scratch)
            print(f"{label}: {new:.0f} frames/s ({new / old:.2f} times)", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
