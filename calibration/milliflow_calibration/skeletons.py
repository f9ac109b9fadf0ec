"""A camera's skeletons over time: filtered as in milliFlow's section 3.5, and interpolated."""

from dataclasses import dataclass, field

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.skeleton import BONES, JOINTS
from milliflow_calibration.capture.store import Views
from milliflow_calibration.timing import remove_jitter
from milliflow_training.labels import MAX_JUMP_M, confident

SMOOTHING_S = 0.03
"""The width of the Gaussian that smooths depth noise. It attenuates motion at 1 Hz by 2%."""
MAX_GAP_S = 0.11
"""A joint is not interpolated across more than this, or 1.5 of a slow camera's periods."""
CROWD_MARGIN_S = 1.0
"""Frames this near to one with several people are masked too, since a newcomer is seen late."""
TORSO = [index for index, name in enumerate(JOINTS) if name.endswith(("shoulder", "hip"))]
"""The shoulders, then the hips."""

_STRETCH_M = 0.2
_JUMP_WITHIN_S = 0.35
_NEIGHBOURS = np.arange(-3, 3)


@dataclass(frozen=True, eq=False)
class Skeletons:
    time_s: Floats
    """(frames,), increasing."""
    joints: Floats
    """(frames, 14, 3), NaN where unknown."""
    counts: dict[str, int] = field(default_factory=dict)
    """What the filters masked."""

    @classmethod
    def filtered(cls, views: Views) -> "Skeletons":
        time_s = remove_jitter(views.time_s, views.camera_s)
        is_new = np.r_[True, time_s[1:] > np.maximum.accumulate(time_s)[:-1]]
        crowded_s = np.r_[-np.inf, np.sort(time_s[views.people > 1]), np.inf]
        crowded = (
            crowded_s[np.searchsorted(crowded_s, time_s - CROWD_MARGIN_S)]
            <= time_s + CROWD_MARGIN_S
        )
        alone = is_new & (views.people == 1) & ~crowded
        joints = np.where(alone[:, None, None], views.xyz, np.nan)
        counts = {
            "frames": len(time_s),
            "frames_repeated": int((~is_new).sum()),
            "frames_with_nobody": int((is_new & (views.people == 0)).sum()),
            "frames_with_several_people": int((is_new & crowded & (views.people > 0)).sum()),
            "joints_outside_the_image": int(views.outside[alone].sum()),
            "joints_over_depth_holes": int(
                (np.isnan(joints[..., 0]) & ~views.outside)[alone].sum()
            ),
        }
        time_s, joints, confidence = time_s[is_new], joints[is_new], views.confidence[is_new]
        for name, apply in (
            ("joints_of_low_confidence", lambda known: confident(known, confidence)),
            ("joints_at_impossible_lengths", _mask_long_bones),
            ("joints_that_jumped", lambda known: _mask_jumps(time_s, known)),
        ):
            before, joints = np.isnan(joints[..., 0]).sum(), apply(joints)
            counts[name] = int(np.isnan(joints[..., 0]).sum() - before)
        return cls(time_s, joints, counts)

    def at(self, time_s: Floats) -> Floats:
        """(len(time_s), 14, 3): a line fitted to each joint's nearby samples, or NaN in a gap."""
        period_s = float(np.median(np.diff(self.time_s))) if len(self.time_s) > 1 else 0.0
        width_s, gap_s = max(SMOOTHING_S, 0.3 * period_s), max(MAX_GAP_S, 1.5 * period_s)
        result = np.full((len(time_s), *self.joints.shape[1:]), np.nan)
        for joint in range(self.joints.shape[1]):
            known = np.isfinite(self.joints[:, joint, 0])
            times, places = self.time_s[known], self.joints[known, joint]
            padded = np.r_[-np.inf, times, np.inf]
            after = np.searchsorted(times, time_s)
            inside = padded[after + 1] - padded[after] <= gap_s
            near = after[inside, None] + _NEIGHBOURS
            rows = near.clip(0, len(times) - 1)
            ahead = (times[rows] - time_s[inside, None]) / width_s
            weight = np.exp(-0.5 * ahead**2) * (near == rows)
            weight /= weight.sum(axis=1, keepdims=True)
            mean = (weight * ahead).sum(axis=1, keepdims=True)
            variance = (weight * (ahead - mean) ** 2).sum(axis=1, keepdims=True)
            weight *= 1 - mean * (ahead - mean) / (variance + 1e-12)
            result[inside, joint] = np.einsum("tn,tnk->tk", weight, places[rows])
        return result


def distances_to_bones(xyz: Floats, joints: Floats) -> Floats:
    """How far each point, (n, 3), is from its own skeleton, (n, 14, 3). Infinite with no bone."""
    least = np.full(len(xyz), np.inf)
    for start, end in BONES:
        span, reach = joints[:, end] - joints[:, start], xyz - joints[:, start]
        share = ((reach * span).sum(1) / ((span**2).sum(1) + 1e-12)).clip(0, 1)
        least = np.fmin(least, np.linalg.norm(reach - share[:, None] * span, axis=1))
    return least


def _mask_long_bones(joints: Floats) -> Floats:
    """Mask the far end of a bone that is much longer than usual: its depth is something else's."""
    joints = joints.copy()
    for start, end in BONES:
        length = np.linalg.norm(joints[:, end] - joints[:, start], axis=1)
        if np.isfinite(length).any():
            joints[length > np.nanmedian(length) + _STRETCH_M, end] = np.nan
    return joints


def _mask_jumps(time_s: Floats, joints: Floats) -> Floats:
    """Mask both ends of a jump, since either may be the wrong one."""
    joints = joints.copy()
    for joint in range(joints.shape[1]):
        known = np.flatnonzero(np.isfinite(joints[:, joint, 0]))
        moved = np.linalg.norm(np.diff(joints[known, joint], axis=0), axis=1)
        jumps = np.flatnonzero((moved > MAX_JUMP_M) & (np.diff(time_s[known]) < _JUMP_WITHIN_S))
        joints[known[np.r_[jumps, jumps + 1]], joint] = np.nan
    return joints
