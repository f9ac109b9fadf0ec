"""A simulated radar and depth camera that watch one person.

The radar is the project's simulator, through the real preprocessor. The camera casts rays at the
same body: a keypoint gets the depth of whatever skin is nearest along its ray, as a real one does.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from milliflow.config import Config
from milliflow.config.radar import RadarSettings
from milliflow.frames import Frame
from milliflow.radar import Preprocessor, vtrig
from milliflow_calibration.capture.store import Views
from milliflow_calibration.clouds import Clouds
from milliflow_calibration.rig.geometry import Rig
from milliflow_calibration.rig.likelihood import line_of_sight_axes
from milliflow_training.simulator import skin
from milliflow_training.simulator.recording import SimulatedRecording, build_of

RADAR_HZ, CAMERA_HZ = 10.0, 30.0
SCRIPT = ("walk", "wave", "walk", "squat")
STANDS_M = {1: 1.8, 3: 4.0}
"""How far away the person is during these steps, as `milliflow capture` asks."""
HALF_VIEW = np.tan(np.radians([45, 32.5]))
"""A D455's colour camera."""


def random_rig(rng):
    """Up to 30 degrees about any axis, 0.5 m in any direction and 200 ms."""
    axis, direction = (v / np.linalg.norm(v) for v in rng.normal(size=(2, 3)))
    matrix = Rotation.from_rotvec(axis * np.radians(rng.uniform(0, 30))).as_matrix()
    return Rig(matrix, direction * rng.uniform(0, 0.5), rng.uniform(-0.2, 0.2))


def calibration_walk(seed, seconds):
    recording = SimulatedRecording.scripted(seed, SCRIPT, seconds, RADAR_HZ)
    each = len(recording.joints) // len(SCRIPT)
    knots, shifts = [0], [0.0]
    for step, distance_m in STANDS_M.items():
        knots += [step * each, (step + 1) * each - 1]
        shifts += [distance_m - recording.joints[step * each, 1, 1]] * 2
    shift = np.interp(np.arange(len(recording.joints)), knots, shifts)
    return replace(recording, joints=recording.joints + shift[:, None, None] * (0, 1, 0))


def radar_frames(recording, rng, settings=None, ghosts=0.2):
    """With more ghosts than the room makes by itself, and stamps that come up to 20 ms late."""
    layout = vtrig.paper_layout()
    preprocessor, frames = Preprocessor(layout, settings or RadarSettings()), []
    for frame in map(preprocessor.process, recording.sweeps(layout)):
        extra = rng.uniform((-3, 0.5, -1.5), (3, 5, 1.5), (round(ghosts * len(frame.xyz)), 3))
        intensity = np.r_[frame.intensity, rng.uniform(13, 20, len(extra))]
        late_s = min(rng.exponential(0.005), 0.02)
        frames.append(
            Frame(frame.time_s + late_s, np.r_[frame.xyz, extra], intensity, None, frame.number)
        )
    return frames


def skin_ranges(rays, ends, radii):
    """How far each unit ray, (..., n, 3), goes before it meets a capsule, (..., capsules, 2, 3)."""
    shares = np.linspace(0, 1, 13)[:, None]
    balls = ends[..., :1, :] + shares * (ends[..., 1:, :] - ends[..., :1, :])
    balls = balls.reshape(*ends.shape[:-3], -1, 3)
    along = rays @ balls.swapaxes(-1, -2)
    inside = np.repeat(radii, len(shares)) ** 2 - (balls**2).sum(-1)[..., None, :] + along**2
    return np.where(inside > 0, along - np.sqrt(np.abs(inside)), np.inf).min(axis=-1)


def camera_views(recording, rig, rng):
    """Keypoints are 1.5 cm off, with a bias of 1 cm each, and depth is 0.3% per metre squared off.

    Of hidden joints, 30% are not noticed and take the depth of what hides them. 3% of joints have
    a hole in the depth, and 1% the depth of something up to 0.8 m behind.
    """
    radar_s = np.arange(len(recording.joints)) * recording.period_s
    true_s = np.arange(0, radar_s[-1], 1 / CAMERA_HZ)
    joints = (CubicSpline(radar_s, recording.joints)(true_s) - rig.translation_m) @ rig.matrix
    aimed = joints + rng.normal(0, 0.015, joints.shape) + rng.normal(0, 0.01, joints.shape[1:])
    rays = aimed / np.linalg.norm(aimed, axis=-1, keepdims=True)
    # The depth window finds a limb that the keypoint has just missed.
    radii = skin.CAPSULE_RADII_M * build_of(recording.person).girth
    straight = joints / np.linalg.norm(joints, axis=-1, keepdims=True)
    ranges = skin_ranges(straight, skin.CAPSULE_BLENDS @ joints[:, None], radii)
    ranges[np.isinf(ranges)] = np.nan
    hidden = np.linalg.norm(joints, axis=-1) - ranges > 0.2
    chance = rng.random((3, *ranges.shape))
    ranges += 0.003 * ranges**2 * rng.normal(size=ranges.shape)
    ranges += (chance[0] < 0.01) * rng.uniform(0.2, 0.8, ranges.shape)
    # Whatever its axes are taken to be, the camera has been aimed at the middle of the walk.
    aim = line_of_sight_axes(np.array([(0, 2.6, 0)]) - rig.translation_m)[0]
    ahead, *sideways = np.moveaxis(rays @ rig.matrix.T @ aim.T, -1, 0)
    outside = (np.abs(sideways) > HALF_VIEW[:, None, None] * ahead).any(axis=0)
    ranges[outside | (chance[1] < 0.03)] = np.nan
    confidence = np.where(hidden & (chance[2] < 0.7), 0.3, 0.9)
    late_s = np.minimum(rng.exponential(0.005, len(true_s)), 0.02)
    people = (~outside[:, :2].any(axis=1)).astype(int)
    xyz = rays * ranges[..., None]
    return Views(true_s + rig.offset_s + late_s, true_s + 1000, people, xyz, confidence, outside)


@dataclass(frozen=True)
class Trial:
    rig: Rig
    frames: list
    views: Views

    @classmethod
    def of(cls, recording, rig, rng):
        return cls(rig, radar_frames(recording, rng), camera_views(recording, rig, rng))

    @classmethod
    def seeded(cls, seed, seconds=15.0):
        rng = np.random.default_rng([seed, 8])
        return cls.of(calibration_walk(seed, seconds), random_rig(rng), rng)

    def in_a_mirror(self):
        flip, rig = np.array([-1, 1, 1]), self.rig
        rig = Rig(flip[:, None] * rig.matrix, flip * rig.translation_m, rig.offset_s)
        return Trial(rig, [replace(f, xyz=f.xyz * flip) for f in self.frames], self.views)

    @property
    def clouds(self):
        return Clouds.of(self.frames, Config())
