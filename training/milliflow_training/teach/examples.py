"""A clip as the classifier sees it: the performer's network inputs, taken from the pipeline."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from milliflow.arrays import Floats, Ints
from milliflow.inference import features
from milliflow.inference.batch import InputsById
from milliflow.inference.network import Estimate
from milliflow.pipeline import Pipeline
from milliflow.streams import to_results
from milliflow_training.datasets.sequence import Sequence, SequenceInfo

SLOTS = 24
"""The points kept of a frame. The classifier averages over points, so a sample will do."""
COLUMNS = [0, 1, 2, 6]
"""Of the network's point features: the position from the person's origin, and Doppler."""
_HAS_DOPPLER = 8

_MOVING_MPS = 0.05
_BUSY_SHARE = 0.15  # A frame is active with this share of the clip's usual moving points.
_SMOOTHING_S = 0.5
_PERFORMER_SHARE = 0.25  # A track with fewer points than this share of the busiest is a bystander.


@dataclass(frozen=True, eq=False)
class Example:
    """One clip's frames, for as long as the performer was tracked."""

    info: SequenceInfo
    step_s: float
    points: Floats
    """(frames, SLOTS, 4): x, y, z in metres and Doppler in m/s. Unused slots are zero."""
    count: Floats
    """(frames,): how many points the network had, of which the first `SLOTS` are kept."""
    moving: Floats
    """(frames,): how many of them moved. All of them, for a radar without Doppler."""
    speed_mps: Floats
    """(frames,): the track's speed along the floor."""
    own: Floats
    """(frames, classes): the probabilities that the model gave its own classes."""

    def __len__(self) -> int:
        return len(self.count)

    @cached_property
    def bursts(self) -> Ints:
        """(bursts, 2): the first frame of each stretch of motion, and the frame after its last."""
        if not self.moving.any():
            return np.empty((0, 2), np.int64)
        usual = np.quantile(self.moving[self.moving > 0], 0.9)
        smoothed = uniform_filter1d(self.moving, max(round(_SMOOTHING_S / self.step_s), 1))
        active = np.r_[False, smoothed >= _BUSY_SHARE * usual, False]
        return np.flatnonzero(np.diff(active)).reshape(-1, 2)

    @cached_property
    def active_frames(self) -> Ints:
        return np.concatenate([np.empty(0, np.int64), *(np.arange(*ends) for ends in self.bursts)])


def observe(sequence: Sequence, pipeline: Pipeline) -> Example:
    """Run a clip through the pipeline. The example is empty if nobody was tracked."""
    recorder = _Recorder()
    pipeline.inference.on_run = recorder.add
    steps_s = [result.dt_s for result in to_results(sequence.frames(), pipeline) if result.dt_s]
    pipeline.inference.on_run = None
    totals = {key: sum(row[2] for row in rows) for key, rows in recorder.inputs.items()}
    least = _PERFORMER_SHARE * max(totals.values(), default=0)
    rows = [
        (*inputs, own)
        for key, total in totals.items()
        if total >= least
        for inputs, own in zip(recorder.inputs[key], recorder.own[key], strict=False)
    ]
    points, count, moving, speed_mps, own = (
        np.array([row[column] for row in rows], np.float32) for column in range(5)
    )
    return Example(sequence.info, float(np.median(steps_s)), points, count, moving, speed_mps, own)


class _Recorder:
    """By person, each frame's inputs, and the model's estimate of it, which comes a run later."""

    def __init__(self) -> None:
        self.inputs: dict[int, list[tuple[Floats, int, int, float]]] = defaultdict(list)
        self.own: dict[int, list[Floats]] = defaultdict(list)
        self._rng = np.random.default_rng(0)

    def add(self, inputs: InputsById, estimates: Mapping[int, Estimate]) -> None:
        for key, estimate in estimates.items():
            assert estimate.activity is not None
            self.own[key].append(estimate.activity.copy())
        for key, tensors in inputs.items():
            given = tensors["points"][tensors["mask"] > 0]
            kept = np.zeros((SLOTS, len(COLUMNS)), np.float32)
            kept[: len(given)] = self._rng.permutation(given[:, COLUMNS])[:SLOTS]
            still = (np.abs(given[:, COLUMNS[3]]) < _MOVING_MPS) & (given[:, _HAS_DOPPLER] > 0)
            speed_mps = float(np.hypot(*tensors["context"][features.VELOCITY][:2]))
            self.inputs[key].append((kept, len(given), len(given) - int(still.sum()), speed_mps))
