"""The unit and the worth of a time column, judged from a file's first frames."""

import math
from dataclasses import dataclass

import numpy as np

from milliflow.arrays import Floats
from milliflow.sensors.table.cells import YEAR_LAST, is_clock_text, parse_time

_SECONDS_PER_UNIT = (1.0, 1e-3, 1e-6, 1e-9)
_UNIX_TIMES_S = (9e8, 4e9)
# A factor of 1000 wide, so that exactly one of seconds, ms, µs and ns can fit.
_PLAUSIBLE_PERIOD_S = (0.008, 8.0)
_COARSE_TICK_S = 0.5
# How far a clock falls back when it wraps, and how long a pause may hide in the wrap: minutes and
# seconds alone (or the end of summer time), a 12-hour clock with no AM or PM, and midnight.
_WRAPS_S = ((3600, 10), (43_200, 600), (86_400, 40_000))
_HHMMSS_LEAPS = (40, 4040, -235_960)  # At the end of a minute, an hour and a day.


@dataclass
class Clock:
    """Turns a column's cells into seconds, one frame after another."""

    scale: float
    """Seconds per unit of the column."""
    decimal: str = "."
    date: str = ""
    """As for `parse_time`."""
    period_s: float | None = None
    """Set where the column is rounded too far to use, but still shows the frame rate."""
    _wrapped_s: float = 0.0
    _last_value: float = math.nan
    _last_frame: tuple[float, int] | None = None

    def seconds(self, text: str, number: int | None) -> float | None:
        time_s = self._unwrapped(text)
        if self.period_s is None or number is None:
            return time_s if math.isfinite(time_s) else None
        if self._last_frame is not None:
            last_s, last_number = self._last_frame
            time_s = last_s + max(number - last_number, 1) * self.period_s
        self._last_frame = (time_s if math.isfinite(time_s) else 0.0, number)
        return self._last_frame[0]

    def _unwrapped(self, text: str) -> float:
        value = parse_time(text, self.decimal, self.date)
        if math.isfinite(value):
            self._wrapped_s -= _skipped_digits(self._last_value, value, self.scale) * self.scale
            back_s, self._last_value = self._last_value - value, value
            if back_s > 0 and is_clock_text(text):
                wraps = (wrap_s for wrap_s, pause_s in _WRAPS_S if -1 < wrap_s - back_s < pause_s)
                self._wrapped_s += next(wraps, 0)
        return value * self.scale + self._wrapped_s


def _skipped_digits(before: float, after: float, scale: float) -> float:
    """How far a number that spells HHMMSS has leapt, as it does from 115959 to 120000."""
    if scale == 1:  # Digits for milliseconds or microseconds may follow.
        scale = 1 if before < 24e4 else 1e-3 if before < 24e7 else 1e-6
    old, new = before * scale, after * scale
    leap_s = next((leap for leap in _HHMMSS_LEAPS if 0 < new - old - leap < 2), 0)
    return leap_s / scale if 58 <= old % 100 < 60 and new % 100 < 2 and old < 24e4 else 0.0


def unix_scale(value: float) -> float | None:
    """Seconds per unit, if `value` is a Unix time of this century in some unit."""
    low, high = _UNIX_TIMES_S
    return next((scale for scale in _SECONDS_PER_UNIT if low < value * scale < high), None)


def find_clock(
    texts: list[str], numbers: Floats | None, scale: float | None = None, decimal: str = "."
) -> Clock | None:
    """A clock for a column with one cell per frame, or None if the cells do not tell the time.

    `numbers` is (frames,), and `scale` is seconds per unit where the column's name gives it.
    """
    # 05/03/2024 is March or May. Unless some day is past the 12th, only the time of day is kept.
    dates = [found for found in map(YEAR_LAST.match, texts) if found and len(found[3]) == 4]
    templates = ((1, r"\3-\2-\1 "), (2, r"\3-\1-\2 "))
    date = next((form for day, form in templates if any(int(d[day]) > 12 for d in dates)), "")
    reader = Clock(1.0, decimal, date)
    values = np.array([reader.seconds(text, None) for text in texts], float)
    known = np.abs(values) < 1e30
    if known.mean() < 0.5:
        return None
    values = values[known]
    if is_clock_text(texts[int(known.argmax())]):
        scale = 1.0
    if len(values) == 1:
        return Clock(scale or unix_scale(values[0]) or 1.0, decimal, date)
    steps = np.ones(len(values) - 1) if numbers is None else np.diff(numbers[known])
    position = np.r_[0, np.cumsum(np.clip(steps, 1, 1e6))]
    # Compare the frames at which the value changes, so that rounding and bursts cancel out.
    changes = np.flatnonzero(np.diff(values)) + 1
    rounded = len(changes) < len(values) / 2
    marks = changes if rounded else np.r_[0, changes]
    if len(marks) < 2:
        return None
    lag = max(1, min(10, len(marks) // 2))
    spans = values[marks[lag:]] - values[marks[:-lag]]
    period = float(np.median(spans / (position[marks[lag:]] - position[marks[:-lag]])))
    scale = scale or _scale_from_period(period, values[0])
    if scale is None or period <= 0:
        return None
    tick_s = float(np.median(np.abs(np.diff(values)[changes - 1]))) * scale
    is_coarse = rounded and tick_s > _COARSE_TICK_S
    return Clock(scale, decimal, date, period * scale if is_coarse else None)


def _scale_from_period(period: float, first: float) -> float | None:
    low, high = _PLAUSIBLE_PERIOD_S
    # A time since boot can be as large as a Unix time, so the period must agree.
    if (scale := unix_scale(first)) and 1e-3 < period * scale < high:
        return scale
    return next((scale for scale in _SECONDS_PER_UNIT if low <= period * scale < high), None)
