"""Flow labels for radar frames, from the frames alone."""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.special import softmax

from milliflow.arrays import Floats
from milliflow.preprocess.points import COLUMNS, DOPPLER, subsample
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.label_free.body_field import Batch, BodyFields, BodySettings
from milliflow_training.label_free.progress import progress_bar
from milliflow_training.label_free.surface import neighbours
from milliflow_training.labels import NO_PART

ORIGIN = "pseudo labels: flow fitted to the radar's own points by MBNSF, with no camera"

_FRAMES_AT_ONCE, _MAX_POINTS = 128, 64
_SPACING_S = 0.1
_SMOOTHING_M, _SMOOTHING_S, _SMOOTHING_POINTS = 0.2, 0.2, 48
_POINTS_AT_ONCE = 1 << 14


def pseudo_labelled(sequence: Sequence, *, progress: bool = False) -> Sequence:
    """The same points with fitted flow in place of any labels, and no skeletons or parts."""
    return replace(
        sequence,
        info=sequence.info.model_copy(update={"labels": ORIGIN, "reach_m": None}),
        joints=np.full_like(sequence.joints, np.nan),
        flow=pseudo_flow(sequence, BodySettings(), progress=progress),
        part=np.full_like(sequence.part, NO_PART),
    )


def pseudo_flow(sequence: Sequence, settings: BodySettings, *, progress: bool = False) -> Floats:
    """(points, 3), in metres. It is NaN in a frame whose next frame is missing or empty."""
    cloud, counts = sequence.cloud.astype(np.float32), np.diff(sequence.offsets)
    period_s, flow = sequence.info.period_s, np.full((len(cloud), 3), np.nan, np.float32)
    # The last row stays empty, and stands for a frame that is missing.
    padded = np.full((len(sequence) + 1, _MAX_POINTS, COLUMNS), np.nan, np.float32)
    for index in range(len(sequence)):
        rows = subsample(cloud, np.arange(*sequence.offsets[index : index + 2]), _MAX_POINTS)
        padded[index, : len(rows)] = cloud[rows]
    frame_offsets = np.setdiff1d(np.arange(-settings.window, settings.window + 1), 0)
    frame_offsets = (
        frame_offsets * max(1, round(_SPACING_S / period_s)) if settings.window else np.array([1])
    )
    delays_s = (frame_offsets * period_s).astype(np.float32)
    paired = np.flatnonzero((np.diff(sequence.number) == 1) & (counts[:-1] > 0) & (counts[1:] > 0))
    bar = progress_bar(sequence.info.name, len(paired), "frame", shown=progress)
    for start in range(0, len(paired), _FRAMES_AT_ONCE):
        frames = paired[start : start + _FRAMES_AT_ONCE]
        wanted = sequence.number[frames, None] + frame_offsets
        others = np.searchsorted(sequence.number, wanted).clip(max=len(sequence) - 1)
        others[sequence.number[others] != wanted] = -1
        arrays = (padded[frames, :, :3], padded[frames, :, DOPPLER], padded[others][..., :3])
        fields = BodyFields(Batch(*map(torch.from_numpy, (*arrays, delays_s))), settings)
        slots = np.arange(counts[frames].max())
        rows, real = sequence.offsets[frames, None] + slots, slots < counts[frames, None]
        with torch.no_grad():
            velocity = fields.velocity(torch.from_numpy(cloud[rows * real, :3])).numpy()
        flow[rows[real]] = velocity[real] * period_s
        bar.update(len(frames))
    bar.close()
    return _smoothed(sequence, flow) if settings.smoothing and len(paired) else flow


def _smoothed(sequence: Sequence, flow: Floats) -> Floats:
    """A Gaussian average over space and time, since each field also fits its own frame's noise."""
    known, period_s = np.flatnonzero(np.isfinite(flow[:, 0])), sequence.info.period_s
    time_s = np.repeat(sequence.number, np.diff(sequence.offsets)) * period_s
    samples = np.column_stack([sequence.xyz / _SMOOTHING_M, time_s / _SMOOTHING_S])[known]
    tree, smooth = KDTree(samples), flow.copy()
    for start in range(0, len(known), _POINTS_AT_ONCE):
        chunk = slice(start, start + _POINTS_AT_ONCE)
        # A field is the velocity at its frame's time, and flow is that of half a step later.
        midway = samples[chunk] + (0, 0, 0, period_s / 2 / _SMOOTHING_S)
        distances, rows = neighbours(tree, midway, min(_SMOOTHING_POINTS, len(known)))
        weights = softmax(-(distances**2) / 2, axis=1)
        smooth[known[chunk]] = np.einsum("nk,nkc->nc", weights, flow[known[rows]])
    return smooth
