"""How well `setup` and `calibrate mount` find a radar's height and tilt.

    python -m benchmarks.simulated_mount [--trials 20] [--real datasets/falls]

The method was chosen on seeds from 1000 up, which are not scored here, and on the real walks.
A real walk is all of one person's `walk` clips under one mount, joined end to end.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from milliflow.config import Config, Mount
from milliflow.errors import InputError
from milliflow.preprocess.sweeps import to_frames
from milliflow.radar import vtrig
from milliflow.room.floor import describe
from milliflow.setup.mount import learn_mount
from milliflow.setup.walk import Walk
from milliflow_training.datasets.store import Dataset
from milliflow_training.motion.tempo import Tempo
from milliflow_training.simulator.motions import Stance, walk
from milliflow_training.simulator.observation import POSE_HZ
from milliflow_training.simulator.radars import random_radar
from milliflow_training.simulator.recording import SimulatedRecording, build_of
from milliflow_training.simulator.surroundings import Surroundings

TARGETS = (5.0, 3.0)
RATE_HZ = 10
LEG_S = 5.0
ENDS_M = (1.0, 5.0)
"""The walker heads for these distances in turn, and turns 0.75 m short of each."""


@dataclass(frozen=True)
class Scene:
    seed: int
    recording: SimulatedRecording
    """At `POSE_HZ`."""

    @classmethod
    def seeded(cls, seed, seconds=60.0):
        """0.8 to 2.4 m up, and aimed within 10 degrees of a chest 2.5 m away."""
        rng, build = np.random.default_rng([seed, 5]), build_of(seed)
        height_m = rng.uniform(0.8, 2.4)
        tilt_rad = np.arctan2(height_m - 1.1, 2.5) + np.radians(rng.uniform(-10, 10))
        stance, legs = Stance.random(rng), []
        time_s = np.arange(LEG_S * POSE_HZ) / POSE_HZ
        for leg in range(round(seconds / LEG_S)):
            goal = np.array([rng.uniform(-0.8, 0.8), ENDS_M[leg % 2]])
            joints, stance = walk(build, Tempo(time_s, build.pace, rng), stance, goal)
            legs.append(joints - (0, 0, height_m))
        mount = Mount(position_m=(0, 0, height_m), tilt_rad=tilt_rad)
        joints = np.concatenate(legs) @ mount.room_from_sensor[:, :3]
        room, names = Surroundings.plain(height_m, rng), ("walk",) * len(joints)
        return cls(
            seed, SimulatedRecording(seed, 1 / POSE_HZ, joints, names, "", room, mount, seed)
        )

    @property
    def mount(self):
        return self.recording.mount

    @property
    def stature_m(self):
        """To the top of the head's capsule."""
        build = build_of(self.seed)
        size = sum(build.length_m[name] for name in ("ankle", "shin", "thigh", "spine"))
        return size + 1.1 * build.length_m["head"] + 0.085 * build.girth

    def sweeps(self, layout):
        joints = self.recording.joints[:: POSE_HZ // RATE_HZ]
        return replace(self.recording, joints=joints, period_s=1 / RATE_HZ).sweeps(layout)

    def ti_frames(self):
        """Under random settings of either firmware."""
        rng = np.random.default_rng([self.seed, 7])
        radar = random_radar(rng, ("dense", "range_doppler")[self.seed % 2], needs_elevation=True)
        return list(self.recording.points(radar._replace(has_doppler=True)).frames())


def errors_of(name, walk, mount, stature_m=None):
    """In cm and degrees, each positive if it is too high or too steep. None for a refusal."""
    try:
        learnt = learn_mount(walk, stature_m)
    except InputError as error:
        print(f"{name}: refused: {error}")
        return None
    off_m = learnt.position_m[2] - mount.position_m[2]
    return 100 * off_m, np.degrees(learnt.tilt_rad - mount.tilt_rad)


def report(name, errors):
    signed = np.array([one for one in errors if one is not None])
    sizes = np.abs(signed)
    print(
        f"{name}, in cm and degrees: {len(errors) - len(signed)} of {len(errors)} refused; "
        f"{(sizes <= TARGETS).sum(axis=0)} are within {TARGETS}; median "
        f"{np.median(sizes, axis=0).round(1)}, largest {sizes.max(axis=0).round(1)}, mean with its "
        f"sign {signed.mean(axis=0).round(1)}",
        flush=True,
    )


def real_walks(dataset):
    """Each with a name and its mount."""
    clips = defaultdict(list)
    for info in dataset.sequences:
        if info.activity == "walk" and info.mount is not None:
            clips[info.mount, info.subject].append(info)
    for (mount, subject), infos in clips.items():
        frames = (frame for info in infos for frame in dataset.load(info).frames())
        period_s = infos[0].period_s
        joined = [replace(one, time_s=n * period_s, number=n) for n, one in enumerate(frames)]
        yield f"{subject}, {describe(mount)}", Walk(joined, Config(), dataset.about.sensor), mount


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--real", type=Path, help="a dataset with walks and their mounts")
    flags, errors = parser.parse_args(), defaultdict(list)
    for scene in map(Scene.seeded, range(flags.trials)):
        sweeps = scene.sweeps(vtrig.paper_layout())
        imaged = Walk(list(to_frames(sweeps, Config())), Config(), "vayyar")
        for radar, seen in (("Vayyar", imaged), ("TI", Walk(scene.ti_frames(), Config(), "ti"))):
            name = f"{radar}, seed {scene.seed}"
            errors[radar].append(errors_of(name, seen, scene.mount))
            told = errors_of(name, seen, scene.mount, scene.stature_m)
            errors[f"{radar} with --person-height"].append(told)
    for name, seen, mount in real_walks(Dataset.open(flags.real)) if flags.real else ():
        errors["Real"].append(errors_of(name, seen, mount))
        print(f"{name}: {np.round(errors['Real'][-1] or np.nan, 1)}")
    for name, own in errors.items():
        report(name, own)


if __name__ == "__main__":
    main()
