"""The default method: ego motion first, then one rigid motion for each thing that still moves."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from milliflow.arrays import Floats, Ints
from milliflow.errors import InputError
from milliflow_training.label_free.bodies import find_bodies, overlap
from milliflow_training.label_free.ego import ego_motion
from milliflow_training.label_free.ground import find_ground
from milliflow_training.label_free.progress import progress_bar
from milliflow_training.label_free.surface import Surface, neighbours
from milliflow_training.label_free.voxels import voxelise
from milliflow_training.lidar.drive import transform

_VOXEL_M = 0.1
_EGO_VOXEL_M = 0.2
_STREET_M = 20.0
_GRIP_M = 1.0
_MIN_OVERLAP = 0.5


@dataclass(frozen=True)
class SceneMotion:
    """A flow field that is rigid in pieces."""

    motions: Floats
    """(1 + bodies, 4, 4), from the first cloud to the second: the static scene's, then bodies'."""
    anchors: KDTree
    body_of_anchor: Ints
    zoom: float
    """The rest is in the scene's coordinates times this."""

    def flow(self, points: Floats) -> Floats:
        """A point moves with the nearest point of the first cloud, or else with the scene."""
        points = points * self.zoom
        _, nearest = neighbours(self.anchors, points, 1, _GRIP_M)
        body, flow = np.r_[self.body_of_anchor, 0][nearest[:, 0]], np.empty_like(points)
        for index, motion in enumerate(self.motions):
            flow[body == index] = transform(motion, points[body == index]) - points[body == index]
        return flow / self.zoom


def fit_motions(clouds: list[Floats], *, progress: bool = False) -> Iterator[SceneMotion]:
    """Each pair's motion in turn."""
    # Lengths are chosen for a street. A smaller scene is enlarged to that size.
    size = max(np.linalg.norm(np.ptp(np.percentile(c, [2, 98], axis=0), axis=0)) for c in clouds)
    zoom = max(1.0, _STREET_M / max(float(size), 0.2))
    scenes = (_Scene(cloud * zoom) for cloud in clouds)
    with progress_bar(
        "Ego motion, then bodies", 2 * (len(clouds) - 1), "stage", shown=progress
    ) as bar:
        for source, target in pairwise(scenes):
            ego = source.ego_motion_to(target)
            bar.update()
            motion = _with_bodies(source, target, ego, zoom)
            bar.update()
            yield motion


class _Scene:
    def __init__(self, cloud: Floats) -> None:
        ground = find_ground(cloud)
        self.vertical = ground.axis
        voxels = voxelise(cloud, _EGO_VOXEL_M)
        self.surface = Surface(voxels.centres, stretch=3.0)
        self.raised = np.bincount(voxels.of_point, ground.mask) == 0
        self.ground, self.rest = (
            voxelise(part, _VOXEL_M).centres if len(part) else part
            for part in (cloud[ground.mask], cloud[~ground.mask])
        )

    def ego_motion_to(self, other: "_Scene") -> Floats:
        return ego_motion(self.surface, other.surface, self.raised, self.vertical)


def _with_bodies(source: _Scene, target: _Scene, ego: Floats, zoom: float) -> SceneMotion:
    anchors = np.concatenate([source.rest, source.ground])
    motions, body_of_anchor = [ego], np.zeros(len(anchors), np.int64)
    if len(source.rest) and len(target.rest):
        surfaces = Surface(source.rest), Surface(transform(np.linalg.inv(ego), target.rest))
        if (share := max(overlap(*surfaces), overlap(*surfaces[::-1]))) < _MIN_OVERLAP:
            raise InputError(
                f"no one motion lines up more than {share:.0%} of a pair of clouds, and it takes "
                f"{_MIN_OVERLAP:.0%}. Give scans of one scene, close in time and in order. "
                "If most of the scene moves, use the method mbnsf"
            )
        for body in find_bodies(*surfaces, source.vertical):
            body_of_anchor[body.rows] = len(motions)
            motions.append(ego @ body.motion)
    return SceneMotion(np.array(motions), KDTree(anchors), body_of_anchor, zoom)
