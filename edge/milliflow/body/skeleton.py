"""The joints, bones and body parts that every model and dataset uses. Left is the person's left."""

import numpy as np

_SIDES = ("right", "left")

JOINTS = (
    "head",
    "neck",
    *(f"{side}_{joint}" for side in _SIDES for joint in ("shoulder", "elbow", "wrist")),
    *(f"{side}_{joint}" for side in _SIDES for joint in ("hip", "knee", "ankle")),
)
PARTS = ("head", "torso", "left_arm", "right_arm", "left_leg", "right_leg")

_BONES = [("neck", "head", "head")] + [
    bone
    for side in _SIDES
    for bone in (
        ("neck", f"{side}_shoulder", "torso"),
        (f"{side}_shoulder", f"{side}_elbow", f"{side}_arm"),
        (f"{side}_elbow", f"{side}_wrist", f"{side}_arm"),
        ("neck", f"{side}_hip", "torso"),
        (f"{side}_hip", f"{side}_knee", f"{side}_leg"),
        (f"{side}_knee", f"{side}_ankle", f"{side}_leg"),
    )
]

BONES = np.array([(JOINTS.index(start), JOINTS.index(end)) for start, end, _ in _BONES])
"""(13, 2): each bone's joints, the one nearer the neck first. A bone follows its parent."""
PART_OF_BONE = np.array([PARTS.index(part) for _, _, part in _BONES])


def mirrored(name: str) -> str:
    """The name of a joint, part or activity as seen in a mirror."""
    other = {"left": "right", "right": "left"}
    return "_".join(other.get(word, word) for word in name.split("_"))
