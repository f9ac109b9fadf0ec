"""What the person is asked to do, and when."""

import re
from collections.abc import Sequence
from typing import Literal

from milliflow.bundle import PlainName
from milliflow.errors import InputError
from milliflow.schema import Strict

MAX_SECONDS = 3600

_CALIBRATION_STEPS = (
    "walk about, near and far, left and right",
    "stand close by, raise one arm and then the other",
    "walk about again",
    "stand far away, squat and raise your arms",
)


class Step(Strict):
    kind: Literal["free", "activity", "empty", "reflector"]
    prompt: str
    activity: PlainName | None = None
    start_s: float
    end_s: float
    reflector_m: tuple[float, float, float] | None = None
    """Where the camera saw the reflector."""


def plan(
    activities: Sequence[str], rounds: int, places: int, seconds: float | None, rest_s: float
) -> list[Step]:
    """Activities if there are any, or else a reflector's places, or else a calibration walk."""
    prompts: list[dict[str, str]]
    if activities:
        for name in activities:
            if not re.fullmatch(r"[a-z0-9][a-z0-9_]{0,39}", name) or name == "unknown":
                raise InputError(
                    f"{name!r} cannot name an activity. Use up to 40 small letters, digits and "
                    "underscores, with spaces between names, as in --activities walk left_wave"
                )
        prompts = rounds * [
            {"kind": "activity", "prompt": name.replace("_", " "), "activity": name}
            for name in activities
        ]
        seconds = seconds or 30
    elif places:
        prompts = [{"kind": "empty", "prompt": "keep yourself and the reflector out of view"}] + [
            {"kind": "reflector", "prompt": f"reflector at place {n + 1}, and you out of view"}
            for n in range(places)
        ]
        seconds = seconds or 3
    else:
        prompts = [{"kind": "free", "prompt": prompt} for prompt in _CALIBRATION_STEPS]
        seconds = seconds or 15
    slot_s = rest_s + seconds
    if len(prompts) * slot_s > MAX_SECONDS:
        raise InputError(
            f"that would take {len(prompts) * slot_s:,.0f} s, and a capture may last "
            f"{MAX_SECONDS:,}. Make several: `label` takes any number"
        )
    return [
        Step.model_validate(prompt | {"start_s": n * slot_s + rest_s, "end_s": (n + 1) * slot_s})
        for n, prompt in enumerate(prompts)
    ]


def unprompted(seconds: float | None) -> list[Step]:
    """For recordings that followed no script."""
    return [Step(kind="free", prompt="reading", start_s=0, end_s=seconds or MAX_SECONDS)]
