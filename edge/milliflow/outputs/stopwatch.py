"""How long each stage takes over one frame. The pipeline holds no clock, so this one does."""

import time


class Stopwatch:
    def __init__(self) -> None:
        self.laps_s: dict[str, float] = {}
        """The stages that the latest frame has been through. One that ran twice has the sum."""
        self._mark_s = 0.0

    def start(self) -> None:
        self.laps_s = {}
        self.skip()

    def skip(self) -> None:
        """Count the time since the last lap towards no stage."""
        self._mark_s = time.perf_counter()

    def lap(self, stage: str) -> None:
        now_s = time.perf_counter()
        self.laps_s[stage] = self.laps_s.get(stage, 0.0) + now_s - self._mark_s
        self._mark_s = now_s

    @property
    def total_s(self) -> float:
        return sum(self.laps_s.values())
