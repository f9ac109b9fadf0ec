"""Random signals over time, from which scripted motions make their joint angles."""

import numpy as np

from milliflow.arrays import Floats

_RAMP_S = 0.5


class Tempo:
    """The timing of one performance. Each method draws a new (frames,) signal over `time_s`.

    Frequencies are drawn between the two given, and scaled by the person's `pace`.
    """

    def __init__(self, time_s: Floats, pace: float, rng: np.random.Generator) -> None:
        self.time_s, self.pace, self.rng = time_s, pace, rng
        self.envelope = smooth_step(time_s / _RAMP_S) * smooth_step((time_s[-1] - time_s) / _RAMP_S)
        """Ramps from 0 to 1 and back at the two ends, so that a motion starts and ends at rest."""

    def drift(self, size: float, hertz: float = 0.25) -> Floats:
        """Smooth noise about zero, of at most `size`."""
        rates, starts = hertz * self.rng.uniform(0.3, 1.5, 3), self.rng.random(3)
        return np.asarray(
            size * np.sin(2 * np.pi * (self.time_s[:, None] * rates + starts)).mean(1)
        )

    def phase(self, low_hz: float, high_hz: float) -> Floats:
        """A count of cycles, whose rate varies a little."""
        hertz = self.pace * self.rng.uniform(low_hz, high_hz)
        return hertz * self.time_s + self.drift(0.15, hertz / 4) + self.rng.random()

    def amplitude(self, low: float, high: float) -> Floats:
        """A value between `low` and `high` that drifts by up to 15%, under the envelope."""
        return self.envelope * self.rng.uniform(low, high) * (1 + self.drift(0.15))

    def oscillation(self, low_hz: float, high_hz: float) -> Floats:
        """A sine between -1 and 1."""
        return np.asarray(np.sin(2 * np.pi * self.phase(low_hz, high_hz)))

    def repetitions(self, low_hz: float, high_hz: float, hold: float) -> Floats:
        """From 0 to 1 and back a whole number of times, resting for a share `hold` of the time."""
        seconds = max(float(self.time_s[-1]), 1e-9)
        wanted = seconds * self.pace * self.rng.uniform(low_hz, high_hz)
        if wanted < 0.75:  # Too short for one repetition: begin one, and ramp out of it.
            cycles, envelope = wanted * self.time_s / seconds, self.envelope
        else:
            cycles, envelope = round(wanted) * self.time_s / seconds, np.ones_like(self.envelope)
        triangle = 1 - np.abs(2 * ((cycles + self.envelope * self.drift(0.08)) % 1) - 1)
        return envelope * smooth_step((triangle - hold / 2) / (1 - hold))


def smooth_step(x: Floats) -> Floats:
    """0 up to x = 0 and 1 from x = 1, joined by half a cosine."""
    return np.asarray((1 - np.cos(np.pi * np.clip(x, 0, 1))) / 2)
