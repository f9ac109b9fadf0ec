"""Generated changes of posture, which motion capture lacks: falls and what looks like them.

Each public method adds key poses that start and end standing.
"""

import math

import numpy as np

from milliflow.arrays import Floats
from milliflow_training.motion import keyframes
from milliflow_training.motion.body import SIDES, Build
from milliflow_training.motion.keyframes import RELAXED_ARM, Angles, Keyframes, pose
from milliflow_training.motion.kinematics import LINK_TO, rotation
from milliflow_training.motion.segments import ActivityLabels, Segment

_SPINE, _LEFT = LINK_TO["neck"], LINK_TO["left_hip"]
_LIMB_LINKS = [LINK_TO[f"{s}_{j}"] for s in SIDES for j in ("elbow", "wrist", "knee", "ankle")]
_LOW_EXERCISES = ("squat", "front_lunge", "side_lunge", "sit")

LOOKALIKES = (
    "sit_hard",
    "lie_on_bed",
    "lie_on_floor",
    "sit_on_floor",
    "push_ups",
    "bend",
    "crouch",
    "stumble",
)


class Transitions:
    """One episode for one body. `hold_s` is how long its main posture lasts."""

    def __init__(
        self,
        keys: Keyframes,
        build: Build,
        labels: ActivityLabels,
        hold_s: float,
        rng: np.random.Generator,
    ) -> None:
        self._keys, self._build, self._labels, self._rng = keys, build, labels, rng
        self._hold_s = hold_s
        self._slide_m: Floats | None = None
        self._uniform = rng.uniform

    def render(self) -> Segment:
        return self._keys.render(self._build, self._rng, self._slide_m)

    def stand(self) -> None:
        """Stand still, or with a gesture now and then."""
        keys = self._keys
        keys.activity = self._labels.like("stand_still")
        keys.move(self._standing(), 0.7)
        if self._chance(0.6):
            keys.activity = self._labels.of("stand_still")
            keys.hold(self._hold_s)
        else:
            keys.activity = self._labels.like("stand_still", "wave", "head_bob")
            self._fidget(self._hold_s)

    def sit(self) -> None:
        for _ in range(turns := int(self._rng.choice((1, 1, 2, 3)))):
            self._sit_down(self._seconds(0.8, 2.2))
            self._stay_seated(1 / turns**2)
            self._stand_up_from_seat()
            self._keys.activity = self._labels.like("sit", "stand_still")
            self._keys.hold(self._uniform(0.3, 2.0) * (turns > 1))

    def sit_hard(self) -> None:
        """Drop onto a chair or a low sofa, and slump back."""
        self._sit_down(self._uniform(0.5, 0.9), hard=True)
        self._stay_seated()
        self._stand_up_from_seat()

    def lie_on_bed(self) -> None:
        seated = self._lie_down_on_bed()
        self._stay_down(self._hold_s)
        self._keys.move(seated, self._seconds(1.3, 2.5))
        self._stand_up_from_seat()

    def fall_from_bed(self) -> None:
        """Roll over the edge."""
        keys = self._keys
        self._lie_down_on_bed()
        self._stay_down(self._uniform(0.5, 2.0))
        spine = keys.latest[_SPINE]
        towards, roll = math.atan2(spine[0], -spine[1]), self._uniform(-1.6, 1.6)
        keys.move(self._lying(towards, roll), self._seconds(0.6, 1.4), keyframes.SPEED_UP)
        self._slide_m = self._uniform(0.6, 0.9) * np.array(
            [math.cos(keys.heading_rad), math.sin(keys.heading_rad)]
        )
        keys.seated, keys.seat_m = False, 0.0
        landed = self._lying(towards, roll + self._rng.choice([-1, 1]) * self._uniform(0.5, 1.5))
        keys.move(landed, self._uniform(0.45, 0.9), keyframes.SPEED_UP, falling=True)
        keys.move(self._stirred(landed), self._uniform(0.3, 0.9), keyframes.SLOW_DOWN)
        self._stay_down(self._hold_s)
        self._get_up()

    def lie_on_floor(self) -> None:
        """Go down on purpose, by way of a crouch."""
        keys = self._keys
        face_down = self._chance(0.5)
        self._go_down(kneeling=face_down)
        if face_down:
            keys.move(self._on_all_fours(), self._seconds(0.7, 1.4))
            keys.activity = self._labels.unknown
            keys.hold(self._uniform(0.1, 0.8))
            keys.move(self._lying(0.0, self._uniform(-1.3, 1.3)), self._seconds(1.1, 2.2))
        else:
            keys.move(self._sitting_on_floor(), self._seconds(0.8, 1.5))
            keys.activity = self._labels.unknown
            keys.hold(self._uniform(0.2, 1.5))
            keys.move(self._lying(math.pi, self._uniform(-1.0, 1.0)), self._seconds(1.2, 2.4))
        self._stay_down(self._hold_s)
        self._get_up()

    def sit_on_floor(self) -> None:
        self._go_down(kneeling=False)
        self._keys.move(self._sitting_on_floor(), self._seconds(0.8, 1.5))
        self._keys.activity = self._labels.unknown
        self._fidget(self._hold_s)
        self._get_up()

    def push_ups(self) -> None:
        keys, period_s = self._keys, self._seconds(1.2, 2.6)
        self._go_down()
        keys.move(self._on_all_fours(), self._seconds(0.6, 1.2))
        keys.activity = self._labels.unknown
        for _ in range(max(round(self._hold_s / period_s), 2)):
            for tilt, arm in ((1.2, (0.1, 0.1, 0.15)), (1.5, (-1.2, 0.2, 0.6))):
                leg = (-tilt, -tilt, 0.04)
                keys.move(pose(tilt, (arm, arm), (leg, leg)), period_s / 2)
        self._get_up()

    def bend(self) -> None:
        """Reach for something low, from the waist."""
        knees, keys = self._uniform(0.1, 0.6), self._keys
        leg = (knees + 0.1, 0.1 - 0.6 * knees, self._uniform(0.03, 0.15))
        arms = ((self._uniform(0, 0.7), self._uniform(0.1, 0.9), 0.1), self._gesture())
        keys.activity = self._labels.like("bow")
        keys.move(pose(self._uniform(0.9, 1.9), arms, (leg, leg)), self._seconds(0.6, 1.6))
        self._fidget(self._hold_s * self._rng.random())
        keys.move(self._standing(), self._seconds(0.7, 1.6))

    def crouch(self) -> None:
        """Squat or kneel, and stay there."""
        keys = self._keys
        self._go_down(quick=self._chance(0.4))
        if self._chance(0.4):
            thigh = self._uniform(0.0, 1.0)
            leg = (thigh, -1.55, 0.1)
            keys.move(
                pose(self._uniform(0, 0.6), self._arms(), (leg, leg)), self._seconds(0.6, 1.2)
            )
        keys.hold(1.0)
        keys.activity = self._labels.like("sit")
        self._fidget(self._hold_s)
        keys.activity = self._labels.like(*_LOW_EXERCISES)
        keys.move(self._standing(), self._seconds(0.9, 1.8))

    def stumble(self) -> None:
        """Begin to fall, and recover."""
        front, back = (self._uniform(0.6, 1.2), -0.2, 0.1), (-0.3, self._uniform(-1.1, -0.5), 0.1)
        tripped = pose(
            self._uniform(0.4, 1.1),
            self._flailing(),
            self._either_way(front, back),
            self._uniform(-0.4, 0.4),
        )
        self._keys.activity = self._labels.like("bow", *_LOW_EXERCISES)
        self._keys.move(tripped, self._uniform(0.35, 0.7))
        self._keys.move(self._standing(), self._uniform(0.6, 1.4))

    def fall(self) -> None:
        """Topple, slip or collapse in any direction, from standing or from a seat."""
        keys, from_seat = self._keys, self._chance(0.15)
        towards = self._uniform(-math.pi, math.pi)  # Anticlockwise from straight ahead.
        if from_seat:
            self._sit_down(self._seconds(1.0, 1.6))
            keys.hold(self._uniform(0.5, 2.0))
            towards *= 0.6
        slow = self._chance(0.2)
        seconds = self._uniform(1.6, 2.6) if slow else self._uniform(0.7, 1.6)
        buckle = self._uniform(0.6, 1.0) if slow or from_seat else self._rng.random()
        ahead = math.cos(towards)
        # Going forward, the knees land first. Going backward, the hips do.
        leg = (buckle * (1.1 - 0.7 * ahead), -buckle * (0.8 + 0.6 * ahead), 0.08)
        if from_seat:
            leg = (1.6 - 0.3 * ahead, -0.4 - 0.5 * ahead, 0.1)
        other = (leg[0] + self._uniform(-0.3, 0.5), leg[1] + self._uniform(-0.3, 0.3), 0.12)
        lean = buckle * self._uniform(0.1, 0.7)
        midway = pose(lean, self._flailing(), self._either_way(leg, other))
        midway = midway @ _toppled(towards, self._uniform(0.55, 0.85) * (1 - 0.6 * buckle)).T
        landed = self._lying(towards, self._uniform(-0.8, 0.8))
        if ahead < -0.5 and not from_seat and self._chance(0.2):
            landed = self._sitting_on_floor()
        if self._chance(0.35):  # The feet shoot out from under the body.
            angle = keys.heading_rad + towards
            self._slide_m = -self._uniform(0.1, 0.7) * np.array([math.cos(angle), math.sin(angle)])
        keys.activity, keys.seated, keys.seat_m = self._labels.unknown, False, keys.seat_m / 2
        early = self._uniform(0.55, 0.72)
        keys.move(midway, early * seconds, keyframes.SPEED_UP, falling=True)
        keys.seat_m = self._uniform(0.05, 0.2) if self._chance(0.25) else 0.0  # A mat.
        keys.move(landed, (1 - early) * seconds, keyframes.KEEP_GOING, falling=True)
        keys.move(self._stirred(landed), self._uniform(0.3, 0.9), keyframes.SLOW_DOWN)
        self._stay_down(self._hold_s)
        self._get_up()

    def _lie_down_on_bed(self) -> Floats:
        """By way of sitting on its edge. Gives that seated pose."""
        keys = self._keys
        self._sit_down(self._seconds(0.9, 2.0))
        keys.hold(self._uniform(0.1, 1.5))
        seated, towards = keys.latest, self._rng.choice([-1, 1]) * self._uniform(1.2, 1.8)
        lying = self._lying(towards if self._chance(0.8) else math.pi, self._uniform(-1.6, 1.6))
        keys.activity = self._labels.unknown
        keys.move(lying, self._seconds(1.3, 3.0))
        return seated

    def _sit_down(self, seconds: float, *, hard: bool = False) -> None:
        keys, shin = self._keys, self._uniform(-0.35, 0.5)
        thigh = self._uniform(1.4, 1.85) if hard else self._uniform(1.1, 1.65)
        leg = (thigh, shin, self._uniform(0.03, 0.3))
        other = (thigh, shin + self._uniform(0, 0.4), leg[2])
        keys.activity, keys.seated = self._labels.like(*_LOW_EXERCISES), True
        bent = (0.7 * thigh, min(shin, 0) - 0.15, leg[2])
        lean = self._uniform(0.1, 0.4) if hard else self._uniform(0.15, 0.8)
        keys.move(pose(lean, self._arms(), (bent, bent)), 0.55 * seconds, (0.0, 1.3))
        size = self._build.length_m
        keys.seat_m = size["shin"] * math.cos(shin) + size["thigh"] * math.cos(thigh) - 0.04
        lean = self._uniform(-0.6, -0.1) if hard else self._uniform(-0.3, 0.3)
        seated = pose(lean, self._arms(), self._either_way(leg, other))
        keys.move(seated, 0.45 * seconds, (1.0, 0.5 if hard else 0.0))

    def _stay_seated(self, share: float = 1.0) -> None:
        self._keys.activity = self._labels.like("sit")
        self._fidget(share * self._hold_s)

    def _stand_up_from_seat(self) -> None:
        keys, leg = self._keys, (1.3, -0.3, 0.1)
        keys.activity = self._labels.like(*_LOW_EXERCISES)
        rising = pose(self._uniform(0.2, 0.9), self._arms(), (leg, leg))
        keys.move(rising, self._seconds(0.35, 1.1), (0.0, 0.8))
        keys.seat_m = 0.0
        keys.move(self._standing(), self._seconds(0.45, 1.3), (0.8, 0.0))
        keys.seated = False

    def _go_down(self, *, quick: bool = False, kneeling: bool = True) -> None:
        self._keys.activity = self._labels.like("bow", *_LOW_EXERCISES)
        seconds = self._uniform(0.5, 0.9) if quick else self._seconds(1.0, 2.0)
        self._keys.move(self._crouching(kneeling=kneeling), seconds)
        self._keys.hold(self._uniform(0.1, 0.6))

    def _stay_down(self, seconds: float) -> None:
        """Lie motionless, or stir from time to time."""
        keys, rest = self._keys, self._keys.latest
        until_s = keys.seconds + seconds
        if self._chance(0.5):
            while keys.seconds < until_s - 2:
                keys.hold(min(self._rng.exponential(2.0), until_s - keys.seconds))
                keys.move(self._stirred(rest), self._uniform(0.6, 1.8))
        keys.hold(until_s - keys.seconds)

    def _get_up(self) -> None:
        """From the floor: by sitting up if face up, and by way of all fours if face down."""
        keys = self._keys
        spine, left = keys.latest[_SPINE], keys.latest[_LEFT]
        if spine[2] < 0.6:
            face_up = left[0] * spine[1] - left[1] * spine[0] > 0
            keys.heading_rad += math.atan2(spine[0], -spine[1]) + math.pi * face_up
            halfway = self._sitting_on_floor() if face_up else self._on_all_fours()
            keys.move(halfway, self._seconds(0.9, 2.2))
            keys.hold(self._rng.exponential(0.7))
        keys.seat_m, keys.activity = 0.0, self._labels.like("bow", *_LOW_EXERCISES)
        # From sitting on the floor the feet come under the hips, so that nobody rises too early.
        sitting = keys.latest[_SPINE, 2] > 0.6
        keys.move(self._crouching(kneeling=not sitting), self._seconds(0.8, 1.8))
        keys.move(self._standing(), self._seconds(0.9, 2.0))

    def _fidget(self, seconds: float) -> None:
        """Keep the posture, moving the arms and trunk never, rarely or often."""
        keys, rest = self._keys, self._keys.latest
        until_s, pause_s = keys.seconds + seconds, self._rng.choice([0.2, 1.5, 5.0, 1e3])
        lean = math.atan2(-rest[_SPINE, 1], rest[_SPINE, 2])
        legs = [_LEFT, *(LINK_TO[f"{s}_{j}"] for s in SIDES for j in ("knee", "ankle"))]
        while keys.seconds < until_s:
            keys.hold(min(self._rng.exponential(pause_s), until_s - keys.seconds))
            if keys.seconds < until_s - 0.5:
                lean_by, lean_left, nod = self._rng.normal(0, (0.08, 0.04, 0.2))
                arms = self._either_way(self._gesture(), self._arms()[0])
                moved = pose(lean + lean_by, arms, lean_left=lean_left, nod=nod)
                moved[legs] = rest[legs]
                keys.move(moved, self._uniform(0.5, 1.5))

    def _standing(self) -> Floats:
        leg = (0.03, -0.03, self._uniform(0.0, 0.12))
        arms = self._arms() if self._chance(0.3) else (RELAXED_ARM, RELAXED_ARM)
        return pose(self._uniform(-0.05, 0.15), arms, (leg, leg), nod=self._uniform(0, 0.4))

    def _crouching(self, *, kneeling: bool) -> Floats:
        """A deep squat or, half the time if `kneeling`, one knee on the floor."""
        squat = (self._uniform(1.5, 2.0), self._uniform(-0.9, -0.6), self._uniform(0.1, 0.4))
        legs = self._either_way((1.5, -0.2, 0.1), (0.1, -1.5, 0.1))
        return pose(
            self._uniform(0.3, 0.9),
            self._arms(),
            legs if kneeling and self._chance(0.5) else (squat, squat),
        )

    def _on_all_fours(self) -> Floats:
        arm, leg = (0.15, 0.2, 0.1), (self._uniform(0, 0.4), -1.55, 0.1)
        return pose(self._uniform(1.2, 1.45), (arm, arm), (leg, leg), nod=-0.3)

    def _sitting_on_floor(self) -> Floats:
        right, left = (
            (1.57 + knee, 1.57 - knee, self._uniform(0.05, 0.5))
            for knee in self._uniform(0, 0.8, 2)
        )
        lean = self._uniform(-0.6, 0.3)
        arm = (lean - 0.1, lean + 0.2, 0.3)
        return pose(lean, (arm, arm), (right, left), nod=-lean / 2)

    def _lying(self, towards: float, roll: float) -> Floats:
        """Flat, with the head `towards` an angle from straight ahead, rolled about the spine."""
        curl = self._rng.random() ** 2
        right, left = (
            (1.3 * bend, -1.1 * bend, self._uniform(0, 0.25))
            for bend in curl * self._uniform(0.5, 1, 2)
        )
        upright = pose(0.0, self._flailing(), (right, left), nod=self._uniform(-0.2, 0.3))
        lying = upright @ (_toppled(towards, math.pi / 2) @ rotation(2, roll)).T
        face_up = lying[_LEFT, 0] * lying[_SPINE, 1] - lying[_LEFT, 1] * lying[_SPINE, 0] > 0.7
        lying[_LIMB_LINKS, 2] *= self._rng.random() if face_up else 0.15
        return np.asarray(lying / np.linalg.norm(lying, axis=1, keepdims=True))

    def _stirred(self, directions: Floats) -> Floats:
        moved = directions.copy()
        moved[_LIMB_LINKS] += self._rng.normal(0, (0.25, 0.25, 0.06), (len(_LIMB_LINKS), 3))
        return np.asarray(moved / np.linalg.norm(moved, axis=1, keepdims=True))

    def _arms(self) -> tuple[Angles, Angles]:
        """Both at rest: hanging, or with the hands in front of the waist."""
        arm = (self._uniform(-0.1, 0.4), self._uniform(0.3, 1.5), self._uniform(0.05, 0.25))
        return arm, arm

    def _gesture(self) -> Angles:
        upper = self._uniform(-0.1, 1.2)
        return upper, min(upper + self._uniform(0.2, 2.2), 2.8), self._uniform(-0.1, 0.45)

    def _flailing(self) -> tuple[Angles, Angles]:
        right, left = (
            (upper, upper + self._uniform(0.1, 1.0), self._uniform(0.1, 0.9))
            for upper in self._uniform(-0.4, 1.7, 2)
        )
        return right, left

    def _either_way(self, one: Angles, other: Angles) -> tuple[Angles, Angles]:
        return (one, other) if self._chance(0.5) else (other, one)

    def _seconds(self, low: float, high: float) -> float:
        return self._uniform(low, high) / self._build.pace

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability


def _toppled(towards: float, angle: float) -> Floats:
    """The rotation that tips a body by `angle`, `towards` an angle anticlockwise from ahead."""
    return np.asarray(rotation(2, towards) @ rotation(0, angle) @ rotation(2, -towards))
