"""Unix time for a live sensor's readings, with the steps of the system clock told apart."""

import time

_SMALLEST_STEP_S = 0.05
_READ_TOLERANCE_S = 0.005


class WallClock:
    """Runs on the monotonic clock, and follows the system clock whenever that is set."""

    def __init__(self) -> None:
        self._epoch_s = time.time() - time.monotonic()
        self._offset_s = 0.0

    def now(self) -> tuple[float, float]:
        """Unix time, and the sum of the steps that the system clock has made so far."""
        before_s, wall_s, after_s = time.monotonic(), time.time(), time.monotonic()
        offset_s = wall_s - after_s - self._epoch_s
        # If the thread was suspended between the reads, their difference is no step.
        reliable = after_s - before_s < _READ_TOLERANCE_S
        if reliable and abs(offset_s - self._offset_s) > _SMALLEST_STEP_S:
            self._offset_s = offset_s
        return self._epoch_s + after_s + self._offset_s, self._offset_s
