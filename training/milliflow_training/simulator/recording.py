"""One simulated recording: a person in a room, with the truth, as sweeps or points."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Mount
from milliflow.frames import Sweep, SweepLayout
from milliflow_training.datasets.mocap import RATE_HZ
from milliflow_training.motion.body import Build
from milliflow_training.motion.kinematics import resample
from milliflow_training.motion.library import MotionLibrary
from milliflow_training.motion.names import Motion
from milliflow_training.simulator.motions import WALKING_AREA_M, perform
from milliflow_training.simulator.observation import Observation, observe, random_body
from milliflow_training.simulator.radars import Radar
from milliflow_training.simulator.replay import Repertoire
from milliflow_training.simulator.surroundings import Surroundings
from milliflow_training.simulator.sweeps import record_sweeps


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
    room: Surroundings
    mount: Mount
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
        height_m = rng.uniform(0.8, 1.3)
        room, mount = Surroundings.plain(height_m, rng), Mount(position_m=(0, 0, height_m))
        joints, seed = joints - mount.position_m, int(rng.integers(2**63))
        return cls(person, 1 / rate_hz, joints, tuple(activities), origin, room, mount, seed)

    def sweeps(self, layout: SweepLayout) -> Iterator[Sweep]:
        """One sweep per skeleton."""
        girth, rng = build_of(self.person).girth, np.random.default_rng(self.seed)
        sweeps = record_sweeps(self.joints, girth, self.room, self.mount, layout, rng)
        return (Sweep(n * self.period_s, iq, layout, n) for n, iq in enumerate(sweeps))

    def points(self, radar: Radar) -> Observation:
        """What a point-cloud radar on this mount reports. The skeletons must be at `POSE_HZ`."""
        rng, pose = np.random.default_rng(self.seed), self.mount.room_from_sensor
        radar = radar._replace(height_m=self.mount.position_m[2], tilt_rad=self.mount.tilt_rad)
        joints = self.joints @ pose[:, :3].T + pose[:, 3]
        bodies = (
            []
            if np.isnan(joints).any()
            else [random_body(joints, build_of(self.person).girth, rng)]
        )
        return observe(bodies, len(joints), radar, self.room, rng)


def generator(person: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([person, zlib.crc32(purpose.encode())])


def build_of(person: int) -> Build:
    return Build.random(generator(person, "build"))


def _times(seconds: float, rate_hz: float) -> Floats:
    return np.arange(round(seconds * rate_hz)) / rate_hz
