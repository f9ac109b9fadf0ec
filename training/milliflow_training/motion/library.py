"""Labelled motion of one body, of any length, drawn anew each time."""

import math
from collections.abc import Iterable, Iterator
from collections.abc import Sequence as Items
from dataclasses import astuple, dataclass, fields

import numpy as np

from milliflow.arrays import Bools, Floats, Ints
from milliflow_training.datasets.mocap import RATE_HZ, Mocap
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.motion import geometry, kinematics
from milliflow_training.motion.annotation import annotate
from milliflow_training.motion.body import Build
from milliflow_training.motion.captured import CapturedMotion, Split
from milliflow_training.motion.exercises import EXERCISES, perform_exercise, perform_gait
from milliflow_training.motion.geometry import UNLABELLED
from milliflow_training.motion.keyframes import Keyframes, pose
from milliflow_training.motion.recorded import RecordedExercises
from milliflow_training.motion.segments import ActivityLabels, Segment
from milliflow_training.motion.tempo import Tempo
from milliflow_training.motion.transitions import LOOKALIKES, Transitions

Area = tuple[tuple[float, float], tuple[float, float]]
"""A rectangle's lowest and highest corners, in metres from where the motion starts."""
DEFAULT_AREA: Area = ((-2.0, -2.0), (2.0, 2.0))

BLEND_S = 0.6
"""How long one segment takes to blend into the next. A new activity is unlabelled meanwhile."""
_NOT_EXERCISES = ("unknown", "walk", "run")
_CAPTURED_CHANCE = {"walk": 1.0, "run": 1.0, "everyday": 0.9}
_FROM_BED_SHARE = 0.12  # Of the falls in a mix.
_HELD = {"still": "stand", "sit": "sit"}


@dataclass(frozen=True)
class Mix:
    """How often each kind of episode is drawn. The weights need not add up to 1."""

    everyday: float = 0.2
    """Motion capture that starts in neither a walk nor a run, and some improvised motion."""
    walk: float = 0.15
    run: float = 0.03
    still: float = 0.06
    """Standing, motionless or with small gestures."""
    sit: float = 0.07
    exercise: float = 0.29
    """One of the classes that has a script or a recording."""
    fall: float = 0.1
    lookalike: float = 0.1
    """One of `LOOKALIKES`."""


KINDS = tuple(field.name for field in fields(Mix))


@dataclass(frozen=True, eq=False)
class Motion:
    """One body at 30 Hz. Labels are (frames,), with `UNLABELLED` where there is none."""

    joints: Floats
    """(frames, 14, 3) float32 in metres. The floor is z = 0, and the pelvis starts at x = y = 0."""
    posture: Ints
    """Indices into `milliflow.results.POSTURES`."""
    heading_rad: Floats
    """Where the trunk faces, anticlockwise from +x. NaN while lying or falling."""
    activity: Ints
    """Indices into the library's classes."""
    falling: Bools
    """From the loss of balance to the impact."""
    build: Build

    @property
    def height_m(self) -> float:
        return self.build.height_m

    @property
    def girth(self) -> float:
        return self.build.girth


