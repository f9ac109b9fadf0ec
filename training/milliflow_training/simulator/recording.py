"""One simulated recording: a person in a room, with the truth and the sweeps."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from milliflow.arrays import Floats
from milliflow.frames import Sweep, SweepLayout
from milliflow_training.datasets.mocap import RATE_HZ
from milliflow_training.motion.body import Build
from milliflow_training.motion.kinematics import resample
from milliflow_training.motion.library import MotionLibrary
from milliflow_training.motion.names import Motion
from milliflow_training.simulator.antennas import Board
from milliflow_training.simulator.motions import WALKING_AREA_M, perform
from milliflow_training.simulator.replay import Repertoire
from milliflow_training.simulator.room import Room
from milliflow_training.simulator.surface import Surface

NOISE = (1.5, 5.0)
"""The range of a sample's noise, where a patch of skin at 1 m has an amplitude of about 1."""


@dataclass(frozen=True, eq=False)
class SimulatedRecording:
    """The same arguments give the same recording. A person's number fixes their build."""

    person: int
    period_s: float
    joints: Floats
    """(frames, 14, 3) in the sensor's axes. NaN while the room is empty."""
    activities: tuple[str | None, ...]
    """One per frame. None for the empty room and for replayed motion."""
    origin: str
    """Where the motion came from."""
    room: Room
    seed: int

    @classmethod
    def scripted(
        cls,
        person: int,
        motions: Sequence[Motion],
        seconds: float,
        rate_hz: float,
        *,
        workout: bool = False,
        repeat: int = 0,
    ) -> "SimulatedRecording":
        """Each of `motions` in turn, for `seconds`. Each `repeat` is another performance."""
        rng, time_s = generator(person, " ".join(motions) + "+" * repeat), _times(seconds, rate_hz)
        joints = perform(build_of(person), motions, time_s, rng, workout=workout)
        activities = [None if name == "empty" else name for name in motions for _ in time_s]
        return cls._staged(person, rate_hz, joints, activities, "a script", rng)

    @classmethod
    def replayed(
        cls,
        person: int,
        repertoire: Repertoire,
        clip: int,
        seconds: float,
        rate_hz: float,
        *,
        workout: bool = False,
    ) -> "SimulatedRecording":
        """This person's `clip`-th random draw from recorded motion."""
        rng = generator(person, f"clip {clip}")
        origin, joints = repertoire.act(
            build_of(person), _times(seconds, rate_hz), rng, workout=workout
        )
        return cls._staged(person, rate_hz, joints, [None] * len(joints), origin, rng)

    @classmethod
    def from_library(
        cls, person: int, library: MotionLibrary, clip: int, seconds: float, rate_hz: float
    ) -> "SimulatedRecording":
        """This person's `clip`-th random draw from a motion library, at any heading."""
        rng, time_s = generator(person, f"library {clip}"), _times(seconds, rate_hz)
        start = rng.uniform(*WALKING_AREA_M)
        (x0, y0), (x1, y1) = np.array(WALKING_AREA_M) - start
        motion = library.draw(rng, seconds + 0.1, area=((x0, y0), (x1, y1)), build=build_of(person))
        joints = resample(motion.joints.astype(np.float64), time_s * RATE_HZ) + np.r_[start, 0]
        return cls._staged(person, rate_hz, joints, [None] * len(joints), "motion capture", rng)

    @classmethod
    def _staged(
        cls,
        person: int,
        rate_hz: float,
        joints: Floats,
        activities: Sequence[str | None],
        origin: str,
        rng: np.random.Generator,
    ) -> "SimulatedRecording":
        room = Room.random(rng)
        joints = joints - np.array([0, 0, room.radar_height_m])
        seed = int(rng.integers(2**63))
        return cls(person, 1 / rate_hz, joints, tuple(activities), origin, room, seed)

    def sweeps(self, layout: SweepLayout) -> Iterator[Sweep]:
        """One sweep per skeleton. Nothing moves during a sweep."""
        rng = np.random.default_rng(self.seed)
        board = Board(layout, rng.uniform(*NOISE), rng)
        surface = None
        for number, joints in enumerate(self.joints):
            if np.isnan(joints).any():
                paths = self.room.paths(np.empty((0, 3)), np.empty(0, complex), 1.0)
            else:
                surface = surface or Surface(build_of(self.person), joints, rng)
                xyz, amplitudes = surface.move(joints)
                paths = self.room.paths(xyz, amplitudes, surface.light(self.room.clutter_xyz))
            yield Sweep(number * self.period_s, board.record(*paths), layout, number)


def generator(person: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([person, zlib.crc32(purpose.encode())])


def build_of(person: int) -> Build:
    return Build.random(generator(person, "build"))


def _times(seconds: float, rate_hz: float) -> Floats:
    return np.arange(round(seconds * rate_hz)) / rate_hz
