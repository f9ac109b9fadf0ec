"""Merging a fast stream's frames, a whole number at a time, towards the model's period."""

from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.preprocess.clock import FrameTiming


class Merged(NamedTuple):
    """One or more frames as one. It has the first one's number and time."""

    first: FrameTiming
    cloud: Floats
    source_index: Ints
    """(points,): each point's place among all that the source has given."""
    frames: int
    elapsed_s: float
    """From the middle of the previous merged frame to this one's. After a restart, `step_s`."""
    step_s: float
    """What `elapsed_s` would be with no frame lost."""
    follows: bool
    """Whether no gap parts it from the previous one."""


def merge_size(period_s: float, frame_s: float) -> int:
    """How many frames, `frame_s` apart, to merge so as to come nearest to `period_s`."""
    return max(1, round(period_s / frame_s))


class Merger:
    def __init__(self, period_s: float) -> None:
        self._period_s = period_s
        self._frame_s = period_s
        self._size = 1
        self._held: list[tuple[FrameTiming, int, Floats, Ints]] = []
        self._tick = 0
        self._middle = 0.0

    def add(self, timing: FrameTiming, cloud: Floats, source_index: Ints) -> list[Merged]:
        """Take a frame, and give any merged frame that is complete.

        There are two only at a stream's second frame, because the first waits to learn the period.
        """
        if timing.period_s is not None:
            self._frame_s, ratio = timing.period_s, self._period_s / timing.period_s
            if abs(ratio - self._size) > 0.6:  # Past 0.5, so that jitter cannot flip the choice.
                self._size = merge_size(self._period_s, timing.period_s)
        opening = len(self._held) == 1 and self._held[0][0].period_s is None
        # Frames on either side of a gap are never merged.
        parted = timing.restart or timing.advance > self._size or (opening and self._size == 1)
        merged = [self.take() if parted else None]
        self._tick += timing.advance
        self._held.append((timing, self._tick, cloud, source_index))
        full = timing.period_s is not None and self._tick - self._held[0][1] + 1 >= self._size
        if full and (opening or merged[0] is None):
            merged.append(self.take())
        return [frame for frame in merged if frame is not None]

    def take(self) -> Merged | None:
        """Merge whatever is held."""
        if not self._held:
            return None
        timings, ticks, clouds, indices = zip(*self._held, strict=True)
        self._held = []
        before, self._middle = self._middle, sum(ticks) / len(ticks)
        return Merged(
            first=timings[0],
            cloud=clouds[0] if len(clouds) == 1 else np.concatenate(clouds),
            source_index=indices[0] if len(clouds) == 1 else np.concatenate(indices),
            frames=len(clouds),
            elapsed_s=(self._size if timings[0].restart else self._middle - before) * self._frame_s,
            step_s=self._size * self._frame_s,
            follows=not (
                timings[0].restart or timings[0].too_slow or timings[0].advance > self._size
            ),
        )
