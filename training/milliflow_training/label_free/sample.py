"""The points of a cloud that a neural field is fitted to."""

from functools import cached_property

import torch
from numpy.random import Generator
from scipy.spatial import KDTree

from milliflow.arrays import Floats
from milliflow_training.label_free.chamfer import Chamfer
from milliflow_training.label_free.ground import find_ground
from milliflow_training.label_free.isometry import Isometry, find_clusters
from milliflow_training.label_free.mlp import choose_device
from milliflow_training.label_free.settings import FieldSettings


class Sample:
    def __init__(self, cloud: Floats, settings: FieldSettings, rng: Generator) -> None:
        if not settings.keep_ground and not (ground := find_ground(cloud).mask).all():
            cloud = cloud[~ground]
        self._cloud, self._settings, self._rng = cloud, settings, rng
        drawn = rng.permutation(len(cloud))[: settings.points]
        self._rows = drawn[KDTree(cloud[drawn]).indices]  # In order of place, which is faster.
        device = choose_device(settings.device)
        self.points = torch.tensor(cloud[self._rows], dtype=torch.float32, device=device)
        self.chamfer = Chamfer(self.points)

    @cached_property
    def isometry(self) -> Isometry:
        """Clusters come from the whole cloud, whose density the published settings assume."""
        settings = self._settings
        labels = find_clusters(self._cloud, settings.cluster_radius_m, settings.cluster_points)
        return Isometry(self.points, labels[self._rows], self._rng)
