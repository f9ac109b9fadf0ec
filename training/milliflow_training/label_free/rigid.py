"""The default method: ego motion first, then one rigid motion for each thing that still moves.

1. Level the scene, find the ground and voxelise.
2. Find ego motion by robust generalised ICP, from several starts.
3. Cluster the other points into nested segments.
4. Each segment that ego motion does not explain votes for a translation, which ICP refines.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from scipy.spatial import KDTree

from milliflow.arrays import Floats, Ints
from milliflow.errors import InputError
from milliflow_training.label_free.bodies import find_bodies, overlap
from milliflow_training.label_free.ego import ego_motion
from milliflow_training.label_free.ground import find_ground
from milliflow_training.label_free.levelling import levelling_rotation
from milliflow_training.label_free.progress import progress_bar
from milliflow_training.label_free.surface import Surface, neighbours
from milliflow_training.label_free.voxels import voxelise
from milliflow_training.lidar.drive import transform

_VOXEL_M = 0.1
_EGO_VOXEL_M = 0.2
_NOMINAL_SCENE_M = 20.0
_ANCHOR_RADIUS_M = 1.0
_MIN_OVERLAP = 0.5


@dataclass(frozen=True)
class SceneMotion:
    """A flow field that is rigid in pieces."""

    motions: Floats
    """(1 + bodies, 4, 4), from the first cloud to the second: the static scene's, then bodies'."""
    anchors: KDTree
    """The first cloud's voxels."""
    body_of_anchor: Ints
    """(anchors,): an index into `motions`."""
    basis: Floats
    """(3, 3): `points @ basis` is the scaled and levelled frame that the above are in."""
    score: float
    """The sum of its bodies' scores."""

    def flow(self, points: Floats) -> Floats:
        """(points, 3). Each takes its nearest anchor's motion, or with none near, the scene's."""
        points = points @ self.basis
        _, nearest = neighbours(self.anchors, points, 1, _ANCHOR_RADIUS_M)
        body, flow = np.r_[self.body_of_anchor, 0][nearest[:, 0]], np.empty_like(points)
        for index, motion in enumerate(self.motions):
            flow[body == index] = transform(motion, points[body == index]) - points[body == index]
        return np.asarray(flow @ np.linalg.inv(self.basis))


def fit_motions(clouds: list[Floats], *, progress: bool = False) -> Iterator[SceneMotion]:
    """Each pair's motion in turn."""
    # Lengths are chosen for a street. A smaller scene is enlarged to that size.
    size = max(np.linalg.norm(np.ptp(np.percentile(c, [2, 98], axis=0), axis=0)) for c in clouds)
    orientations = _orientations(clouds[0], max(1.0, _NOMINAL_SCENE_M / max(float(size), 0.2)))
    with progress_bar(
        "Ego motion, then bodies",
        2 * len(orientations) * (len(clouds) - 1),
        "stage",
        shown=progress,
    ) as bar:
        fits = [_motions(first, clouds[1:], bar.update) for first in orientations]
        for candidates in zip(*fits, strict=True):
            yield max(candidates, key=lambda motion: motion.score)


def _orientations(cloud: Floats, scale: float) -> list["_Scene"]:
    """The cloud as given, levelled, or both where each has a ground: a wall can look like one."""
    given = _Scene(cloud, scale * np.eye(3))
    if (turn := levelling_rotation(given.surface, given.vertical)) is None:
        return [given]
    levelled = _Scene(cloud, scale * turn.T)
    if not len(given.ground):
        return [levelled]
    return [given, levelled] if len(levelled.ground) else [given]


def _motions(
    first: "_Scene", later: list[Floats], on_stage: Callable[[], object]
) -> Iterator[SceneMotion]:
    scenes = chain([first], (_Scene(cloud, first.basis) for cloud in later))
    for number, (source, target) in enumerate(pairwise(scenes), 1):
        ego = source.ego_motion_to(target)
        on_stage()
        motion = _with_bodies(source, target, ego, number)
        on_stage()
        yield motion


class _Scene:
    def __init__(self, cloud: Floats, basis: Floats) -> None:
        self.basis, cloud = basis, cloud @ basis
        ground = find_ground(cloud)
        self.vertical = ground.axis
        voxels = voxelise(cloud, _EGO_VOXEL_M)
        self.surface = Surface(voxels.centres, tangent_scale=3.0)
        self.non_ground_mask = np.bincount(voxels.of_point, ground.mask) == 0
        self.ground, self.non_ground = (
            voxelise(part, _VOXEL_M).centres if len(part) else part
            for part in (cloud[ground.mask], cloud[~ground.mask])
        )

    def ego_motion_to(self, other: "_Scene") -> Floats:
        return ego_motion(self.surface, other.surface, self.non_ground_mask, self.vertical)


def _with_bodies(source: _Scene, target: _Scene, ego: Floats, number: int) -> SceneMotion:
    anchors = np.concatenate([source.non_ground, source.ground])
    motions, body_of_anchor, score = [ego], np.zeros(len(anchors), np.int64), 0.0
    if len(source.non_ground) and len(target.non_ground):
        surfaces = (
            Surface(source.non_ground),
            Surface(transform(np.linalg.inv(ego), target.non_ground)),
        )
        if (share := max(overlap(*surfaces), overlap(*surfaces[::-1]))) < _MIN_OVERLAP:
            raise InputError(
                f"no one motion lines up more than {share:.0%} of clouds {number} and "
                f"{number + 1}, and it takes {_MIN_OVERLAP:.0%}. Give scans of one scene, in "
                "metres, close in time and in order. If most of the scene moves, use the method "
                "mbnsf"
            )
        for body in find_bodies(*surfaces, source.vertical):
            body_of_anchor[body.rows] = len(motions)
            motions.append(ego @ body.motion)
            score += body.score
    return SceneMotion(np.array(motions), KDTree(anchors), body_of_anchor, source.basis, score)
