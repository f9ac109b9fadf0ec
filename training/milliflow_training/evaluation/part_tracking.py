"""The paper's body-part tracking test (4.4): from a true skeleton, follow flow for four frames."""

from collections.abc import Iterator, Mapping

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.bones import propagate_joints
from milliflow.body.skeleton import JOINTS
from milliflow_training.datasets.sequence import Sequence

LENGTHS = (1, 2, 3, 4)
LIMBS = {
    limbs: [index for index, name in enumerate(JOINTS) if name.partition("_")[2] in joints]
    for limbs, joints in (
        ("arms", ("shoulder", "elbow", "wrist")),
        ("legs", ("hip", "knee", "ankle")),
    )
}


def tracking_errors(
    sequence: Sequence, flows: Mapping[int, tuple[Floats, Floats]]
) -> Iterator[tuple[dict[str, float], dict[str, float]]]:
    """Each five-frame clip's mean joint errors, tracked and held still.

    `flows` has the points and their flow by frame index. A frame with none moves no joint.
    """
    span = len(LENGTHS)
    for start in range(0, len(sequence) - span, span + 1):
        true = sequence.joints[start : start + span + 1].astype(np.float64)
        if sequence.number[start + span] - sequence.number[start] != span or np.isnan(true).any():
            continue
        joints = true[0]
        tracked: dict[str, float] = {}
        still: dict[str, float] = {}
        for length in LENGTHS:
            if start + length - 1 in flows:
                joints = propagate_joints(joints, *flows[start + length - 1], 0.0)
            for scores, guess in ((tracked, joints), (still, true[0])):
                errors = np.linalg.norm(guess - true[length], axis=1)
                scores |= {
                    f"{name}_{length}_m": errors[ends].mean() for name, ends in LIMBS.items()
                }
        yield tracked, still
