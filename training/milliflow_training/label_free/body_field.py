"""MBNSF at the scale of a body: a small flow field for each radar frame, many fitted at once."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from milliflow_training.label_free.isometry import NOISE, Isometry, find_clusters

_SIZES = (3, 32, 32, 32, 3)
_PADDING_M = 1e3


@dataclass(frozen=True)
class BodySettings:
    steps: int = 40
    learning_rate: float = 0.01
    truncation_m: float = 0.3
    cluster_radius_m: float = 0.4
    cluster_points: int = 3
    threshold_m: float = 0.05
    """The change in a distance, over 0.1 s, at which two points stop counting as one body's."""
    rigidity: float = 1.0
    window: int = 3
    """How many frames, about 0.1 s apart, to match on each side. 0 matches only the next frame."""
    doppler: float = 0.3
    """The weight of agreeing with Doppler."""
    stillness: float = 0.3
    """The weight of a pull towards no motion."""
    smoothing: bool = True
    """Whether to average the fitted flow over 0.2 m and 0.2 s."""


class Batch(NamedTuple):
    """Frames padded with NaN."""

    points: Tensor
    """(frames, points, 3), in metres from the radar."""
    doppler: Tensor
    """(frames, points), in m/s."""
    others: Tensor
    """(frames, neighbours, points, 3): each frame's neighbours in time."""
    delays_s: Tensor
    """(neighbours,): how much later each neighbour is, negative for an earlier one."""


class BodyFields:
    """One MLP from position to velocity for each frame. No frame's fit affects another's."""

    def __init__(self, batch: Batch, settings: BodySettings) -> None:
        self._centres = batch.points.nanmedian(1, keepdim=True).values
        generator, self._layers = torch.Generator().manual_seed(0), []
        for inputs, outputs in pairwise(_SIZES):
            layer = torch.randn(inputs + 1, outputs, generator=generator) * (2 / inputs) ** 0.5
            layer[-1] *= 0.2
            layer *= outputs != 3  # The fit starts from no motion.
            self._layers.append(layer.repeat(len(batch.points), 1, 1).requires_grad_())
        loss = _Loss(batch, settings)
        optimiser = torch.optim.Adam(self._layers, settings.learning_rate, fused=True)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.steps)
        for _ in range(settings.steps):
            optimiser.zero_grad()
            loss(self.velocity(batch.points)).backward()
            optimiser.step()
            scheduler.step()

    def velocity(self, points: Tensor) -> Tensor:
        """(frames, any number of points, 3), in m/s."""
        x = (points - self._centres).nan_to_num()
        for depth, layer in enumerate(self._layers):
            x = torch.baddbmm(layer[:, -1:], x.relu() if depth else x, layer[:, :-1])
        return x


class _Loss:
    """The sum of the frames' losses."""

    def __init__(self, batch: Batch, settings: BodySettings) -> None:
        self._settings, self._delays_s = settings, batch.delays_s[:, None, None]
        self._points, real = batch.points.nan_to_num(-_PADDING_M), batch.points[..., 0].isfinite()
        self._others = batch.others.nan_to_num(_PADDING_M)
        self._weights, self._other_weights = (
            _mean_weights(real),
            _mean_weights(batch.others[..., 0].isfinite()),
        )
        self._doppler = batch.doppler.nan_to_num()
        self._doppler_weights = _mean_weights(batch.doppler.isfinite())
        self._rays = torch.nn.functional.normalize(self._points, dim=-1)
        # A fourth coordinate keeps the frames apart, so that one call clusters them all.
        frame = torch.nonzero(real)[:, 0].numpy()
        apart = np.column_stack([self._points[real].numpy(), 2 * settings.cluster_radius_m * frame])
        labels = np.full(real.shape, NOISE)
        labels[real.numpy()] = find_clusters(
            apart, settings.cluster_radius_m, settings.cluster_points
        )
        flat = self._points.flatten(0, 1)
        self._isometry = Isometry(flat, labels.ravel(), np.random.default_rng(0))
        owners = np.array([rows[0] // real.shape[1] for rows in self._isometry.clusters], np.int64)
        self._cluster_weights = torch.tensor(1 / np.bincount(owners)[owners], dtype=torch.float32)

    def __call__(self, velocity: Tensor) -> Tensor:
        settings = self._settings
        scores = self._isometry.scores(
            (self._points + 0.1 * velocity).flatten(0, 1), settings.threshold_m
        )
        radial = (velocity * self._rays).sum(-1) - self._doppler
        speed = (velocity.square().sum(-1) + 0.05**2).sqrt()
        return (
            self._chamfer(self._points[:, None] + self._delays_s * velocity[:, None])
            - settings.rigidity * (scores.log() * self._cluster_weights).sum()
            + settings.doppler * ((radial.square() + 0.2**2).sqrt() * self._doppler_weights).sum()
            + settings.stillness * (speed * self._weights).sum()
        )

    def _chamfer(self, moved: Tensor) -> Tensor:
        """The truncated Chamfer distance, as a share of the squared truncation."""
        squared = torch.cdist(moved.detach(), self._others)
        forward, backward = (
            squared.min(axis).indices[..., None].expand_as(moved) for axis in (3, 2)
        )
        sides = (
            (moved - self._others.gather(2, forward), self._weights[:, None]),
            (moved.gather(2, backward) - self._others, self._other_weights),
        )
        limit = self._settings.truncation_m**2
        terms = [(gap.square().sum(-1).clamp(max=limit) * weights).sum() for gap, weights in sides]
        return (terms[0] + terms[1]) / limit / len(self._delays_s)


def _mean_weights(present: Tensor) -> Tensor:
    """Weights that average over the entries present along the last axis."""
    return present / present.sum(-1, keepdim=True).clamp(min=1)