class MotionLibrary:
    """Chains motion capture, exercises and generated transitions into one smooth motion."""

    def __init__(
        self,
        mocap: Mocap | None,
        classes: Items[str] = (),
        recorded: Iterable[Sequence] = (),
        split: Split = "train",
        mix: Mix | None = None,
    ) -> None:
        """`recorded` sequences with skeletons are replayed as their activity, in either split.

        With no `mocap`, walking, running and everyday motion are scripted too.
        """
        self.classes = tuple(classes)
        self._labels = ActivityLabels(classes)
        self._captured = mocap and CapturedMotion(mocap, split, self._labels)
        self._recorded = RecordedExercises(recorded)
        self.subjects = self._captured.subjects if self._captured else []
        """The motion capture's subjects in this split."""
        named = [name for name in classes if name in EXERCISES or self._recorded.has(name)]
        self._exercises = [name for name in named if name not in _NOT_EXERCISES] or [
            name for name in sorted(EXERCISES) if name not in _NOT_EXERCISES
        ]
        weights = np.array(astuple(mix or Mix()))
        self._chances = weights / weights.sum()

    def draw(
        self,
        rng: np.random.Generator,
        seconds: float,
        kind: str | None = None,
        *,
        heading_rad: float | None = None,
        area: Area | None = DEFAULT_AREA,
        build: Build | None = None,
    ) -> Motion:
        """Episodes from the mix, or all of one `kind`: of `KINDS`, `LOOKALIKES` or the exercises.

        `exercise` keeps to one exercise. The motion starts at `heading_rad`, or else at random.
        Walks and runs turn to stay inside `area`; other motion can stray from it by a metre or so.
        """
        if kind == "exercise":
            kind = self._choose(self._exercises, rng)

        def plan() -> Iterator[tuple[str, float]]:
            while True:
                chosen = kind or KINDS[rng.choice(len(KINDS), p=self._chances)]
                if kind is None and chosen == "fall" and rng.random() < _FROM_BED_SHARE:
                    yield "fall_from_bed", rng.uniform(1.0, 4.0)
                elif chosen == "fall" or chosen in ("lookalike", *LOOKALIKES):
                    lead_in = self._choose(("walk", "walk", "still", "everyday"), rng)
                    yield lead_in, rng.uniform(0.7, np.clip(seconds / 3, 1.0, 4.0))
                    yield chosen, rng.uniform(1.0, np.clip(seconds / 2, 3.0, 20.0))
                else:
                    yield chosen, seconds if kind else rng.uniform(4.0, 14.0)

        return self._play(rng, plan(), seconds, heading_rad, area, build, begun=kind == "sit")

    def follow(
        self,
        rng: np.random.Generator,
        plan: Items[tuple[str, float]],
        *,
        heading_rad: float | None = None,
        area: Area | None = DEFAULT_AREA,
        build: Build | None = None,
    ) -> Motion:
        """Each kind in turn, for about its seconds. The motion lasts as long as that takes.

        For `sit`, `fall` and look-alikes, going down and getting up add to the seconds.
        """
        return self._play(rng, plan, None, heading_rad, area, build, begun=False)

    def _play(
        self,
        rng: np.random.Generator,
        plan: Iterable[tuple[str, float]],
        seconds: float | None,
        heading_rad: float | None,
        area: Area | None,
        build: Build | None,
        *,
        begun: bool,
    ) -> Motion:
        """With `begun`, half of all motions start with the person already seated."""
        build = build or Build.random(rng, (1.2, 1.5) if rng.random() < 0.05 else (1.5, 1.95))
        skipped = 75 if begun and rng.random() < 0.5 else 0
        frames = None if seconds is None else skipped + max(round(seconds * RATE_HZ), 1)
        segments: list[Segment] = []
        total = 0
        for kind, wanted_s in plan:
            until = total + wanted_s * RATE_HZ
            while total < min(until - 10, frames or math.inf) or not segments:
                left_s = (min(until, frames or math.inf) - total) / RATE_HZ
                previous = segments[-1].joints if segments else None
                segments.append(self._segment(kind, build, left_s, previous, rng))
                _attach(segments[-1].joints, previous)
                total += len(segments[-1].joints)
            if frames is not None and total >= frames:
                break
        if heading_rad is None:
            heading_rad = rng.uniform(-math.pi, math.pi)
        return _assemble(segments, slice(skipped, frames), build, heading_rad, area, rng)

    def _segment(
        self,
        kind: str,
        build: Build,
        seconds: float,
        previous: Floats | None,
        rng: np.random.Generator,
    ) -> Segment:
        if kind in ("lookalike", "exercise"):
            kind = self._choose(LOOKALIKES if kind == "lookalike" else self._exercises, rng)
        captured = self._captured
        if captured and captured.has(kind) and rng.random() < _CAPTURED_CHANCE.get(kind, 0.2):
            return captured.draw(kind, build, seconds, previous, rng)
        repeated_sitting = kind == "sit" and "sit" in self.classes and rng.random() < 0.5
        if kind in (*_HELD, "fall", "fall_from_bed", *LOOKALIKES) and not repeated_sitting:
            return self._transition(_HELD.get(kind, kind), build, seconds, previous, rng)
        seconds = max(seconds, 2.0)
        scripted = kind in EXERCISES or kind in _CAPTURED_CHANCE
        if self._recorded.has(kind) and (not scripted or rng.random() < 0.5):
            return Segment(self._recorded.draw(kind, build, seconds, rng), self._labels.of(kind))
        if not scripted:
            raise ValueError(f"{kind!r} is none of {KINDS}, {LOOKALIKES} and the exercises")
        return self._scripted(kind, build, seconds, rng)

    def _scripted(
        self, kind: str, build: Build, seconds: float, rng: np.random.Generator
    ) -> Segment:
        tempo = Tempo(np.arange(round((seconds + 0.5) * RATE_HZ)) / RATE_HZ, build.pace, rng)
        walking = kind in ("walk", "run")
        if walking:
            joints = perform_gait(build, tempo, running=kind == "run")
        else:
            joints = perform_exercise("unknown" if kind == "everyday" else kind, build, tempo)
        joints += _tremor(len(joints), rng)
        if kind == "everyday":
            return Segment(joints, annotate(joints, "", self._labels).activity)
        return Segment(joints, self._labels.of(kind), seated=kind == "sit", walking=walking)

    def _transition(
        self,
        name: str,
        build: Build,
        hold_s: float,
        previous: Floats | None,
        rng: np.random.Generator,
    ) -> Segment:
        start, heading_rad = pose(), -math.pi / 2
        if previous is not None:
            start = kinematics.directions_of(previous[-1])
            heading_rad = float(geometry.heading_of(previous[-1]))
        keys = Keyframes(start, heading_rad, self._labels.unknown)
        episode = Transitions(keys, build, self._labels, hold_s, rng)
        getattr(episode, name)()
        return episode.render()

    @staticmethod
    def _choose(names: Items[str], rng: np.random.Generator) -> str:
        return names[int(rng.integers(len(names)))]


