"""How well `calibrate mount` finds a simulated radar's height and tilt.

    python -m benchmarks.simulated_mount

The method's constants were chosen on seeds from 1000 up, which are not scored here.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np

from milliflow.config import Config, Mount
from milliflow.errors import InputError
from milliflow.preprocess.sweeps import to_frames
from milliflow.radar import vtrig
from milliflow_calibration.clouds import Clouds
from milliflow_calibration.mount import fit_mount, with_wide_search
from milliflow_training.motion.tempo import Tempo
from milliflow_training.simulator.motions import Stance, walk
from milliflow_training.simulator.observation import POSE_HZ
from milliflow_training.simulator.radars import random_radar
from milliflow_training.simulator.recording import SimulatedRecording, build_of
from milliflow_training.simulator.surroundings import Surroundings

TARGETS = (5.0, 3.0)
TAPE_M = 0.01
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


def report(name, scenes, clouds, *, imaging, told=False, taped=False):
    rows = []
    for scene, seen in zip(scenes, clouds, strict=True):
        stature_m, height_m = scene.stature_m if told else None, None
        if taped:
            slip_m = np.random.default_rng([scene.seed, 8]).normal(0, TAPE_M)
            height_m = scene.mount.position_m[2] + slip_m
        try:
            fit = fit_mount(seen, Mount(), stature_m, imaging=imaging, height_m=height_m)
        except InputError as error:
            print(f"{name}, seed {scene.seed}: refused: {error}")
            continue
        off_m = fit.mount.position_m[2] - scene.mount.position_m[2]
        off_rad = fit.mount.tilt_rad - scene.mount.tilt_rad
        rows.append([[off_m, off_rad], [fit.height_error_m, fit.tilt_error_rad]])
    errors, stated = (np.abs(rows) * (100, 180 / np.pi)).swapaxes(0, 1)
    print(
        f"{name}, in cm and degrees: {(errors <= TARGETS).sum(axis=0)} of {len(scenes)} are within "
        f"{TARGETS}; median {np.median(errors, axis=0).round(1)}, largest "
        f"{errors.max(axis=0).round(1)}; stated {np.median(stated, axis=0).round(1)}, and "
        f"{(errors <= 2 * stated).sum(axis=0)} are within twice that",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    scenes = [Scene.seeded(seed) for seed in range(parser.parse_args().trials)]
    wide, layout = with_wide_search(Config()), vtrig.paper_layout()
    imaged = [Clouds.of(to_frames(scene.sweeps(layout), wide), Config()) for scene in scenes]
    report("Vayyar", scenes, imaged, imaging=True)
    report("Vayyar with --person-height", scenes, imaged, imaging=True, told=True)
    report("Vayyar with --height", scenes, imaged, imaging=True, taped=True)
    sparse = [Clouds.of(scene.ti_frames(), Config()) for scene in scenes]
    report("TI with --height", scenes, sparse, imaging=False, taped=True)


if __name__ == "__main__":
    main()
