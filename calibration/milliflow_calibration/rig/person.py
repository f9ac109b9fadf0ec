"""The rig, from one person who moves in view of both sensors. It needs no first guess."""

import itertools
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from milliflow.arrays import Floats, Ints
from milliflow.errors import InputError
from milliflow_calibration.clouds import Clouds
from milliflow_calibration.rig.geometry import Covariance, Fit, Rig, procrustes
from milliflow_calibration.rig.likelihood import Mixture
from milliflow_calibration.rig.matching import STEP_SCALES, Matching, fill_missing_joints, has_torso
from milliflow_calibration.skeletons import TORSO, Skeletons, distances_to_bones

MAX_OFFSET_S = 1.0
MIN_SECONDS = 10.0
MAX_BODY_ERROR_M = 0.05
MAX_OFFSET_ERROR_S = 0.03
MAX_DRIFT_M = 0.1
ON_BODY_M = 0.3

_MIN_JOINTS = 7
_MIN_ON_BODY = 0.05
_BLOCKS = 20
_MIN_Z_SCORE = 3.5
_BONE_BIAS = 0.35
_REMEDY = "Walk about the whole shared view, near and far, then raise one arm at a time and squat"


def fit_person(clouds: Clouds, skeletons: Skeletons, max_offset_s: float = MAX_OFFSET_S) -> Fit:
    starts = _initial_rigs(clouds, skeletons, max_offset_s)
    usable = _usable_frames(clouds, skeletons, starts[0].offset_s)
    coarse = Matching(clouds, skeletons, usable, frames=150, points=1200)
    coarse_fits = [_coarse_fit(coarse, start) for start in starts]
    coarse_fits.sort(key=lambda rig: -coarse.score(rig, Mixture.uniform(0.1)))
    offsets_s = np.arange(-max_offset_s, max_offset_s + 0.01, 0.1)
    candidates = []
    for mirrored in (coarse_fits[0].mirrored, not coarse_fits[0].mirrored):
        rig = next(rig for rig in coarse_fits if rig.mirrored == mirrored)
        rig = coarse.best_offset(rig, Mixture.uniform(0.1), np.r_[offsets_s, rig.offset_s])
        candidates.append(coarse.optimise(rig, Mixture.uniform(0.1), 20))
    candidates.sort(key=lambda rig: -coarse.score(rig, Mixture.uniform(0.1)))
    usable = _usable_frames(clouds, skeletons, candidates[0].offset_s)
    fine = Matching(clouds, skeletons, usable, frames=1500, points=40_000)
    rig, mixture = _refine(fine, candidates[0], rounds=3)
    if not _is_synchronised(fine, rig, mixture):
        raise InputError(
            "the radar's points do not move with the skeleton: the person stands too still, or the "
            f"recordings start more than --max-offset ({max_offset_s:g} s) apart. {_REMEDY}"
        )
    covariance, offset_error_s = _covariance(fine, rig, mixture)
    joints = np.where(fine.known[..., None], fine.joints(rig), np.nan)
    body_error_m = float(np.sqrt(np.nanmean(covariance.at(joints) ** 2)))
    if not offset_error_s <= MAX_OFFSET_ERROR_S:
        raise InputError(f"the person moves too little to fix the time offset. {_REMEDY}")
    if not body_error_m <= MAX_BODY_ERROR_M:
        raise InputError(f"this motion leaves the camera's place unsure. {_REMEDY}")
    _check_mirror(fine, rig, fine.optimise(candidates[1], mixture, 15), mixture)
    distances = distances_to_bones(fine.xyz, joints[fine.frame])
    residual_m = float(np.median(distances[np.isfinite(distances)]))
    return Fit(
        rig, covariance, offset_error_s, residual_m, body_error_m, up_direction(fine.joints(rig))
    )


def fit_offset(clouds: Clouds, skeletons: Skeletons, rig: Rig, max_offset_s: float) -> Rig:
    """The time offset alone, for a rig whose pose is known."""
    every = Matching(clouds, skeletons, np.arange(len(clouds.frames)), frames=300, points=2400)
    rig = every.best_offset(
        rig, Mixture.uniform(0.1), np.arange(-max_offset_s, max_offset_s + 0.01, 0.1)
    )
    usable = _usable_frames(clouds, skeletons, rig.offset_s, least_s=MIN_SECONDS / 2)
    fine = Matching(clouds, skeletons, usable, frames=1000, points=12_000)
    rig, mixture = _refine(fine, rig, rounds=2, only_time=True)
    if not _is_synchronised(fine, rig, mixture):
        raise InputError(
            "its time offset cannot be found: the person moves too little, the recordings start "
            f"more than --max-offset ({max_offset_s:g} s) apart, or a sensor has moved since the "
            "calibration"
        )
    return rig


