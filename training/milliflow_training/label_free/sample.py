"""The points of a cloud that a neural field is fitted to."""

from functools import cached_property

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial import KDTree

from milliflow.arrays import Floats
from milliflow.errors import InputError
from milliflow_training.label_free.chamfer import TRUNCATION_M2, Chamfer
from milliflow_training.label_free.ground import find_ground
from milliflow_training.label_free.isometry import Isometry, find_clusters
from milliflow_training.label_free.mlp import choose_device
from milliflow_training.label_free.settings import FieldSettings

_MIN_MATCHED = 0.25


class Sample:
    def __init__(self, cloud: Floats, settings: FieldSettings, rng: Generator) -> None:
        if not settings.keep_ground and not (ground := find_ground(cloud).mask).all():
            cloud = cloud[~ground]
        self._cloud, self._settings, self._rng = cloud, settings, rng
        drawn = rng.permutation(len(cloud))[: settings.points]
        self._rows = drawn[KDTree(cloud[drawn]).indices]  # Sorted by position, for a faster MLP.
        device = choose_device(settings.device)
        self.points = torch.tensor(cloud[self._rows], dtype=torch.float32, device=device)
        self.chamfer = Chamfer(self.points)

    def check_overlap(self, other: "Sample", number: int) -> None:
        """Refuse clouds that lie apart. The loss is flat there, so the fit would stay random."""
        radius_m, pair = TRUNCATION_M2**0.5, [each._cloud[each._rows] for each in (self, other)]
        share = max(
            np.mean(KDTree(others).query(points)[0] < radius_m)
            for points, others in (pair, pair[::-1])
        )
        if share < _MIN_MATCHED:
            raise InputError(
                f"only {share:.0%} of the points drawn from clouds {number} and {number + 1} have "
                f"one of the other within {radius_m:.1f} m, and it takes {_MIN_MATCHED:.0%}. Give "
                "scans of one scene, in metres and close in time, or draw more points"
            )

    @cached_property
    def isometry(self) -> Isometry:
        """Clusters come from the whole cloud, whose density the published settings assume."""
        settings = self._settings
        labels = find_clusters(self._cloud, settings.cluster_radius_m, settings.cluster_points)
        return Isometry(self.points, labels[self._rows], self._rng)
