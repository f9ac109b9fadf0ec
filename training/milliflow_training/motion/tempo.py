"""The rhythm of a scripted motion."""

import numpy as np

from milliflow.arrays import Floats


class Tempo:
    """The rhythms of one performance. No two cycles are quite alike."""

    def __init__(self, time_s: Floats, pace: float, rng: np.random.Generator) -> None:
        self.time_s, self.pace, self.rng = time_s, pace, rng
        self.fade = smooth_step(time_s / 0.5) * smooth_step((time_s[-1] - time_s) / 0.5)

    def drift(self, size: float, hertz: float = 0.25) -> Floats:
        """A slow random wander about zero."""
        rates, starts = hertz * self.rng.uniform(0.3, 1.5, 3), self.rng.random(3)
        return np.asarray(
            size * np.sin(2 * np.pi * (self.time_s[:, None] * rates + starts)).mean(1)
        )

    def cycles(self, low_hz: float, high_hz: float) -> Floats:
        hertz = self.pace * self.rng.uniform(low_hz, high_hz)
        return hertz * self.time_s + self.drift(0.15, hertz / 4) + self.rng.random()

    def size(self, low: float, high: float) -> Floats:
        return self.fade * self.rng.uniform(low, high) * (1 + self.drift(0.15))

    def swing(self, low_hz: float, high_hz: float) -> Floats:
        """From -1 to 1 and back."""
        return np.asarray(np.sin(2 * np.pi * self.cycles(low_hz, high_hz)))

    def dip(self, low_hz: float, high_hz: float, hold: float) -> Floats:
        """From 0 to 1 and back a whole number of times, resting for `hold` of the time."""
        seconds = max(float(self.time_s[-1]), 1e-9)
        wanted = seconds * self.pace * self.rng.uniform(low_hz, high_hz)
        if wanted < 0.75:  # Too short for one repetition: begin one, and fade out of it.
            cycles, fade = wanted * self.time_s / seconds, self.fade
        else:
            cycles, fade = round(wanted) * self.time_s / seconds, np.ones_like(self.fade)
        triangle = 1 - np.abs(2 * ((cycles + self.fade * self.drift(0.08)) % 1) - 1)
        return fade * smooth_step((triangle - hold / 2) / (1 - hold))


def smooth_step(x: Floats) -> Floats:
    """0 up to x = 0 and 1 from x = 1, joined by half a cosine."""
    return np.asarray((1 - np.cos(np.pi * np.clip(x, 0, 1))) / 2)
