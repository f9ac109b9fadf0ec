"""What a frame rate is enough for."""

from milliflow.inference.features import MAX_STEP_S
from milliflow.preprocess.clock import SLOWEST_S
from milliflow.setup.finding import Finding

_SLACK = 1.05  # As the frame clock allows, so that a radar set to exactly 2 Hz passes.
_REMEDY = "Raise the radar's frame rate"


def check_rate(rate_hz: float) -> Finding:
    detail = f"{rate_hz:.1f} frames a second"
    if rate_hz * SLOWEST_S * _SLACK < 1:
        return Finding("fail", f"{detail}, and presence needs {1 / SLOWEST_S:.0f}", _REMEDY)
    if rate_hz * MAX_STEP_S * _SLACK < 1:
        enough = f"enough for presence and count, but flow and falls need {1 / MAX_STEP_S:.1f}"
        return Finding("warn", f"{detail}: {enough}", _REMEDY)
    return Finding("ok", detail)
