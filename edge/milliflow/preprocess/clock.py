"""Where each frame falls in time: the stream's period, its gaps and its restarts.

Host timestamps jitter, so no single interval is trusted. The period is the slope of time against
frame number over the last few seconds. `stalls` repairs the times of a host that stalled.
"""

import math
from collections import deque
from typing import NamedTuple

from milliflow.errors import InputError

LONG_GAP_S = 1.0
MAX_RATE_HZ = 200.0
SLOWEST_S = 0.5
"""The longest period at which people can still be tracked."""

_WINDOW = 64
_MIN_INTERVALS = 8
"""How many to see before trusting a period, or refusing a stream for it."""
_LONG_BURST = 3
"""More intervals than this in a row, each too short for any radar, are a backlog being read."""
_FASTEST_RADAR_S = 1 / 32
_SLACK = 1.05


class FrameTiming(NamedTuple):
    """One frame's place in the stream."""

    number: int
    time_s: float
    period_s: float | None
    """None for a stream's first frame, when one time cannot yet give it."""
    advance: int
    """Periods since the previous frame: 1, or more after a gap."""
    restart: bool
    """Whether this is the first frame, or follows a restart or a long gap."""
    too_slow: bool
    """Whether the period is past the model's limit, so that there is no flow."""
    assumed: bool
    """Whether the period is a guess."""
    clock_offset_s: float = 0.0

    @property
    def steady_s(self) -> float:
        """`time_s` less the steps of the wall clock. Take durations from this."""
        return self.time_s - self.clock_offset_s


def is_long_gap(advance: int, period_s: float) -> bool:
    """Whether advancing by this many periods loses enough frames to reset tracks and state."""
    return (advance - 1) * period_s > LONG_GAP_S * 1.001


