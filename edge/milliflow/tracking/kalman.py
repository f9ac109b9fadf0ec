"""A constant-velocity Kalman filter for a place on the floor."""

import math
from dataclasses import dataclass

_MAX_SPEED_MPS = 3.0
_CALM = 0.035  # The density of white acceleration, in m²/s³, of someone who stays on one spot.
_RESTLESS = 0.2  # And per (m/s)² of their speed.
_LEASH_M = 0.35  # The most that the estimate trails a well-seen body.
_TURN_M = 0.55
_TURN_S = 0.2


@dataclass
class Kalman:
    """x and y are independent and alike, so one 2 x 2 covariance serves both."""

    x: float
    y: float
    vx: float = 0.0
    vy: float = 0.0
    pp: float = 0.05
    pv: float = 0.0
    vv: float = 0.06

    @property
    def speed_mps(self) -> float:
        return math.hypot(self.vx, self.vy)

    def predict(self, step_s: float, drag: float) -> None:
        """`drag` is the share of the velocity that is lost, which makes the place less sure."""
        noise = (_CALM + _RESTLESS * self.speed_mps**2) * step_s
        self.x, self.y = self.x + self.vx * step_s, self.y + self.vy * step_s
        self.pp += (2 * self.pv + (self.vv + noise / 3) * step_s) * step_s
        self.pv += (self.vv + noise / 2) * step_s
        self.vv += noise + drag * self.speed_mps**2
        self.vx, self.vy = self.vx * (1 - drag), self.vy * (1 - drag)

    def rest(self) -> None:
        """Someone who has long shown no motion is where they were, and no less surely."""
        self.vx = self.vy = self.pv = 0.0
        self.pp, self.vv = Kalman.pp, Kalman.vv

    def correct(self, x: float, y: float, variance: float, belief: float) -> None:
        """Take a measured place. Far from the prediction it means a turn, as far as `belief` goes.

        People turn more sharply than any one noise level allows, so a turn widens the covariance.
        """
        dx, dy = x - self.x, y - self.y
        miss = math.hypot(dx, dy) + 1e-9
        turn = belief * max(0.0, 1 - _TURN_M / miss)
        gain = min(belief * max(0.0, 1 - _LEASH_M / miss) + turn, 0.95)
        self.pp = max(self.pp, variance * gain / (1 - gain))
        total = self.pp + variance
        self.pv = max(self.pv, turn / _TURN_S * total)
        self.vv = max(self.vv, self.pv**2 / self.pp)
        to_place, to_speed = self.pp / total, self.pv / total
        self.x, self.y = self.x + to_place * dx, self.y + to_place * dy
        self.vx, self.vy = self.vx + to_speed * dx, self.vy + to_speed * dy
        self.vv -= to_speed * self.pv
        self.pp, self.pv = self.pp * (1 - to_place), self.pv * (1 - to_place)
        brake = min(1.0, _MAX_SPEED_MPS / (self.speed_mps + 1e-9))
        self.vx, self.vy = self.vx * brake, self.vy * brake
