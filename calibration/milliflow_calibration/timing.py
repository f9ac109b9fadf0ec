"""Taking the host's delays out of arrival times."""

import numpy as np
from scipy.ndimage import grey_opening

from milliflow.arrays import Floats, Ints

_WINDOW = 15


def steadied(arrived_s: Floats, own_s: Floats) -> Floats:
    """Arrival times with their bursts smoothed away, by a sensor's own even clock.

    A frame can only be late, so its delay is lowered to the least around it. A lasting change of
    delay, from a pause or a clock that was set, is followed.
    """
    return np.asarray(own_s + grey_opening(arrived_s - own_s, (_WINDOW,), mode="mirror"))


def period_of(arrived_s: Floats, number: Ints) -> float:
    """The time per frame number, over spans long enough to average the bursts out."""
    lag = max(min(4 * _WINDOW, len(number) // 4), 1)
    steps, spans_s = number[lag:] - number[:-lag], arrived_s[lag:] - arrived_s[:-lag]
    return float(np.median(spans_s[steps > 0] / steps[steps > 0]))
