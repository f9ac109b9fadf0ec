"""A constant-velocity Kalman filter for a place on the floor."""

import math
from dataclasses import dataclass


@dataclass(slots=True)
class Kalman:
    """x and y are independent and alike, so one 2 x 2 covariance serves both."""

    x: float
    y: float
    vx: float
    vy: float
    position_variance: float
    velocity_variance: float
    covariance: float = 0.0

    @property
    def speed_mps(self) -> float:
        return math.hypot(self.vx, self.vy)

    def predict(self, step_s: float, acceleration: float) -> None:
        """`acceleration` is the density of the process noise, in m²/s³."""
        noise = acceleration * step_s
        self.x, self.y = self.x + self.vx * step_s, self.y + self.vy * step_s
        self.position_variance += (
            2 * self.covariance + (self.velocity_variance + noise / 3) * step_s
        ) * step_s
        self.covariance += (self.velocity_variance + noise / 2) * step_s
        self.velocity_variance += noise

    def correct_position(self, x: float, y: float, variance: float) -> None:
        self._correct(
            x - self.x,
            y - self.y,
            self.position_variance,
            self.covariance,
            self.position_variance + variance,
        )

    def correct_velocity(self, vx: float, vy: float, variance: float) -> None:
        self._correct(
            vx - self.vx,
            vy - self.vy,
            self.covariance,
            self.velocity_variance,
            self.velocity_variance + variance,
        )

    def stop(self) -> None:
        self.vx = self.vy = self.covariance = 0.0

    def _correct(
        self, dx: float, dy: float, with_position: float, with_velocity: float, variance: float
    ) -> None:
        """Apply an innovation, given its covariances with the state and its own variance."""
        position_gain, velocity_gain = with_position / variance, with_velocity / variance
        self.x, self.y = self.x + position_gain * dx, self.y + position_gain * dy
        self.vx, self.vy = self.vx + velocity_gain * dx, self.vy + velocity_gain * dy
        self.position_variance -= position_gain * with_position
        self.covariance -= position_gain * with_velocity
        self.velocity_variance -= velocity_gain * with_velocity
