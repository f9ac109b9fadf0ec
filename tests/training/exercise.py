"""A small made-up dataset: people raising one arm or the other."""

import itertools
import json

import numpy as np

from milliflow import Frame
from milliflow.body.skeleton import BONES, JOINTS
from milliflow_training.datasets.sequence import Sequence, SequenceInfo
from milliflow_training.datasets.store import About, write_dataset

ABOUT = About(name="exercise", sensor="ti", simulated=True, credit="made up")
CLASSES = ("left_raise", "right_raise")
RECIPE = """
name = "tiny"
[[data]]
path = "{path}"
subjects = ["a"]
validation_share = 0.2
[network]
points = 24
width = 32
summary = 32
hidden = 32
[schedule]
steps = {steps}
clips = 2
clip_frames = 5
checkpoint_steps = 16
"""


def skeleton(left_rad=0.0, right_rad=0.0):
    """Someone 2 m away who faces the radar, so that their left is +x."""
    joints = {"head": (0, 0.7), "neck": (0, 0.5)}
    for side, sign, angle in (("left", 1, left_rad), ("right", -1, right_rad)):
        for name, length in (("shoulder", 0), ("elbow", 0.3), ("wrist", 0.6)):
            joints[f"{side}_{name}"] = (
                sign * (0.2 + length * np.sin(angle)),
                0.5 - length * np.cos(angle),
            )
        for name, z in (("hip", 0), ("knee", -0.4), ("ankle", -0.8)):
            joints[f"{side}_{name}"] = (sign * 0.1, z)
    return np.array([(joints[name][0], 2, joints[name][1]) for name in JOINTS])


def sequence(subject="a", activity="left_raise", numbers=range(120)):
    rng, frames, skeletons = np.random.default_rng(ord(subject)), [], []
    for number in numbers:
        joints = skeleton(**{activity.replace("raise", "rad"): 1 - np.cos(number / 4)})
        ends = joints[BONES[rng.integers(len(BONES), size=20)]]
        xyz = ends[:, 0] + rng.uniform(0.2, 0.8, (20, 1)) * (ends[:, 1] - ends[:, 0])
        frames.append(Frame(None, xyz, rng.random(20), rng.choice([-0.3, 0.3], 20), number))
        skeletons.append(joints)
    info = SequenceInfo(
        name=f"{subject}-{activity}",
        subject=subject,
        activity=activity,
        period_s=0.1,
        labels="exact",
    )
    return Sequence.labelled(info, frames, np.array(skeletons))


def write(folder, steps=48):
    """Write the dataset and a recipe into `folder`, and give the recipe's path."""
    sequences = [sequence(subject, activity) for subject in "ab" for activity in CLASSES]
    write_dataset(folder / "data", ABOUT, sequences)
    (folder / "tiny.toml").write_text(RECIPE.format(path=(folder / "data").as_posix(), steps=steps))
    return folder / "tiny.toml"


def write_as_authors(folder, people=(("train", "a"), ("train", "d"), ("val", "b"), ("test", "c"))):
    """The same people in the format of the paper's dataset. A training frame masks one point."""
    ids = np.array([5, 4, 1, 0, 3, 2])
    for (split, subject), activity in itertools.product(people, CLASSES):
        made, clip = sequence(subject, activity, range(32)), folder / split / subject / activity
        clip.mkdir(parents=True)
        rows = np.column_stack([made.xyz, made.intensity, ids[made.part]])
        for index in range(len(made) - 1):
            now, then = made.points_of(index), made.points_of(index + 1)
            source = np.column_stack([rows[now], np.arange(20) == 0])[:, : 5 + (split == "train")]
            pair = {"pc1": source, "pc2": rows[then], "gt": made.xyz[now] + made.flow[now]}
            text = json.dumps({key: value.tolist() for key, value in pair.items()})
            (clip / f"v2_{index}.json").write_text(text)


def write_paper(folder):
    """The same dataset, with a recipe for a small `paper` network."""
    path = write(folder)
    network = '[network]\nkind = "paper"\nwidth = 0.03\n[schedule]\nepochs = 3\nclips = 4\n'
    path.write_text(path.read_text().partition("[network]")[0] + network)
    return path