def check_rig(clouds: Clouds, skeletons: Skeletons, rig: Rig, covariance: Covariance) -> None:
    """Raise if this capture's own points would put the body well away from where `rig` does."""
    usable = _usable_frames(clouds, skeletons, rig.offset_s, least_s=1)
    matching = Matching(clouds, skeletons, usable, frames=300, points=6000)
    better, _ = _refine(matching, matching.optimise(rig, Mixture.uniform(0.2), 12), rounds=1)
    before, after = (
        matching.joints(replace(one, offset_s=better.offset_s)) for one in (rig, better)
    )
    moved_m = float(np.linalg.norm(np.nanmedian(after - before, axis=(0, 1))))
    near = distances_to_bones(matching.xyz, before[matching.frame]) < ON_BODY_M
    if moved_m > MAX_DRIFT_M + 2 * covariance.at(matching.pivot_m) or near.mean() < _MIN_ON_BODY:
        raise InputError(
            "its points do not lie on the skeletons, so a sensor has moved since the calibration, "
            "or the radar's settings differ. Calibrate the camera again; this capture may do"
        )


def up_direction(joints: Floats) -> Floats:
    """The usual direction from the hips to the shoulders."""
    spines = joints[:, TORSO[:2]].mean(axis=1) - joints[:, TORSO[2:]].mean(axis=1)
    up = np.nanmedian(spines, axis=0)
    return np.asarray(up / np.linalg.norm(up))


def _usable_frames(
    clouds: Clouds, skeletons: Skeletons, offset_s: float, least_s: float = MIN_SECONDS
) -> Ints:
    """The indices of the frames that have points and most of a skeleton."""
    known = np.isfinite(skeletons.at(clouds.time_s + offset_s)[..., 0])
    seen = np.array([len(frame.xyz) > 0 for frame in clouds.frames])
    usable = np.flatnonzero(seen & has_torso(known) & (known.sum(1) >= _MIN_JOINTS))
    if (seconds := len(usable) * clouds.period_s) < least_s:
        raise InputError(
            f"both sensors saw one whole person for only {seconds:.0f} s, and this needs "
            f"{least_s:.0f}. Capture for longer, alone, and in view from head to feet"
        )
    return usable


def _initial_rigs(clouds: Clouds, skeletons: Skeletons, max_offset_s: float) -> list[Rig]:
    """Rigs that align the two tracks, and those with the radar at each quarter turn of roll."""
    centres, tracks = clouds.centres(), []
    middles = fill_missing_joints(skeletons.joints)[:, TORSO].mean(axis=1, keepdims=True)
    torso = Skeletons(skeletons.time_s, middles)
    for offset_s in sorted(np.arange(-max_offset_s, max_offset_s + 0.01, 0.1), key=abs):
        seen = torso.at(clouds.time_s + offset_s)[:, 0]
        both = np.isfinite(seen + centres)[:, 0]
        if both.sum() * clouds.period_s >= MIN_SECONDS / 2:
            tracks.append((float(offset_s), seen[both], centres[both]))
    if not tracks:
        raise InputError(
            "the two sensors hardly ever saw one moving person at once. Capture for longer, alone, "
            "and in view of both"
        )
    aligned = [_align(*track, mirrored=False) for track in tracks]
    errors = [
        np.median(_residuals(rig, *track[1:])) for rig, track in zip(aligned, tracks, strict=True)
    ]
    # The smallest offset that is nearly as good as any, since motion may repeat itself.
    offset_s, seen, radar_xyz = next(
        track for track, error in zip(tracks, errors, strict=True) if error <= 1.1 * min(errors)
    )
    starts = [_align(offset_s, seen, radar_xyz, mirrored=mirrored) for mirrored in (False, True)]
    for quarter, sign in itertools.product(range(4), (1, -1)):
        matrix = Rotation.from_rotvec((0, quarter * np.pi / 2, 0)).as_matrix() * (sign, 1, 1)
        starts.append(Rig(matrix, np.median(radar_xyz - seen @ matrix.T, axis=0), offset_s))
    return starts


def _residuals(rig: Rig, seen: Floats, radar_xyz: Floats) -> Floats:
    return np.asarray(np.linalg.norm(rig.to_radar(seen) - radar_xyz, axis=1))