def _tremor(frames: int, rng: np.random.Generator) -> Floats:
    """A script is smoother than any body, and a radar that drops static echoes would show it."""
    knots = rng.normal(0, rng.uniform(0, 0.005), (frames // 8 + 3, 14, 3))
    return kinematics.resample(knots, np.arange(frames) / 8)


def _attach(joints: Floats, previous: Floats | None) -> None:
    """Turn, move and blend `joints` in place, so that they carry on from `previous`."""
    if previous is not None:
        _turn(joints, float(geometry.heading_of(previous[-1])))
        kinematics.continue_from(previous, joints, BLEND_S)


def _turn(joints: Floats, heading_rad: float) -> None:
    """Turn `joints` in place, so that they start at this heading over the origin."""
    joints[..., :2] -= geometry.pelvis_of(joints[0])[:2]
    turn = kinematics.rotation(2, heading_rad - float(geometry.heading_of(joints[0])))
    joints[:] = (joints.reshape(-1, 3) @ turn.T).reshape(joints.shape)


def _assemble(
    segments: list[Segment],
    frames: slice,
    build: Build,
    heading_rad: float,
    area: Area | None,
    rng: np.random.Generator,
) -> Motion:
    def joined(name: str) -> Ints:
        parts = [np.broadcast_to(getattr(s, name), len(s.joints)) for s in segments]
        return np.concatenate(parts)

    joints, activity = np.concatenate([s.joints for s in segments])[frames], joined("activity")
    for start in np.cumsum([len(segment.joints) for segment in segments[:-1]], dtype=int):
        blending = activity[start : start + round(BLEND_S * RATE_HZ)]
        blending[blending != activity[start - 1]] = UNLABELLED
    _turn(joints, heading_rad)
    if area is not None:
        walking = joined("walking")[frames].astype(float)
        kinematics.steer(joints, walking, np.array(area, float), rng.uniform(0.35, 0.7))
    joints = kinematics.fit_to_body(joints, kinematics.link_lengths(build))
    falling = joined("falling")[frames].astype(bool)
    posture = geometry.posture_of(joints, joined("seated")[frames].astype(bool))
    heading = np.where(falling | (posture == geometry.LYING), np.nan, geometry.heading_of(joints))
    return Motion(joints, posture, heading, activity[frames].astype(np.int64), falling, build)
