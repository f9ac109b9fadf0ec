"""Exact times for a whole recording, with the host's delays taken out."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import grey_opening

from milliflow.arrays import Floats, Ints
from milliflow.frames import Frame
from milliflow.preprocess.clock import LONG_GAP_S, FrameClock

_WINDOW = 15
_INITIAL_PERIOD_S = 0.1


def time_frames(frames: Sequence[Frame]) -> tuple[Floats, Ints, float]:
    """Each frame's time in seconds and its number, and the period per number.

    The period is the runtime's own. The times are not: matching a camera needs milliseconds, so
    they are corrected with later frames too, which a live stream cannot do.
    """
    number = np.array([i if f.number is None else f.number for i, f in enumerate(frames)])
    steps = np.diff(number)
    if np.median(steps) < 1:  # These numbers do not count frames.
        number = np.arange(len(frames))
    else:  # A stream that keeps every second frame is a slower stream, as for `FrameClock`.
        number //= np.gcd.reduce(steps[steps > 0])
    clock = FrameClock(_INITIAL_PERIOD_S, LONG_GAP_S, None)
    timings = [clock.place(f.time_s, n) for f, n in zip(frames, number.tolist(), strict=True)]
    period_s = float(np.median([timing.period_s for timing in timings if timing.period_s]))
    arrived_s = np.array([frame.time_s for frame in frames], float)
    return remove_jitter(arrived_s, number * period_s), number, period_s


def remove_jitter(arrived_s: Floats, sensor_s: Floats) -> Floats:
    """Arrival times, (frames,), with their bursts smoothed away by the sensor's own even clock.

    A frame can only be late, so its delay is lowered to the least around it. A lasting change of
    delay, from a pause or a clock that was set, is followed.
    """
    return np.asarray(sensor_s + grey_opening(arrived_s - sensor_s, (_WINDOW,), mode="mirror"))