def _align(offset_s: float, seen: Floats, radar_xyz: Floats, *, mirrored: bool) -> Rig:
    weight: Floats = np.ones(len(seen))
    for _ in range(6):
        rig = procrustes(seen, radar_xyz, weight, mirrored=mirrored)
        weight = 1 / (1 + (_residuals(rig, seen, radar_xyz) / ON_BODY_M) ** 2) ** 2
    return replace(rig, offset_s=offset_s)


def _coarse_fit(matching: Matching, rig: Rig) -> Rig:
    for sigma_m in (0.3, 0.12):
        rig = matching.optimise(rig, Mixture.uniform(sigma_m), 12)
    return rig


def _refine(
    matching: Matching, rig: Rig, rounds: int, only_time: bool = False
) -> tuple[Rig, Mixture]:
    mixture = Mixture.uniform(0.08)
    for _ in range(rounds):
        mixture = matching.refit_mixture(rig, mixture)
        rig = matching.optimise(rig, mixture, 15, only_time=only_time)
    matching.resample(rig.offset_s)
    return rig, mixture


def _z_score(ours: Floats, theirs: Floats, blocks: int = _BLOCKS) -> float:
    """By how many standard errors one log-likelihood beats another, over blocks of time.

    Square roots keep the large gains of a few blocks of brisk motion from inflating the variance.
    """
    gains = np.array([part.sum() for part in np.array_split(ours - theirs, blocks)])
    gains = np.sign(gains) * np.sqrt(np.abs(gains))
    return float(gains.mean() / (gains.std(ddof=1) / np.sqrt(blocks) + 1e-9))


def _per_frame(matching: Matching, rig: Rig, mixture: Mixture) -> Floats:
    matching.resample(rig.offset_s)
    return matching.likelihood(rig, mixture).log_likelihood


def _is_synchronised(matching: Matching, rig: Rig, mixture: Mixture) -> bool:
    """Whether the skeletons explain the points better than they do at the wrong time."""
    ours, z_scores = _per_frame(matching, rig, mixture), []
    for shift_s in (-0.4, 0.4):
        theirs = _per_frame(matching, replace(rig, offset_s=rig.offset_s + shift_s), mixture)
        whole = has_torso(matching.known)
        z_scores.append(_z_score(ours[whole], theirs[whole], max(_BLOCKS, int(whole.sum()) // 20)))
    matching.resample(rig.offset_s)
    return min(z_scores) >= _MIN_Z_SCORE


def _check_mirror(matching: Matching, rig: Rig, rival: Rig, mixture: Mixture) -> None:
    ours, theirs = (_per_frame(matching, candidate, mixture) for candidate in (rig, rival))
    if _z_score(ours, theirs) < _MIN_Z_SCORE:
        raise InputError(
            "this motion looks the same in a mirror, so it cannot tell left from right. " + _REMEDY
        )


def _covariance(matching: Matching, rig: Rig, mixture: Mixture) -> tuple[Covariance, float]:
    """The rig's covariance, and the standard error of its time offset in seconds.

    The random part is a sandwich estimate over blocks of time. The systematic part allows for each
    bone's echoes lying a little to one side of it, which a longer capture does not average out, and
    which looks like a rotation unless the person moves about.
    """
    hessian, coupling = np.empty((7, 7)), np.empty((7, len(mixture.share), 3))
    for axis, step in enumerate(np.diag(STEP_SCALES) / 10):
        low, high = (
            matching.likelihood(rig.perturbed(sign * step, matching.pivot_m), mixture)
            for sign in (-1, 1)
        )
        hessian[axis] = (low.gradient - high.gradient).sum(axis=0) / (2 * step[axis])
        coupling[axis] = (low.bone_gradient - high.bone_gradient) / (2 * step[axis])
    hessian = (hessian + hessian.T) / 2
    if np.linalg.eigvalsh(hessian).min() <= 0:
        raise InputError(f"this motion leaves the camera's place unsure. {_REMEDY}")
    gradients = np.array(
        [p.sum(0) for p in np.array_split(matching.likelihood(rig, mixture).gradient, _BLOCKS)]
    )
    biases = (coupling * _BONE_BIAS * mixture.sigma_m.mean()).reshape(7, -1)
    errors = np.linalg.solve(hessian, np.hstack([gradients.T, biases]))
    matrix = errors @ errors.T
    return Covariance(matrix[:6, :6], matching.pivot_m), float(np.sqrt(matrix[6, 6]))