class FrameClock:
    """Places frames in time. `rate_hz`, when given, takes the place of their own times."""

    def __init__(self, default_period_s: float, slowest_s: float, rate_hz: float | None) -> None:
        self._default_s, self._slowest_s, self._rate_hz = default_period_s, slowest_s, rate_hz
        self._fit = _Slope()
        self._steps: deque[int] = deque(maxlen=_WINDOW)
        self._intervals: deque[float] = deque(maxlen=_WINDOW)
        self._count = 0
        self.accepted = False
        """Whether the stream's rate has been checked. No frame is refused after that."""
        self._time_s: float | None = None
        self.end_stream()
        if rate_hz is not None:
            self._check(self._unit_s)

    def end_stream(self) -> None:
        """Make the next frame the first of a stream whose period is not yet known."""
        self._unit_s = 1 / self._rate_hz if self._rate_hz else self._default_s  # Per frame number.
        self._last: tuple[float | None, int | None] | None = None
        self._measured = False
        self._restarts = 0
        self._min_fit_count = _MIN_INTERVALS
        self._opening = _MIN_INTERVALS
        """For how many more ordinary intervals a backlog could still spoil the first period."""
        self._burst = 0
        self._steps.clear()
        self._intervals.clear()

    def place(
        self, time_s: float | None, number: int | None, clock_offset_s: float = 0.0
    ) -> FrameTiming:
        """Place the next frame. The arguments are those of a `Frame`."""
        if self._rate_hz or time_s is None or not math.isfinite(time_s):
            time_s, clock_offset_s = None, 0.0
        else:
            time_s -= clock_offset_s
        last, self._last = self._last, (time_s, number)
        step = None
        if last is not None:
            interval_s = None if time_s is None or last[0] is None else time_s - last[0]
            numbers = None if number is None or last[1] is None else number - last[1]
            if self._opening and interval_s is not None:
                self._skip_backlog(interval_s)
            step = self._step(numbers, interval_s)
            self._restarts = self._restarts + 1 if step is None else 0
            if self._restarts >= _MIN_INTERVALS and not self.accepted:
                self._refuse_restarts(interval_s)
        self._measure(time_s, step)

        # A stream that keeps every second frame is a slower stream, not one gap after another.
        stride = math.gcd(*self._steps) if len(self._steps) >= 3 and self._steps[-1] > 1 else 1
        period_s = self._unit_s * stride
        counted = self._fit.count > _MIN_INTERVALS or (
            time_s is None and len(self._steps) >= _MIN_INTERVALS
        )
        if counted and not self.accepted:
            self._check(period_s)
            # Early on, a burst hides the true period.
            self.accepted = (
                period_s > _FASTEST_RADAR_S and not self._burst
            ) or self._fit.count >= _WINDOW // 2
        if time_s is not None:
            self._time_s = time_s
        elif self._time_s is None:
            self._time_s = (number or 0) * self._unit_s
        else:
            skipped = 1 if number is None or last is None or last[1] is None else number - last[1]
            self._time_s += max(skipped, 1) * self._unit_s
        self._count += 1
        return FrameTiming(
            number=self._count - 1 if number is None else number,
            time_s=self._time_s + clock_offset_s,
            period_s=None if last is None and time_s is not None else period_s,
            advance=max(1, (step or 1) // stride),
            restart=step is None,
            too_slow=period_s > self._slowest_s * _SLACK,
            assumed=time_s is None and not (self._rate_hz or self._measured),
            clock_offset_s=clock_offset_s,
        )

    def _skip_backlog(self, interval_s: float) -> None:
        """A host that starts late reads many frames at once. Measure the period after those."""
        if abs(interval_s) < 1 / MAX_RATE_HZ:
            self._burst += 1
            return
        self._opening -= 1
        if self._burst > _LONG_BURST:
            self._fit.clear()
            self._intervals.clear()
            self._measured, self._opening = False, 0
        self._burst = 0

    def _step(self, numbers: int | None, interval_s: float | None) -> int | None:
        """How many periods the stream advanced, or None for a restart."""
        if numbers is None or (numbers == 0 and interval_s):
            return self._step_from_time(interval_s)
        step, usual = (
            self._step_from_number(numbers, interval_s),
            self._steps[-1] if self._steps else 0,
        )
        if step is None and interval_s and 0 < interval_s < 2 * usual * self._unit_s:
            return usual  # The counter has wrapped or restarted, while the times go on evenly.
        return step

    def _step_from_number(self, step: int, interval_s: float | None) -> int | None:
        """How many frame numbers the stream advanced, or None for a restart."""
        # Time far ahead of the numbers, or going back, is a pause or a changed clock.
        if interval_s is not None and not -LONG_GAP_S <= interval_s <= LONG_GAP_S + self._unit_s:
            return None
        unit_s = self._unit_s if self._measured or interval_s is None else interval_s / max(step, 1)
        if step <= 0 or is_long_gap(step, unit_s):
            return None
        self._steps.append(step)
        if interval_s is None:
            return step
        # A logger that numbers its own frames hides a pause, but not from the clock.
        late_s = interval_s - step * self._unit_s
        is_pause = late_s > self._slowest_s and late_s > 1.6 * max(self._intervals, default=0.0)
        self._intervals.append(late_s)
        if self._measured and is_pause:
            self._fit.clear()
            self._min_fit_count = (
                _WINDOW // 2
            )  # If the host only stalled, a burst is about to follow.
            return round(interval_s / self._unit_s)
        return step

    def _step_from_time(self, interval_s: float | None) -> int | None:
        if interval_s is None:
            return 1
        if not -LONG_GAP_S / 4 <= interval_s <= LONG_GAP_S * 1.001 + self._unit_s:
            return None
        # A long interval is a gap only if the stream's own bursts do not explain it.
        recent = self._intervals
        if len(recent) >= 2 and min(recent) < 0.4 * self._unit_s:
            usual_s = max(recent) if len(recent) >= _MIN_INTERVALS else LONG_GAP_S
        else:
            usual_s = self._unit_s if len(recent) >= 2 else SLOWEST_S
        recent.append(interval_s)
        if interval_s <= 1.6 * usual_s:
            return 1
        if len(recent) >= 6 and min(list(recent)[-6:]) > 1.6 * usual_s:
            self._fit.clear()  # Gap after gap: the stream has slowed down.
            self._unit_s = sum(list(recent)[-6:]) / 6
            recent.clear()
            return 1
        return round(interval_s / self._unit_s)

    def _measure(self, time_s: float | None, step: int | None) -> None:
        if step is None or time_s is None:
            self._fit.clear()
            self._min_fit_count = _MIN_INTERVALS
        if time_s is None:
            return
        self._fit.add(step or 0, time_s)
        # After a restart the old period stands until there is enough to replace it.
        if self._fit.count < (self._min_fit_count if self._measured else 2):
            return
        if self._burst > _LONG_BURST and self._fit.count < _WINDOW // 2:
            self._unit_s = self._default_s
            return
        slope = self._fit.slope()
        self._measured = self._measured or self._fit.count >= _MIN_INTERVALS
        # Early on, a burst looks faster than any radar.
        self._unit_s = max(slope, _FASTEST_RADAR_S if self._fit.count < _WINDOW // 2 else 1e-3)

    def _refuse_restarts(self, interval_s: float | None) -> None:
        if interval_s is not None and interval_s > LONG_GAP_S:
            self._check(interval_s)
        raise InputError(
            "no frame of the stream follows the one before: each repeats a number, goes back, or "
            f"skips more than {LONG_GAP_S:.0f} s. Frame numbers must count frames"
        )

    def _check(self, period_s: float) -> None:
        if period_s > SLOWEST_S * _SLACK and not self.accepted:
            raise InputError(
                f"the stream's frames are {period_s:.3g} s apart, and tracking needs one at least "
                f"every {SLOWEST_S} s. Raise the radar's frame rate or, if the times are "
                "wrong, give the true rate with --rate"
            )
        if period_s < 1 / MAX_RATE_HZ / _SLACK:
            raise InputError(
                f"the stream's times say that it runs faster than {MAX_RATE_HZ:.0f} Hz, which is "
                "the limit. If the times are wrong, give the true rate with --rate"
            )


class _Slope:
    """The least-squares slope of time against frame number, over a sliding window."""

    def __init__(self) -> None:
        self._points: deque[tuple[int, float]] = deque(maxlen=_WINDOW)
        self._added = 0
        self._slope = 0.0

    @property
    def count(self) -> int:
        return len(self._points)

    def clear(self) -> None:
        self._points.clear()
        self._added = 0

    def add(self, step: int, time_s: float) -> None:
        self._points.append((step + self._points[-1][0] if self._points else 0, time_s))
        self._added += 1

    def slope(self) -> float:
        if self._added <= _WINDOW or self._added % 8 == 0:  # A full window changes slowly.
            mean = sum(n for n, _ in self._points) / len(self._points)
            start = self._points[0][1]
            self._slope = sum((n - mean) * (t - start) for n, t in self._points) / sum(
                (n - mean) ** 2 for n, _ in self._points
            )
        return self._slope
