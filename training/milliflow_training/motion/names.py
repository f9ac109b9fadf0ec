"""The scripted motions' names, apart from their code so that `--help` stays quick."""

from typing import Literal, get_args

_Everyday = Literal[
    "arm_swing",
    "leg_swing",
    "arm_leg_swing",
    "bow",
    "wave",
    "sit",
    "squat",
    "head_bob",
    "walk",
    "stand_still",
    "empty",
]
Motion = Literal[_Everyday, "jump", "jumping_jacks", "boxing", "unknown"]
MOTIONS: tuple[Motion, ...] = get_args(_Everyday)
"""The motions that `milliflow simulate` makes by default."""
