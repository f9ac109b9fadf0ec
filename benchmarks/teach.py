"""Teach mTransSee's five gestures from six people, and see what else the model then does.

python benchmarks/teach.py GESTURE_CLIPS DATASETS OUT

GESTURE_CLIPS is laid out for `milliflow import clips`, with subjects p1 to p24. DATASETS holds the
imported `gestures`, `gait`, `daily` and `mars`. The model is taught only if OUT does not exist.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import tyro
from tyro.conf import Positional

from milliflow import Config, Pipeline
from milliflow.streams import to_results
from milliflow_training.datasets.clips import ClipFolder
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.datasets.store import Dataset
from milliflow_training.evaluation.behaviour import clip_activity
from milliflow_training.evaluation.selection import even_sample

TRAINED_ON = [f"p{number}" for number in range(1, 7)]
# The threshold was chosen on p7 to p9 and on the first three recordings of `daily`.
TESTED = [f"p{number}" for number in range(10, 25)]
DAILY_TESTED = slice(3, None)
FRAMES = 2000


def main(
    clips: Positional[Path], datasets: Positional[Path], out: Positional[Path], sample: int = 70
) -> None:
    if not out.exists():
        teach(clips, out)
    gestures, gait, daily, mars = (
        Dataset.open(datasets / name) for name in ("gestures", "gait", "daily", "mars")
    )
    with Pipeline.load("ti") as before, Pipeline.load(out) as after:
        taught = set(after.bundle.manifest.classes) - set(before.bundle.manifest.classes)
        infos = even_sample(gestures.of(TESTED), sample)
        right = sum(clip_activity(run(after, gestures.load(i))[0]) == i.activity for i in infos)
        print(f"gestures of other people: {right} of {len(infos)} clips right")

        walks = [gait.load(info) for info in gait.sequences]
        exercises = [mars.load(info).cut(0, FRAMES // 8) for info in mars.of(["3"])]
        for name, sequences in (("gait", walks), ("mars", exercises)):
            compare(name, sequences, before, after)

        names: Counter[str] = Counter()
        for sequence in map(daily.load, daily.sequences[DAILY_TESTED]):
            names += run(after, sequence.cut(len(sequence) - FRAMES, len(sequence)))[0]
        false = sum(names[name] for name in taught)
        print(f"daily: a taught name in {false / names.total():.1%} of {names.total()} frames")


def teach(clips: Path, out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, index = Path(scratch, "gestures"), ["file,subject"]
        for path, row in ClipFolder(clips, Config()).rows.items():
            if row.subject in TRAINED_ON:
                file = path.relative_to(clips)
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / file)
                index.append(f"{file},{row.subject}")
        (folder / "index.csv").write_text("\n".join(index))
        start_s = time.monotonic()
        subprocess.run(
            [sys.executable, "-m", "milliflow", "teach", folder, "--out", out], check=True
        )
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{time.monotonic() - start_s:.0f} s, and {used.ru_utime + used.ru_stime:.0f} s of CPU")


def compare(name: str, sequences: list[Sequence], before: Pipeline, after: Pipeline) -> None:
    right, frames, apart_m = [0, 0], 0, 0.0
    for sequence in sequences:
        (old_names, old), (new_names, new) = run(before, sequence), run(after, sequence)
        right[0] += old_names[str(sequence.info.activity)]
        right[1] += new_names[str(sequence.info.activity)]
        frames, apart_m = frames + old_names.total(), max(apart_m, np.abs(old - new).max())
    print(
        f"{name}: named right in {right[0] / frames:.1%} before and {right[1] / frames:.1%} after; "
        f"flow and joints differ by at most {apart_m:.1e} m"
    )


def run(pipeline: Pipeline, sequence: Sequence) -> tuple[Counter[str], np.ndarray]:
    """Frames by activity, and the flow and joints, which teaching must leave as they were."""
    names: Counter[str] = Counter()
    kept = []
    for result in to_results(sequence.frames(), pipeline):
        names.update(str(person.activity) for person in result.people)
        kept += [result.flow, *(list(one.joints.values()) for one in result.people if one.joints)]
    return names, np.nan_to_num(np.concatenate(kept))


if __name__ == "__main__":
    tyro.cli(main)
